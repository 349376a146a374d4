//! Policy rules, the verbs and resources that roles and AccessRules list, and which requests they cover.

use reeve_sdk::{Items, Question};

use crate::{field::Field, pack};

const ANY: &str = "*";

/// Packs one rule. A rule with a fault is of use only to a Deny, so verbs, groups and names that
/// can't be read come out as all of them.
pub(crate) fn read(rule: &Field) -> Vec<u8> {
    rule.expect_only(&["verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs"]);
    let required = |field| rule.get(field).sound(Field::required_strings).unwrap_or_else(|| vec![ANY]);
    let verbs = required("verbs");
    let urls = rule.get("nonResourceURLs").strings();
    let names = rule.get("resourceNames").sound(Field::strings).unwrap_or_default();
    let (groups, resources) = if urls.is_empty() {
        (required("apiGroups"), rule.get("resources").required_strings())
    } else {
        let resources = rule.get("resources").strings();
        if !(rule.get("apiGroups").strings().is_empty() && resources.is_empty() && names.is_empty()) {
            rule.fault("can't be for both resources and nonResourceURLs");
        }
        (vec![ANY], resources)
    };
    pack([resources, urls, verbs, groups, names].map(pack))
}

/// Whether any one rule matches all parts of the request.
pub(crate) fn cover(rules: Items, question: &Question) -> bool {
    rules.map(Items::new).any(|mut rule| {
        let (mut resources, mut urls) = (rule.list(), rule.list());
        if !question.path.is_empty() {
            return urls.any(|url| is_for_path(url, &question.path)) && has_or_any(rule.list(), &question.verb);
        }
        resources.any(|resource| is_for_resource(resource, question))
            && has_or_any(rule.list(), &question.verb)
            && has_or_any(rule.list(), &question.group)
            && is_for_name(rule.list(), &question.name)
    })
}

fn has_or_any(mut words: Items, wanted: &str) -> bool {
    words.any(|word| word == b"*" || word == wanted.as_bytes())
}

/// `*` and `*/scale` are wildcards, and `pods/*` is not.
fn is_for_resource(pattern: &[u8], Question { resource, subresource, .. }: &Question) -> bool {
    let parent = match subresource.as_bytes() {
        [] => Some(pattern),
        subresource => pattern.strip_suffix(subresource).and_then(|rest| rest.strip_suffix(b"/")),
    };
    pattern == b"*" || parent.is_some_and(|parent| parent == b"*" || parent == resource.as_bytes())
}

/// Here `*` is a name like any other.
fn is_for_name(mut names: Items, name: &str) -> bool {
    names.is_empty() || names.any(|listed| listed == name.as_bytes())
}

fn is_for_path(pattern: &[u8], path: &str) -> bool {
    match pattern.iter().rev().take_while(|c| **c == b'*').count() {
        0 => pattern == path.as_bytes(),
        stars => path.as_bytes().starts_with(&pattern[..pattern.len() - stars]),
    }
}
