//! The update that promotes a `Plugin` object.

use reeve_console::installation::Replicas;
use reeve_engine::CANDIDATE;
use reeve_sources::own_kinds::PLUGIN;
use serde_json::{Map, Value};

use super::{Error, trial, update::Update};
use crate::plugin_objects::PluginObject;

/// The spec that the last promotion or rollback replaced, as JSON.
pub(super) const PREVIOUS: &str = "reeve.dev/previous";

pub(super) fn plan(mut body: Value, replicas: &Replicas) -> Result<Update, Error> {
    let object = PluginObject::new(&body);
    let (name, is_shadow) = (&object.name, body["spec"]["mode"] == "shadow");
    let mut notes = vec![format!("The spec that it replaced is in the annotation {PREVIOUS}.")];
    let (label, mut spec) = match object.promoted_spec() {
        Some(spec) => {
            notes.extend(is_shadow.then(|| "It stays in shadow until you promote it again.".into()));
            (format!("{name}{CANDIDATE}"), spec)
        }
        None if is_shadow => {
            let mut spec = object.spec.clone();
            spec.insert("mode".into(), "enforce".into());
            (name.clone(), spec)
        }
        None => return Err(Error::NothingOnTrial(name.clone())),
    };
    let tried = trial::tried(replicas, &label)?;
    if tried.generation != Some(object.generation) {
        return Err(Error::Untried(format!("generation {} of Plugin/{name}", object.generation)));
    }
    pin(&mut spec, tried.module.as_deref());

    let mut previous = object.spec.clone();
    previous.remove("candidate");
    // If the spec's own version was refused, what serves is not what the spec names.
    let serving = trial::serving(replicas, name).filter(|serving| serving.error.is_none());
    pin(&mut previous, serving.and_then(|serving| serving.module.as_deref()));
    body["metadata"]["annotations"][PREVIOUS] = Value::Object(previous).to_string().into();
    body["spec"] = spec.into();
    Ok(Update { tried, target: PLUGIN.named(name), body, notes })
}

/// Any change of the spec resolves its tag again, and the tag may have moved since the trial began.
fn pin(spec: &mut Map<String, Value>, resolved: Option<&str>) {
    if let Some(resolved) = resolved {
        spec.insert("module".into(), resolved.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::trial::tests::replicas, *};

    const TAG: &str = "oci://registry.example/a:latest";

    fn planned(spec: Value, generation: u64) -> Result<Value, Error> {
        let status = |name, digest| json!({"name": name, "generation": 7, "module": format!("{TAG}@{digest}")});
        let all = replicas(&[&[status("a", "sha256:1"), status("a.candidate", "sha256:2")]]);
        let body = json!({"metadata": {"name": "a", "generation": generation, "resourceVersion": "40"}, "spec": spec});
        Ok(plan(body, &all)?.body)
    }

    #[test]
    fn the_candidate_moves_into_the_spec_with_the_digest_that_was_tried() {
        let candidate = json!({"module": TAG, "config": {"new": 1}});
        let body =
            planned(json!({"module": TAG, "config": {"old": 1}, "required": true, "candidate": candidate}), 7).unwrap();
        assert_eq!(body["spec"], json!({"module": format!("{TAG}@sha256:2"), "config": {"new": 1}, "required": true}));
        assert_eq!(body["metadata"]["resourceVersion"], "40");
        assert_eq!(
            body["metadata"]["annotations"]["reeve.dev/previous"],
            r#"{"config":{"old":1},"module":"oci://registry.example/a:latest@sha256:1","required":true}"#
        );
    }

    #[test]
    fn with_no_candidate_shadow_becomes_enforce() {
        let body = planned(json!({"module": TAG, "mode": "shadow"}), 7).unwrap();
        assert_eq!(body["spec"], json!({"module": format!("{TAG}@sha256:1"), "mode": "enforce"}));
        assert!(matches!(planned(json!({"module": TAG}), 7), Err(Error::NothingOnTrial(_))));
    }

    #[test]
    fn a_candidate_of_a_plugin_in_shadow_stays_in_shadow() {
        let body = planned(json!({"module": TAG, "mode": "shadow", "candidate": {}}), 7).unwrap();
        assert_eq!(body["spec"]["mode"], "shadow");
    }

    #[test]
    fn an_edit_that_the_replicas_have_not_loaded_is_not_promoted() {
        let error = planned(json!({"module": TAG, "candidate": {}}), 8).unwrap_err().to_string();
        assert!(error.starts_with("generation 8 of Plugin/a is not what the replicas are trying"), "{error}");
    }
}
