use std::{
    collections::BTreeMap,
    fmt::Write,
    iter,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Mutex, PoisonError, mpsc},
    thread,
};

use anyhow::{Context, Result, ensure};
use reeve_engine::{Loader, PluginFiles};
use reeve_formats::Escaped;
use reeve_runtime::settings::{Settings, user_cache};
use reeve_suites::{CompiledPlugin, Filter, Format, Outcome, Status, TestFile, gator, kyverno};
use tokio::runtime::Handle;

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
    /// Use the gatekeeper and kyverno of this directory, with their settings [default: the built-in ones]
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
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
        let (mut gator_suites, mut kyverno_tests, mut plugins) = (Vec::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for TestFile { path, format } in found {
            match format {
                Format::Gator => gator_suites.push(path),
                Format::Kyverno => kyverno_tests.push(path),
                Format::Cases(folder) => plugins.entry(folder).or_default().push(path),
            }
        }
        let (settings, filter) = (Settings::from_variables()?, self.run.clone().unwrap_or_default());
        let loader = settings.loader(user_cache())?;
        let mut outcomes = Vec::new();
        if !gator_suites.is_empty() {
            let plugin = compile(self.plugin(gator::PLUGIN, &settings)?, &loader)?;
            outcomes.extend(run_each(&gator_suites, async |path| gator::run(path, &plugin, &filter).await));
        }
        if !kyverno_tests.is_empty() {
            let plugin = compile(self.plugin(kyverno::PLUGIN, &settings)?, &loader)?;
            outcomes.extend(run_each(&kyverno_tests, async |path| kyverno::run(path, &plugin, &filter).await));
        }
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

    fn plugin(&self, name: &str, settings: &Settings) -> Result<PluginFiles> {
        let Some(directory) = &self.plugins else {
            let builtin = bundled::all().find(|builtin| builtin.name == name);
            return Ok(builtin.with_context(|| format!("{name} is not built in"))?.files());
        };
        let missing = || UsageError(format!("there is no plugin {name} in {}", directory.display()));
        ensure!(directory.is_dir(), missing());
        let installed = settings.directory(directory).plugins()?;
        Ok(installed.into_iter().find(|files| files.paths.name == name).ok_or_else(missing)?)
    }
}

fn compile(files: PluginFiles, loader: &Loader) -> Result<CompiledPlugin> {
    Ok(tokio::task::block_in_place(|| CompiledPlugin::new(loader.clone(), files))?)
}

/// On every processor. The outcomes are in the order of the files.
fn run_each(files: &[PathBuf], run: impl AsyncFn(&Path) -> Vec<Outcome> + Sync) -> Vec<Outcome> {
    let (runtime, waiting) = (Handle::current(), Mutex::new(files.iter().enumerate()));
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let (finished, outcomes) = mpsc::channel();
    let work = || iter::from_fn(next).for_each(|(at, file)| drop(finished.send((at, runtime.block_on(run(file))))));
    let threads = thread::available_parallelism().map_or(1, usize::from).min(files.len());
    tokio::task::block_in_place(|| thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work)))));
    BTreeMap::from_iter(outcomes.try_iter()).into_values().flatten().collect()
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
