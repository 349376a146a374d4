use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use reeve_backtest::{Options, Reason, Report};
use reeve_console::{client, installation::Installation};
use reeve_engine::CANDIDATE;
use reeve_runtime::settings::{ConfigFile, Settings};

use crate::{
    exit::{UsageError, exit_code},
    flags::cluster::ClusterFlags,
    render::backtest::render,
    terminal::{Output, note},
};

const EXIT_STATUS: &str = "\
It writes nothing. It exits with 0 if no request would change, 1 if some would, and 2 if it can't tell: on any error, \
if no request could be judged, and if objects that the plugin needs could not be read.";

#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub(crate) struct Backtest {
    /// The plugin, whose candidate is NAME.candidate; or a .wasm or .yaml file that has the plugin's name
    #[arg(value_name = "NAME")]
    plugin: String,
    /// The API server's audit log: files in any order, plain or gzip, or - for standard input [default: the engine's
    /// history of requests]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    audit_log: Vec<PathBuf>,
    /// How many examples to show of each group
    #[arg(long, value_name = "COUNT", default_value_t = Options::EXAMPLES)]
    examples: usize,
    /// Judge only the request that has this id
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Write the first changed request to this new file as a case, which expects what the candidate does
    #[arg(long, value_name = "FILE")]
    case: Option<PathBuf>,
    #[command(flatten)]
    output: Output,

    /// A .wasm file, a plugin config or a Plugin manifest; give it twice for a module and its config [default:
    /// NAME.candidate]
    #[arg(long, value_name = "FILE", help_heading = CANDIDATE_FLAGS)]
    candidate: Vec<PathBuf>,
    /// The candidate reads this folder in place of --policies
    #[arg(long, value_name = "DIR", help_heading = CANDIDATE_FLAGS)]
    candidate_policies: Option<PathBuf>,
    /// The candidate reads the cluster as if these manifests, such as a changed policy, had been applied
    #[arg(long, value_name = "PATH", help_heading = CANDIDATE_FLAGS)]
    candidate_manifests: Vec<PathBuf>,

    /// The plugin directory [default: the engine's, or plugins]
    #[arg(long, value_name = "DIR", help_heading = PLACE_FLAGS)]
    plugins: Option<PathBuf>,
    /// The source `files` [default: the engine's, or policies]
    #[arg(long, value_name = "DIR", help_heading = PLACE_FLAGS)]
    policies: Option<PathBuf>,
    /// Plugins read these manifests in place of a cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH", help_heading = PLACE_FLAGS)]
    files: Vec<PathBuf>,
    /// The state directory of an engine on this machine [default: .reeve]
    #[arg(long, value_name = "DIR", help_heading = PLACE_FLAGS)]
    state: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    cluster: ClusterFlags,
}

const CANDIDATE_FLAGS: &str = "The candidate";
const PLACE_FLAGS: &str = "Where to look";

impl Backtest {
    /// No error may exit with 1, which says that something would change.
    pub(crate) async fn run(self) -> Result<ExitCode> {
        self.compare().await.map_err(|error| UsageError(format!("{error:#}")).into())
    }

    async fn compare(self) -> Result<ExitCode> {
        for (flag, folder) in [("--plugins", &self.plugins), ("--policies", &self.policies)] {
            if let Some(folder) = folder.as_ref().filter(|folder| !folder.is_dir()) {
                bail!("there is no directory {} ({flag})", folder.display());
            }
        }
        if let Some(case) = self.case.as_ref().filter(|case| case.symlink_metadata().is_ok()) {
            bail!("{} already exists; give --case a new file", case.display());
        }
        let reads_standard_input = |paths: &[PathBuf]| paths.iter().any(|path| path.as_os_str() == "-");
        let readers =
            [&self.audit_log, &self.files, &self.candidate_manifests].map(|paths| reads_standard_input(paths));
        ensure!(readers.into_iter().filter(|reads| *reads).count() < 2, "only one flag can read standard input");

        let installation = if self.state.is_none() { self.cluster.find_if_installed().await? } else { None };
        let settings = self.settings(installation.as_ref()).await?;
        // Each file of the log is open throughout.
        reeve_local::raise_file_limit();
        let report = reeve_backtest::backtest(&settings, installation.as_ref(), self.options()).await?;
        report.problems.iter().for_each(note);
        self.output.print(&report, &render(&report))?;
        if let Some(path) = &self.case {
            write_case(path, &report)?;
        }
        ensure!(report.judged > 0, "no request could be judged, so this says nothing about the candidate");
        let has_failed_reads = report.unjudged.iter().any(|unjudged| unjudged.reason == Reason::FailedRead);
        ensure!(
            report.changed > 0 || !has_failed_reads,
            "the plugin could not read all that it needs, so this is no all-clear"
        );
        Ok(exit_code(report.changed == 0))
    }

    /// What an engine on this machine was started with stands in for the flags that are not given.
    async fn settings(&self, installation: Option<&Installation>) -> Result<Settings> {
        let flags = |base: Settings| {
            let (kubeconfig, context) = match self.cluster.kubeconfig_and_context() {
                (None, None) => (base.kubeconfig.clone(), base.context.clone()),
                given => given,
            };
            let (plugins, policies) =
                (self.plugins.clone().or(base.plugins.clone()), self.policies.clone().or(base.policies.clone()));
            Settings { kubeconfig, context, plugins, policies, state: self.state.clone(), ..base }
        };
        let settings = self.file.under(flags(Settings::default()))?;
        if installation.is_some() {
            // The folders in a reeve.yaml are those of an engine on this machine.
            return Ok(Settings { plugins: self.plugins.clone(), policies: self.policies.clone(), ..settings });
        }
        match client::setup(settings.state()).await {
            Ok(setup) => Ok(self.file.under(flags(Settings::of_engine(&setup)))?),
            Err(error) if self.state.is_some() => Err(error.into()),
            Err(_) => Ok(settings),
        }
    }

    fn options(&self) -> Options {
        let path = Path::new(&self.plugin);
        let is_file = self.plugin.contains('/') || path.extension().is_some_and(|it| it == "wasm" || it == "yaml");
        let name =
            if is_file { path.file_stem().unwrap_or_default().to_string_lossy() } else { (&*self.plugin).into() };
        Options {
            plugin: name.trim_end_matches(CANDIDATE).to_owned(),
            audit_log: self.audit_log.clone(),
            candidate: is_file.then(|| path.to_owned()).into_iter().chain(self.candidate.clone()).collect(),
            candidate_policies: self.candidate_policies.clone(),
            candidate_manifests: self.candidate_manifests.clone(),
            manifests: self.files.clone(),
            examples: self.examples,
            request: self.request.clone(),
            wants_case: self.case.is_some(),
        }
    }
}

fn write_case(path: &Path, report: &Report) -> Result<()> {
    let Some(made) = report.case.clone() else {
        let why = if report.changed == 0 {
            "no request has changed"
        } else {
            "the candidate is not asked about the changed requests"
        };
        note(format!("wrote no case, since {why}"));
        return Ok(());
    };
    let text = made.context("can't make a case")?;
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| reeve_formats::write_atomically(path, text.as_bytes(), 0o644));
    written.with_context(|| format!("can't write {}", path.display()))?;
    note(format!("wrote {}; it holds objects from the cluster, so read it before you share it", path.display()));
    Ok(())
}
