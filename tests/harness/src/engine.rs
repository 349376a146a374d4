//! The `reeve` binary, running against a [`Cluster`] or by itself.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Context, Result, ensure};
use reeve_local::Process;
use tempfile::TempDir;

use crate::{Cluster, Outcome, PluginStatus, Status, admin, compiled, eventually, machine, plugin};

/// What Kubernetes gives a pod.
const TERMINATION_GRACE: Duration = Duration::from_secs(30);

/// An installation in a temporary directory, and the engine that runs in it. Killed and removed when dropped.
pub struct Engine {
    /// More flags for `reeve run`, from its next start on.
    pub flags: Vec<String>,
    /// Environment variables for every command.
    pub variables: BTreeMap<String, OsString>,
    /// The etcd source, from the next start on. Empty for none.
    pub etcd_url: String,
    /// A command that is given the engine's, and must become it. From the next start on.
    pub wrapper: Vec<String>,
    /// A folder of compiled code that it shares with other engines. Set it before the first start.
    pub shared_code: Option<PathBuf>,
    binary: PathBuf,
    kubeconfig: Option<PathBuf>,
    admin_address: String,
    process: Option<Process>,
    // Last, so that it is removed only when the engine is gone.
    root: TempDir,
}

impl Engine {
    /// Runs `reeve init`, then `reeve run`, and waits until the engine is ready.
    pub async fn run(binary: &Path, cluster: &Cluster) -> Result<Self> {
        let mut engine = Self::init(binary, cluster).await?;
        engine.start().await?;
        Ok(engine)
    }

    /// Runs only `reeve init`, so that its files can be changed before the first start.
    pub async fn init(binary: &Path, cluster: &Cluster) -> Result<Self> {
        let mut engine = Self::empty(binary)?;
        engine.connect_to(cluster);
        engine.install("secret-replication").await.map(|()| engine)
    }

