//! A plugin config's `match`: which requests the plugin is asked about.
//!
//! What can't be told counts as matched, so that no policy is skipped for want of a fact.

mod pattern;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use reeve_contract::{Admits, Kind, Question, Review, Subject, names::NAMESPACE_NAME_LABEL};
use serde::{Deserialize, Serialize};

pub use self::pattern::Pattern;
use crate::LabelSelector;

/// The API server checks each list against every request.
const MAX_PATTERNS: usize = 256;
const MAX_PATTERN_BYTES: usize = 1024;
/// A request for one of these carries an object of its own kind, such as a Scale, and not the labelled one.
const UNLABELLED_SUBRESOURCES: [&str; 4] = ["binding", "eviction", "scale", "token"];

pub type Labels = BTreeMap<String, String>;

/// A request must meet every key. The default matches all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Match {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<Pattern>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_namespaces: Vec<Pattern>,
    #[serde(skip_serializing_if = "LabelSelector::is_empty")]
    pub namespace_selector: LabelSelector,
    #[serde(skip_serializing_if = "LabelSelector::is_empty")]
    pub object_selector: LabelSelector,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_users: Vec<Pattern>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_groups: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct MatchError {
    /// Such as `match.namespaces[1]`.
    pub field: String,
    pub cause: &'static str,
}

#[derive(Deserialize)]
struct Head {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
    labels: Option<Labels>,
}

impl Match {
    pub fn is_everything(&self) -> bool {
        *self == Self::default()
    }

    pub fn selects_namespaces(&self) -> bool {
        !self.namespace_selector.is_empty()
    }

    /// Refuses what could never match, since that is a mistake that would go unnoticed.
    pub fn check(&self) -> Result<(), MatchError> {
        if self.namespaces.as_ref().is_some_and(Vec::is_empty) {
            let cause = "it is empty; remove the key for all namespaces, or write `mode: off` for none";
            return Err(MatchError { field: "match.namespaces".into(), cause });
        }
        check_list("namespaces", self.namespaces.as_deref().unwrap_or_default(), fault_of_namespace)?;
        check_list("excludeNamespaces", &self.exclude_namespaces, fault_of_namespace)?;
        check_list("excludeUsers", &self.exclude_users, fault_of_subject)?;
        check_list("excludeGroups", &self.exclude_groups, fault_of_subject)
    }

    /// A question carries no labels, so the selectors play no part.
    pub fn includes_question(&self, question: &Question) -> bool {
        // The object API asks with `*` for a request that spans all namespaces.
        let spans_all = question.namespace == "*";
        self.includes_subject(&question.subject) && (spans_all || self.includes_namespace(&question.namespace))
    }

    /// `labels_of` gives the labels of a namespace, or none if they are not known.
    pub fn includes_review(&self, review: &Review, labels_of: impl FnOnce(&str) -> Option<Labels>) -> bool {
        let Review { subject, target, .. } = review;
        if !self.includes_subject(subject) {
            return false;
        }
        let is_in_scope = if is_namespace(&target.kind) {
            self.includes_namespace(&target.name) && self.selects_namespace_itself(review)
        } else {
            self.includes_namespace(&target.namespace) && self.selects_namespace(&target.namespace, labels_of)
        };
        is_in_scope && self.selects_object(review)
    }

    fn includes_subject(&self, subject: &Subject) -> bool {
        !any_matches(&self.exclude_users, &subject.user)
            && !subject.groups.iter().any(|group| any_matches(&self.exclude_groups, group))
    }

    /// As in Kubernetes' webhooks, a choice of namespaces says nothing of what is in none.
    fn includes_namespace(&self, name: &str) -> bool {
        let is_listed = || self.namespaces.as_ref().is_none_or(|listed| any_matches(listed, name));
        name.is_empty() || (is_listed() && !any_matches(&self.exclude_namespaces, name))
    }

    fn selects_namespace(&self, name: &str, labels_of: impl FnOnce(&str) -> Option<Labels>) -> bool {
        if name.is_empty() || !self.selects_namespaces() {
            return true;
        }
        labels_of(name).is_none_or(|labels| self.namespace_selector.matches(&with_name(labels, name)))
    }

    fn selects_namespace_itself(&self, review: &Review) -> bool {
        !self.selects_namespaces()
            || old_or_new(review, |metadata| self.namespace_selector.matches(&metadata.into_labels(true)))
    }

    fn selects_object(&self, review: &Review) -> bool {
        let has_no_labels = review.operation == "CONNECT" || UNLABELLED_SUBRESOURCES.contains(&&*review.subresource);
        let is_namespace = is_namespace(&review.target.kind);
        self.object_selector.is_empty()
            || has_no_labels
            || old_or_new(review, |metadata| self.object_selector.matches(&metadata.into_labels(is_namespace)))
    }
}

/// Whether every request that the rule names carries its object's labels. The API server's own `objectSelector`
/// skips those that don't.
pub fn carries_labels(rule: &Admits) -> bool {
    let mut subresources = rule.resources.iter().filter_map(|resource| Some(resource.split_once('/')?.1));
    !rule.operations.iter().any(|operation| operation == "CONNECT")
        && !subresources.any(|name| name == "*" || UNLABELLED_SUBRESOURCES.contains(&name))
}

impl Metadata {
    fn into_labels(self, is_namespace: bool) -> Labels {
        let labels = self.labels.unwrap_or_default();
        match self.name {
            Some(name) if is_namespace => with_name(labels, &name),
            _ => labels,
        }
    }
}

/// The API server gives every Namespace this label, but a manifest lacks it.
fn with_name(mut labels: Labels, name: &str) -> Labels {
    labels.insert(NAMESPACE_NAME_LABEL.into(), name.into());
    labels
}

/// Otherwise one update could both change a label and break the policy.
fn old_or_new(review: &Review, is_selected: impl Fn(Metadata) -> bool) -> bool {
    let mut objects = review.object.iter().chain(&review.old_object).peekable();
    objects.peek().is_none()
        || objects.any(|text| serde_json::from_str::<Head>(text).ok().is_none_or(|head| is_selected(head.metadata)))
}

/// In any source.
fn is_namespace(kind: &Kind) -> bool {
    kind.group.is_empty() && kind.name == Kind::NAMESPACE.name
}

fn any_matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

fn check_list(key: &str, list: &[Pattern], fault: fn(&Pattern) -> Option<&'static str>) -> Result<(), MatchError> {
    if list.len() > MAX_PATTERNS {
        let cause = "it has more than 256 entries; use `*` or a selector";
        return Err(MatchError { field: format!("match.{key}"), cause });
    }
    match list.iter().enumerate().find_map(|(position, pattern)| Some((position, fault(pattern)?))) {
        Some((position, cause)) => Err(MatchError { field: format!("match.{key}[{position}]"), cause }),
        None => Ok(()),
    }
}

fn fault_of_namespace(pattern: &Pattern) -> Option<&'static str> {
    let cause = "expected a namespace's name, of lower-case letters, digits and inner hyphens, with `*` for any text";
    (!pattern.fits_a_namespace()).then_some(cause)
}

fn fault_of_subject(pattern: &Pattern) -> Option<&'static str> {
    let text = pattern.as_str();
    if text.is_empty() || text.trim() != text || text.contains(char::is_control) {
        Some("expected a name on one line, with no space at either end")
    } else {
        (text.len() > MAX_PATTERN_BYTES).then_some("it is longer than 1024 bytes")
    }
}
