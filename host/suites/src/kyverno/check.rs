//! Holds what a rule gave against what a test expects.

use super::{
    compare::differences,
    exchange::{Applied, RuleOutcome},
    files::{Files, ReadError},
    test::{Expectation, Verdict},
};
use crate::Status;

/// Why an expectation is not met.
#[derive(Debug, thiserror::Error)]
pub(super) enum Miss {
    #[error("expected {expected}, found {found}{}", indented(.message))]
    Verdict { expected: Verdict, found: Verdict, message: String },
    #[error("expected {0}, but the rule doesn't apply to the resource")]
    NotApplied(Verdict),
    #[error("{object} differs from {file}{}", indented(&.differences.join("\n")))]
    Differs { object: String, file: String, differences: Vec<String> },
    #[error("{file} has no {object}")]
    NotExpected { object: String, file: String },
    #[error("expected the objects of {0}, but the rule gives none")]
    NoObjects(String),
    #[error("{file} has {object}, which no result generates")]
    NotGenerated { object: String, file: String },
    #[error("the rule gives an object with no `apiVersion`, `kind` or name")]
    Unnamed,
    #[error("`result` is missing")]
    NoResult,
    #[error("the test has no policy {0}")]
    NoPolicy(String),
    #[error("the policy has no rule `{0}`")]
    NoRule(String),
    #[error("the test has no such resource")]
    NoResource,
    #[error("a {0} is not Kyverno's own kind, so `reeve test` doesn't run it")]
    OtherKind(String),
    #[error("{0}")]
    CannotRun(String),
    #[error(transparent)]
    Read(#[from] ReadError),
}

impl Miss {
    pub(super) fn status(&self) -> Status {
        match self {
            Self::Verdict { .. }
            | Self::NotApplied(_)
            | Self::Differs { .. }
            | Self::NotExpected { .. }
            | Self::NoObjects(_)
            | Self::NotGenerated { .. }
            | Self::Unnamed => Status::Fail,
            _ => Status::Error,
        }
    }
}

fn indented(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\n{text}") }
}

/// An outcome of the rule that an expectation names, with the rest of what its policy did.
pub(super) type Found<'a> = (&'a Applied, &'a RuleOutcome);

/// Every outcome must be the expected one. `is_scored` is false if the policy's failures count as warnings.
pub(super) fn check(
    expectation: &Expectation,
    is_scored: bool,
    found: &[Found],
    files: &mut Files,
) -> Result<(), Miss> {
    let expected = expectation.result.ok_or(Miss::NoResult)?;
    if found.is_empty() {
        return if expected == Verdict::Skip { Ok(()) } else { Err(Miss::NotApplied(expected)) };
    }
    for (applied, outcome) in found {
        let RuleOutcome { result, message, unsupported, generated, target, .. } = outcome;
        if *unsupported {
            return Err(Miss::CannotRun(message.clone()));
        }
        if *result != expected && (is_scored || (*result, expected) != (Verdict::Fail, Verdict::Warn)) {
            return Err(Miss::Verdict { expected, found: *result, message: message.clone() });
        }
        let patched = vec![target.as_ref().unwrap_or(&applied.patched).clone()];
        for (file, objects) in
            [(&expectation.patched_resources, &patched), (&expectation.generated_resource, generated)]
        {
            // A rule that is skipped or fails generates nothing, whatever file the test names.
            if !file.is_empty() && (expected == Verdict::Pass || !objects.is_empty()) {
                check_objects(file, objects, files)?;
            }
        }
    }
    Ok(())
}

/// The file may hold other objects too, since several results can share it.
fn check_objects(file: &str, objects: &[serde_json::Value], files: &mut Files) -> Result<(), Miss> {
    let expected = files.expected(file)?;
    if objects.is_empty() {
        return Err(Miss::NoObjects(file.to_owned()));
    }
    for object in objects {
        let found = files.place(object.clone()).ok_or(Miss::Unnamed)?;
        let (object, file) = (found.label(), file.to_owned());
        let Some(expected) = expected.iter().find(|it| it.target == found.target) else {
            return Err(Miss::NotExpected { object, file });
        };
        files.compared.insert((file.clone(), found.target.clone()));
        let differences = differences(expected, &found);
        if !differences.is_empty() {
            return Err(Miss::Differs { object, file, differences });
        }
    }
    Ok(())
}

/// Once every result is checked, this finds an object that a rule should have generated and didn't.
pub(super) fn check_all_generated(expectation: &Expectation, files: &mut Files) -> Result<(), Miss> {
    let file = &expectation.generated_resource;
    if file.is_empty() || expectation.result != Some(Verdict::Pass) {
        return Ok(());
    }
    // It is then marked, so that the other results which share the file don't name it again.
    match files.expected(file)?.iter().find(|it| files.compared.insert((file.clone(), it.target.clone()))) {
        Some(missing) => Err(Miss::NotGenerated { object: missing.label(), file: file.clone() }),
        None => Ok(()),
    }
}
