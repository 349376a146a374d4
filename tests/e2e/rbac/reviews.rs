//! Reviews aimed at what a binding allows, and at just beside it. Reviews made at random would nearly all be refused.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    policy::{Policy, items, text},
    vocabulary::{API_GROUPS, NAMES, NAMESPACES, RESOURCES, SUBRESOURCES, URLS, VERBS, account, one_in, pick, subject},
};

/// What a review was made from.
struct Aim<'a> {
    binding: &'a Value,
    subject: &'a Value,
    role: Option<&'a Value>,
    rule: &'a Value,
}

type Corner = (&'static str, fn(&Aim) -> bool);

/// Where RBAC is easy to get wrong.
const CORNERS: [Corner; 11] = [
    ("a missing role", |aim| aim.role.is_none()),
    ("an aggregated role", |aim| aim.role.is_some_and(|role| role.get("aggregationRule").is_some())),
    ("a RoleBinding to a ClusterRole", |aim| aim.is_namespaced() && aim.binding["roleRef"]["kind"] == "ClusterRole"),
    ("an account with no namespace", |aim| {
        aim.subject["kind"] == "ServiceAccount" && aim.subject["namespace"].is_null()
    }),
    ("the resource *", |aim| aim.lists("resources", |resource| resource == "*")),
    ("a resource like */scale", |aim| aim.lists("resources", |resource| resource.starts_with("*/"))),
    ("a resource like pods/*", |aim| aim.lists("resources", |resource| resource.ends_with("/*"))),
    ("the name *", |aim| aim.lists("resourceNames", |name| name == "*")),
    ("an exact URL", |aim| aim.lists("nonResourceURLs", |url| !url.ends_with('*'))),
    ("a URL prefix", |aim| aim.lists("nonResourceURLs", |url| url.ends_with('*'))),
    ("a URL through a RoleBinding", |aim| aim.is_namespaced() && aim.lists("nonResourceURLs", |_| true)),
];

impl Aim<'_> {
    fn is_namespaced(&self) -> bool {
        self.binding["kind"] == "RoleBinding"
    }

    fn lists(&self, field: &str, is_wanted: fn(&str) -> bool) -> bool {
        self.role.is_some() && items(&self.rule[field]).iter().map(text).any(is_wanted)
    }
}

pub(super) struct Reviews {
    rng: Rng,
    /// The corners at which no review has yet been aimed.
    pub unreached: BTreeSet<&'static str>,
}

impl Reviews {
    pub(super) fn new(rng: Rng) -> Self {
        Self { rng, unreached: CORNERS.iter().map(|(name, _)| *name).collect() }
    }

    /// The `spec`s of SubjectAccessReviews, each aimed at one of these bindings.
    pub(super) fn aimed_at(&mut self, policy: &Policy, bindings: &[&Value], count: usize) -> Vec<Value> {
        let any_rules = policy.rules();
        let mut one = || {
            let rng = &mut self.rng;
            let binding = pick(rng, bindings);
            let role = policy.role_of(binding);
            let rule = role.and_then(|role| rng.choice(items(&role["rules"]))).unwrap_or_else(|| pick(rng, &any_rules));
            let aim = Aim { binding, subject: rng.choice(items(&binding["subjects"])).unwrap(), role, rule };
            for (corner, _) in CORNERS.iter().filter(|(_, is_reached_by)| is_reached_by(&aim)) {
                self.unreached.remove(corner);
            }
            let mut review = hit(rng, &aim);
            for _ in 0..rng.u8(..3) {
                stray(rng, &mut review);
            }
            review
        };
        (0..count).map(|_| one()).collect()
    }
}

/// A review that the binding would allow if every `*` were a wildcard.
fn hit(rng: &mut Rng, Aim { binding, subject: bound, rule, .. }: &Aim) -> Value {
    let (own_namespace, name) = (binding["metadata"]["namespace"].as_str(), text(&bound["name"]));
    let mut review = match text(&bound["kind"]) {
        "User" => json!({"user": name}),
        "Group" => json!({"user": "nobody", "groups": [name]}),
        _ => {
            let namespace = bound["namespace"].as_str().or(own_namespace).unwrap_or_default();
            json!({"user": format!("system:serviceaccount:{namespace}:{name}")})
        }
    };
    let listed = |rng: &mut Rng, field: &str| rng.choice(items(&rule[field])).map(text);
    let [verb, url, group, resource, name] =
        ["verbs", "nonResourceURLs", "apiGroups", "resources", "resourceNames"].map(|field| listed(rng, field));
    let verb = fill(rng, verb, &VERBS);
    if let Some(url) = url {
        let path =
            if url == "*" { pick(rng, &URLS).into() } else { url.replace('*', pick(rng, &["", "a", "/b", "*"])) };
        review["nonResourceAttributes"] = json!({"verb": verb, "path": path});
        return review;
    }
    let resource = resource.unwrap_or_default();
    let any_subresource = if resource == "*" && rng.bool() { "*" } else { "" };
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, any_subresource));
    review["resourceAttributes"] = json!({
        "verb": verb,
        "group": fill(rng, group, &API_GROUPS),
        "resource": fill(rng, Some(resource), &RESOURCES),
        "subresource": fill(rng, Some(subresource), &SUBRESOURCES),
        "name": fill(rng, name, &NAMES),
        "namespace": own_namespace.unwrap_or_else(|| any_namespace(rng)),
    });
    review
}

fn fill<'a>(rng: &mut Rng, pattern: Option<&'a str>, words: &[&'a str]) -> &'a str {
    pattern.filter(|pattern| *pattern != "*").unwrap_or_else(|| pick(rng, words))
}

fn any_namespace(rng: &mut Rng) -> &'static str {
    if one_in(rng, 3) { pick(rng, &["", "", "kube-system", "nowhere"]) } else { pick(rng, &NAMESPACES) }
}

/// Changes one thing.
fn stray(rng: &mut Rng, review: &mut Value) {
    if one_in(rng, 4) {
        return stray_caller(rng, review);
    }
    if let Some(attributes) = review.get_mut("nonResourceAttributes") {
        let path = text(&attributes["path"]).to_owned();
        match rng.u8(..4) {
            0 => attributes["verb"] = pick(rng, &VERBS).into(),
            1 => attributes["path"] = (path + pick(rng, &["/", "x", "/x"])).into(),
            2 if path.len() > 1 => attributes["path"] = path[..path.len() - 1].into(),
            _ => attributes["path"] = pick(rng, &URLS).into(),
        }
        return;
    }
    let (field, word) = match rng.u8(..7) {
        0 => ("verb", pick(rng, &VERBS)),
        1 => ("group", pick(rng, &API_GROUPS)),
        2 => ("resource", pick(rng, &RESOURCES)),
        3 => ("subresource", if rng.bool() { "" } else { pick(rng, &SUBRESOURCES) }),
        4 => ("name", pick(rng, &NAMES)),
        _ => ("namespace", any_namespace(rng)),
    };
    review["resourceAttributes"][field] = word.into();
}

fn stray_caller(rng: &mut Rng, review: &mut Value) {
    let (user, mut groups) = (review["user"].clone(), items(&review["groups"]).to_vec());
    match rng.u8(..4) {
        0 => review["user"] = subject(rng).into(),
        1 => review["user"] = format!("system:serviceaccount:{}:{}", any_namespace(rng), account(rng)).into(),
        // A user and a group trade places.
        2 => review["user"] = std::mem::replace(&mut groups, vec![user]).pop().unwrap_or("nobody".into()),
        _ => groups.extend([subject(rng).into(), "system:authenticated".into()]),
    }
    review["groups"] = groups.into();
}