    /// Writes these bundled plugins, parted by commas, into the installation.
    pub async fn install(&self, plugins: &str) -> Result<()> {
        let output = self.cli(&["init", ".", "--only", plugins]).await?;
        ensure!(output.status.success(), "reeve init failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// An installation with no files and no servers.
    pub fn empty(binary: &Path) -> Result<Self> {
        let engine = Self {
            flags: Vec::new(),
            variables: BTreeMap::new(),
            etcd_url: String::new(),
            wrapper: Vec::new(),
            shared_code: None,
            binary: binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?,
            kubeconfig: None,
            admin_address: format!("127.0.0.1:{}", reeve_local::free_port()?),
            process: None,
            root: TempDir::with_prefix("reeve-engine-")?,
        };
        fs::create_dir(engine.home())?;
        fs::create_dir(engine.directory())?;
        Ok(engine)
    }

    /// For every command from now on, as after an upgrade.
    pub fn use_binary(&mut self, binary: &Path) -> Result<()> {
        self.binary = binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
        Ok(())
    }

    /// Uses the cluster and its etcd from the next start on.
    pub fn connect_to(&mut self, cluster: &Cluster) {
        self.kubeconfig = Some(cluster.plane.reeve_kubeconfig().to_owned());
        self.etcd_url = cluster.plane.etcd_url().to_owned();
    }

    /// Starts the engine, after killing one that is still running, and waits for `/readyz`.
    pub async fn start(&mut self) -> Result<()> {
        self.spawn()?;
        Ok(self.process()?.wait_until(|| async { self.get("/readyz").await.is_ok() }).await?)
    }

    /// Like [`Engine::start`], for an engine that may never become ready.
    pub fn spawn(&mut self) -> Result<()> {
        self.kill();
        self.share_code_of(&self.directory().join(".reeve"))?;
        let mut command = self.command();
        command.args(["run", "--admin-listen", &self.admin_address]).args(&self.flags);
        if let Some(kubeconfig) = &self.kubeconfig {
            command.arg("--kubeconfig").arg(kubeconfig);
        }
        if !self.etcd_url.is_empty() {
            command.args(["--etcd", &self.etcd_url]);
        }
        self.process = Some(Process::spawn(command, &self.log_path())?);
        Ok(())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Sends SIGTERM, and returns how the engine ended.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        Ok(self.process.take().context("the engine is not running")?.terminate(TERMINATION_GRACE).await)
    }

    /// Stops the engine in good order and starts it again.
    pub async fn restart(&mut self) -> Result<()> {
        let status = self.terminate().await?;
        ensure!(status.success(), "the engine ended badly on SIGTERM ({status})");
        self.start().await
    }

    pub fn process(&self) -> Result<&Process> {
        self.process.as_ref().context("the engine is not running")
    }

    /// Runs another subcommand to its end, in the installation's directory.
    pub async fn cli(&self, arguments: &[&str]) -> Result<Output> {
        let output =
            tokio::process::Command::from(self.user_command()?).args(arguments).kill_on_drop(true).output().await;
        output.with_context(|| format!("cannot run {}", self.binary.display()))
    }

    pub fn admin_address(&self) -> &str {
        &self.admin_address
    }

    /// The body of an admin endpoint such as `/metrics`. Any answer but a success is an error.
    pub async fn get(&self, path: &str) -> Result<String> {
        admin::get(&self.admin_address, path).await
    }

    /// The sum of the engine's samples of a metric whose labels hold this text.
    pub async fn metric(&self, name: &str, labels: &str) -> Result<f64> {
        let metrics = self.get("/metrics").await?;
        let samples = metrics.lines().filter(|line| line.starts_with(name) && line.contains(labels));
        samples.map(|line| Ok(line.rsplit(' ').next().context("a sample has no value")?.parse::<f64>()?)).sum()
    }

    pub async fn status(&self) -> Result<Status> {
        serde_json::from_str(&self.get("/status").await?).context("cannot parse /status")
    }

    pub async fn plugin_status(&self, name: &str) -> Result<PluginStatus> {
        let mut plugins = self.status().await?.plugins.into_iter();
        plugins.find(|plugin| plugin.name == name).with_context(|| format!("/status lists no plugin {name}"))
    }

    /// Fails unless the plugin is active on the file with this digest, and has no error.
    pub async fn ensure_serving(&self, name: &str, digest: &str) -> Result<()> {
        let plugin = self.plugin_status(name).await?;
        let serving = plugin.state == "active" && plugin.digest.as_deref() == Some(digest) && plugin.error.is_none();
        ensure!(serving, "{name} is not serving {digest}: {plugin:?}");
        Ok(())
    }

    /// Like [`eventually`], with the engine's log in the error.
    pub async fn until<T: Outcome>(&self, what: &str, condition: impl AsyncFnMut() -> Result<T>) -> Result<T::Value> {
        eventually(what, condition).await.map_err(|error| self.explain(error))
    }

    pub async fn until_active(&self, name: &str) -> Result<()> {
        self.until(&format!("{name} to be active"), async || Ok(self.plugin_status(name).await?.state == "active"))
            .await
    }

    /// Waits until the plugin is active on this module, and has no error.
    pub async fn until_serving(&self, name: &str, module: &[u8]) -> Result<()> {
        let digest = plugin::digest(module);
        self.until("a version to serve", async || self.ensure_serving(name, &digest).await).await
    }

    /// Where `reeve.yaml`, `plugins/` and `policies/` are.
    pub fn directory(&self) -> PathBuf {
        self.root.path().join("installation")
    }

    pub fn plugin_path(&self, name: &str) -> PathBuf {
        self.directory().join(format!("plugins/{name}.wasm"))
    }

    pub fn drop_plugin(&self, name: &str, wasm: &[u8]) -> Result<()> {
        self.write(self.plugin_path(name), wasm)
    }

    /// Replaces some text in a plugin's config.
    pub fn edit_config(&self, name: &str, old: &str, new: &str) -> Result<()> {
        let path = self.plugin_path(name).with_extension("yaml");
        let config = fs::read_to_string(&path)?;
        ensure!(config.contains(old), "the config of {name} does not say {old}");
        self.write(path, config.replace(old, new))
    }

    /// Puts a file of the installation in place in one step, as `mv` does.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
        let (draft, path) = (self.root.path().join("draft"), self.directory().join(path));
        fs::write(&draft, contents)?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(draft, &path).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn log_path(&self) -> PathBuf {
        self.root.path().join("reeve.log")
    }

    /// What the engine has printed since its latest start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// Adds the log to an error, which will outlive the file.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow::anyhow!("{error:#}\n\nThe engine's log:\n{}", self.log())
    }

    /// Resident memory now, in bytes.
    pub fn memory(&self) -> Result<u64> {
        machine::memory_of(self.process()?)
    }

    /// The most resident memory since the latest start, in bytes.
    pub fn peak_memory(&self) -> Result<u64> {
        machine::peak_memory_of(self.process()?)
    }

    pub fn open_files(&self) -> Result<usize> {
        let path = format!("/proc/{}/fd", self.process()?.id());
        Ok(fs::read_dir(&path).with_context(|| format!("cannot read {path}, which needs Linux"))?.count())
    }

    fn share_code_of(&self, folder: &Path) -> io::Result<()> {
        self.shared_code.as_ref().map_or(Ok(()), |shared| compiled::share(folder, shared))
    }

    /// For another subcommand than `run`.
    pub(crate) fn user_command(&self) -> io::Result<Command> {
        self.share_code_of(&self.home().join(compiled::USER_CACHE))?;
        Ok(self.command())
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// With no inherited `KUBECONFIG`, `REEVE_*` or home, the engine can reach no cluster but its own.
    fn command(&self) -> Command {
        let mut words = self.wrapper.iter().map(OsStr::new).chain([self.binary.as_os_str()]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        command.current_dir(self.directory()).env_clear().env("HOME", self.home());
        command.envs(["PATH", "RUST_BACKTRACE"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs(&self.variables);
        command
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The engine's log:\n{}", self.log());
        }
    }
}
