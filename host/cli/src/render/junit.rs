//! Audits and tests in JUnit's XML, which CI systems show as test results.

use std::collections::BTreeMap;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use reeve_formats::Escaped;
use reeve_queries::{AuditedObject, Report, Violation};
use reeve_suites::{Outcome, Status};

use super::violations::{explanation, policy};

/// A suite for each file, or in a cluster for each namespace, and a case for each object.
pub(crate) fn of_audit(report: &Report, is_failure: impl Fn(&Violation) -> bool) -> Result<String> {
    let suite_of = |object: &AuditedObject| match (&object.location, &*object.target.namespace) {
        (Some(location), _) => location.file.clone(),
        (None, "") => "cluster".to_owned(),
        (None, namespace) => namespace.to_owned(),
    };
    let cases = report.objects.iter().map(|object| (suite_of(object), case_of_object(object, &is_failure)));
    let problems = report.problems.iter().map(|problem| {
        let mut status = TestCaseStatus::skipped();
        status.set_message(text(problem));
        ("problems".to_owned(), TestCase::new(text(problem), status))
    });
    let gaps = report.gaps.iter().filter(|gap| is_failure(gap)).map(|Violation { kind, name, reason, .. }| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(text(reason));
        ("problems".to_owned(), TestCase::new(text(format!("{kind} {name}").trim_end()), status))
    });
    document("reeve audit", cases.chain(gaps).chain(problems))
}

fn case_of_object(object: &AuditedObject, is_failure: impl Fn(&Violation) -> bool) -> TestCase {
    let line = |violation: &Violation| text(&format!("{}: {}", policy(violation), explanation(violation)));
    let (failures, others): (Vec<_>, Vec<_>) = object.violations.iter().partition(|violation| is_failure(violation));
    let lines = |violations: Vec<&Violation>| Vec::from_iter(violations.into_iter().map(line)).join("\n");
    let mut status = TestCaseStatus::success();
    if let Some(first) = failures.first() {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(line(first)).set_description(lines(failures));
    } else if !object.is_judged {
        status = TestCaseStatus::skipped();
        status.set_message("no policy looked at it");
    }
    let mut case = TestCase::new(text(&object.target.to_string()), status);
    if !others.is_empty() {
        case.set_system_out(lines(others));
    }
    if let Some(location) = &object.location {
        case.extra
            .extend([("file".into(), text(&location.file).into()), ("line".into(), location.line.to_string().into())]);
    }
    case
}

/// A suite for each file.
pub(crate) fn of_tests(outcomes: &[Outcome]) -> Result<String> {
    document("reeve test", outcomes.iter().map(|outcome| (outcome.suite.clone(), case_of_outcome(outcome))))
}

fn case_of_outcome(outcome: &Outcome) -> TestCase {
    let mut status = match outcome.status {
        Status::Pass => TestCaseStatus::success(),
        Status::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        Status::Skip => TestCaseStatus::skipped(),
    };
    let lines = Vec::from_iter(outcome.message.lines().map(text));
    if let Some(first) = lines.first() {
        status.set_message(first).set_description(lines.join("\n"));
    }
    let name = Some(outcome.name()).filter(|name| !name.is_empty()).unwrap_or_else(|| outcome.suite.clone());
    TestCase::new(text(&name), status)
}

fn document(name: &str, cases: impl Iterator<Item = (String, TestCase)>) -> Result<String> {
    let mut suites = BTreeMap::new();
    for (suite, mut case) in cases {
        let suite = text(&suite);
        case.set_classname(&suite);
        suites.entry(suite.clone()).or_insert_with(|| TestSuite::new(suite)).add_test_case(case);
    }
    let mut document = quick_junit::Report::new(name);
    document.add_test_suites(suites.into_values());
    Ok(document.to_string()?)
}

/// Besides most control characters, XML has no way to write these two.
fn text(text: &str) -> String {
    let bounded: String = text.chars().take(8192).collect();
    Escaped(&bounded).to_string().replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}
