//! An author's empty folder, and the commands that they run in it. A failure panics.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use reeve_harness::Patience;
use tempfile::TempDir;

use crate::{
    binary::{self, CHECKOUT},
    printed::Printed,
};

/// For what waits on a compiler, while other tests have the processors.
pub(super) const COMPILING: Patience =
    Patience { deadline: Duration::from_secs(900), interval: Duration::from_millis(200) };

pub(super) struct Fixture {
    root: TempDir,
}

impl Fixture {
    /// It has the tools that `./dev` installed, and the compiled code that all tests share.
    pub(super) fn new() -> Self {
        let fixture = Self::with_own_code();
        fs::create_dir_all(binary::shared_code()).unwrap();
        fs::remove_dir(fixture.cache().join("compiled")).unwrap();
        symlink(binary::shared_code(), fixture.cache().join("compiled")).unwrap();
        fixture
    }

    /// For JavaScript and Python. Their code would crowd out the rest, and each test builds other hooks.
    pub(super) fn with_own_code() -> Self {
        let fixture = Self::without_tools();
        for tool in fs::read_dir(reeve_toolchain::cache().unwrap()).into_iter().flatten() {
            let tool = tool.unwrap();
            if tool.file_name() != "compiled" {
                symlink(tool.path(), fixture.cache().join(tool.file_name())).unwrap();
            }
        }
        fixture
    }

    pub(super) fn without_tools() -> Self {
        let fixture = Self { root: TempDir::with_prefix("reeve-author-").unwrap() };
        for folder in [fixture.path(""), fixture.cache().join("compiled")] {
            fs::create_dir_all(folder).unwrap();
        }
        fixture
    }

    pub(super) fn cache(&self) -> PathBuf {
        self.root.path().join("cache")
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.root.path().join("log")
    }

    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.root.path().join("work").join(file)
    }

    pub(super) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub(super) fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), contents).unwrap();
    }

    #[track_caller]
    pub(super) fn edit(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert!(text.contains(old), "{old:?} is not in {file}: {text}");
        self.write(file, text.replacen(old, new, 1));
    }

    /// Takes `config` out of a new project's plugin config, so that its module runs on its defaults.
    pub(super) fn forget_settings(&self, name: &str) {
        let file = format!("{name}/{name}.yaml");
        let text = self.read(&file);
        let others = Vec::from_iter(text.split("\n\n").filter(|paragraph| !paragraph.starts_with("config:")));
        self.write(&file, others.join("\n\n"));
        assert!(text.contains("\nconfig:") && !self.read(&file).contains("\nconfig:"), "{text}");
    }

    /// Brings a folder of `policies/` here, without what an earlier build left in it.
    pub(super) fn copy_policy(&self, name: &str) {
        for (file, bytes) in files_in(&Path::new(CHECKOUT).join("policies").join(name)) {
            if !file.starts_with(".reeve") && file.extension() != Some("wasm".as_ref()) {
                self.write(&format!("{name}/{}", file.display()), bytes);
            }
        }
    }

    pub(super) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_in(&self.path(""))
    }

    /// It can reach no cluster and no registry.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"REEVE_")) {
            command.env_remove(name);
        }
        command.current_dir(self.path("")).env("REEVE_CACHE_DIR", self.cache());
        command.env("KUBECONFIG", self.root.path().join("no-cluster")).env("KUBECACHEDIR", self.cache().join("kube"));
        // One for all tests, so that the SDK's dependencies are built once. So each test's crates need names of their own.
        command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
        command.env("CARGO_NET_OFFLINE", "true");
        command
    }

    /// The arguments are parted by spaces.
    pub(super) fn reeve(&self, arguments: &str) -> Command {
        let mut command = self.command(binary::path());
        command.args(arguments.split(' '));
        command
    }

    /// What `reeve` prints on stdout.
    #[track_caller]
    pub(super) fn exits_with(&self, code: i32, arguments: &str) -> String {
        printed(code, &mut self.reeve(arguments)).stdout
    }
}

/// Runs a command that must exit with this code.
#[track_caller]
pub(super) fn printed(code: i32, command: &mut Command) -> Printed {
    Printed::of(command.output().unwrap(), code, Vec::from_iter(command.get_args()))
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let (name, path) = entry.map(|entry| (PathBuf::from(entry.file_name()), entry.path())).unwrap();
        if path.is_dir() {
            files.extend(files_in(&path).into_iter().map(|(file, bytes)| (name.join(file), bytes)));
        } else {
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}
