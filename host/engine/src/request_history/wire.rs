//! A request as JSON. Its objects stay text, so that a plugin gets the very bytes that it got.

use std::borrow::Cow;

use reeve_contract as contract;
use serde::{Deserialize, Serialize};

use crate::MirroredRequest;

#[derive(Serialize, Deserialize)]
#[serde(remote = "MirroredRequest", rename_all = "lowercase")]
pub(super) enum Request {
    Question(#[serde(with = "Question")] contract::Question),
    Review(
        #[serde(with = "Phase")] crate::Phase,
        #[serde(with = "Review")] contract::Review,
        #[serde(with = "Resource")] reeve_core::Resource,
    ),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "contract::Question")]
struct Question {
    domain: String,
    #[serde(with = "Subject")]
    subject: contract::Subject,
    verb: String,
    group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
    path: String,
    extra: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "contract::Review", rename_all = "camelCase")]
struct Review {
    domain: String,
    #[serde(with = "Subject")]
    subject: contract::Subject,
    operation: String,
    #[serde(with = "ObjectRef")]
    target: contract::ObjectRef,
    subresource: String,
    object: Option<String>,
    old_object: Option<String>,
    extra: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "contract::Subject")]
struct Subject {
    user: String,
    groups: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "contract::ObjectRef")]
struct ObjectRef {
    #[serde(with = "Kind")]
    kind: contract::Kind,
    namespace: String,
    name: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "contract::Kind")]
struct Kind {
    source: Cow<'static, str>,
    group: Cow<'static, str>,
    name: Cow<'static, str>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "crate::Phase", rename_all = "lowercase")]
enum Phase {
    Mutate,
    Validate,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "reeve_core::Resource")]
struct Resource {
    group: String,
    version: String,
    plural: String,
}
