use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use reeve_core::ListedRule;
use reeve_engine::{Builtin, ExtraGrant, OfflineEngine, PluginFiles, Sources};
use reeve_runtime::settings::{ConfigFile, Settings, user_cache};
use reeve_sources::{Files, StaticSource};
use serde::Serialize;

use crate::{
    bundled,
    exit::{UsageError, exit_code},
    terminal::{note, print, table},
};

/// The built-in plugins that run other engines' policies.
static LANGUAGES: [&Builtin; 3] = [&bundled::ADMISSION_POLICY, &bundled::GATEKEEPER, &bundled::KYVERNO];
const FILES: &str = "files";

/// It only reads, and needs nothing installed. It exits with 1 if a rule doesn't run, or if a file can't be read.
#[derive(clap::Args)]
pub(crate) struct Policies {
    /// A folder of policies, at any depth [default: the cluster's policies]
    #[arg(value_name = "DIR", conflicts_with_all = ["kubeconfig", "context"])]
    folder: Option<PathBuf>,
    /// The cluster [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Ask only this built-in plugin; it may be given several times [default: all three]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(LANGUAGES.map(|it| it.name)))]
    builtin: Vec<String>,
    /// Ask the plugins of this directory instead, with their settings
    #[arg(long, value_name = "DIR", conflicts_with = "builtin")]
    plugins: Option<PathBuf>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    file: ConfigFile,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Serialize)]
struct Row<'a> {
    plugin: &'a str,
    kind: String,
    namespace: String,
    policy: String,
    rule: String,
    runs: bool,
    problem: Option<String>,
    warning: Option<String>,
}

impl Policies {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        for folder in [&self.folder, &self.plugins].into_iter().flatten() {
            ensure!(folder.is_dir(), UsageError(format!("there is no directory {}", folder.display())));
        }
        let (kubeconfig, context) = (self.kubeconfig.clone(), self.context.clone());
        let settings = self.file.under(Settings { kubeconfig, context, ..Settings::default() })?;
        let environment = settings.environment(self.sources(&settings).await?, user_cache())?;
        let mut engine = OfflineEngine::new(environment).without_units();
        engine.start_admitting(&self.plugins(&settings)?).await?;

        let problems = engine.problems_of_sources();
        problems.iter().for_each(note);
        let mut rows = Vec::from_iter(engine.rules().await?.into_iter().map(Row::new));
        let place = self.folder.as_ref().map_or("the cluster".into(), |folder| folder.display().to_string());
        ensure!(!rows.is_empty(), UsageError(format!("there are no policies in {place}")));
        // Those that need work come last, where a terminal still shows them.
        rows.sort_by_key(|row| (!row.runs, row.warning.is_some()));
        print(&match self.output {
            Format::Table => table(["KIND", "POLICY", "RULE", "RUNS"], rows.iter().map(Row::cells)),
            Format::Json => serde_json::to_string_pretty(&rows)? + "\n",
        })?;
        let running = rows.iter().filter(|row| row.runs).count();
        let warned = rows.iter().filter(|row| row.warning.is_some()).count();
        let warned = if warned > 0 { format!("; warnings: {warned}") } else { String::new() };
        note(format!("rules that run: {running} of {}{warned}", rows.len()));
        Ok(exit_code(running == rows.len() && problems.is_empty()))
    }

    async fn sources(&self, settings: &Settings) -> Result<Sources> {
        if let Some(folder) = &self.folder {
            let mut sources = StaticSource::in_place_of_a_cluster(Default::default());
            sources.insert(FILES.into(), Arc::new(Files::new(folder.clone(), None)));
            return Ok(sources);
        }
        let mut configured = reeve_runtime::open_sources(settings, None, None).await?;
        let no_cluster = "there is no kubeconfig; give --kubeconfig, or a folder of policies";
        ensure!(configured.cluster().is_some(), UsageError(no_cluster.into()));
        // A file would hide the cluster's policy of the same name.
        configured.sources.remove(FILES);
        Ok(configured.sources)
    }

    fn plugins(&self, settings: &Settings) -> Result<Vec<(PluginFiles, ExtraGrant)>> {
        let is_chosen = |name: &str| self.builtin.is_empty() || self.builtin.iter().any(|chosen| chosen == name);
        let plugins = match &self.plugins {
            Some(directory) => settings.directory(directory).plugins()?,
            None => LANGUAGES.iter().filter(|it| is_chosen(it.name)).map(|it| it.files()).collect(),
        };
        let extra = if self.folder.is_some() { ExtraGrant::ReadMutateAndReveal } else { ExtraGrant::ReadAndMutate };
        Ok(plugins.into_iter().map(|files| (files, extra)).collect())
    }
}

impl<'a> Row<'a> {
    fn new((plugin, ListedRule { policy, rule, problem, warning }): (&'a str, ListedRule)) -> Self {
        let (kind, runs) = (policy.kind.qualified(), problem.is_none());
        Self { plugin, kind, namespace: policy.namespace, policy: policy.name, rule, runs, problem, warning }
    }

    fn cells(&self) -> [String; 4] {
        let Self { kind, namespace, policy, rule, problem, warning, .. } = self;
        [
            kind.split('.').next().unwrap_or_default().to_owned(),
            if namespace.is_empty() { policy.clone() } else { format!("{namespace}/{policy}") },
            if rule.is_empty() { "-".into() } else { rule.clone() },
            match (problem, warning) {
                (Some(problem), _) => format!("no: {problem}"),
                (None, Some(warning)) => format!("warning: {warning}"),
                (None, None) => "yes".into(),
            },
        ]
    }
}
