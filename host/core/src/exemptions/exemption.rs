//! One `Exemption` object, read strictly. A field that is misspelt, empty or null would otherwise widen it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use reeve_contract::{Kind, ObjectRef, Subject, names};
use serde::Deserialize;
use serde_json::Value;

use crate::{LabelSelector, Object, Pattern, workload};

/// The source `files` puts these on an object that has lost null fields, or that its file no longer holds.
const NULL_FIELDS: &str = "reeve.dev/null-fields";
const HELD: &str = "reeve.dev/held";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_BYTES: usize = 256 << 10;
const OPEN_TO_ALL: &str = "any tenant can give an object that name or those labels; add `namespaces` (\"*\" for all), \
                           `namespaceSelector`, `users` or `groups`, or list only cluster-scoped `kinds`";

#[derive(Debug, PartialEq)]
pub struct Exemption {
    pub name: Arc<str>,
    pub not_after: Option<Timestamp>,
    /// Each is a plugin, and one of its policies or none for all.
    pub(super) policies: Vec<(String, Option<String>)>,
    pub(super) scope: Match,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExemptionError {
    #[error("{field}: {cause}")]
    Field { field: String, cause: String },
    #[error("{0}")]
    Held(String),
    #[error("it is larger than {} KiB", MAX_BYTES >> 10)]
    TooLarge,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
struct Spec {
    policies: Vec<String>,
    r#match: Match,
    not_after: Option<String>,
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

/// Every field that is given must match.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub(super) struct Match {
    namespaces: Option<Vec<Pattern>>,
    pub namespace_selector: Option<LabelSelector>,
    kinds: Option<Vec<String>>,
    names: Option<Vec<Pattern>>,
    pub object_selector: Option<LabelSelector>,
    users: Option<Vec<Pattern>>,
    groups: Option<Vec<Pattern>>,
}

fn invalid(field: impl Into<String>, cause: impl ToString) -> ExemptionError {
    ExemptionError::Field { field: field.into(), cause: cause.to_string() }
}

impl Exemption {
    pub fn parse(object: &Object) -> Result<Self, ExemptionError> {
        if object.body().len() > MAX_BYTES {
            return Err(ExemptionError::TooLarge);
        }
        let (mut body, annotations) = (object.value(), object.meta().annotations);
        check_envelope(&body, &annotations)?;
        if let Some(applied) = annotations.get(LAST_APPLIED).and_then(|json| serde_json::from_str::<Value>(json).ok()) {
            restore_nulls(&mut body["spec"], &applied["spec"]);
        }
        check_filled(&body["spec"], "spec")?;
        let spec: Spec = serde_path_to_error::deserialize(&body["spec"])
            .map_err(|error| invalid(format!("spec.{}", error.path()).trim_end_matches('.'), error.inner()))?;
        spec.r#match.check()?;
        let not_after = spec.not_after.map(|text| text.parse()).transpose();
        let not_after =
            not_after.map_err(|_| invalid("spec.notAfter", "expected a time such as 2027-03-01T00:00:00Z"))?;
        let policies = spec.policies.iter().map(|text| parse_policy(text)).collect::<Result<_, _>>()?;
        Ok(Self { name: object.name().name().into(), not_after, policies, scope: spec.r#match })
    }

    /// Refuses one that picks objects in every namespace without saying so. Where a kind's scope is not known, the
    /// exemption covers only objects that are in no namespace.
    pub fn check_kinds(&self, is_namespaced: impl Fn(&Kind) -> bool) -> Result<(), ExemptionError> {
        if self.scope.is_for_no_namespace() && self.scope.has_kind(is_namespaced) {
            return Err(invalid("spec.match", OPEN_TO_ALL));
        }
        Ok(())
    }

    /// The first Unix time, in milliseconds, at which it exempts nothing.
    pub fn expires_at_ms(&self) -> Option<u64> {
        self.not_after.map(|time| u64::try_from(time.as_millisecond()).map_or(0, |last| last + 1))
    }

    pub fn is_expired(&self, now_ms: u64) -> bool {
        self.expires_at_ms().is_some_and(|end| end <= now_ms)
    }

    pub fn plugins(&self) -> impl Iterator<Item = &str> {
        self.policies.iter().map(|(plugin, _)| plugin.as_str())
    }
}

fn check_envelope(body: &Value, annotations: &BTreeMap<String, String>) -> Result<(), ExemptionError> {
    if let Some(why) = annotations.get(HELD) {
        return Err(ExemptionError::Held(why.clone()));
    }
    let nulls: Option<Vec<String>> = annotations.get(NULL_FIELDS).and_then(|list| serde_json::from_str(list).ok());
    if let Some(pointer) = nulls.iter().flatten().next() {
        return Err(invalid(pointer.trim_start_matches('/').replace('/', "."), "it has no value"));
    }
    if body["apiVersion"] != "reeve.dev/v1" {
        return Err(invalid("apiVersion", "expected reeve.dev/v1"));
    }
    let mut keys = body.as_object().into_iter().flat_map(|fields| fields.keys());
    match keys.find(|key| !["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str())) {
        Some(key) => Err(invalid(key, "unknown field; it may belong under `spec`")),
        None => Ok(()),
    }
}

/// `kubectl apply` drops a key that has no value, and keeps it only in its copy of the manifest.
fn restore_nulls(stored: &mut Value, applied: &Value) {
    let (Value::Object(stored), Value::Object(applied)) = (stored, applied) else { return };
    for (key, value) in applied {
        match stored.get_mut(key) {
            Some(stored) => restore_nulls(stored, value),
            None if value.is_null() => _ = stored.insert(key.clone(), Value::Null),
            None => {}
        }
    }
}

/// Refuses a null, an empty list and an empty map at any depth.
fn check_filled(value: &Value, path: &str) -> Result<(), ExemptionError> {
    match value {
        Value::Null => Err(invalid(path, "it has no value")),
        // Kubernetes' own tools write this beside the operator `Exists`.
        Value::Array(_) if path.ends_with("].values") => Ok(()),
        Value::Array(items) if items.is_empty() => Err(invalid(path, "it is empty")),
        Value::Object(fields) if fields.is_empty() => Err(invalid(path, "it is empty")),
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(at, item)| check_filled(item, &format!("{path}[{at}]")))
        }
        Value::Object(fields) => fields.iter().try_for_each(|(key, it)| check_filled(it, &format!("{path}.{key}"))),
        _ => Ok(()),
    }
}

fn parse_policy(text: &str) -> Result<(String, Option<String>), ExemptionError> {
    let (plugin, policy) = text.split_once('/').map_or((text, None), |(plugin, policy)| (plugin, Some(policy)));
    if plugin.is_empty() || policy == Some("") || text.contains(|c: char| c == '*' || c == ',' || c.is_control()) {
        return Err(invalid("spec.policies", format!("{text:?} is neither PLUGIN nor PLUGIN/POLICY")));
    }
    Ok((plugin.to_owned(), policy.map(str::to_owned)))
}

impl Match {
    fn check(&self) -> Result<(), ExemptionError> {
        if let Some(pattern) = self.namespaces.iter().flatten().find(|pattern| !pattern.fits_a_namespace()) {
            return Err(invalid(
                "spec.match.namespaces",
                format!("{:?} can't be a namespace's name", pattern.as_str()),
            ));
        }
        for (field, patterns) in [("names", &self.names), ("users", &self.users), ("groups", &self.groups)] {
            if patterns.iter().flatten().any(|pattern| pattern.as_str().is_empty()) {
                return Err(invalid(format!("spec.match.{field}"), "it has an empty name"));
            }
        }
        if self.is_for_no_namespace() && self.kinds.is_none() {
            return Err(invalid("spec.match", OPEN_TO_ALL));
        }
        self.kinds.iter().flatten().try_for_each(|kind| check_kind(kind))
    }

    /// Whether it picks objects by what their writer chooses, and says neither where they are nor who writes them.
    fn is_for_no_namespace(&self) -> bool {
        let has_place = self.namespaces.is_some() || self.namespace_selector.is_some();
        let has_writer = self.users.is_some() || self.groups.is_some();
        (self.names.is_some() || self.object_selector.is_some()) && !has_place && !has_writer
    }

    pub(super) fn may_cover(&self, target: &ObjectRef) -> bool {
        target.kind == Kind::NAMESPACE || target.namespace.is_empty() || !self.is_for_no_namespace()
    }

    pub(super) fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.is_none() || (!namespace.is_empty() && allows(&self.namespaces, namespace))
    }

    /// None unless it names each of its namespaces in full.
    pub(super) fn literal_namespaces(&self) -> Option<BTreeSet<String>> {
        let literal = |pattern: &Pattern| pattern.is_literal().then(|| pattern.as_str().to_owned());
        self.namespaces.as_ref()?.iter().map(literal).collect()
    }

    pub(super) fn has_kind(&self, is_it: impl Fn(&Kind) -> bool) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(|kind| is_it(&Kind::parse("", kind))))
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        allows(&self.names, name)
    }

