//! `match` and `applyTo`, by which constraints, mutators and expansion templates choose objects.

use reeve_sdk::{Fault, Field, Selector, ValueExt};
use serde_json::Value;

const ANY: &str = "*";
/// Only these have an object to change.
pub(crate) const OPERATIONS: [&str; 2] = ["CREATE", "UPDATE"];

/// Whether an object was sent, or was made from one by an expansion template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Original,
    Generated,
}

/// What is matched. Only the object's `apiVersion`, `kind` and `metadata` are read.
pub(crate) struct Target<'a> {
    pub object: &'a Value,
    /// The request's namespace. If it is empty, the object's own counts.
    pub namespace: &'a str,
    /// Read only by a match that [needs it](Match::needs_namespace).
    pub namespace_object: Option<&'a Value>,
    pub source: Source,
}

/// An object matches if it meets every part that is set.
#[derive(Default)]
pub(crate) struct Match {
    /// Pairs of a group and a kind.
    kinds: Vec<(String, String)>,
    namespaced: Option<bool>,
    namespaces: Vec<String>,
    excluded_namespaces: Vec<String>,
    labels: Selector,
    namespace_labels: Selector,
    name: Option<String>,
    source: Option<Source>,
}

/// Exact groups, versions and kinds.
pub(crate) struct ApplyTo(Vec<Applied>);

struct Applied {
    type_: [String; 3],
    operations: Vec<&'static str>,
}

impl Match {
    pub(crate) fn parse(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&[
            "kinds",
            "scope",
            "namespaces",
            "excludedNamespaces",
            "labelSelector",
            "namespaceSelector",
            "name",
            "source",
        ])?;
        let namespaced = match field.get("scope").text()? {
            None | Some(ANY) => None,
            Some("Namespaced") => Some(true),
            Some("Cluster") => Some(false),
            Some(_) => return Err(field.get("scope").invalid("must be *, Cluster or Namespaced")),
        };
        let source = match field.get("source").text()? {
            None | Some("All") => None,
            Some("Original") => Some(Source::Original),
            Some("Generated") => Some(Source::Generated),
            Some(_) => return Err(field.get("source").invalid("must be All, Original or Generated")),
        };
        let owned = |name| Ok::<_, Fault>(field.get(name).strings()?.into_iter().map(str::to_owned).collect());
        Ok(Self {
            kinds: parse_kinds(&field.get("kinds"))?,
            namespaced,
            namespaces: owned("namespaces")?,
            excluded_namespaces: owned("excludedNamespaces")?,
            labels: field.get("labelSelector").selector()?,
            namespace_labels: field.get("namespaceSelector").selector()?,
            name: field.get("name").text()?.map(str::to_owned),
            source,
        })
    }

    /// Fails if the answer depends on the labels of a namespace that was not given.
    pub(crate) fn matches(&self, target: &Target) -> Result<bool, Fault> {
        let [group, _, kind] = type_of(target.object);
        let metadata = &target.object["metadata"];
        let is_namespace = group.is_empty() && kind == "Namespace";
        let namespace = match target.namespace {
            _ if is_namespace => metadata["name"].text(),
            "" => metadata["namespace"].text(),
            namespace => namespace,
        };
        let is_cluster_wide = !is_namespace && namespace.is_empty();

        let is_chosen = self.has_kind(group, kind)
            && self.namespaced.is_none_or(|namespaced| namespaced != (is_namespace || is_cluster_wide))
            && (is_cluster_wide || self.has_namespace(namespace))
            && selects(&self.labels, target.object)
            && self.name.as_deref().is_none_or(|pattern| has_name(pattern, metadata))
            && self.source.is_none_or(|source| source == target.source);
        if !is_chosen || is_cluster_wide || !self.needs_namespace() {
            return Ok(is_chosen);
        }
        let labelled = if is_namespace { Some(target.object) } else { target.namespace_object };
        let unknown = || format!("it has a namespaceSelector, and the namespace {namespace:?} is not known");
        Ok(selects(&self.namespace_labels, labelled.ok_or_else(|| Fault::new("NoNamespace", unknown()))?))
    }

    /// For a namespace whose labels are not known. It counts as matched, unless its name alone rules it out.
    pub(crate) fn may_select(&self, namespace: &str) -> bool {
        self.namespace_labels.permits("kubernetes.io/metadata.name", namespace)
    }

    /// Whether it reads the metadata of an object whose namespace is given.
    pub(crate) fn needs_metadata(&self) -> bool {
        !self.labels.is_empty() || self.name.is_some()
    }

    pub(crate) fn needs_namespace(&self) -> bool {
        !self.namespace_labels.is_empty()
    }

    /// Pairs of a group and a kind, either of which may be `*`.
    pub(crate) fn kinds(&self) -> Vec<(&str, &str)> {
        if self.kinds.is_empty() {
            return vec![(ANY, ANY)];
        }
        self.kinds.iter().map(|(group, kind)| (group.as_str(), kind.as_str())).collect()
    }

    fn has_kind(&self, group: &str, kind: &str) -> bool {
        let is = |listed: &str, actual| listed == ANY || listed == actual;
        self.kinds.is_empty() || self.kinds.iter().any(|listed| is(&listed.0, group) && is(&listed.1, kind))
    }

    fn has_namespace(&self, namespace: &str) -> bool {
        let lists = |patterns: &[String]| patterns.iter().any(|pattern| wildcard_matches(pattern, namespace));
        (self.namespaces.is_empty() || lists(&self.namespaces)) && !lists(&self.excluded_namespaces)
    }
}

