//! Finds a Rust toolchain that has the Wasm target, and builds plugins with it.
//!
//! The host and its plugins need not share a compiler, and this crate never installs one: it runs
//! inside build scripts, which must not download.

pub mod install;

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::{self, Path, PathBuf},
    process::Command,
};

pub const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "plugin";
/// Without this, no crate that depends on `getrandom` builds for the target, even if it never asks for random bytes.
const NO_RANDOMNESS: &str = "--cfg=getrandom_backend=\"unsupported\"";

/// Prefixes of the variables by which an outer cargo, clippy or coverage tool steers its own build.
/// Inherited, they would pick the wrong compiler or flags, or make callers rebuild each other's work.
/// Settings for registries, the network and the jobserver stay.
const OUTER_BUILD_VARIABLES: &[&str] = &[
    "CARGO_BUILD_",
    "CARGO_CFG_",
    "CARGO_ENCODED_",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PRIMARY_PACKAGE",
    "CARGO_PROFILE_",
    "CARGO_TARGET_DIR",
    "CLIPPY_",
    "RUSTC",
    "RUSTDOC",
    "RUSTFLAGS",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't find a Rust toolchain with the target {TARGET}; {remedy}")]
    NoWasmTarget { remedy: String },
    #[error("cannot run cargo in {}", workspace.display())]
    Start { workspace: PathBuf, source: io::Error },
    #[error("cargo could not build {packages} for {TARGET}:\n{diagnostics}")]
    Build { packages: String, diagnostics: String },
    #[error("{package} built, but left no Wasm module; give its Cargo.toml `[lib] crate-type = [\"cdylib\"]`")]
    NoModule { package: String },
}

/// A `cargo` and a `rustc` that can build plugins.
#[derive(Clone, Debug)]
pub struct Toolchain {
    /// Where both are; empty for the ones on `PATH`.
    bin: PathBuf,
    sysroot: PathBuf,
}

impl Toolchain {
    /// The user's own Rust if it has the Wasm target, and otherwise the one that `./dev` cached.
    pub fn find() -> Result<Self, Error> {
        let found = [PathBuf::new()].into_iter().chain(install::cached("rust-wasm/bin")).find_map(Self::at);
        found.ok_or_else(|| Error::NoWasmTarget { remedy: install::wasm_target_remedy() })
    }

    fn at(bin: PathBuf) -> Option<Self> {
        let output = isolated(bin.join("rustc")).args(["--print", "sysroot"]).output().ok()?;
        let sysroot = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim_end());
        let has_target = output.status.success() && sysroot.join("lib/rustlib").join(TARGET).is_dir();
        has_target.then_some(Self { bin, sysroot })
    }

    /// Builds these packages of the workspace, and returns the path of each one's module.
    ///
    /// From a build script, `target_dir` must not be the outer build's own, whose lock is held; see
    /// [`shared_target_dir`].
    pub fn build(&self, workspace: &Path, packages: &[&str], target_dir: &Path) -> Result<Vec<PathBuf>, Error> {
        let cannot_start = |source| Error::Start { workspace: workspace.to_owned(), source };
        // However a caller spells the workspace, the flags must come out the same, or cargo rebuilds.
        let workspace = workspace.canonicalize().map_err(cannot_start)?;
        let target_dir = path::absolute(target_dir).map_err(cannot_start)?;

        let output = self
            .build_command(Some(&workspace))
            .current_dir(&workspace)
            .args(["--quiet", "--locked", "--target-dir"])
            .arg(&target_dir)
            .args(packages.iter().flat_map(|package| ["--package", package]))
            .output()
            .map_err(cannot_start)?;
        if !output.status.success() {
            let diagnostics = String::from_utf8_lossy(&output.stderr).trim_end().to_owned();
            return Err(Error::Build { packages: packages.join(", "), diagnostics });
        }

        let modules = target_dir.join(TARGET).join(PROFILE);
        let module = |package: &&str| {
            let module = modules.join(format!("{}.wasm", package.replace('-', "_")));
            if module.is_file() { Ok(module) } else { Err(Error::NoModule { package: package.to_string() }) }
        };
        packages.iter().map(module).collect()
    }

    /// `cargo build` for plugins, which leave out the path of `workspace` as well as the machine's own.
    pub fn build_command(&self, workspace: Option<&Path>) -> Command {
        let mut cargo = isolated(self.bin.join("cargo"));
        let flags = [self.path_remapping(workspace), NO_RANDOMNESS.into()].join(OsStr::new("\x1f"));
        cargo.env("RUSTC", self.bin.join("rustc")).env("CARGO_ENCODED_RUSTFLAGS", flags);
        cargo.args(["build", "--profile", PROFILE, "--target", TARGET]);
        cargo
    }

    /// Panic messages hold source paths, which would tell a module's readers who built it and where.
    fn path_remapping(&self, workspace: Option<&Path>) -> OsString {
        // rustc applies the last prefix that matches, so the widest goes first.
        let prefixes = [
            (variable("HOME"), "~"),
            (variable("CARGO_HOME"), "~/.cargo"),
            (Some(self.sysroot.clone()), "/rust"),
            (workspace.map(Path::to_owned), "."),
        ];
        let flags = prefixes.into_iter().filter_map(|(prefix, stand_in)| {
            Some(OsString::from_iter([
                OsStr::new("--remap-path-prefix="),
                prefix?.as_ref(),
                "=".as_ref(),
                stand_in.as_ref(),
            ]))
        });
        flags.collect::<Vec<_>>().join(OsStr::new("\x1f"))
    }
}

