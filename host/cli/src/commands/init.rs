use std::{fmt::Write, fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use reeve_engine::Paths;
use reeve_formats::Escaped;
use reeve_runtime::settings::FILE_NAME;

use super::plugin::files::ensure_module_is_a_file;
use crate::{bundled, terminal::print};

/// Git keeps no empty folder, and a missing one is an error.
const POLICIES_NOTE: &str = "Manifests in this folder are the source `files`, which plugins can watch.\n";

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The directory is created if it doesn't exist. Existing files are kept
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Write only these plugins [default: all but admission-policy, gatekeeper, kyverno and pod-security]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(bundled::all().map(|plugin| plugin.name)))]
    only: Option<Vec<String>>,
}

impl Init {
    pub(crate) fn run(self) -> Result<()> {
        let mut files = vec![
            (FILE_NAME.to_owned(), include_str!("../reeve.yaml").as_bytes()),
            ("policies/README.md".to_owned(), POLICIES_NOTE.as_bytes()),
        ];
        let plugins: Vec<_> = match &self.only {
            Some(only) => bundled::all().filter(|plugin| only.iter().any(|name| name == plugin.name)).collect(),
            None => bundled::STANDARD.into(),
        };
        for plugin in plugins {
            // The plugin config goes first, so that a running engine never meets the module without it.
            files.push((format!("plugins/{}.yaml", plugin.name), plugin.config.as_bytes()));
            if ensure_module_is_a_file(&Paths::new(&self.directory.join("plugins"), plugin.name)).is_ok() {
                files.push((format!("plugins/{}.wasm", plugin.name), plugin.module));
            }
        }
        for folder in ["plugins", "policies"].map(|folder| self.directory.join(folder)) {
            fs::create_dir_all(&folder).with_context(|| format!("can't make {}", folder.display()))?;
        }

        let mut report = String::new();
        for (file, bytes) in files {
            let path = self.directory.join(file);
            let done = if path.symlink_metadata().is_err() {
                reeve_formats::write_atomically(&path, bytes, 0o644)
                    .with_context(|| format!("can't write {}", path.display()))?;
                "wrote"
            } else if fs::metadata(&path).is_ok_and(|file| file.len() == bytes.len() as u64)
                && fs::read(&path).is_ok_and(|old| old == bytes)
            {
                "same "
            } else {
                "kept "
            };
            writeln!(report, "{done} {}", Escaped(&path.display().to_string()))?;
        }
        print(&format!(
            "{report}\nIn that directory, `reeve run` uses your kubeconfig, and `reeve run --local` a private cluster.\n"
        ))
    }
}
