//! What to try while the demo stays up.

use std::env;
use std::path::{self, Path};

use anyhow::Result;
use reeve_harness::{Cluster, Engine};
use reeve_local::find_program;

use crate::narration::{heading, suggest};
use crate::policy::{LABEL, NAMESPACE, privileged_run};
use crate::tour::{PASSWORD_KEY, PLUGIN};

pub(crate) fn print(reeve: &Path, cluster: &Cluster, engine: &Engine) -> Result<()> {
    let (kubectl, etcdctl) = (invocation("kubectl"), invocation("etcdctl"));
    let reeve = quoted(&path::absolute(reeve)?);
    let status = format!("{reeve} status --admin-listen {}", engine.admin_address());

    heading("Your turn, in another terminal");
    suggest(
        "Look around",
        &[
            format!("export KUBECONFIG={}", quoted(cluster.plane.kubeconfig())),
            format!("{kubectl} get clustersecrets,secrets --all-namespaces"),
        ],
    );
    suggest(
        "Add a team",
        &[format!("{kubectl} create namespace team-yours"), format!("{kubectl} -n team-yours get secrets")],
    );
    suggest(
        "Change the password in etcd",
        &[
            format!("{etcdctl} --endpoints {} put {PASSWORD_KEY} your-own", cluster.plane.etcd_url()),
            format!("{kubectl} -n team-a get secret db -o jsonpath='{{.data.password}}' | base64 -d"),
        ],
    );
    suggest(
        &format!("Be refused by the policy in {NAMESPACE}, and then roll it out to team-a"),
        &[
            format!("{kubectl} {}", privileged_run(NAMESPACE)),
            format!("{kubectl} label namespace team-a {LABEL}"),
            format!("{kubectl} {}", privileged_run("team-a")),
        ],
    );
    suggest(
        "Ask who may read a Secret",
        &[format!("cd {}", quoted(&engine.directory())), format!("{reeve} who-can get secrets/db -n team-a")],
    );
    suggest(
        "Break the plugin, and ask Reeve about it",
        &[
            format!("echo nonsense > {}", quoted(&engine.plugin_path(PLUGIN))),
            status,
            format!("tail {}", quoted(&engine.log_path())),
        ],
    );
    println!("\nCtrl-C stops everything.");
    Ok(())
}

/// The bare name if the reader's shell will find the program, and otherwise its full path.
fn invocation(program: &str) -> String {
    let search_path = env::var_os("PATH").unwrap_or_default();
    match find_program(program) {
        Ok(path) if !env::split_paths(&search_path).any(|directory| directory.join(program) == path) => quoted(&path),
        _ => program.to_owned(),
    }
}

fn quoted(path: &Path) -> String {
    let path = path.display().to_string();
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
}
