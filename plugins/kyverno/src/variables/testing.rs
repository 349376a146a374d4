//! Requests for tests.

use reeve_sdk::{Kind, Review, ReviewExtra, Subject, ValueExt};
use serde_json::Value;

use super::{Reader, Scope};
use crate::request::Request;

pub(crate) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// The service account `ci/deployer` creates the object in the namespace `shop`.
pub(crate) fn creation(object: &Value) -> Review {
    let target = Kind::parse("kubernetes", object["kind"].text()).at("shop", object.at("metadata.name").text());
    let subject = Subject { user: "system:serviceaccount:ci:deployer".into(), groups: vec!["staff".into()] };
    Review { subject, ..Review::create(target, object) }
}

pub(crate) fn in_scope<T>(reader: &dyn Reader, review: &Review, run: impl FnOnce(&Scope) -> T) -> T {
    let extra = ReviewExtra::default();
    run(&Scope::new(reader).with_request(&Request::new(review, &extra)))
}

/// `expected` is YAML, or a part of the error after `error: `.
#[track_caller]
pub(crate) fn assert_gives(case: &str, found: crate::error::Result<Value>, expected: &str) {
    match (found, expected.strip_prefix("error: ")) {
        (Ok(found), None) => assert_eq!(found, yaml(expected), "{case}"),
        (Err(error), Some(part)) => assert!(error.to_string().contains(part), "{case}: {error}"),
        (found, _) => panic!("{case} gave {found:?}, not {expected}"),
    }
}