fn parse_kinds(field: &Field) -> Result<Vec<(String, String)>, Fault> {
    let mut pairs = Vec::new();
    for entry in field.items()? {
        entry.expect_only(&["apiGroups", "kinds"])?;
        let listed = |name| entry.get(name).strings().map(|names| if names.is_empty() { vec![ANY] } else { names });
        let kinds = listed("kinds")?;
        for group in listed("apiGroups")? {
            pairs.extend(kinds.iter().map(|&kind| (group.to_owned(), kind.to_owned())));
        }
    }
    Ok(pairs)
}

fn selects(selector: &Selector, object: &Value) -> bool {
    selector.matches_with(|key| object["metadata"]["labels"][key].as_str())
}

/// The end of a generated name is not known yet, so only a pattern that is open at its end can match one.
fn has_name(pattern: &str, metadata: &Value) -> bool {
    wildcard_matches(pattern, metadata["name"].text())
        || (pattern.ends_with('*') && wildcard_matches(pattern, metadata["generateName"].text()))
}

/// A `*` has a meaning only at the start and at the end.
pub(crate) fn wildcard_matches(pattern: &str, text: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(rest) => rest.strip_suffix('*').map_or_else(|| text.ends_with(rest), |middle| text.contains(middle)),
        None => pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start)),
    }
}

/// An object's group, version and kind.
pub(crate) fn type_of(object: &Value) -> [&str; 3] {
    let api_version = object["apiVersion"].text();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    [group, version, object["kind"].text()]
}

impl ApplyTo {
    /// Its entries may also have the fields in `others`.
    pub(crate) fn parse(field: &Field, others: &[&str]) -> Result<Self, Fault> {
        let mut types = Vec::new();
        for entry in field.items()? {
            entry.expect_only(&[&["groups", "versions", "kinds"], others].concat())?;
            let listed = |name| {
                let names = entry.get(name).strings()?;
                if names.is_empty() { Err(entry.get(name).invalid("is required")) } else { Ok(names) }
            };
            let (groups, versions, kinds) = (listed("groups")?, listed("versions")?, listed("kinds")?);
            let operations = parse_operations(&entry.get("operations"))?;
            let applied =
                |type_: [&str; 3]| Applied { type_: type_.map(str::to_owned), operations: operations.clone() };
            for &group in &groups {
                for &version in &versions {
                    types.extend(kinds.iter().map(|&kind| applied([group, version, kind])));
                }
            }
        }
        if types.is_empty() {
            return Err(field.invalid("is required"));
        }
        Ok(Self(types))
    }

    pub(crate) fn has(&self, type_: [&str; 3]) -> bool {
        self.0.iter().any(|entry| entry.type_ == type_)
    }

    /// Whether one entry has both.
    pub(crate) fn has_for(&self, type_: [&str; 3], operation: &str) -> bool {
        self.0.iter().any(|entry| entry.type_ == type_ && entry.operations.contains(&operation))
    }

