//! Where the languages' tools are looked for, and how they are run.

use std::{
    env, fs, io,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::Error;

/// A folder in which `./dev` keeps tools that it installs.
pub(crate) fn cached(name: &str) -> Option<PathBuf> {
    path::absolute(reeve_toolchain::cache()?.join(name)).ok()
}

pub(crate) fn on_path(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// Whether the program is there, and exits with 0 for these arguments.
pub(crate) fn succeeds(program: &Path, arguments: &[&str]) -> bool {
    Command::new(program).args(arguments).stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}

/// The command that installs packages from conda-forge where `./dev` would, if there is an installer.
pub(crate) fn conda_command(folder: &str, packages: &str) -> Option<String> {
    let installer = ["micromamba", "mamba", "conda"].into_iter().find(|installer| on_path(installer))?;
    let prefix = quoted(&cached(folder)?);
    Some(format!("{installer} create --yes --prefix {prefix} --override-channels --channel conda-forge {packages}"))
}

/// As one word of a shell's command.
pub(crate) fn quoted(path: &Path) -> String {
    let path = path.display().to_string();
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
}

/// Runs an SDK's build script in the project. Its last argument is a scratch folder beside the SDK,
/// in which it leaves `plugin.wasm`.
pub(crate) fn run_script(mut script: Command, tool: &'static str, project: &Path) -> Result<Vec<u8>, Error> {
    let beside_sdk = project.join(".reeve");
    let scratch =
        tempfile::Builder::new().prefix("build-").tempdir_in(&beside_sdk).map_err(Error::writing(&beside_sdk))?;
    script.current_dir(project).arg(Path::new(".reeve").join(scratch.path().file_name().unwrap_or_default()));
    let status = script.stdin(Stdio::null()).stdout(io::stderr()).status();
    if !status.map_err(Error::doing("run", script.get_program().as_ref()))?.success() {
        return Err(Error::Failed(tool));
    }
    let module = scratch.path().join("plugin.wasm");
    fs::read(&module).map_err(Error::reading(&module))
}
