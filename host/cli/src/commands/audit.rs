use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, Resettable};
use reeve_engine::{AUDIT_USER, ExtraGrant, OfflineEngine, PluginFiles};
use reeve_queries::{Options, Verdict, Violation};
use reeve_runtime::settings::{Settings, user_cache};

use crate::{
    bundled,
    exit::{UsageError, exit_code},
    flags::target::TargetFlags,
    render::{junit, sarif, violations},
    terminal::{note, print},
};

const WORKFLOW: &str = "\
In a GitHub workflow, these steps fail a pull request and mark its lines:

  - run: reeve audit -f manifests/ --plugins plugins/ -o sarif >reeve.sarif
  - uses: github/codeql-action/upload-sarif@v4
    if: always()
    with: {sarif_file: reeve.sarif}";

#[derive(clap::Args)]
#[command(
    after_help = WORKFLOW,
    mut_arg("files", |flag| flag.conflicts_with(Resettable::Reset).conflicts_with("etcd").help(
        "Check these manifests: a file, a folder, or - for standard input. No cluster is read, unless --kubeconfig or \
         --context names one"
    )),
    mut_arg("plugins", |flag| flag.help("The plugins to run [default: plugins, unless --builtin is given]")),
    mut_arg("policies", |flag| flag.help("Policies, their parameters and exemptions [default: policies]")),
)]
pub(crate) struct Audit {
    /// Leave out other namespaces. With -f, also the namespace of manifests which name none
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Run this built-in plugin with its standard config; it may be given several times
    #[arg(long, value_name = "NAME", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(bundled::all().map(|it| it.name)))]
    builtin: Vec<String>,
    /// The user who creates the manifests
    #[arg(long = "as", value_name = "USER", default_value = AUDIT_USER, requires = "files")]
    user: String,
    /// A group of that user's; it may be given several times
    #[arg(long = "as-group", value_name = "GROUP", requires = "files")]
    groups: Vec<String>,
    /// What makes it exit with 1
    #[arg(long, value_name = "WHAT", default_value = "deny")]
    fail_on: FailOn,
    /// A kind or a policy that may go unchecked, such as Secret; it may be given several times
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_unchecked: Vec<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// The same as -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
    #[command(flatten)]
    target: TargetFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// What the cluster would refuse, and what could not be checked
    Deny,
    /// Also a warning, and a violation that is not enforced
    Warn,
    /// Nothing that it lists
    Never,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Sarif,
    Junit,
}

impl Audit {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let settings = self.target.settings()?;
        let audit = self.target.audit(&settings, self.namespace.clone()).await?;
        let mut engine = OfflineEngine::new(settings.environment(audit.sources(), user_cache())?);
        engine.start_admitting(&self.plugins(&settings)?).await?;
        ensure!(!engine.admitters().is_empty(), self.nothing_to_run(&settings));
        let problems = engine.problems().await;
        problems.iter().for_each(note);

        let options = Options {
            user: self.user.clone(),
            groups: self.groups.clone(),
            exempt_namespaces: self.exempt_namespaces(&settings),
            allow_unchecked: self.allow_unchecked.clone(),
        };
        let mut report = audit.run(&engine, &options).await?;
        report.problems.iter().for_each(note);
        report.problems.splice(..0, problems);
        let is_failure = |violation: &Violation| {
            violation.enforced
                || violation.unchecked
                || (self.fail_on == FailOn::Warn && violation.verdict != Verdict::Exempt)
        };
        print(&match if self.json { Format::Json } else { self.output } {
            Format::Table => violations::as_table(&report),
            Format::Json => serde_json::to_string_pretty(&Vec::from_iter(report.violations()))? + "\n",
            Format::Sarif => serde_json::to_string_pretty(&sarif::log(&report))? + "\n",
            Format::Junit => junit::of_audit(&report, is_failure)?,
        })?;
        violations::summary(&report).iter().for_each(note);
        Ok(exit_code(self.fail_on == FailOn::Never || !report.violations().any(is_failure)))
    }

    /// Whether the plugins are an installation's, and not only built-in ones that stand for no installation.
    fn reads_a_directory(&self) -> bool {
        self.builtin.is_empty() || self.target.names_plugins()
    }

    fn plugins(&self, settings: &Settings) -> Result<Vec<(PluginFiles, ExtraGrant)>> {
        let (of_installed, of_builtin) = match self.target.is_offline() {
            true => (ExtraGrant::Read, ExtraGrant::ReadMutateAndReveal),
            false => (ExtraGrant::Nothing, ExtraGrant::ReadAndMutate),
        };
        let mut plugins = Vec::new();
        if self.reads_a_directory() && settings.plugins().is_dir() {
            let installed = settings.directory(settings.plugins()).plugins()?;
            plugins.extend(installed.into_iter().map(|files| (files, of_installed)));
        }
        for builtin in bundled::all().filter(|builtin| self.builtin.iter().any(|name| name == builtin.name)) {
            let (name, directory) = (builtin.name, settings.plugins().display());
            let is_taken = plugins.iter().any(|(files, _)| files.paths.name == name);
            ensure!(!is_taken, UsageError(format!("{directory} has a plugin {name} too; leave out --builtin {name}")));
            plugins.push((builtin.files(), of_builtin));
        }
        Ok(plugins)
    }

    fn nothing_to_run(&self, settings: &Settings) -> UsageError {
        let directory = settings.plugins().display();
        let why = if !self.reads_a_directory() {
            format!("{} judges no Kubernetes objects", self.builtin.join(" or "))
        } else if settings.plugins().is_dir() {
            format!("no plugin in {directory} is switched on and judges Kubernetes objects")
        } else {
            format!("there is no directory {directory}")
        };
        UsageError(format!("{why}; give --plugins DIR, or --builtin with pod-security, gatekeeper or admission-policy"))
    }

    fn exempt_namespaces(&self, settings: &Settings) -> BTreeSet<String> {
        if self.reads_a_directory() { settings.exempt_namespaces() } else { BTreeSet::new() }
    }
}
