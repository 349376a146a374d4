//! A `Plugin` object or manifest, and the plugin configs that it stands for.

use reeve_engine::{CANDIDATE, ObjectVersion, Paths, PluginFiles};
use reeve_formats::{Escaped, Manifest};
use reeve_sources::own_kinds::PLUGIN;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::status::ObjectStatus;

/// With this label, an object is served only by the installation that it names.
const INSTALLATION_LABEL: &str = "reeve.dev/installation";
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const TOP_LEVEL_KEYS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

#[derive(Clone, Debug, PartialEq)]
pub struct PluginObject {
    pub name: String,
    pub uid: String,
    pub generation: u64,
    pub resource_version: String,
    /// With the nulls that kubectl dropped from its grants and matches put back.
    pub spec: Map<String, Value>,
    pub status: ObjectStatus,
    /// With what `status` has left out, such as the fields of a later release.
    pub(super) stored_status: Value,
    installation: Option<String>,
    unknown_key: Option<String>,
}

/// What is wrong with an object outside its spec. The loader finds what is wrong inside.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    #[error("Plugin {}: metadata.name: it can't end in {CANDIDATE}; put a version on trial in spec.candidate", Escaped(.0))]
    NamedLikeACandidate(String),
    #[error("Plugin {}: {}: unknown key; a plugin's keys go under `spec`", Escaped(.0), Escaped(.1))]
    UnknownKey(String, String),
}

impl PluginObject {
    /// A field of the wrong type reads as absent.
    pub fn new(body: &Value) -> Self {
        let metadata = &body["metadata"];
        let text = |key: &str| metadata[key].as_str().unwrap_or_default().to_owned();
        let mut spec = body["spec"].clone();
        let applied = metadata["annotations"][LAST_APPLIED].as_str().and_then(|json| serde_json::from_str(json).ok());
        if let Some::<Value>(applied) = applied {
            restore_nulls(&mut spec, &applied["spec"]);
            if let Some(candidate) = spec.get_mut("candidate") {
                restore_nulls(candidate, &applied["spec"]["candidate"]);
            }
        }
        let mut keys = body.as_object().into_iter().flat_map(Map::keys);
        Self {
            name: text("name"),
            uid: text("uid"),
            generation: metadata["generation"].as_u64().unwrap_or(0),
            resource_version: text("resourceVersion"),
            spec: if let Value::Object(spec) = spec { spec } else { Map::new() },
            status: ObjectStatus::deserialize(&body["status"]).unwrap_or_default(),
            stored_status: body["status"].clone(),
            installation: metadata["labels"][INSTALLATION_LABEL].as_str().map(str::to_owned),
            unknown_key: keys.find(|key| !TOP_LEVEL_KEYS.contains(&key.as_str())).cloned(),
        }
    }

    /// None if it is of another kind.
    pub fn of_manifest(manifest: &Manifest) -> Option<Self> {
        (manifest.group() == PLUGIN.group && manifest.kind() == PLUGIN.name).then(|| Self::new(&manifest.value))
    }

    pub(super) fn is_for(&self, installation: &str) -> bool {
        self.installation.as_ref().is_none_or(|named| named == installation)
    }

    pub(super) fn has_candidate(&self) -> bool {
        !is_off(&self.spec) && self.spec.get("candidate").is_some_and(Value::is_object)
    }

    pub(super) fn check(&self) -> Result<(), ObjectError> {
        match &self.unknown_key {
            _ if self.name.ends_with(CANDIDATE) => Err(ObjectError::NamedLikeACandidate(self.name.clone())),
            Some(key) if !is_off(&self.spec) => Err(ObjectError::UnknownKey(self.name.clone(), key.clone())),
            _ => Ok(()),
        }
    }

