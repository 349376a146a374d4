use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use reeve_engine::{Loader, Mode, Needs, PluginFiles};
use reeve_runtime::{
    plugin_objects::PluginObject,
    rbac::{self, Rules},
    settings::{ConfigFile, Settings, user_cache},
};
use reeve_sources::Resources;
use serde_json::{Map, json};

use crate::{
    exit::UsageError,
    flags::policies::{Policies, PolicyFlags},
    terminal::{note, print},
};

/// By name, what a plugin and its candidate need.
type Plugins = BTreeMap<String, Vec<Needs>>;

#[derive(clap::Args)]
pub(crate) struct Rbac {
    /// Print roles for each Plugin in this file or folder, or - for stdin, in place of those for the plugin directory
    #[arg(short, long, value_name = "PATH", conflicts_with = "helm")]
    filename: Vec<PathBuf>,
    /// The account that the engine runs as [default: INSTALLATION/INSTALLATION]
    #[arg(long, value_name = "NS/NAME", value_parser = account)]
    service_account: Option<(String, String)>,
    /// Print values for the Helm chart, in place of manifests
    #[arg(long, conflicts_with = "service_account")]
    helm: bool,
    /// Add what `reeve run --reports` needs
    #[arg(long)]
    reports: bool,
    /// The plugin directory [default: plugins]
    #[arg(long, env = "REEVE_PLUGINS", value_name = "DIR")]
    plugins: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    policies: PolicyFlags,
}

fn account(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).ok_or("expected NAMESPACE/NAME")
}

impl Rbac {
    pub(crate) fn run(self) -> Result<()> {
        let reports = self.reports.then_some(true);
        let settings = self.file.under(Settings { plugins: self.plugins, reports, ..Settings::default() })?;
        let (loader, are_objects) = (settings.loader(user_cache())?, !self.filename.is_empty());
        let policies = self.policies.open(&settings)?;
        let needs_of = |files: &PluginFiles| needs_of(files, &loader, policies.as_ref(), &settings);
        let plugins =
            if are_objects { of_manifests(&self.filename, needs_of)? } else { of_directory(&settings, needs_of)? };

        let mut resources = Resources::built_in();
        let crds = plugins.values().flatten().flat_map(|needs| &needs.description.crds);
        resources.0.extend(crds.map(Resources::defined_in));
        resources.0.extend(policies.as_ref().map(Policies::resource_types).transpose()?.into_iter().flatten());
        let installation = settings.installation();
        let rules_of = |name: &str, versions: &[Needs], mut rules: Rules| {
            for needs in versions {
                for (kind, plural) in rbac::guesses(needs, &resources) {
                    note(format!("{name}: the resource of {kind} is taken to be {plural}"));
                }
                rules.extend(rbac::of_plugin(needs, &resources));
                rules.extend(rbac::to_report_on(&settings, needs));
                // The chart adds this rule itself.
                if !self.helm {
                    rules.extend(rbac::of_ownership_key(installation, settings.key_namespace(), needs));
                }
            }
            rules
        };

        let (namespace, name) = self.service_account.unwrap_or((installation.into(), installation.into()));
        let account = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
        let documents = if self.helm {
            let values = |(name, versions): (&String, &Vec<_>)| {
                (name.clone(), rules_of(name, versions, Rules::default()).values())
            };
            vec![json!({"rbac": {"plugins": Map::from_iter(plugins.iter().map(values))}})]
        } else if are_objects {
            let roles = |(name, versions): (&String, &Vec<_>)| {
                let rules = rules_of(name, versions, Rules::with_cluster_role());
                rules.manifests(&format!("{installation}-plugin-{name}"), &account)
            };
            plugins.iter().flat_map(roles).collect()
        } else {
            let mut own = Rules::with_cluster_role();
            own.extend(rbac::of_engine(&settings, &namespace));
            let all = plugins.iter().fold(own, |rules, (name, versions)| rules_of(name, versions, rules));
            let for_people = [rbac::for_remote_users(&settings, &namespace), rbac::for_report_viewers(&settings)];
            [all.manifests(installation, &account), for_people.concat()].concat()
        };
        let texts: Result<Vec<_>, _> = documents.iter().map(serde_saphyr::to_string).collect();
        print(&texts?.join("---\n"))
    }
}

fn of_directory(settings: &Settings, needs_of: impl Fn(&PluginFiles) -> Result<Option<Needs>>) -> Result<Plugins> {
    let mut plugins = Plugins::new();
    if settings.has_only_plugin_objects() {
        return Ok(plugins);
    }
    for files in settings.directory(settings.plugins()).plugins().map_err(UsageError::of)? {
        if let Some(needs) = needs_of(&files)? {
            plugins.insert(files.paths.name, vec![needs]);
        }
    }
    Ok(plugins)
}

fn of_manifests(paths: &[PathBuf], needs_of: impl Fn(&PluginFiles) -> Result<Option<Needs>>) -> Result<Plugins> {
    let mut plugins = Plugins::new();
    for path in paths {
        for (file, manifest) in reeve_formats::manifests_with_nulls_at(path).map_err(UsageError::of)? {
            let Some(object) = PluginObject::of_manifest(&manifest) else { continue };
            let place = || format!("{file}:{}", manifest.line);
            let versions = plugins.entry(object.name.clone()).or_default();
            for files in object.plugins("").with_context(place)? {
                versions.extend(needs_of(&files).with_context(place)?);
            }
        }
    }
    if plugins.is_empty() {
        return Err(UsageError("the manifests have no Plugin of reeve.dev".into()).into());
    }
    Ok(plugins)
}

/// None if it is off.
fn needs_of(
    files: &PluginFiles,
    loader: &Loader,
    policies: Option<&Policies>,
    settings: &Settings,
) -> Result<Option<Needs>> {
    files.paths.check_name()?;
    let mut config = loader.config(files)?;
    if config.mode == Mode::Off {
        return Ok(None);
    }
    if files.paths.is_candidate() {
        config.mode = Mode::Shadow;
    }
    let mut described = loader.describe(&files.paths, loader.spec(files, config)?)?;
    if let Some(policies) = policies {
        let (missing, label) = (policies.beyond_grant(&described, settings)?, &files.paths.label);
        for right in missing.phrases() {
            note(format!("{label}: its policies also need a grant to {right}; `reeve plugin grant` adds that"));
        }
        described.spec.config.grant.extend(missing);
    }
    Ok(Some(Needs::of(&described.check_grant()?)))
}
