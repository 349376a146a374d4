//! The file that defines a suite. As in gator, a key that it doesn't know is passed over.

use std::path::Path;

use reeve_formats::FileError;
use serde::Deserialize;

use super::assertion::Assertion;

const GROUP: &str = "test.gatekeeper.sh/";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Suite {
    #[serde(rename = "kind")]
    _kind: SuiteKind,
    #[serde(default)]
    pub(super) tests: Vec<Test>,
    #[serde(default)]
    pub(super) skip: bool,
}

#[derive(Debug, Deserialize)]
enum SuiteKind {
    Suite,
}

/// Its paths are relative to the suite's file.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Test {
    pub name: String,
    pub template: String,
    pub constraint: String,
    pub expansion: String,
    pub cases: Vec<Case>,
    /// The constraint is expected to break its template's schema, and the cases don't run.
    pub invalid: bool,
    pub skip: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Case {
    pub name: String,
    pub object: String,
    pub inventory: Vec<String>,
    pub assertions: Vec<Assertion>,
    pub skip: bool,
}

impl Suite {
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, FileError> {
        reeve_formats::settings(file, bytes)
    }
}

/// Whether a file is a suite, or was meant to be one.
pub(crate) fn is_suite(path: &Path, text: &str) -> bool {
    let is_named_so = path.file_stem().is_some_and(|stem| stem == "suite");
    if !is_named_so && !text.contains(GROUP) {
        return false;
    }
    let Ok(documents) = reeve_formats::documents("", text.as_bytes()) else { return true };
    documents.first().is_none_or(|first| match first["apiVersion"].as_str() {
        Some(version) => version.starts_with(GROUP) || first["kind"] == "Suite",
        None => is_named_so && first.get("tests").is_some(),
    })
}
