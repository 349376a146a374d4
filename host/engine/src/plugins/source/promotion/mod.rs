//! Makes a candidate's files the plugin's own, so that a kill at any step leaves one whole version.
//!
//! Two files can't be renamed in one step. So the config is first staged as
//! `NAME.candidate.promotion`, and renaming the module is the commit: from then on, whoever reads the
//! directory takes the staged file as `NAME.yaml`. The last rename uses that file up, so nothing
//! that is left behind can promote another candidate. The record `NAME.promotion` names the files by
//! their digests, and tells the next run what was under way.
//!
//! A rollback takes the same steps with the files of an earlier revision, and leaves a candidate where it is.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use reeve_formats::{Scan, write_atomically};
use reeve_sandbox::digest;
use serde::{Deserialize, Serialize};

use super::CANDIDATE;

pub(crate) const EXTENSION: &str = "promotion";
const FORMAT_VERSION: u32 = 2;

// A plugin's files, by what follows its name and a dot.
const MODULE: &str = "wasm";
const CONFIG: &str = "yaml";
const CANDIDATE_CONFIG: &str = "candidate.yaml";
const STAGED_CONFIG: &str = "candidate.promotion";

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// Of the candidate's own files, the module first.
    digests: Vec<String>,
    /// The digest of the config that is replaced, if there is one. Version 1 does not have it.
    replaces: Option<String>,
    /// The revision that a rollback goes to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<u64>,
}

impl Record {
    fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|record: &Self| (1..=FORMAT_VERSION).contains(&record.version))
    }

    /// The file that counts as the plugin's config, if the module has moved and the config has not.
    fn pending_config(&self, digest_of: impl Fn(&str) -> Option<String>) -> Option<&'static str> {
        let [module, config] = &self.digests[..] else { return None };
        let (file, is_unedited) = match self.version {
            // It staged nothing.
            1 => (CANDIDATE_CONFIG, digest_of("candidate.wasm").is_none()),
            _ => (STAGED_CONFIG, digest_of(CONFIG) == self.replaces),
        };
        let is_committed = digest_of(MODULE).as_ref() == Some(module) && digest_of(file).as_ref() == Some(config);
        (is_committed && is_unedited).then_some(file)
    }
}

/// One change to the directory, which a kill can't split. Files are named as the constants above.
enum Step {
    /// Removes the target if there is no source.
    Copy {
        from: String,
        to: String,
    },
    /// With the mode of the file `like`, if there is one.
    Write {
        bytes: Vec<u8>,
        to: &'static str,
        like: &'static str,
    },
    Record(Record),
    Rename {
        from: String,
        to: String,
    },
    Remove(&'static str),
}

impl Step {
    fn copy(from: &str, to: &str) -> Self {
        Self::Copy { from: from.into(), to: to.into() }
    }

    fn rename(from: &str, to: &str) -> Self {
        Self::Rename { from: from.into(), to: to.into() }
    }
}

/// The promotion of one plugin. Its methods block.
pub struct Promotion<'a> {
    directory: &'a Path,
    name: &'a str,
    removes_module: bool,
}

impl<'a> Promotion<'a> {
    pub fn new(directory: &'a Path, name: &'a str) -> Self {
        Self { directory, name, removes_module: false }
    }

    /// For a config that names its module, beside which a module file is refused. That file goes after the config has
    /// moved. After a kill between the two, the version that was serving goes on until the next run.
    #[must_use]
    pub fn removing_module(self, removes_module: bool) -> Self {
        Self { removes_module, ..self }
    }

    /// Makes the renames that a killed promotion had committed to, or else removes what it left.
    /// Returns whether its files are now the plugin's. Its record then stays for [`Self::carry_out`]
    /// to remove, so that this run may be killed too.
    pub fn recover(&self) -> io::Result<bool> {
        self.recovery()?.iter().try_for_each(|step| self.take(step))?;
        let Some(record) = self.record()? else { return Ok(false) };
        let in_place = [self.digest_of(MODULE), self.digest_of(CONFIG)];
        let is_done = record.digests.into_iter().all(|digest| in_place.contains(&Some(digest)));
        if !is_done {
            self.take(&Step::Remove(EXTENSION))?;
        }
        Ok(is_done)
    }

    /// Call it after [`Self::recover`]. `files` are the extension and content of each file of the
    /// candidate, as it was checked, the module first. What they replace is kept as `NAME.EXTENSION.previous`.
    pub fn carry_out(&self, files: &[(&str, &[u8])]) -> io::Result<()> {
        for (extension, checked) in files {
            if self.read(&candidate(extension))?.as_deref() != Some(*checked) {
                let file = format!("{}{CANDIDATE}.{extension}", self.name);
                return Err(io::Error::other(format!("{file} changed while it was being checked")));
            }
        }
        self.plan(files).iter().try_for_each(|step| self.take(step))
    }

    /// The revision that a killed rollback went to. Call it after [`Self::recover`].
    pub fn unfinished_rollback(&self) -> io::Result<Option<u64>> {
        Ok(self.record()?.and_then(|record| record.revision))
    }

    /// Call it after [`Self::recover`]. With no module, the plugin keeps the one that it has.
    pub fn roll_back(&self, revision: u64, module: Option<&[u8]>, config: &[u8]) -> io::Result<()> {
        self.plan_rollback(revision, module, config).iter().try_for_each(|step| self.take(step))
    }

