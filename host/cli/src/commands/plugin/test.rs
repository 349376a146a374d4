use std::{
    fmt::Write,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use reeve_cases::{Fault, Runner};
use reeve_engine::{Paths, PluginFiles};
use reeve_formats::{Escaped, read_small};
use reeve_runtime::settings::{Settings, user_cache};

use super::{
    build::build,
    cases::{File, explain},
    files,
    project::{Folder, shown},
};
use crate::{
    exit::{UsageError, exit_code},
    terminal::print,
};

#[derive(clap::Args)]
pub(crate) struct Test {
    #[command(flatten)]
    folder: Folder,
    /// Run only the cases whose file or name has this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Rewrite the expectations that differ, and fill in those that are missing. Comments are kept
    #[arg(long)]
    update: bool,
    /// Test this module, and build nothing
    #[arg(long, value_name = "FILE")]
    module: Option<String>,
}

#[derive(Default)]
struct Counts {
    passed: usize,
    failed: usize,
    updated: usize,
}

impl Test {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let (project, settings) = (self.folder.open()?, Settings::from_variables()?);
        let directory = shown(&project.directory);
        let mut paths = Paths::new(directory, &project.name);
        // All that can be wrong with the files is found before the wait for a build.
        let (files, (config, text)) = (read_cases(&directory.join("cases"))?, files::read_config(&paths, &settings)?);
        let chosen = files.iter().any(|file| file.parsed.cases.iter().any(|case| self.chooses(file, &case.name)));
        ensure!(chosen, UsageError("no case has the text of --only in its file or name".into()));
        let module = match &self.module {
            Some(module) => files::read_module(module, &settings)?,
            None => build(&project, directory)?,
        };
        paths.module = self.module.clone().unwrap_or(paths.module);

        let (loader, mut counts) = (settings.loader(user_cache())?, Counts::default());
        let spec = PluginFiles::new(paths.clone(), &module, &text).spec(config)?;
        let mut runner = Runner::new(&loader, &paths, spec)?;
        for file in &files {
            self.run_file(file, &mut runner, &mut counts)?;
        }
        let Counts { passed, failed, updated } = counts;
        let updated = if self.update { format!(", {updated} updated") } else { String::new() };
        let is_fixable = failed > 0 && !self.update;
        let hint = if is_fixable { "; where the plugin is right, --update rewrites what is expected" } else { "" };
        print(&format!("{passed} passed, {failed} failed{updated}{hint}\n"))?;
        Ok(exit_code(failed == 0))
    }

    fn chooses(&self, file: &File, case: &str) -> bool {
        self.only.as_ref().is_none_or(|text| file.name.contains(text) || case.contains(text))
    }

    fn run_file(&self, file: &File, runner: &mut Runner, counts: &mut Counts) -> Result<()> {
        let mut expectations = Vec::new();
        for (position, case) in file.parsed.cases.iter().enumerate().filter(|(_, case)| self.chooses(file, &case.name))
        {
            let misses = runner.run(&file.parsed, case);
            let is_updated = self.update && misses.iter().all(|miss| matches!(miss.fault, Fault::Differs { .. }));
            let (label, count) = match misses.is_empty() {
                true => ("ok     ", &mut counts.passed),
                false if is_updated => ("updated", &mut counts.updated),
                false => ("FAILED ", &mut counts.failed),
            };
            *count += 1;
            let mut report = format!("{label} {}\n", Escaped(&case.name));
            for miss in misses {
                write!(report, "  {}:{}: ", Escaped(&file.name), file.line_of(position, miss.step))?;
                explain(&miss, &mut report)?;
                if let (true, Fault::Differs { actual, .. }) = (is_updated, miss.fault) {
                    expectations.push((position, miss.step, *actual));
                }
            }
            print(&report)?;
        }
        if expectations.is_empty() {
            return Ok(());
        }
        let text = reeve_cases::updated(&file.name, &file.bytes, &expectations)?;
        let is_unchanged = read_small(&file.path).is_ok_and(|now| now == file.bytes);
        ensure!(is_unchanged, "{} was saved while its cases ran, so it is not updated; run this again", file.name);
        files::rewrite(&file.path, &text).with_context(|| format!("can't write {}", file.name))
    }
}

fn read_cases(folder: &Path) -> Result<Vec<File>> {
    let mut paths = Vec::new();
    match find_cases(folder, &mut paths) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).context(format!("can't read {}", folder.display()))?
        }
        _ => ensure!(!paths.is_empty(), "there are no cases; put them in {}", folder.join("NAME.yaml").display()),
    }
    paths.sort();
    paths.into_iter().map(File::read).collect()
}

fn find_cases(folder: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.starts_with('.') {
            continue;
        }
        if entry.file_type()?.is_dir() {
            find_cases(&entry.path(), found)?;
        } else if [".yaml", ".yml", ".json"].iter().any(|extension| name.ends_with(extension)) {
            found.push(entry.path());
        }
    }
    Ok(())
}
