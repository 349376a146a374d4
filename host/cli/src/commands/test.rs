use std::{collections::BTreeMap, fmt::Write, path::PathBuf, process::ExitCode, thread};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use reeve_engine::Loader;
use reeve_formats::Escaped;
use reeve_runtime::settings::{Settings, user_cache};
use reeve_suites::{CompiledPlugin, Filter, Format, Outcome, Status, TestFile, gator};

use super::plugin::cases;
use crate::{
    bundled,
    exit::{UsageError, exit_code},
    render::junit,
    terminal::print,
};

/// It needs no cluster. It exits with 1 if a case fails or can't be run.
#[derive(clap::Args)]
pub(crate) struct Test {
    /// Files, or folders to search at any depth
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Run only the cases whose test or name matches; TEST//CASE gives a pattern for each
    #[arg(long, value_name = "REGEX")]
    run: Option<Filter>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// The same as -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Junit,
}

impl Test {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let found =
            reeve_suites::find(&self.paths).map_err(|error| UsageError(format!("{:#}", anyhow::anyhow!(error))))?;
        let (mut suites, mut plugins) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for TestFile { path, format } in found {
            match format {
                Format::Gator => suites.push(path),
                Format::Cases(folder) => plugins.entry(folder).or_default().push(path),
            }
        }
        let (settings, filter) = (Settings::from_variables()?, self.run.unwrap_or_default());
        let loader = settings.loader(user_cache())?;
        let mut outcomes = run_gator(&suites, &loader, &filter).await?;
        for (folder, files) in &plugins {
            outcomes.extend(tokio::task::block_in_place(|| cases::run(folder, files, &filter, &settings, &loader)));
        }
        ensure!(!outcomes.is_empty(), UsageError("no case matches --run".into()));

        print(&match if self.json { Output::Json } else { self.output } {
            Output::Text => render(&outcomes)?,
            Output::Json => serde_json::to_string_pretty(&outcomes)? + "\n",
            Output::Junit => junit::of_tests(&outcomes)?,
        })?;
        Ok(exit_code(outcomes.iter().all(|outcome| matches!(outcome.status, Status::Pass | Status::Skip))))
    }
}

async fn run_gator(suites: &[PathBuf], loader: &Loader, filter: &Filter) -> Result<Vec<Outcome>> {
    if suites.is_empty() {
        return Ok(Vec::new());
    }
    let builtin = bundled::all().find(|builtin| builtin.name == gator::PLUGIN).context("gatekeeper is not built in")?;
    let plugin = tokio::task::block_in_place(|| CompiledPlugin::new(loader.clone(), builtin))?;
    let at_once = thread::available_parallelism().map_or(1, usize::from);
    let runs = stream::iter(suites).map(|suite| gator::run(suite, &plugin, filter));
    Ok(runs.buffered(at_once).concat().await)
}

fn render(outcomes: &[Outcome]) -> Result<String> {
    let mut text = String::new();
    for outcome in outcomes {
        let label = match outcome.status {
            Status::Pass | Status::Skip => continue,
            Status::Fail => "FAILED",
            Status::Error => "ERROR ",
        };
        let line = outcome.line.map(|line| format!(":{line}")).unwrap_or_default();
        let (name, mut lines) = (outcome.name(), outcome.message.lines());
        let first = lines.next().unwrap_or_default();
        // The error of a file that doesn't parse starts with the file's name.
        let heading = match name.as_str() {
            "" if first.starts_with(&outcome.suite) => first.to_owned(),
            "" => format!("{}{line}: {first}", outcome.suite),
            name => format!("{}{line}: {name}: {first}", outcome.suite),
        };
        writeln!(text, "{label} {}", Escaped(&heading))?;
        lines.try_for_each(|line| writeln!(text, "    {}", Escaped(line)))?;
    }
    let count = |status| outcomes.iter().filter(|outcome| outcome.status == status).count();
    write!(text, "{} passed, {} failed", count(Status::Pass), count(Status::Fail))?;
    for (count, what) in [(count(Status::Error), "could not be run"), (count(Status::Skip), "skipped")] {
        if count > 0 {
            write!(text, ", {count} {what}")?;
        }
    }
    Ok(text + "\n")
}