    fn plan_rollback(&self, revision: u64, module: Option<&[u8]>, config: &[u8]) -> Vec<Step> {
        let mut steps = Vec::from([MODULE, CONFIG].map(|file| Step::copy(file, &format!("{file}.previous"))));
        let (digests, replaces) = (module.into_iter().chain([config]).map(digest).collect(), self.digest_of(CONFIG));
        steps.push(Step::Record(Record { version: FORMAT_VERSION, digests, replaces, revision: Some(revision) }));
        steps.push(Step::Write { bytes: config.into(), to: STAGED_CONFIG, like: CONFIG });
        steps.extend(module.map(|module| Step::Write { bytes: module.into(), to: MODULE, like: MODULE }));
        steps.push(Step::rename(STAGED_CONFIG, CONFIG));
        steps.extend(self.removes_module.then_some(Step::Remove(MODULE)));
        steps.push(Step::Remove(EXTENSION));
        steps
    }

    fn recovery(&self) -> io::Result<Vec<Step>> {
        let pending = self.record()?.and_then(|record| record.pending_config(|file| self.digest_of(file)));
        Ok(match pending {
            Some(STAGED_CONFIG) if self.digest_of(CANDIDATE_CONFIG) == self.digest_of(STAGED_CONFIG) => {
                vec![Step::rename(CANDIDATE_CONFIG, STAGED_CONFIG), Step::rename(STAGED_CONFIG, CONFIG)]
            }
            Some(file) => vec![Step::rename(file, CONFIG)],
            None if self.read(STAGED_CONFIG)?.is_some() => vec![Step::Remove(STAGED_CONFIG)],
            None => Vec::new(),
        })
    }

    fn plan(&self, files: &[(&str, &[u8])]) -> Vec<Step> {
        let mut steps = Vec::new();
        let changes =
            files.iter().filter(|(extension, bytes)| self.digest_of(extension) != Some(digest(bytes))).count();
        // Promoting what is there already must not make that the previous version too.
        let loses_module = self.removes_module && !files.is_empty() && self.digest_of(MODULE).is_some();
        if changes > 0 || loses_module {
            steps.extend([MODULE, CONFIG].map(|file| Step::copy(file, &format!("{file}.previous"))));
        }
        if !files.is_empty() {
            let digests = files.iter().map(|(_, bytes)| digest(bytes)).collect();
            let replaces = self.digest_of(CONFIG);
            steps.push(Step::Record(Record { version: FORMAT_VERSION, digests, replaces, revision: None }));
        }
        if changes == 2 {
            steps.extend([
                Step::copy(CANDIDATE_CONFIG, STAGED_CONFIG),
                Step::rename(&candidate(MODULE), MODULE),
                // The file itself takes its copy's place, so that it keeps its owner, and a link stays a link.
                Step::rename(CANDIDATE_CONFIG, STAGED_CONFIG),
                Step::rename(STAGED_CONFIG, CONFIG),
            ]);
        } else {
            steps.extend(files.iter().map(|(extension, _)| Step::rename(&candidate(extension), extension)));
        }
        steps.extend(self.removes_module.then_some(Step::Remove(MODULE)));
        steps.push(Step::Remove(EXTENSION));
        steps
    }

    fn take(&self, step: &Step) -> io::Result<()> {
        match step {
            Step::Copy { from, to } => match self.read(from)? {
                Some(bytes) => {
                    let mode = fs::metadata(self.path(from))?.permissions().mode() & 0o777;
                    write_atomically(&self.path(to), &bytes, mode)?;
                }
                None => self.remove(to)?,
            },
            Step::Write { bytes, to, like } => {
                let mode = fs::metadata(self.path(like)).map_or(0o644, |file| file.permissions().mode() & 0o777);
                write_atomically(&self.path(to), bytes, mode)?;
            }
            Step::Record(record) => write_atomically(&self.path(EXTENSION), &serde_json::to_vec(record)?, 0o644)?,
            Step::Rename { from, to } => fs::rename(self.path(from), self.path(to))?,
            // No step follows from a removal, so it need not reach the disk first.
            Step::Remove(file) => return self.remove(file),
        }
        // A power cut must not keep a later step and lose this one.
        File::open(self.directory)?.sync_all()
    }

    fn record(&self) -> io::Result<Option<Record>> {
        Ok(self.read(EXTENSION)?.and_then(|bytes| Record::parse(&bytes)))
    }

    fn digest_of(&self, file: &str) -> Option<String> {
        Some(digest(&self.read(file).ok()??))
    }

    fn read(&self, file: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.path(file);
        // Reading a pipe or a device might never end.
        if path.is_file() { fs::read(path).map(Some) } else { Ok(None) }
    }

    fn remove(&self, file: &str) -> io::Result<()> {
        match fs::remove_file(self.path(file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.directory.join(format!("{}.{file}", self.name))
    }
}

fn candidate(extension: &str) -> String {
    format!("candidate.{extension}")
}

/// Shows a scan as it will be once each promotion that has moved its module has ended.
pub(crate) fn complete(scan: &mut Scan) {
    let suffix = format!(".{EXTENSION}");
    let records = scan.iter().filter_map(|(file, content)| {
        Some((file.strip_suffix(&suffix)?.to_owned(), Record::parse(content.as_ref().ok()?)?))
    });
    for (name, record) in records.collect::<Vec<_>>() {
        let named = |file: &str| format!("{name}.{file}");
        let pending = record.pending_config(|file| Some(digest(scan.get(&named(file))?.as_ref().ok()?)));
        let Some(config) = pending.and_then(|file| scan.remove(&named(file))) else { continue };
        if scan.get(&named(CANDIDATE_CONFIG)) == Some(&config) {
            scan.remove(&named(CANDIDATE_CONFIG));
        }
        scan.insert(named(CONFIG), config);
    }
    scan.retain(|file, _| !file.ends_with(&suffix));
}

#[cfg(test)]
mod tests;