    /// The plugin, and then its candidate if it has one. `crd` is the UID of the CRD, and is empty for a manifest.
    pub fn plugins(&self, crd: &str) -> Result<Vec<PluginFiles>, ObjectError> {
        self.check()?;
        let version = ObjectVersion { crd: crd.to_owned(), uid: self.uid.clone(), generation: self.generation };
        let files = |label: &str, config: Map<String, Value>| {
            // A fault in another key must not keep a plugin from being switched off.
            let text = if is_off(&config) { "mode: off\n".into() } else { reeve_formats::to_yaml(&config.into()) };
            PluginFiles::of_config(Paths::of_object(label, version.clone()), text.as_bytes())
        };
        let mut config = self.spec.clone();
        // A candidate that is no map stays, to be refused.
        config.retain(|key, value| key != "candidate" || !(value.is_object() || value.is_null()));
        let candidate = self.promoted_spec().filter(|_| self.has_candidate());
        let candidate = candidate.map(|config| files(&format!("{}{CANDIDATE}", self.name), config));
        Ok([files(&self.name, config)].into_iter().chain(candidate).collect())
    }

    /// The spec with the candidate's keys in place of the plugin's. None if there is no candidate.
    pub fn promoted_spec(&self) -> Option<Map<String, Value>> {
        let mut spec = self.spec.clone();
        let Value::Object(candidate) = spec.remove("candidate")? else { return None };
        if candidate.contains_key("module") {
            spec.remove("digest");
        }
        spec.extend(candidate);
        Some(spec)
    }
}

/// kubectl reads an unquoted `off` as false.
fn is_off(config: &Map<String, Value>) -> bool {
    config.get("mode").is_some_and(|mode| *mode == "off" || *mode == false)
}

/// `kubectl apply` drops a key that has no value, such as `namespaces` with its last item commented out. That would
/// widen a grant or a match. Only the annotation in which kubectl keeps the manifest still has the key.
fn restore_nulls(config: &mut Value, applied: &Value) {
    restore_nulls_under("match", config, applied);
    restore_nulls_of_grant(config, applied);
}

fn restore_nulls_under(key: &str, stored: &mut Value, applied: &Value) {
    let (Some(stored), Some(applied)) = (stored.as_object_mut(), applied.get(key)) else { return };
    if applied.is_null() {
        stored.entry(key).or_insert(Value::Null);
    } else if let Some(stored) = stored.get_mut(key) {
        applied.as_object().into_iter().flat_map(Map::keys).for_each(|key| restore_nulls_under(key, stored, applied));
    }
}

fn restore_nulls_of_grant(config: &mut Value, applied: &Value) {
    let (Some(config), Some(applied)) = (config.as_object_mut(), applied.get("grant")) else { return };
    if applied.is_null() {
        config.entry("grant").or_insert(Value::Null);
    }
    let (Some(grant), Some(applied)) = (config.get_mut("grant").and_then(Value::as_object_mut), applied.as_object())
    else {
        return;
    };
    for (key, _) in applied.iter().filter(|(_, value)| value.is_null()) {
        grant.entry(key).or_insert(Value::Null);
    }
    let applied_rules = applied.get("objects").and_then(Value::as_array).into_iter().flatten();
    let rules = grant.get_mut("objects").and_then(Value::as_array_mut).into_iter().flatten();
    for (rule, applied) in rules.zip(applied_rules) {
        let mut stored = applied.as_object().cloned().unwrap_or_default();
        stored.retain(|_, value| !value.is_null());
        // A rule that differs has been changed since by other means.
        if rule.as_object() == Some(&stored) {
            rule.clone_from(applied);
        }
    }
}

/// The JSON merge patch that turns one value into the other.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect())
}

#[cfg(test)]
mod tests {
    use reeve_engine::{Mode, PluginConfig};
    use serde_json::json;

    use super::*;

    fn configs(body: &Value) -> Vec<Result<PluginConfig, String>> {
        let parse = |files: PluginFiles| {
            PluginConfig::parse("", &files.config.unwrap().unwrap(), &[]).map_err(|error| error.to_string())
        };
        PluginObject::new(body).plugins("").unwrap().into_iter().map(parse).collect()
    }

    fn with_spec(spec: Value) -> Value {
        json!({"metadata": {"name": "a"}, "spec": spec})
    }