/// Where all builds of this workspace's plugins go, so that they share their dependencies.
pub fn shared_target_dir(workspace: &Path) -> PathBuf {
    workspace.join(variable("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into())).join("plugins")
}

/// A command that inherits nothing of the build that may be running this one.
fn isolated(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os().filter(|(name, _)| steers_outer_build(name)) {
        command.env_remove(name);
    }
    command.env("RUSTUP_AUTO_INSTALL", "0");
    command
}

fn steers_outer_build(name: &OsStr) -> bool {
    OUTER_BUILD_VARIABLES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Reeve's folder in the user's cache, where `./dev` keeps the tools that it installs.
pub fn cache() -> Option<PathBuf> {
    cache_dir(variable)
}

fn cache_dir(variable: impl Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("REEVE_CACHE_DIR").or_else(|| Some(user_cache()?.join("reeve")))
}

/// An empty variable counts as unset, as it does for `./dev`.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_where_the_most_specific_variable_says() {
        let variables = [("REEVE_CACHE_DIR", "/own"), ("XDG_CACHE_HOME", "/xdg"), ("HOME", "/home")];
        for (unset, expected) in [Some("/own"), Some("/xdg/reeve"), Some("/home/.cache/reeve"), None].iter().enumerate()
        {
            let variable = |name: &str| variables[unset..].iter().find(|set| set.0 == name).map(|set| set.1.into());
            assert_eq!(cache_dir(variable), expected.map(PathBuf::from));
        }
    }

    #[test]
    fn compiler_settings_are_dropped_and_registry_settings_kept() {
        for name in ["RUSTC", "RUSTC_WORKSPACE_WRAPPER", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CLIPPY_ARGS"] {
            assert!(steers_outer_build(name.as_ref()), "{name}");
        }
        for name in ["CARGO_HOME", "CARGO_NET_OFFLINE", "CARGO_REGISTRIES_MIRROR_INDEX", "RUSTUP_TOOLCHAIN"] {
            assert!(!steers_outer_build(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn a_directory_without_a_compiler_is_no_toolchain() {
        assert!(Toolchain::at(env!("CARGO_MANIFEST_DIR").into()).is_none());
    }

    #[test]
    fn a_failed_build_carries_what_cargo_said() {
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
        let error = Toolchain::find().unwrap().build(&workspace, &["absent"], &shared_target_dir(&workspace));
        assert!(matches!(error, Err(Error::Build { diagnostics, .. }) if diagnostics.starts_with("error")));
    }
}