    pub(super) fn has_subject(&self, Subject { user, groups }: &Subject) -> bool {
        allows(&self.users, user) && (self.groups.is_none() || groups.iter().any(|group| allows(&self.groups, group)))
    }

    /// Whether a pod can be covered through its owner when it is not covered itself. Nothing records who wrote a
    /// workload, so an exemption for certain users does not pass on.
    pub(super) fn is_inherited(&self) -> bool {
        let picks_objects = self.kinds.is_some() || self.names.is_some() || self.object_selector.is_some();
        picks_objects && self.users.is_none() && self.groups.is_none() && !self.is_for_no_namespace()
    }
}

fn allows(patterns: &Option<Vec<Pattern>>, text: &str) -> bool {
    patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(text)))
}

fn check_kind(text: &str) -> Result<(), ExemptionError> {
    let kind = Kind::parse("", text);
    let is_kind = kind.name.starts_with(|c: char| c.is_ascii_uppercase())
        && kind.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        && (kind.group.is_empty() || names::is_dns_subdomain(&kind.group));
    let cause = match workload::kinds().find(|known| known.name == kind.name && kind.group.is_empty()) {
        Some(known) if !known.is(&kind) => format!("write {text:?} with its group, as {}", known.qualified()),
        _ if is_kind => return Ok(()),
        _ => format!("{text:?} is not a kind, such as Pod or Deployment.apps"),
    };
    Err(invalid("spec.match.kinds", cause))
}
