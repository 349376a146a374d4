//! Builds a Python plugin with componentize-py.

use std::{
    path::{self, Path, PathBuf},
    process::Command,
};

use reeve_toolchain::install;

use crate::{Error, sdk, tools};

const CAN_HOST: &str = "import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 10))";

/// The version of the tool that the SDK was tested with.
pub(crate) fn version() -> &'static str {
    pinned("componentize-py")
}

/// The version of Kubernetes' types that the SDK was checked with.
pub(crate) fn types_version() -> &'static str {
    pinned("kubernetes-stubs-elephant-fork")
}

fn pinned(package: &str) -> &'static str {
    let mut requirements = include_str!("../../../../plugins/sdk/python/requirements.txt").lines();
    requirements.find_map(|line| line.strip_prefix(package)?.strip_prefix("==")).unwrap_or_default()
}

pub(crate) fn build(project: &Path) -> Result<Vec<u8>, Error> {
    let mut script = Command::new(python(project)?);
    script.arg("-B").arg(format!("{}/reeve_build.py", sdk::FOLDER));
    tools::run_script(script, "componentize-py", project)
}

/// The first that has componentize-py: the project's own, the one on PATH, or the one that `./dev` made.
fn python(project: &Path) -> Result<PathBuf, Error> {
    let (wanted, venv) = (version(), project.join(".venv"));
    let own = path::absolute(venv.join("bin/python")).map_err(Error::reading(project))?;
    let has_it = format!("import sys, importlib.metadata as m; sys.exit(m.version('componentize-py') != '{wanted}')");
    let mut candidates = [own, "python3".into()].into_iter().chain(install::cached("python-tools/bin/python"));
    candidates.find(|python| tools::succeeds(python, &["-I", "-c", &has_it])).ok_or_else(|| {
        let mut hosts = [PathBuf::from("python3")].into_iter().chain(install::cached("python/bin/python3"));
        let Some(host) = hosts.find(|python| tools::succeeds(python, &["-I", "-c", CAN_HOST])) else {
            let command = install::conda_command("python", "python=3.12");
            let remedy = command.map_or("install it from https://www.python.org".into(), |it| format!("run `{it}`"));
            return Error::Missing { what: "Python 3.10 or later, with venv".into(), remedy };
        };
        let (host, venv) = (install::quoted(&host), install::quoted(venv.strip_prefix(".").unwrap_or(&venv)));
        Error::Missing {
            what: format!("componentize-py {wanted}"),
            remedy: format!("run `{host} -m venv {venv} && {venv}/bin/pip install componentize-py=={wanted}`"),
        }
    })
}