    pub(crate) fn operations(&self) -> Vec<&'static str> {
        let is_named = |operation: &&str| self.0.iter().any(|entry| entry.operations.contains(operation));
        OPERATIONS.into_iter().filter(is_named).collect()
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|ours| other.0.iter().any(|theirs| ours.type_ == theirs.type_))
    }

    /// Pairs of a group and a kind. A `*` is no wildcard here, so it names no kind.
    pub(crate) fn kinds(&self) -> Vec<(&str, &str)> {
        let pairs = self.0.iter().map(|Applied { type_: [group, _, kind], .. }| (group.as_str(), kind.as_str()));
        pairs.filter(|&(group, kind)| group != ANY && kind != ANY).collect()
    }
}

/// An entry that names no operations is for all of them.
fn parse_operations(field: &Field) -> Result<Vec<&'static str>, Fault> {
    let named = field.strings()?;
    if !named.iter().all(|name| ["CREATE", "UPDATE", "DELETE", "CONNECT", ANY].contains(name)) {
        return Err(field.invalid("may have only CREATE, UPDATE, DELETE, CONNECT and *"));
    }
    let is_named = |operation: &&str| named.is_empty() || named.contains(&ANY) || named.contains(operation);
    Ok(OPERATIONS.into_iter().filter(is_named).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(api_version: &str, kind: &str, metadata: Value) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    }

    fn matches(spec: &Value, object: &Value, namespace_object: Option<&Value>) -> Result<bool, Fault> {
        let target = Target { object, namespace: "", namespace_object, source: Source::Original };
        Match::parse(&Field::new("spec.match", spec))?.matches(&target)
    }

    #[test]
    fn each_part_chooses_among_namespaced_objects_namespaces_and_other_cluster_wide_objects() {
        let shop = object("v1", "Namespace", json!({"name": "shop", "labels": {"env": "prod"}}));
        let metadata = json!({"generateName": "web-", "namespace": "shop", "labels": {"tier": "web"}});
        let pod = object("v1", "Pod", metadata);
        let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", json!({"name": "web-viewer"}));
        for (spec, expected) in [
            (Value::Null, [true, true, true]),
            (json!({"kinds": [{"apiGroups": [""]}]}), [true, true, false]),
            (json!({"kinds": [{"apiGroups": ["*"], "kinds": ["Pod", "ClusterRole"]}]}), [true, false, true]),
            (json!({"kinds": [{"apiGroups": ["apps"], "kinds": ["Pod"]}]}), [false, false, false]),
            (json!({"scope": "Namespaced"}), [true, false, false]),
            (json!({"scope": "Cluster"}), [false, true, true]),
            (json!({"namespaces": ["sh*"]}), [true, true, true]),
            (json!({"namespaces": ["other"]}), [false, false, true]),
            (json!({"namespaces": ["*"], "excludedNamespaces": ["*op"]}), [false, false, true]),
            (json!({"labelSelector": {"matchLabels": {"tier": "web"}}}), [true, false, false]),
            (json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}}), [true, true, true]),
            (json!({"namespaceSelector": {"matchLabels": {"env": "dev"}}}), [false, false, true]),
            (json!({"name": "web*"}), [true, false, true]),
            (json!({"name": "*-"}), [false, false, false]),
            (json!({"name": "*ho*"}), [false, true, false]),
            (json!({"source": "Generated"}), [false, false, false]),
        ] {
            let matched = [&pod, &shop, &role].map(|object| matches(&spec, object, Some(&shop)).unwrap());
            assert_eq!(matched, expected, "{spec}");
        }
    }

    #[test]
    fn an_unknown_namespace_is_an_error_only_if_its_labels_would_decide() {
        let pod = object("v1", "Pod", json!({"name": "a", "namespace": "new"}));
        let mut spec = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
        assert_eq!(matches(&spec, &pod, None).unwrap_err().reason, "NoNamespace");
        spec["excludedNamespaces"] = json!(["new"]);
        assert_eq!(matches(&spec, &pod, None), Ok(false));
    }

    #[test]
    fn a_malformed_match_names_its_field() {
        for (spec, field) in [
            (json!({"namespace": ["a"]}), "spec.match.namespace"),
            (json!({"scope": "cluster"}), "spec.match.scope"),
            (json!({"kinds": [{"kind": ["Pod"]}]}), "spec.match.kinds[0].kind"),
            (json!({"excludedNamespaces": "a"}), "spec.match.excludedNamespaces"),
        ] {
            assert_eq!(matches(&spec, &Value::Null, None).unwrap_err().field, field);
        }
    }
}
