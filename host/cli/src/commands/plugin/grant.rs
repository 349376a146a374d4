use std::{fs, io::ErrorKind, os::unix::fs::PermissionsExt, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use reeve_core::{Rights, RightsError};
use reeve_engine::{Paths, Sidecar};
use reeve_sandbox::Sandbox;

use super::grant_text;
use crate::{
    commands::Misuse,
    settings::{ConfigFile, Settings, read_small},
    terminal::{Plain, print},
};

#[derive(clap::Args)]
pub(crate) struct GrantRights {
    /// The plugin's file name, without .wasm
    name: String,
    /// Only show the rights
    #[arg(long)]
    dry_run: bool,
    /// The plugin directory [default: plugins]
    #[arg(long, env = "REEVE_PLUGINS", value_name = "DIR")]
    plugins: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
}

impl GrantRights {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let settings = self.file.under(Settings { plugins: self.plugins, ..Settings::default() })?;
        let paths = Paths::new(settings.plugins(), &self.name);
        paths.check_name().map_err(Misuse::of)?;
        let file = fs::metadata(&paths.module).with_context(|| Misuse(format!("can't read {}", paths.module)))?;
        ensure!(
            file.is_file() && file.len() <= settings.max_plugin_bytes(),
            "{}: too large, or not a file",
            paths.module
        );
        let module = fs::read(&paths.module).with_context(|| format!("can't read {}", paths.module))?;
        let bytes = match read_small(paths.sidecar.as_ref()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("can't read {}", paths.sidecar))?,
        };
        let parse = |bytes: &[u8]| {
            Sidecar::parse(&paths.sidecar, bytes, &settings.reserved_keys()).map_err(|error| anyhow!(error))
        };
        let mut sidecar = parse(&bytes)?;

        let (_, description) = paths.describe(&Sandbox::new(None)?, &module, &sidecar, &bytes)?;
        let missing = match Rights::new(&description, &sidecar.grant) {
            Ok(_) => {
                return Ok(print(&format!("{} has all that it asks for.\n", self.name)).map(|()| ExitCode::SUCCESS)?);
            }
            Err(RightsError::Missing(missing)) => missing,
            Err(error) => return Err(error).context(paths.module),
        };
        let phrases: String = missing.phrases().map(|phrase| format!("  {}\n", Plain(&phrase))).collect();
        print(&format!("{} asks to:\n{phrases}", self.name))?;
        sidecar.grant.extend(missing);
        sidecar.grant.check(&settings.reserved_keys()).context("that can't be granted")?;
        if self.dry_run {
            return Ok(ExitCode::SUCCESS);
        }

        let text = grant_text::with_grant(&reeve_formats::decode(&bytes)?, &sidecar.grant)?;
        let reads_back = parse(text.as_bytes()).is_ok_and(|written| written == sidecar);
        ensure!(
            reads_back,
            "{} is laid out in a way that this command can't edit; add the rights by hand",
            paths.sidecar
        );
        // Through a link, to the file that it leads to.
        let target = fs::canonicalize(&paths.sidecar).unwrap_or_else(|_| paths.sidecar.clone().into());
        let mode = fs::metadata(&target).map_or(0o644, |file| file.permissions().mode() & 0o777);
        reeve_formats::write_atomically(&target, text.as_bytes(), mode)
            .with_context(|| format!("can't write {}", paths.sidecar))?;
        print(&format!("Granted in {}.\n", Plain(&paths.sidecar)))?;
        Ok(ExitCode::SUCCESS)
    }
}
