//! How the units below one have ended, which goes up the tree to the policy's status.

use std::{collections::BTreeMap, fmt::Display};

use reeve_sdk::{Answer, ChildState, Context, Result, Unit, Work, status::clip};
use serde::{Deserialize, Serialize};

/// The key of a child that only fails. Through it a unit both acts and reports a problem, which the host then redacts
/// and shows as it does any other.
pub(super) const PROBLEM: &str = "(problem)";

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub is_pending: bool,
    pub failed: usize,
    pub first: String,
}

impl Tally {
    /// Of the children that the answer names.
    pub(super) fn of(cx: &Context, answer: &Answer) -> Self {
        let children = cx.children();
        let known = BTreeMap::from_iter(children.iter().map(|child| (&child.unit.key, child)));
        let mut tally = Self::default();
        for named in &answer.children {
            let Some(child) = known.get(&named.key).filter(|it| it.unit == *named && it.state != ChildState::Pending)
            else {
                tally.is_pending = true;
                continue;
            };
            let mut below: Self = serde_json::from_slice(&child.summary).unwrap_or_default();
            if child.state == ChildState::Failed {
                below = Self { failed: below.failed.max(1), first: child.error.clone(), ..below };
            }
            if tally.failed == 0 && below.failed > 0 {
                let is_named = !named.key.starts_with('(');
                tally.first =
                    clip(&if is_named { format!("{}: {}", named.key, below.first) } else { below.first }).into();
            }
            tally.failed += below.failed;
            tally.is_pending |= below.is_pending;
        }
        tally
    }
}

/// Adds the problem, if there is one, and the summary for the parent.
pub(super) fn conclude(cx: &Context, mut answer: Answer, problem: Option<impl Display>) -> Result<Answer> {
    // A partial answer removes no child, so an earlier problem must be taken back.
    let had_problem = || !answer.complete && cx.children().iter().any(|child| child.unit.key == PROBLEM);
    if problem.is_some() || had_problem() {
        let payload = problem.map(|problem| problem.to_string()).unwrap_or_default().into();
        answer.children.push(Unit { key: PROBLEM.into(), payload });
    }
    let tally = Tally::of(cx, &answer);
    Ok(if tally == Tally::default() { answer } else { answer.summary(serde_json::to_vec(&tally)?) })
}

/// For a unit that has nothing to go by for now. It leaves all as it is.
pub(super) fn wait(cx: &Context) -> Result<Answer> {
    conclude(cx, Answer::partial(), None::<&str>)
}

pub(super) fn fail(work: &Work) -> Result<Answer> {
    match String::from_utf8_lossy(&work.unit.payload) {
        problem if problem.is_empty() => Ok(Answer::complete()),
        problem => Err(problem.into_owned().into()),
    }
}
