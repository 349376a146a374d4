//! How a recording spells what the hook was given: as a case does, where a case can.

use reeve_contract::{Child, Entry, Fields, Member, Object, Purpose, Set};
use reeve_core::{Input, Reference};
use serde::{Deserialize, Serialize};

use crate::{Admit, Authorize, Bytes, Given, Health, Reconcile, Request};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub(super) enum Call {
    Observe(Given),
    Reconcile(Reconcile),
    Authorize(Authorize),
    Admit(Admit),
    Request(Request),
    Order { members: Vec<(Reference, Vec<(String, Bytes)>)>, purpose: Purpose },
    Health(Health),
    Extend,
    Prepare,
}

impl Call {
    pub(super) fn new(input: &Input, children: &[Child]) -> Self {
        match input {
            Input::Observe(Object { reference, body }) => Self::Observe(Given::from_json(reference, body)),
            Input::Reconcile(work) => Self::Reconcile(Reconcile::new(work, children)),
            Input::Authorize(question) => Self::Authorize(question.into()),
            Input::Admit(review) => Self::Admit(review.into()),
            Input::Request(request, _) => Self::Request(request.into()),
            Input::Health(probe) => Self::Health(probe.into()),
            Input::Extend => Self::Extend,
            Input::Prepare => Self::Prepare,
            Input::Order(Set { members, purpose }) => {
                let member = |Member { reference, entries }: &Member| (reference.into(), spell_entries(entries));
                Self::Order { members: members.iter().map(member).collect(), purpose: *purpose }
            }
        }
    }

    /// None for an `admit` with no object.
    pub(super) fn input(&self) -> Option<(Input, Vec<Child>)> {
        let input = match self {
            Self::Reconcile(call) => {
                let (work, children) = call.work();
                return Some((Input::Reconcile(work), children));
            }
            Self::Observe(given) => Input::Observe(as_it_was(given)),
            Self::Authorize(call) => Input::Authorize(call.question("")),
            Self::Admit(call) => Input::Admit(call.review(|given| as_it_was(given).body)?),
            Self::Request(call) => Input::Request(call.request(), None),
            Self::Health(call) => Input::Health(call.probe(as_it_was(&call.object))),
            Self::Extend => Input::Extend,
            Self::Prepare => Input::Prepare,
            Self::Order { members, purpose } => {
                let member = |(reference, entries): &(Reference, Vec<(String, Bytes)>)| Member {
                    reference: reference.into(),
                    entries: entries.iter().cloned().map(|(key, Bytes(value))| Entry { key, value }).collect(),
                };
                Input::Order(Set { members: members.iter().map(member).collect(), purpose: *purpose })
            }
        };
        Some((input, Vec::new()))
    }
}

pub(super) fn spell_entries(entries: &[Entry]) -> Vec<(String, Bytes)> {
    entries.iter().cloned().map(|Entry { key, value }| (key, Bytes(value))).collect()
}

pub(super) fn as_it_was(Given { target, body }: &Given) -> Object {
    Object { reference: target.clone(), body: Fields::restore(body) }
}