    #[test]
    fn a_candidate_replaces_whole_keys_and_its_module_is_not_held_to_the_plugins_digest() {
        let digest = format!("sha256:{}", "0".repeat(64));
        let mut spec = json!({"module": "builtin:a", "digest": digest, "onError": "ignore", "config": {"x": 1}});
        spec["candidate"] = json!({"module": "builtin:b", "config": {"y": "off"}});
        let [plugin, candidate] = <[_; 2]>::try_from(configs(&with_spec(spec))).unwrap().map(Result::unwrap);
        assert_eq!((json!(plugin.settings), plugin.digest), (json!({"x": 1}), Some(digest)));
        assert_eq!((json!(candidate.settings), candidate.digest), (json!({"y": "off"}), None));
        assert_eq!((candidate.module.as_deref(), candidate.on_error), (Some("builtin:b"), plugin.on_error));
    }

    #[test]
    fn off_holds_whatever_else_is_wrong() {
        for off in [json!("off"), json!(false)] {
            let mut body = with_spec(json!({"module": "nowhere", "mode": off, "requierd": true, "candidate": {}}));
            body["grant"] = json!({});
            assert_eq!(configs(&body), [Ok(PluginConfig { mode: Mode::Off, ..PluginConfig::default() })]);
        }
    }

    #[test]
    fn a_fault_outside_the_spec_is_named() {
        let error = |body| PluginObject::new(&body).plugins("").unwrap_err().to_string();
        assert!(error(json!({"metadata": {"name": "a"}, "mode": "shadow"})).starts_with("Plugin a: mode: unknown key"));
        assert!(error(json!({"metadata": {"name": "a.candidate"}})).contains("metadata.name"));
    }

    #[test]
    fn a_null_that_kubectl_dropped_never_widens_a_grant() {
        let rule = json!({"kinds": ["Secret"], "verbs": ["read"]});
        let rule_with = |key: &str, value| {
            let mut rule = rule.clone();
            rule[key] = value;
            json!({"objects": [rule]})
        };
        let stored = json!({"objects": [rule]});
        for (applied, stored, refused) in [
            (rule_with("namespaces", json!(null)), &stored, Some("grant.objects[0].namespaces: it has no value")),
            (rule_with("namespace", json!(null)), &stored, Some("grant.objects[0].namespace: unknown key")),
            (json!({"objects": [rule], "domains": null}), &stored, Some("grant.domains: it has no value")),
            (rule_with("namespaces", json!(null)), &rule_with("namespaces", json!(["mended"])), None),
            (json!({"domains": null}), &json!({"domains": ["api"]}), None),
        ] {
            let spec = |grant| json!({"module": "builtin:a", "grant": grant, "candidate": {"grant": grant}});
            let mut body = with_spec(spec(stored));
            body["metadata"]["annotations"] = json!({LAST_APPLIED: with_spec(spec(&applied)).to_string()});
            for config in configs(&body) {
                assert_eq!(config.is_err(), refused.is_some(), "{applied}: {config:?}");
                assert!(config.err().unwrap_or_default().contains(refused.unwrap_or_default()), "{applied}");
            }
        }
    }

    #[test]
    fn a_null_that_kubectl_dropped_never_widens_a_match() {
        let selecting = |labels| json!({"match": {"objectSelector": {"matchLabels": labels}}});
        for (applied, stored, refused) in [
            (json!({"match": null}), json!({}), Some("match: it has no value")),
            (json!({"match": {"namespaces": null}}), json!({"match": {}}), Some("match.namespaces: it has no value")),
            (selecting(json!({"env": null})), selecting(json!({})), Some("matchLabels.env: it has no value")),
            (selecting(json!({"env": null})), selecting(json!({"env": "mended"})), None),
        ] {
            let mut body = with_spec(stored);
            body["metadata"]["annotations"] = json!({LAST_APPLIED: with_spec(applied.clone()).to_string()});
            let config = configs(&body).remove(0);
            assert_eq!(config.is_err(), refused.is_some(), "{applied}: {config:?}");
            assert!(config.err().unwrap_or_default().contains(refused.unwrap_or_default()), "{applied}");
        }
    }

    #[test]
    fn a_merge_patch_removes_what_is_gone_at_every_depth() {
        let old = json!({"a": 1, "b": {"c": 1, "d": 2}, "e": [1], "f": 1});
        let new = json!({"a": 1, "b": {"d": 3}, "e": [2], "g": {"h": 1}});
        assert_eq!(merge_patch(&old, &new), json!({"b": {"c": null, "d": 3}, "e": [2], "f": null, "g": {"h": 1}}));
    }
}
