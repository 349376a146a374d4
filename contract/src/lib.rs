//! The plugin contract as Rust types, shared by the host and the SDK.
//!
//! `wit/` is the contract; these types mirror its records and give shape to its JSON.

mod action;
mod api;
mod certificate;
mod decision;
mod description;
mod extension;
mod fields;
mod handling;
mod health;
mod host;
mod kind_rules;
mod linked;
mod match_rules;
mod metric;
pub mod names;
mod observation;
mod opened;
mod order;
mod packed;
mod policy;
mod reference;
mod review_extra;
mod secret;
mod selector;
mod work;

pub use action::{Action, ActionId, Code, OWNER_ANNOTATION, Options, Outcome, PLUGIN_LABEL, Verb};
pub use api::{API, FIRST_USER, Parameters, Reply, Request, Route, ServedKind, Serves};
pub use certificate::{
    CERTIFICATES_ANNOTATION, CertificateInfo, CertificateRequest, CertificateUsage, Certificates, KeyPairRef,
};
pub use decision::{KUBERNETES, Question, Review, Ruling, Subject, Verdict};
pub use description::{Access, Description, Right};
pub use extension::{Extended, Extension, UNGRANTED_KEY};
pub use fields::{Fields, FieldsError, parse_object};
pub use handling::{ApplyHook, DeletePolicy, Handling, Stage};
pub use health::{Assessment, HealthState, Probe, Traits};
pub use host::{
    CHILDREN_KEY, Changes, Child, ChildState, Detail, Filter, Host, Level, OWN_NAMESPACE_KEY, Object, ReadError,
};
pub use linked::Linked;
pub use match_rules::{Admits, Authorizes, SUBJECTS_KEY};
pub use metric::{METRICS_KEY, Metric, MetricType, Sample};
pub use observation::{Entry, Observation, Unit};
pub use opened::{AUTH_NAME, OPENED};
pub use order::{Edge, Gate, Member, Orders, Origin, Purpose, Set, Strength};
pub use packed::{Items, Packed};
pub use policy::{Creation, POLICY_KEY, Policy, PolicyAction, PolicyOutcome, PolicyResult, PolicyState};
pub use reference::{Kind, ObjectRef};
pub use review_extra::{AdmissionPhase, GroupVersionKind, GroupVersionResource, ReviewExtra};
pub use secret::{MASK, Placeholder, SecretRef};
pub use selector::{Selector, SelectorError};
pub use work::{Answer, Work};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
