//! Tells a misspelt kind from a custom one. No policy would look at the first, and no cluster would take it.

use std::{fmt, sync::LazyLock};

use reeve_contract::Admits;
use reeve_sources::{ResourceType, Resources};
use strsim::damerau_levenshtein;

/// The ends of a kind and of its plural.
const PLURALS: [(&str, &str); 10] = [
    ("", "s"),
    ("", "es"),
    ("", ""),
    ("us", "i"),
    ("ex", "ices"),
    ("ix", "ices"),
    ("is", "es"),
    ("f", "ves"),
    ("um", "a"),
    ("on", "a"),
];

static BUILT_IN: LazyLock<Resources> = LazyLock::new(Resources::built_in);

pub(crate) struct Misspelling {
    /// Otherwise it may be a custom kind, or one of a later release of Kubernetes.
    pub is_certain: bool,
    kind: String,
    meant: Option<String>,
}

impl fmt::Display for Misspelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is not a known kind", self.kind)?;
        self.meant.iter().try_for_each(|meant| write!(f, "; did you mean {meant}?"))
    }
}

/// A kind is known if it is built in, a CRD or the cluster defines it, or one of the policies' `rules` names it.
pub(crate) fn check(found: &ResourceType, known: &Resources, rules: &[Admits]) -> Option<Misspelling> {
    let named = || named_resources(rules);
    // `POD` and `Pods` have the plural of `Pod`, so a rule that names it is not about them.
    let is_taken = known.0.iter().any(|other| other.group == found.group && other.plural == found.plural);
    let is_ruled = !is_taken && named().any(|named| named == (&*found.group, &*found.plural));
    if is_ruled || known.find(&found.to_kind()).is_some() {
        return None;
    }
    let is_built_in = |group: &str| BUILT_IN.0.iter().any(|known| known.group == group);
    let can_be_custom = found.group.contains('.') && !is_built_in(&found.group);
    let is_meant = |other: &&ResourceType| match other.group == found.group {
        true => is_near(&other.kind, &found.kind),
        false => other.kind == found.kind && (!can_be_custom || is_near(&other.group, &found.group)),
    };
    let kind_meant = |kinds: &Resources| kinds.0.iter().find(is_meant).map(|other| other.to_kind().qualified());
    let is_named = |&(group, plural): &(&str, &str)| match group == found.group {
        true => is_near(plural, &found.plural),
        false => plural == found.plural && is_near(group, &found.group),
    };
    let resource_meant = || named().find(is_named).map(|(group, plural)| format!("the kind of {plural}.{group}"));

    let built_in = kind_meant(&BUILT_IN);
    // The group of a CRD must have a dot.
    let is_certain = built_in.is_some() || !found.group.contains('.');
    let meant = built_in.or_else(|| kind_meant(known)).or_else(resource_meant);
    (meant.is_some() || !can_be_custom).then(|| Misspelling { is_certain, kind: found.to_kind().qualified(), meant })
}

/// Only a CRD says what a custom kind's plural is. Without it, this takes one that a rule names over a guess.
pub(crate) fn with_named_plural(found: &ResourceType, known: &Resources, rules: &[Admits]) -> ResourceType {
    let kind = found.kind.to_lowercase();
    let is_plural = |plural: &&str| {
        PLURALS
            .iter()
            .any(|(end, new)| kind.strip_suffix(end).is_some_and(|stem| plural.strip_suffix(new) == Some(stem)))
    };
    let mut named = named_resources(rules).filter(|(group, _)| *group == found.group).map(|(_, plural)| plural);
    let plural = named.find(is_plural).filter(|_| known.find(&found.to_kind()).is_none());
    ResourceType { plural: plural.unwrap_or(&found.plural).to_owned(), ..found.clone() }
}

/// Each with its group.
fn named_resources(rules: &[Admits]) -> impl Iterator<Item = (&str, &str)> {
    rules.iter().flat_map(|rule| rule.resources.iter().map(|resource| (&*rule.group, &**resource)))
}

/// Short names such as `TCPRoute` and `TLSRoute` differ by two letters on purpose.
fn is_near(a: &str, b: &str) -> bool {
    damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase()) <= if a.len() < 10 { 1 } else { 2 }
}

#[cfg(test)]
mod tests {
    use reeve_formats::Manifest;
    use serde_json::json;

    use super::*;

    fn resource(api_version: &str, kind: &str, rules: &[Admits]) -> ResourceType {
        let manifest = Manifest { line: 1, value: json!({"apiVersion": api_version, "kind": kind}) };
        with_named_plural(&BUILT_IN.of(&manifest), &BUILT_IN, rules)
    }

    #[test]
    fn a_misspelt_kind_is_told_from_a_custom_one() {
        let rules = [
            Admits::writes("example.com", ["widgets", "octopi", "tcproutes"]),
            Admits::writes("", ["pods"]),
            Admits::writes("*", ["*"]),
        ];
        for (api_version, kind, expected) in [
            ("apps/v1", "Deployment", None),
            ("extensions/v1beta1", "Ingress", None),
            ("example.com/v1", "Widget", None),
            ("example.com/v1", "Octopus", None),
            ("example.com/v1", "TLSRoute", None),
            ("example.com/v1", "Deployment", None),
            ("gateway.networking.k8s.io/v1", "Gateway", None),
            ("apps/v1", "Deploymnet", Some((true, Some("Deployment.apps")))),
            ("apps/v1", "deployment", Some((true, Some("Deployment.apps")))),
            ("v1", "POD", Some((true, Some("Pod")))),
            ("v1", "Pods", Some((true, Some("Pod")))),
            ("app/v1", "Deployment", Some((true, Some("Deployment.apps")))),
            ("v1", "Deployment", Some((true, Some("Deployment.apps")))),
            ("networking.k8s.oi/v1", "Ingress", Some((true, Some("Ingress.networking.k8s.io")))),
            ("v1", "Gadget", Some((true, None))),
            ("scheduling.k8s.io/v1", "Novelty", Some((false, None))),
            ("example.com/v1", "Widgte", Some((false, Some("the kind of widgets.example.com")))),
            ("exmaple.com/v1", "Widget", Some((false, Some("the kind of widgets.example.com")))),
        ] {
            let found = check(&resource(api_version, kind, &rules), &BUILT_IN, &rules);
            let found = found.as_ref().map(|found| (found.is_certain, found.meant.as_deref()));
            assert_eq!(found, expected, "{api_version} {kind}");
        }
    }

    #[test]
    fn a_plural_that_a_rule_names_is_taken_over_a_guess() {
        let rules = [Admits::writes("example.com", ["octopi", "redis", "policies"])];
        for (kind, plural) in [("Octopus", "octopi"), ("Redis", "redis"), ("Policy", "policies"), ("Cat", "cats")] {
            assert_eq!(resource("example.com/v1", kind, &rules).plural, plural);
        }
    }
}
