//! The reviews that the API server sends, and the replies to them.

mod access;
mod admission;
mod response;

use reeve_engine::{Decision, Mutations, Phase, Tenant};

pub(crate) use self::{access::AccessReview, admission::AdmissionReview};

/// The two halves of `/mutate`.
pub(crate) const MUTATE_ONCE: &str = "mutate-once";
pub(crate) const MUTATE_REPEATABLE: &str = "mutate-repeatable";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Endpoint {
    Authorize,
    Admit(Phase),
    /// For the webhook that only plugins in shadow need. It allows everything.
    Shadow,
}

pub(crate) enum Review {
    Access(AccessReview),
    Admission(Phase, AdmissionReview),
    Shadow(AdmissionReview),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReviewError {
    #[error("the body is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error(transparent)]
    WrongType(serde_path_to_error::Error<serde_json::Error>),
    /// A field, and what is wrong with it.
    #[error("{0}: {1}")]
    Invalid(&'static str, &'static str),
}

impl Endpoint {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "authorize" => Some(Self::Authorize),
            "validate" => Some(Self::Admit(Phase::Validate)),
            "mutate" | MUTATE_ONCE | MUTATE_REPEATABLE => Some(Self::Admit(Phase::Mutate)),
            "shadow" => Some(Self::Shadow),
            _ => None,
        }
    }
}

pub(crate) fn mutations_at(endpoint: &str) -> Mutations {
    match endpoint {
        MUTATE_ONCE => Mutations::Once,
        MUTATE_REPEATABLE => Mutations::Repeatable,
        _ => Mutations::All,
    }
}

impl Review {
    pub(crate) fn parse(hook: Endpoint, body: &[u8]) -> Result<Self, ReviewError> {
        match hook {
            Endpoint::Authorize => AccessReview::parse(body).map(Self::Access),
            Endpoint::Admit(phase) => AdmissionReview::parse(phase, body).map(|review| Self::Admission(phase, review)),
            Endpoint::Shadow => AdmissionReview::parse(Phase::Validate, body).map(Self::Shadow),
        }
    }

    pub(crate) fn tenant(&self) -> Tenant {
        match self {
            Self::Access(access) => Tenant::of_question(&access.question),
            Self::Admission(_, admission) | Self::Shadow(admission) => Tenant::of_review(&admission.review),
        }
    }

    pub(crate) fn reply(&self, decision: &Decision) -> Vec<u8> {
        match self {
            Self::Access(access) => access.reply(decision),
            Self::Admission(_, admission) | Self::Shadow(admission) => admission.reply(decision),
        }
    }
}

/// Go writes `null` for an empty list, and some clients for an empty string.
fn or_default<'de, D: serde::Deserializer<'de>, T: Default + serde::Deserialize<'de>>(field: D) -> Result<T, D::Error> {
    Ok(<Option<T> as serde::Deserialize>::deserialize(field)?.unwrap_or_default())
}

/// The error names the field. Only then is the body read a second time, to find which.
fn parse<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, ReviewError> {
    serde_json::from_slice(body).map_err(|error| {
        let located = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body)).err();
        located.filter(|_| error.is_data()).map_or(ReviewError::NotJson(error), ReviewError::WrongType)
    })
}

/// A JSON object of the fields that are there, or none if none is.
fn extra<const N: usize>(fields: [(&str, Option<&serde_json::value::RawValue>); N]) -> Option<String> {
    let mut object = String::new();
    for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        object.extend([if object.is_empty() { "{\"" } else { ",\"" }, name, "\":", value.get()]);
    }
    (!object.is_empty()).then(|| object + "}")
}
