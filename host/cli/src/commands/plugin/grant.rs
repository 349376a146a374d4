use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reeve_core::Grant;
use reeve_engine::{Paths, PluginConfig};
use reeve_formats::{Edit, Escaped};
use reeve_project::Project;
use reeve_runtime::settings::{ConfigFile, Settings, user_cache};
use serde_json::json;

use super::{files, grant_manifest, rights};
use crate::{exit::UsageError, flags::policies::PolicyFlags, terminal::print};

#[derive(clap::Args)]
pub(crate) struct GrantRights {
    /// The plugin's file name, without .wasm
    #[arg(required_unless_present = "filename")]
    name: Option<String>,
    /// Grant each Plugin in this file of manifests, in place of a plugin in the directory
    #[arg(short, long, value_name = "FILE", conflicts_with = "name")]
    filename: Option<PathBuf>,
    /// Only show the rights
    #[arg(long)]
    dry_run: bool,
    /// The plugin directory [default: plugins, or in the plugin's own folder, that folder]
    #[arg(long, env = "REEVE_PLUGINS", value_name = "DIR")]
    plugins: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    policies: PolicyFlags,
}

impl GrantRights {
    pub(crate) fn run(self) -> Result<()> {
        let settings = self.file.under(Settings { plugins: self.plugins, ..Settings::default() })?;
        let Some(name) = self.name else {
            let policies = self.policies.open(&settings)?;
            return grant_manifest::run(&self.filename.unwrap_or_default(), self.dry_run, policies.as_ref(), &settings);
        };
        let policies = self.policies.or_the_directory(&settings).open(&settings)?;
        let is_in_project = settings.plugins.is_none() && Project::open(".".as_ref()).is_ok_and(|it| it.name == name);
        let paths = Paths::new(if is_in_project { Path::new("") } else { settings.plugins() }, &name);
        paths.check_name().map_err(UsageError::of)?;
        let (plugin, loader) = (files::read(paths.clone(), &settings)?, settings.loader(user_cache())?);
        let (written, bytes) = files::read_config(&paths, &settings)?;
        // A built-in plugin may have its standard grant, which is then written out with what it lacks.
        let config = loader.config(&plugin)?;
        // A pinned digest is for the engine to check: the right may be for the module that is about to be pinned.
        let spec = if config.module.is_some() {
            loader.spec(&plugin, config.clone())?
        } else {
            plugin.spec(config.clone())?
        };
        let described = loader.describe(&paths, spec)?;

        let mut missing = rights::beyond(&config.grant, &described.description).context(paths.module.clone())?;
        if let Some(policies) = &policies {
            missing.extend(policies.beyond_grant(&described, &settings)?);
        }
        if missing.is_empty() {
            let held = rights::listed(&config.grant);
            let more = if held.is_empty() { "" } else { " Its grant lets it:" };
            return print(&format!("{name} has all that it asks for.{more}\n{held}"));
        }
        print(&format!("{name} asks to:\n{}", rights::listed(&missing)))?;
        let leaves_a_choice = missing.objects.iter().any(|rule| rule.prefixes.as_ref().is_some_and(Vec::is_empty));
        let mut wanted = PluginConfig { grant: config.grant, ..written.clone() };
        wanted.grant.extend(missing);
        wanted.grant.check(&settings.reserved_keys()).context("that can't be granted")?;
        if self.dry_run {
            return Ok(());
        }

        let reads_back = |text: &String| {
            PluginConfig::parse(&paths.config, text.as_bytes(), &settings.reserved_keys())
                .is_ok_and(|read| read == wanted)
        };
        let text = with_grant(&reeve_formats::decode(&bytes)?, &written.grant, &wanted.grant).filter(reads_back);
        let text = text.with_context(|| {
            format!("{} is laid out in a way that this command can't edit; add the rights by hand", paths.config)
        })?;
        files::rewrite(paths.config.as_ref(), &text).with_context(|| format!("can't write {}", paths.config))?;
        let choice = if leaves_a_choice { " It gets no keys until you fill in `prefixes: []` there." } else { "" };
        print(&format!("Granted in {}.{choice}\n", Escaped(&paths.config)))
    }
}

fn with_grant(text: &str, old: &Grant, new: &Grant) -> Option<String> {
    reeve_formats::edited(text, &[Edit { path: String::new(), key: "grant", old: json!(old), new: json!(new) }])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(text: &str) -> String {
        let old = PluginConfig::parse("a.yaml", text.as_bytes(), &[]).unwrap().grant;
        let rule = json!({"source": "etcd", "kinds": ["Key"], "verbs": ["read"], "prefixes": ["/a/", "b:#c"]});
        let mut new = old.clone();
        new.extend(serde_json::from_value(json!({"objects": [rule], "allow": ["api"]})).unwrap());
        let text = with_grant(text, &old, &new).unwrap();
        assert_eq!(PluginConfig::parse("a.yaml", text.as_bytes(), &[]).unwrap().grant, new, "{text}");
        text
    }

    const RULE: &str = "    - source: etcd\n      kinds: [Key]\n      verbs: [read]\n      prefixes: [/a/, \"b:#c\"]\n";

    #[test]
    fn a_config_with_no_grant_gets_one_at_its_end() {
        let grant = format!("grant:\n  allow: [api]\n  objects:\n{RULE}");
        for text in ["", "# only a comment\n", "mode: off # for now\n"] {
            assert_eq!(granted(text), format!("{text}{grant}"));
        }
        assert_eq!(granted("grant: {} # none\n"), grant.replace("grant:", "grant: # none"));
    }

    #[test]
    fn every_line_that_was_there_stays_as_it_was() {
        let top = "# top\ngrant: # why\n  objects:\n    # these\n    - {kinds: [Secret], verbs: [read]} # so\n";
        let rest = "\n# next\nmode: off\n";
        assert_eq!(granted(&format!("{top}{rest}")), format!("{top}{RULE}  allow: [api]\n{rest}"));
    }

    #[test]
    fn other_layouts_are_edited_too() {
        for text in [
            "{}",
            "---\n",
            "grant:\n",
            r#"{"grant": {"allow": ["kubernetes"], "objects": []}}"#,
            "grant:\r\n    allow:\r\n    - kubernetes\r\n    objects:\r\n    -   kinds: [Pod]\r\n        verbs:\r\n        - read",
        ] {
            granted(text);
        }
    }
}
