//! Finds the test files at the paths that a person gave.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use crate::{gator, kyverno};

/// These hold thousands of files, and other projects' tests. Each is known by its project's file.
const BUILD_FOLDERS: [(&str, &str); 2] = [("target", "Cargo.toml"), ("node_modules", "package.json")];
/// The folder of a plugin that holds its cases.
const CASES: &str = "cases";

#[derive(Debug, PartialEq, Eq)]
pub struct TestFile {
    pub path: PathBuf,
    pub format: Format,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Format {
    Gator,
    Kyverno,
    /// Reeve's own, for the plugin in this folder.
    Cases(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("can't read {}", .0.display())]
    Unreadable(PathBuf, #[source] io::Error),
    #[error("there are no tests in {}; expected gator's suites, kyverno-test.yaml, or a plugin's folder `cases`", .0.display())]
    NoTests(PathBuf),
}

/// Folders are searched at any depth, in name order. A path with no test is an error, so that a wrong one is no pass.
pub fn find(paths: &[PathBuf]) -> Result<Vec<TestFile>, FindError> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        // gator writes `DIR/...` for a search at any depth.
        let path = match path.parent().filter(|_| path.ends_with("...")) {
            Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
            parent => parent.unwrap_or(path),
        };
        let mut files = Vec::new();
        walk(path, &mut HashSet::new(), &mut files)?;
        if files.is_empty() {
            return Err(FindError::NoTests(path.to_owned()));
        }
        found.extend(files.into_iter().filter(|file| seen.insert(file.path.canonicalize().unwrap_or_default())));
    }
    Ok(found)
}

fn walk(path: &Path, visited: &mut HashSet<PathBuf>, found: &mut Vec<TestFile>) -> Result<(), FindError> {
    let unreadable = |error| FindError::Unreadable(path.to_owned(), error);
    if !path.is_dir() {
        let bytes = reeve_formats::read_small(path).map_err(unreadable)?;
        let path = path.strip_prefix(".").unwrap_or(path).to_owned();
        found.extend(format_of(&path, &bytes, visited.is_empty()).map(|format| TestFile { path, format }));
        return Ok(());
    }
    if !visited.insert(path.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(unreadable)?;
    entries.retain(|entry| is_searched(entry));
    entries.sort();
    entries.iter().try_for_each(|entry| walk(entry, visited, found))
}

fn is_searched(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.starts_with('.') && name != kyverno::HIDDEN_FOLDER {
        return false;
    }
    if path.is_dir() {
        return !BUILD_FOLDERS.iter().any(|(folder, beside)| name == *folder && path.with_file_name(beside).exists());
    }
    // A link to nothing stays, to be reported. A pipe goes, since nobody asked to wait for it.
    [".yaml", ".yml", ".json"].iter().any(|extension| name.ends_with(extension)) && (path.is_file() || !path.exists())
}

/// A test file that doesn't parse must be found too, so this goes by words. `is_given` is false for a file that a
/// search came upon.
fn format_of(path: &Path, bytes: &[u8], is_given: bool) -> Option<Format> {
    let text = reeve_formats::decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned());
    if gator::is_suite(path, &text) {
        return Some(Format::Gator);
    }
    // Kyverno searches only for this name, so people rename a test to switch it off.
    if path.file_stem().is_some_and(|stem| stem == kyverno::FILE_STEM) || (is_given && kyverno::is_test(&text)) {
        return Some(Format::Kyverno);
    }
    let plugin = plugin_folder(path).or_else(|| plugin_folder(&std::path::absolute(path).ok()?))?;
    let has_cases = text.lines().any(|line| line.starts_with("cases:")) || text.contains(r#""cases""#);
    (has_cases || holds_a_plugin(&plugin)).then_some(Format::Cases(plugin))
}

fn plugin_folder(file: &Path) -> Option<PathBuf> {
    let folder = file.ancestors().find(|folder| folder.ends_with(CASES))?.parent()?;
    Some(if folder.as_os_str().is_empty() { ".".into() } else { folder.to_owned() })
}

/// A plugin's source or its module. Every file in its `cases` is then one of cases, however broken.
fn holds_a_plugin(folder: &Path) -> bool {
    let is_module = |entry: fs::DirEntry| entry.path().extension().is_some_and(|extension| extension == "wasm");
    ["src/lib.rs", "plugin.js", "plugin.py"].iter().any(|source| folder.join(source).is_file())
        || fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(is_module))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUITE: &str = "apiVersion: test.gatekeeper.sh/v1alpha1\nkind: Suite\n";

    #[test]
    fn each_test_file_is_found_once_even_if_it_is_broken() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for (file, text) in [
            ("a/any-name.yml", SUITE),
            ("a/cases/pod.yaml", "kind: Pod"),
            ("b/suite.yaml", "tests: ["),
            ("c/cases/deep/one.yaml", "version: 1\ncases: []"),
            ("d/plugin.py", ""),
            ("d/cases/broken.yaml", "case: ["),
            ("d/package.json", "{}"),
            ("d/node_modules/suite.yaml", SUITE),
            ("e/.kyverno-test/kyverno-test.yaml", "results: ["),
            ("e/.kyverno-test/values.yaml", "apiVersion: cli.kyverno.io/v1alpha1\nkind: Values\n"),
            ("e/.chainsaw-test/kyverno-test.yaml", ""),
            ("e/chainsaw.yaml", "apiVersion: chainsaw.kyverno.io/v1alpha1\nkind: Test\n"),
            ("e/disabled.yaml", "apiVersion: cli.kyverno.io/v1alpha1\nkind: Test\n"),
            (".git/suite.yaml", SUITE),
        ] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), text).unwrap();
        }
        std::os::unix::fs::symlink("..", at("a/up")).unwrap();
        let expected = [
            ("a/any-name.yml", Format::Gator),
            ("b/suite.yaml", Format::Gator),
            ("c/cases/deep/one.yaml", Format::Cases(at("c"))),
            ("d/cases/broken.yaml", Format::Cases(at("d"))),
            ("e/.kyverno-test/kyverno-test.yaml", Format::Kyverno),
        ];
        let found = find(&[at("..."), at("b/suite.yaml")]).unwrap();
        assert_eq!(found, expected.map(|(path, format)| TestFile { path: at(path), format }));

        assert!(matches!(find(&[at("b"), at("a/cases")]), Err(FindError::NoTests(path)) if path == at("a/cases")));
        assert_eq!(find(&[at("e/disabled.yaml")]).unwrap()[0].format, Format::Kyverno);
        assert!(matches!(find(&[at("e/chainsaw.yaml")]), Err(FindError::NoTests(_))));
        assert!(matches!(find(&[at("absent")]), Err(FindError::Unreadable(..))));
    }
}
