//! The tests of `kyverno test`, run through the plugin `kyverno`.
//!
//! A test names policies and resources, and lists results. Each result expects one verdict of one rule, for each of
//! some resources.

mod any_case;
mod check;
mod compare;
mod exchange;
mod files;
mod inputs;
mod runner;
mod test;
mod values;

use std::path::Path;

use serde_json::Value;

pub use self::test::Test;
pub(crate) use self::test::is_test;
use self::{
    check::check_all_generated,
    files::Files,
    inputs::Inputs,
    runner::{Runner, cases},
};
use crate::{CompiledPlugin, Filter, Outcome, Status};

/// The built-in plugin that runs them.
pub const PLUGIN: &str = "kyverno";
pub(crate) const FILE_STEM: &str = "kyverno-test";
/// Where Kyverno's library, and those who follow it, keep a policy's test.
pub(crate) const HIDDEN_FOLDER: &str = ".kyverno-test";

/// One outcome for each resource of each result that the filter chooses, in the file's order.
pub async fn run(path: &Path, plugin: &CompiledPlugin, filter: &Filter) -> Vec<Outcome> {
    let file = path.display().to_string();
    let bytes = match reeve_formats::read_small(path) {
        Ok(bytes) => bytes,
        Err(error) => return vec![Outcome::of_broken_file(&file, error)],
    };
    let documents = match reeve_formats::documents(&file, &bytes) {
        Ok(documents) => Vec::from_iter(documents.into_iter().filter(|document| !document.is_null())),
        Err(error) => return vec![Outcome { line: error.line(), ..Outcome::of_broken_file(&file, error) }],
    };
    if documents.is_empty() {
        return vec![Outcome::of_broken_file(&file, "the file is empty")];
    }
    let source = Source { path, file: &file, bytes: if documents.len() == 1 { &bytes } else { &[] } };
    let mut outcomes = Vec::new();
    for document in &documents {
        outcomes.extend(source.run(document, plugin, filter).await);
    }
    outcomes
}

/// The file that a test is in.
struct Source<'a> {
    path: &'a Path,
    file: &'a str,
    /// Empty if it has several tests, since a field's path then doesn't tell its line.
    bytes: &'a [u8],
}

impl Source<'_> {
    async fn run(&self, document: &Value, plugin: &CompiledPlugin, filter: &Filter) -> Vec<Outcome> {
        let test = match Test::parse(document) {
            Ok(test) => test,
            Err(error) => return vec![self.error(&error.path().to_string(), error)],
        };
        if !test.json_payload.is_empty() {
            return vec![self.error("jsonPayload", "`jsonPayload` is unsupported")];
        }
        let mut outcomes = Vec::new();
        if !test.checks.is_empty() {
            outcomes.push(self.error("checks", "`checks` is unsupported; write them as `results`"));
        } else if test.results.is_empty() {
            outcomes.push(self.error("results", "`results` is missing"));
        }
        let mut files = Files::beside(self.path);
        match Inputs::read(&test, &mut files) {
            Ok(inputs) => outcomes.extend(self.check_results(&test, &inputs, &mut files, plugin, filter).await),
            Err(error) => outcomes.push(Outcome::of_broken_file(self.file, error)),
        }
        outcomes.iter_mut().for_each(|outcome| files.secrets.redact(&mut outcome.message));
        outcomes
    }

    async fn check_results(
        &self,
        test: &Test,
        inputs: &Inputs,
        files: &mut Files,
        plugin: &CompiledPlugin,
        filter: &Filter,
    ) -> Vec<Outcome> {
        let (mut runner, mut outcomes) = (None, Vec::new());
        let fields = Vec::from_iter((0..test.results.len()).map(|position| format!("results[{position}]")));
        let results = Vec::from_iter(test.results.iter().zip(reeve_formats::lines_of(self.bytes, &fields)));
        for &(expectation, line) in &results {
            let name = expectation.name();
            for case in cases(expectation, inputs).into_iter().filter(|case| filter.chooses(&name, &case.name)) {
                let runner = match &mut runner {
                    Some(started) => started,
                    none => none.insert(Runner::start(plugin, inputs).await),
                };
                let (status, message) = match runner.as_ref().map(|runner| runner.check(expectation, &case, files)) {
                    Ok(Ok(())) => (Status::Pass, String::new()),
                    Ok(Err(miss)) => (miss.status(), miss.to_string()),
                    Err(refusal) => (Status::Error, refusal.to_string()),
                };
                let (suite, test) = (self.file.to_owned(), name.clone());
                outcomes.push(Outcome { suite, line, test, case: case.name, status, message });
            }
        }
        // A case that was left out, or that failed, may account for the rest.
        if matches!(filter, Filter::All) && outcomes.iter().all(|outcome| outcome.status == Status::Pass) {
            for (expectation, line) in results {
                let Err(miss) = check_all_generated(expectation, files) else { continue };
                let (test, status) = (expectation.name(), miss.status());
                outcomes.push(Outcome { line, test, status, ..Outcome::of_broken_file(self.file, miss) });
            }
        }
        outcomes
    }

    fn error(&self, field: &str, why: impl ToString) -> Outcome {
        Outcome { line: reeve_formats::line_of(self.bytes, field), ..Outcome::of_broken_file(self.file, why) }
    }
}
