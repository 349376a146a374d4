//! Applies a test's policies to one resource for `reeve test`, and says what each rule gave.
//!
//! It takes the steps that Kyverno's CLI takes, with the functions that admission and the units call. The question is
//! the object of a review, and the answer is that review's patch.

mod answer;
mod question;
mod secrets;
mod steps;

use reeve_sdk::{Context, Kind, Review, Ruling};
use serde_json::{Value, json};

use self::{answer::Applied, question::Question, secrets::WithSecrets, steps::Step};
use crate::{
    catalog::Catalog,
    error::{Error, Result},
    matching::Subject,
    policy::Evaluation,
    request::Request,
};

const QUESTION: Kind = Kind::kubernetes("cli.kyverno.io", "Test");

/// Every policy takes one before any takes the next.
#[derive(Clone, Copy)]
enum Stage {
    Mutate,
    Validate,
    Reconcile,
}

/// A cluster could have the kind too. But only a command sets `test`, and no request can.
pub(crate) fn is_asked(review: &Review) -> bool {
    let says_test = |extra: &str| serde_json::from_str::<Value>(extra).is_ok_and(|extra| extra["test"] == true);
    review.target.kind.is(&QUESTION) && review.extra.as_deref().is_some_and(says_test)
}

pub(crate) fn answer(cx: &Context, catalog: &Catalog, review: &Review) -> Result<Ruling> {
    let question: Question =
        serde_json::from_str(review.object.as_deref().unwrap_or_default()).map_err(Error::invalid)?;
    let entries = catalog.all(cx, &question.resource.target().namespace)?;
    let mut policies = Vec::new();
    for asked in &question.policies {
        let entry = entries.iter().find(|it| it.origin.kind().name == asked.kind && it.key == asked.policy);
        policies.extend(entry.map(|entry| (asked, entry, Applied::new(asked))));
    }

    let with_secrets = WithSecrets { host: cx.host(), secrets: &question.secrets };
    let as_a_unit = Context::with_host(&with_secrets);
    let mut object = question.resource.object.clone();
    for (stage, cx) in [(Stage::Mutate, cx), (Stage::Validate, cx), (Stage::Reconcile, &as_a_unit)] {
        for (asked, entry, applied) in &mut policies {
            let (review, extra) = question.review(&question.resource, &object, &asked.given);
            let request = Request::new(&review, &extra);
            let subject = Subject::new(cx, &request)?.with_roles(question.user.roles());
            let given = asked.given.variables();
            let evaluation = Evaluation { subject: &subject, exceptions: &catalog.exceptions, given: &given };
            let mut step = Step { question: &question, entry, evaluation, applied };
            match stage {
                Stage::Mutate => {
                    object = step.mutate()?.unwrap_or(object);
                    applied.patched = object.clone();
                }
                Stage::Validate => step.validate(),
                Stage::Reconcile => {
                    step.generate();
                    step.mutate_existing();
                }
            }
        }
    }
    let outcomes = Vec::from_iter(policies.into_iter().map(|(.., applied)| applied));
    Ok(Ruling { patch: vec![json!({"op": "add", "path": "/outcomes", "value": outcomes})], ..Ruling::allow() })
}
