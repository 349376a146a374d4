//! OPA's server, with the rules arranged as its guide to performance advises.
//!
//! Each constraint's parameters are in the bundle, so no rule runs under `with`, and the optimiser can inline them.
//! It matches on the kind alone, which is less work than Gatekeeper does.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use reeve_harness::{Webhook, find_tool};
use reeve_local::{Process, free_port};
use tempfile::TempDir;

use super::rules::Rule;

/// It takes the review as it is, and answers with a list of `[CONSTRAINT] MESSAGE`.
pub(super) const PATH: &str = "/v0/data/admission/violations";

pub(super) struct Opa {
    pub process: Process,
    pub client: Webhook,
    _directory: TempDir,
}

impl Opa {
    /// `optimisation` is the level for `opa build`.
    pub(super) async fn start(rules: &[Rule], optimisation: u8) -> Result<Self> {
        let (opa, directory) = (find_tool("opa")?, TempDir::with_prefix("reeve-opa-")?);
        let folder = directory.path();
        write_policies(rules, &folder.join("policies"))?;
        let mut build = Command::new(&opa);
        build.current_dir(folder).args(["build", "--v0-compatible", "--entrypoint", "admission/violations"]);
        let built = build.args(["--optimize", &optimisation.to_string(), "policies"]).output()?;
        ensure!(built.status.success(), "opa build failed: {built:?}");

        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(folder.join("tls.crt"), identity.cert.pem())?;
        fs::write(folder.join("tls.key"), identity.signing_key.serialize_pem())?;
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut run = Command::new(&opa);
        run.current_dir(folder).env_clear().args(["run", "--server", "--v0-compatible", "--addr", &address]);
        run.args(["--skip-version-check", "--log-level", "error", "--optimize-store-for-read-speed"]);
        run.args(["--tls-cert-file", "tls.crt", "--tls-private-key-file", "tls.key", "--bundle", "bundle.tar.gz"]);
        let process = Process::spawn(run, &folder.join("opa.log"))?;

        let client = Webhook::new(&address, &folder.join("tls.crt"), None)?.with_token(None);
        process.wait_until(|| async { client.post(PATH, &serde_json::json!({})).await.is_ok() }).await?;
        Ok(Self { process, client, _directory: directory })
    }
}

fn write_policies(rules: &[Rule], folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    let mut entrypoint = String::from("package admission\n");
    for rule in rules {
        let name = rule.name();
        let module = rule.module().replace("input.review", "input.request").replace("input.parameters", "parameters");
        fs::write(folder.join(format!("{name}.rego")), format!("{module}\nparameters := {}\n", rule.parameters))?;
        entrypoint += &format!(
            r#"violations[message] {{
                input.request.kind.group == ""
                input.request.kind.kind == "Pod"
                data.{name}.violation[found]
                message := concat("", ["[{name}] ", found.msg])
            }}
            "#
        );
    }
    Ok(fs::write(folder.join("admission.rego"), entrypoint)?)
}
