//! Builds a JavaScript plugin with jco.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use reeve_toolchain::install;
use serde_json::Value;

use crate::{Error, sdk, tools};

const PACKAGE: &str = "@bytecodealliance/jco";
/// Node gained `require_module` in the same releases that the bundler needs.
const IS_RECENT: &str = "process.exit(process.features.require_module ? 0 : 1)";

/// The version of the tool that the SDK was tested with.
pub(crate) fn version() -> String {
    pinned(PACKAGE)
}

/// The version of Kubernetes' types that the SDK was checked with.
pub(crate) fn types_version() -> String {
    pinned("kubernetes-models")
}

fn pinned(package: &str) -> String {
    let manifest: Value =
        serde_json::from_str(include_str!("../../../../plugins/sdk/js/package.json")).unwrap_or_default();
    manifest["devDependencies"][package].as_str().unwrap_or_default().to_owned()
}

pub(crate) fn build(project: &Path) -> Result<Vec<u8>, Error> {
    let node = node()?;
    let mut script = Command::new(&node);
    script.arg(format!("{}/build.js", sdk::FOLDER)).arg(jco(project, &node)?);
    tools::run_script(script, "jco", project)
}

fn node() -> Result<PathBuf, Error> {
    let mut candidates = [PathBuf::from("node")].into_iter().chain(install::cached("node/bin/node"));
    candidates.find(|node| tools::succeeds(node, &["--eval", IS_RECENT])).ok_or_else(|| Error::Missing {
        what: "Node.js 20.19, 22.12 or later".into(),
        remedy: install::conda_command("node", "nodejs=22")
            .map_or("install it from https://nodejs.org".into(), |command| format!("run `{command}`")),
    })
}

/// Where Node would find it from the project, or else where `./dev` put it.
fn jco(project: &Path, node: &Path) -> Result<PathBuf, Error> {
    let (wanted, home) = (version(), project.canonicalize().map_err(Error::reading(project))?);
    let is_pinned = |package: &PathBuf| {
        let manifest = fs::read(package.join("package.json")).unwrap_or_default();
        serde_json::from_slice::<Value>(&manifest).is_ok_and(|manifest| manifest["version"] == wanted)
    };
    let places = home.ancestors().map(Path::to_owned).chain(install::cached("js-tools"));
    places.map(|place| place.join("node_modules").join(PACKAGE)).find(is_pinned).ok_or_else(|| {
        // The npm beside a Node that is not on PATH would not find that Node.
        let folder = node.parent().filter(|_| node.is_absolute());
        let path = folder.map(|folder| format!("PATH={}:$PATH ", install::quoted(folder))).unwrap_or_default();
        let place =
            if project == Path::new(".") { String::new() } else { format!(" --prefix {}", install::quoted(project)) };
        Error::Missing {
            what: format!("jco {wanted}"),
            remedy: format!("run `{path}npm install{place} --save-dev --save-exact {PACKAGE}@{wanted}`"),
        }
    })
}
