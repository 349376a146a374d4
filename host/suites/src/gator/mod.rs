//! The suites of `gator verify`, run through the plugin `gatekeeper`.
//!
//! A suite has tests, each of one template and one constraint. A test has cases, each of one object.

mod assertion;
mod files;
mod review;
mod suite;

use std::{fmt::Write, path::Path};

use reeve_contract::{PolicyOutcome, Review};
use reeve_core::HookError;
use reeve_engine::{OfflineEngine, Refusal};
use serde_json::Map;

pub use self::suite::Suite;
pub(crate) use self::suite::is_suite;
use self::{
    assertion::Unmet,
    files::{Policies, ReadError, SuiteFolder},
    suite::{Case, Test},
};
use crate::{CompiledPlugin, Filter, Outcome, Status, plugin::Objects};

/// The built-in plugin that runs them.
pub const PLUGIN: &str = "gatekeeper";
/// What a constraint's `scopedEnforcementActions` call gator.
const ENFORCEMENT_POINT: &str = "gator.gatekeeper.sh";

#[derive(Debug, thiserror::Error)]
enum Miss {
    #[error("{unmet}{}", listed(.messages))]
    Unmet { unmet: Unmet, messages: Vec<String> },
    #[error("expected the constraint to break its template's schema, and it doesn't")]
    ValidConstraint,
    #[error("`assertions` is missing")]
    NoAssertions,
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Policy(String),
    #[error("the plugin failed: {0}")]
    Call(#[from] HookError),
}

/// One outcome for each case that the filter chooses, in the file's order.
pub async fn run(path: &Path, plugin: &CompiledPlugin, filter: &Filter) -> Vec<Outcome> {
    let file = path.display().to_string();
    let bytes = match reeve_formats::read_small(path) {
        Ok(bytes) => bytes,
        Err(error) => return vec![Outcome::of_broken_file(&file, error)],
    };
    let suite = match Suite::parse(&file, &bytes) {
        Ok(suite) => suite,
        Err(error) => return vec![Outcome { line: error.line(), ..Outcome::of_broken_file(&file, error) }],
    };
    let (mut outcomes, mut fields) = (Vec::new(), Vec::new());
    for (position, test) in suite.tests.iter().enumerate() {
        let folder = SuiteFolder(path.parent().unwrap_or(Path::new("")));
        let mut runner = Runner { plugin, folder, test, started: None };
        let is_skipped = suite.skip || test.skip;
        let mut record = |field: String, case: &str, result: Option<Result<(), Miss>>| {
            let (status, message) = match result {
                None => (Status::Skip, String::new()),
                Some(Ok(())) => (Status::Pass, String::new()),
                Some(Err(miss @ (Miss::Unmet { .. } | Miss::ValidConstraint))) => (Status::Fail, miss.to_string()),
                Some(Err(miss)) => (Status::Error, miss.to_string()),
            };
            let (suite, line) = (file.clone(), None);
            fields.push(field);
            outcomes.push(Outcome { suite, line, test: test.name.clone(), case: case.to_owned(), status, message });
        };
        if test.invalid || test.cases.is_empty() {
            if filter.chooses(&test.name, "") {
                let result = if is_skipped { None } else { Some(runner.check_policies().await) };
                record(format!("tests[{position}]"), "", result);
            }
            continue;
        }
        for (number, case) in test.cases.iter().enumerate().filter(|(_, case)| filter.chooses(&test.name, &case.name)) {
            let result = if is_skipped || case.skip { None } else { Some(runner.check_case(case).await) };
            record(format!("tests[{position}].cases[{number}]"), &case.name, result);
        }
    }
    outcomes.iter_mut().zip(reeve_formats::lines_of(&bytes, &fields)).for_each(|(outcome, line)| outcome.line = line);
    if suite.tests.is_empty() && !suite.skip {
        outcomes.push(Outcome::of_broken_file(&file, "`tests` is missing"));
    }
    outcomes
}

struct Runner<'a> {
    plugin: &'a CompiledPlugin,
    folder: SuiteFolder<'a>,
    test: &'a Test,
    /// The last case's inventory, and its engine. The next case uses it too if its inventory is the same.
    started: Option<(&'a [String], OfflineEngine)>,
}

impl<'a> Runner<'a> {
    /// For a test with no cases to run.
    async fn check_policies(&self) -> Result<(), Miss> {
        let (_, of_constraint) = self.start(Objects::new()).await?;
        match (self.test.invalid, of_constraint) {
            (true, None) => Err(Miss::ValidConstraint),
            (false, Some(problem)) => Err(Miss::Policy(problem)),
            _ => Ok(()),
        }
    }

    async fn check_case(&mut self, case: &'a Case) -> Result<(), Miss> {
        if case.assertions.is_empty() {
            return Err(Miss::NoAssertions);
        }
        let review = self.folder.review(&case.object)?;
        let engine = match self.started.take().filter(|(inventory, _)| *inventory == case.inventory) {
            Some((_, engine)) => engine,
            None => match self.start(self.folder.inventory(&case.inventory)?).await? {
                (_, Some(problem)) => return Err(Miss::Policy(problem)),
                (engine, None) => engine,
            },
        };
        let messages = self.violations(&engine, &review);
        self.started = Some((&case.inventory, engine));
        let messages = messages?;
        let checked = case.assertions.iter().try_for_each(|assertion| assertion.check(&messages));
        checked.map_err(|unmet| Miss::Unmet { unmet, messages })
    }

    /// It also returns the constraint's problem. One of any other object is an error.
    async fn start(&self, inventory: Objects) -> Result<(OfflineEngine, Option<String>), Miss> {
        let Policies { objects, constraint } = self.folder.policies(self.test)?;
        let settings = Map::from_iter([("enforcementPoint".to_owned(), ENFORCEMENT_POINT.into())]);
        let policies = Vec::from_iter(objects.keys().cloned());
        let engine = self.plugin.start(settings, objects, inventory).await?;
        let mut of_constraint = None;
        for (object, problem) in engine.policy_problems().into_iter().filter(|(object, _)| policies.contains(object)) {
            let problem = format!("{} {}: {problem}", object.kind.name, object.name);
            if object != constraint {
                return Err(Miss::Policy(problem));
            }
            of_constraint = Some(problem);
        }
        Ok((engine, of_constraint))
    }

    /// Their messages. As in gator, a violation counts whatever the constraint's action.
    fn violations(&self, engine: &OfflineEngine, review: &Review) -> Result<Vec<String>, Miss> {
        let ruling = engine.decisions().chain().ask(self.plugin.name(), review)?;
        let mut messages = Vec::new();
        for result in ruling.results {
            match result.outcome {
                PolicyOutcome::Pass => {}
                PolicyOutcome::Fail => messages.push(result.message),
                PolicyOutcome::Error => return Err(Miss::Policy(format!("{}: {}", result.policy, result.message))),
            }
        }
        Ok(messages)
    }
}

fn listed(messages: &[String]) -> String {
    messages.iter().fold(String::new(), |mut text, message| {
        _ = write!(text, "\nviolation: {message}");
        text
    })
}
