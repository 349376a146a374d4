//! One item of `kinds`, such as `Pod`, `apps/v1/Deployment` or `Pod/exec`.

use reeve_sdk::{Context, ReadError};
use serde::{Deserialize, Serialize};

use super::{Side, Subject};
use crate::{
    discovery::{self, Resource},
    pattern::wildcard,
};

/// They change a pod's spec, so a rule for pods covers them. A tenant could otherwise go round it.
pub(crate) const POD_SUBRESOURCES: [&str; 2] = ["ephemeralcontainers", "resize"];

/// Each part may hold wildcards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct KindPattern {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty for the object itself.
    pub subresource: String,
}

impl KindPattern {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        // `Pod.status` is another way to write `Pod/status`.
        let (head, last) = text.rsplit_once('/').map_or((None, text), |(head, last)| (Some(head), last));
        let parts = Vec::from_iter(head.into_iter().flat_map(|head| head.split('/')).chain(last.split('.')));
        let [group, version, kind, subresource] = match parts[..] {
            [kind] => ["*", "*", kind, ""],
            ["*", subresource] if !subresource.contains(char::is_uppercase) => ["*", "*", "*", subresource],
            [version, kind] if is_version(version) => ["*", version, kind, ""],
            [kind, subresource] => ["*", "*", kind, subresource],
            [version, kind, subresource] if is_version(version) => ["*", version, kind, subresource],
            [group, version, kind] => [group, version, kind, ""],
            [group, version, kind, subresource] => [group, version, kind, subresource],
            _ => return None,
        }
        .map(String::from);
        (!kind.is_empty() && !version.is_empty()).then_some(Self { group, version, kind, subresource })
    }

    pub(crate) fn has_wildcard_kind(&self) -> bool {
        has_wildcard(&self.kind)
    }

    /// The kinds that it names, of those that are known to exist.
    pub(crate) fn resolve(&self, cx: &Context) -> Result<Vec<Resource>, ReadError> {
        let mut found = if self.has_wildcard_kind() { discovery::all(cx)? } else { discovery::named(cx, &self.kind)? };
        found.retain(|resource| self.names(&resource.group, &resource.name));
        Ok(found)
    }

    /// Whatever the version and the subresource.
    pub(crate) fn names(&self, group: &str, kind: &str) -> bool {
        wildcard::matches(&self.kind, kind) && wildcard::matches(&self.group, group)
    }

    pub(super) fn matches(&self, subject: &Subject, side: Side) -> bool {
        let subresource = subject.request.review.subresource.as_str();
        let is_implied = || {
            let is_pod = subject.kind() == "Pod" && subject.group().is_empty();
            side != Side::Exception && self.subresource.is_empty() && is_pod && POD_SUBRESOURCES.contains(&subresource)
        };
        self.names(subject.group(), subject.kind())
            && wildcard::matches(&self.version, subject.version())
            && (wildcard::matches(&self.subresource, subresource) || is_implied())
            && !(side == Side::Match && self.has_wildcard_kind() && subject.is_beyond_wildcards)
    }
}

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// `v1`, `v2beta1` or `*`.
fn is_version(text: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some(rest) = text.strip_prefix('v') else { return text == "*" };
    match rest.split_once("alpha").or(rest.split_once("beta")) {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => is_number(rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_a_group_a_version_a_kind_and_a_subresource() {
        for (text, expected) in [
            ("Pod", Some("* * Pod ")),
            ("v1/Pod", Some("* v1 Pod ")),
            ("*/Pod", Some("* * Pod ")),
            ("Pod/exec", Some("* * Pod exec")),
            ("v1/Pod.status", Some("* v1 Pod status")),
            ("*/scale", Some("* * * scale")),
            ("*/*", Some("* * * *")),
            ("networking.k8s.io/v1/Ingress", Some("networking.k8s.io v1 Ingress ")),
            ("apps/*/Deployment", Some("apps * Deployment ")),
            ("tekton.dev/v1beta1/TaskRun.status", Some("tekton.dev v1beta1 TaskRun status")),
            ("a/b/c/d/e", None),
            ("v1/", None),
            ("", None),
        ] {
            let spell = |it: KindPattern| [it.group, it.version, it.kind, it.subresource].join(" ");
            assert_eq!(KindPattern::parse(text).map(spell).as_deref(), expected, "{text}");
        }
    }
}
