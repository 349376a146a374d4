//! Makes a candidate's files the plugin's own.
//!
//! Two files can't be renamed in one step. So `NAME.promotion` is written first, and names them by
//! their digests: whoever reads the directory from then on takes them as already moved.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use reeve_formats::{Scan, write_atomically};
use reeve_sandbox::digest;
use serde::{Deserialize, Serialize};

/// What a candidate's file names have between the plugin's name and their extension.
pub const CANDIDATE: &str = ".candidate";
pub(crate) const EXTENSION: &str = "promotion";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    digests: Vec<String>,
}

/// `files` are the extension and content of each file of the candidate, as it was checked. What they
/// replace is kept as `NAME.EXTENSION.previous`. Blocks.
pub fn promote(directory: &Path, name: &str, files: &[(&str, &[u8])]) -> io::Result<()> {
    let record_path = directory.join(format!("{name}.{EXTENSION}"));
    // After an interruption, the previous files are already set aside, and one may have been replaced.
    if !record_path.exists() {
        ["wasm", "yaml"].into_iter().try_for_each(|extension| set_aside(directory, &format!("{name}.{extension}")))?;
    }
    let record = Record { version: FORMAT_VERSION, digests: files.iter().map(|(_, bytes)| digest(bytes)).collect() };
    write_atomically(&record_path, &serde_json::to_vec(&record)?, 0o644)?;
    for (extension, _) in files {
        let [from, to] = [CANDIDATE, ""].map(|middle| directory.join(format!("{name}{middle}.{extension}")));
        fs::rename(from, to)?;
    }
    fs::File::open(directory)?.sync_all()?;
    fs::remove_file(record_path)
}

fn set_aside(directory: &Path, file: &str) -> io::Result<()> {
    let (path, previous) = (directory.join(file), directory.join(format!("{file}.previous")));
    let unless_absent = |result: io::Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    };
    unless_absent(fs::remove_file(&previous))?;
    unless_absent(fs::copy(path, previous).map(drop))
}

/// Shows a scan as it will be once each promotion that has begun has ended.
pub(crate) fn complete(scan: &mut Scan) {
    let records: Vec<_> = scan.extract_if(.., |file, _| file.ends_with(&format!(".{EXTENSION}"))).collect();
    for (file, content) in records {
        let record = content.ok().and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok());
        let Some(record) = record.filter(|record| record.version == FORMAT_VERSION) else { continue };
        let name = &file[..file.len() - EXTENSION.len() - 1];
        for extension in ["wasm", "yaml"] {
            let from = format!("{name}{CANDIDATE}.{extension}");
            if matches!(scan.get(&from), Some(Ok(bytes)) if record.digests.contains(&digest(bytes))) {
                let content = scan.remove(&from);
                scan.extend(content.map(|content| (format!("{name}.{extension}"), content)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{directory::Directory, plugin_files::Files};

    /// As an interrupted promotion of `abc` and an empty sidecar leaves it. It must open in every later release.
    const STORED: &str = concat!(
        r#"{"version":1,"digests":["sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad","#,
        r#""sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"]}"#,
    );

    fn directory_of(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        files.iter().for_each(|(file, text)| fs::write(root.path().join(file), text).unwrap());
        root
    }

    fn seen_in(root: &tempfile::TempDir) -> Vec<(String, Files)> {
        Directory::new(root.path().into(), 100).first_look().unwrap().into_iter().collect()
    }

    fn files(module: &str, sidecar: &str) -> Files {
        Files { module: Ok(module.as_bytes().into()), sidecar: Some(Ok(sidecar.as_bytes().into())) }
    }

    #[test]
    fn a_promotion_that_stops_at_any_step_has_happened_whole() {
        for (module, sidecar) in
            [("a.candidate.wasm", "a.candidate.yaml"), ("a.wasm", "a.candidate.yaml"), ("a.wasm", "a.yaml")]
        {
            let old = [("a.wasm", "old"), ("a.yaml", "old")];
            let root = directory_of(&[&old[..], &[(module, "abc"), (sidecar, ""), ("a.promotion", STORED)]].concat());
            assert_eq!(seen_in(&root), [("a".into(), files("abc", ""))]);
        }
    }

    #[test]
    fn a_record_that_was_left_behind_promotes_no_later_candidate() {
        let root =
            directory_of(&[("a.wasm", "abc"), ("a.yaml", ""), ("a.candidate.wasm", "x"), ("a.promotion", STORED)]);
        assert_eq!(seen_in(&root), [("a".into(), files("abc", "")), ("a.candidate".into(), files("x", ""))]);
    }

    #[test]
    fn the_record_is_written_as_stored_before_any_file_moves() {
        let root = directory_of(&[("a.wasm", "old")]);
        assert!(promote(root.path(), "a", &[("wasm", b"abc"), ("yaml", b"")]).is_err());
        assert_eq!(fs::read_to_string(root.path().join("a.promotion")).unwrap(), STORED);
        assert_eq!(fs::read_to_string(root.path().join("a.wasm.previous")).unwrap(), "old");
    }
}
