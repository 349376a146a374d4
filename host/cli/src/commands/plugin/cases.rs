//! A plugin's files of cases, as `reeve plugin test` and `reeve test` read and explain them.

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use reeve_cases::{CaseFile, Fault, Miss, Runner};
use reeve_engine::{Loader, Paths, PluginFiles};
use reeve_formats::{Escaped, read_small};
use reeve_project::{Error, Project};
use reeve_runtime::settings::Settings;
use reeve_suites::{Filter, Outcome, Status};

use super::{files, project::shown};

pub(super) struct File {
    pub path: PathBuf,
    pub name: String,
    pub bytes: Vec<u8>,
    pub parsed: CaseFile,
}

impl File {
    pub(super) fn read(path: PathBuf) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = read_small(&path).with_context(|| format!("can't read {name}"))?;
        let parsed = CaseFile::parse(&name, &bytes)?;
        Ok(Self { path, name, bytes, parsed })
    }

    pub(super) fn line_of(&self, case: usize, step: usize) -> usize {
        reeve_formats::line_of(&self.bytes, &CaseFile::path(case, step)).unwrap_or(1)
    }
}

/// It ends the line that the report has begun.
pub(super) fn explain(Miss { fault, logs, .. }: &Miss, report: &mut String) -> std::fmt::Result {
    match fault {
        Fault::Broken(why) => writeln!(report, "{}", Escaped(&why.to_string()))?,
        Fault::Differs { diff, .. } => {
            writeln!(report, "- expected, + found")?;
            diff.lines().try_for_each(|line| writeln!(report, "    {}", Escaped(line)))?;
        }
    }
    for (level, message) in logs {
        writeln!(report, "    it logged, at {}:", format!("{level:?}").to_lowercase())?;
        message.lines().try_for_each(|line| writeln!(report, "      {}", Escaped(line)))?;
    }
    Ok(())
}

/// Runs these files against the plugin in `folder`. Blocks.
pub(crate) fn run(
    folder: &Path,
    paths: &[PathBuf],
    filter: &Filter,
    settings: &Settings,
    loader: &Loader,
) -> Vec<Outcome> {
    let broken =
        |path: &Path, why: &anyhow::Error| Outcome::of_broken_file(&path.display().to_string(), format!("{why:#}"));
    // The plugin is built only once a case needs it.
    let (mut outcomes, mut runner) = (Vec::new(), None);
    for path in paths {
        let file = match File::read(path.clone()) {
            Ok(file) => file,
            Err(error) => {
                outcomes.push(broken(path, &error));
                continue;
            }
        };
        for (position, case) in file.parsed.cases.iter().enumerate() {
            if !filter.chooses(&file.name, &case.name) {
                continue;
            }
            match runner.get_or_insert_with(|| load(folder, settings, loader)) {
                Ok(runner) => outcomes.push(outcome(&file, position, &runner.run(&file.parsed, case))),
                Err(error) => {
                    outcomes.push(broken(path, error));
                    break;
                }
            }
        }
    }
    outcomes
}

fn outcome(file: &File, case: usize, misses: &[Miss]) -> Outcome {
    let status = match misses {
        [] => Status::Pass,
        _ if misses.iter().any(|miss| matches!(miss.fault, Fault::Broken(_))) => Status::Error,
        _ => Status::Fail,
    };
    let mut message = String::new();
    misses.iter().for_each(|miss| _ = explain(miss, &mut message));
    Outcome {
        suite: file.name.clone(),
        line: Some(file.line_of(case, misses.first().map_or(0, |miss| miss.step))),
        test: String::new(),
        case: file.parsed.cases[case].name.clone(),
        status,
        message: message.trim_end().to_owned(),
    }
}

/// Builds the plugin's source. With none, it takes the folder's one module.
fn load<'a>(folder: &Path, settings: &Settings, loader: &'a Loader) -> Result<Runner<'a>> {
    let (paths, module) = match Project::open(folder) {
        Ok(project) => (Paths::new(shown(folder), &project.name), project.build()?),
        Err(Error::NoProject(_)) => {
            let paths = Paths::new(shown(folder), &only_module(folder)?);
            let module = files::read_module(&paths.module, settings)?;
            (paths, module)
        }
        Err(error) => return Err(error.into()),
    };
    paths.check_name()?;
    let (config, text) = files::read_config(&paths, settings)?;
    Ok(Runner::new(loader, &paths, PluginFiles::new(paths.clone(), &module, &text).spec(config)?)?)
}

fn only_module(folder: &Path) -> Result<String> {
    let name = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".wasm")?.to_owned());
    match <[String; 1]>::try_from(Vec::from_iter(fs::read_dir(folder)?.flatten().filter_map(name))) {
        Ok([name]) => Ok(name),
        Err(_) => bail!("{} must hold a plugin's source, or exactly one .wasm file", folder.display()),
    }
}
