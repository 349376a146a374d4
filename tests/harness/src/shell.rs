//! `reeve` and `kubectl` as a person runs them, able to reach one cluster and no other.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use reeve_local::find_program;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Cluster, compiled, find_tool};

/// A directory that is both the home and the working directory of its commands. Removed when dropped.
pub struct Shell {
    reeve: PathBuf,
    kubeconfig: Option<PathBuf>,
    home: TempDir,
}

impl Shell {
    pub fn new(reeve: &Path) -> Result<Self> {
        let reeve = reeve.canonicalize().with_context(|| format!("cannot find {}", reeve.display()))?;
        Ok(Self { reeve, kubeconfig: None, home: TempDir::with_prefix("reeve-shell-")? })
    }

    /// Has its commands keep their compiled code in a folder that others use too.
    pub fn share_code(&self, shared: &Path) -> Result<()> {
        Ok(compiled::share(&self.path(compiled::USER_CACHE), shared)?)
    }

    /// As its administrator.
    pub fn connect_to(&mut self, cluster: &Cluster) {
        self.kubeconfig = Some(cluster.plane.kubeconfig().to_owned());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(file);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Gives a file or folder from elsewhere a name here.
    pub fn link(&self, name: &str, target: &Path) -> Result<()> {
        Ok(std::os::unix::fs::symlink(target, self.path(name))?)
    }

    /// The arguments are parted by spaces.
    pub fn reeve(&self, arguments: &str) -> Command {
        self.command(&self.reeve, arguments)
    }

    pub fn kubectl(&self, arguments: &str) -> Result<Command> {
        Ok(self.command(&find_program("kubectl")?, arguments))
    }

    pub fn helm(&self, arguments: &str) -> Result<Command> {
        Ok(self.command(&find_tool("helm")?, arguments))
    }

    /// The script finds `reeve` and `kubectl`, and stops at the first command that fails.
    pub fn bash(&self, script: &str) -> Result<Command> {
        let (kubectl, inherited) = (find_program("kubectl")?, env::var_os("PATH").unwrap_or_default());
        let folders = [&self.reeve, &kubectl].into_iter().filter_map(|program| Some(program.parent()?.to_owned()));
        let mut command = self.command(Path::new("bash"), "-e -o pipefail -c");
        command.arg(script).env("PATH", env::join_paths(folders.chain(env::split_paths(&inherited)))?);
        Ok(command)
    }

    fn command(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.home.path()).kill_on_drop(true);
        // Never unset, since kubectl would then try localhost:8080.
        let kubeconfig = self.kubeconfig.clone().unwrap_or_else(|| self.path("no-cluster"));
        command.env_clear().env("HOME", self.home.path()).env("KUBECONFIG", kubeconfig);
        command
    }
}
