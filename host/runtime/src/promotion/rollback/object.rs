//! The update that rolls a `Plugin` object back.

use reeve_engine::{ConfigError, History, Paths, PluginConfig, PluginFiles, Refusal};
use serde_json::{Map, Value};

use super::{Given, Rollback, Target};
use crate::{
    plugin_objects::{LAST_APPLIED, PluginObject},
    promotion::{Error, object::PREVIOUS},
};

/// Changes the object's spec to the revision's. Its candidate stays.
pub(super) fn plan(
    body: &mut Value,
    rollback: &Rollback,
    history: &History,
    parse: impl Fn(&PluginFiles) -> Result<PluginConfig, Refusal>,
) -> Result<Target, Error> {
    let parse =
        |text: &[u8]| parse(&PluginFiles::of_config(Paths::of_object(rollback.plugin, Default::default()), text));
    let mut old = PluginObject::new(body).spec;
    old.remove("candidate");
    // kubectl reads an unquoted `off` as false.
    old.get_mut("mode").filter(|mode| **mode == false).into_iter().for_each(|mode| *mode = "off".into());
    let old = Value::Object(old).to_string();
    let target = Target::choose(rollback, history, &Given { config: parse(old.as_bytes()).ok(), digest: None }, parse)?;
    if target.needs_module {
        return Err(Error::ModuleIsAFile(target.revision.revision));
    }

    let mut spec: Map<String, Value> =
        reeve_formats::settings("", target.text.as_bytes()).map_err(|error| Refusal::from(ConfigError::from(error)))?;
    spec.extend(body["spec"].get("candidate").map(|candidate| ("candidate".into(), candidate.clone())));
    body["spec"] = spec.into();
    body["metadata"]["annotations"][PREVIOUS] = old.into();
    // A key with no value in the manifest that kubectl has kept would go on being refused.
    let mut read = PluginObject::new(body).spec;
    read.remove("candidate");
    if parse(Value::Object(read).to_string().as_bytes()).as_ref() != Ok(&target.config) {
        body["metadata"]["annotations"].as_object_mut().map(|annotations| annotations.remove(LAST_APPLIED));
    }
    Ok(target)
}

#[cfg(test)]
mod tests {
    use reeve_sandbox::digest;
    use serde_json::json;

    use super::{
        super::target::tests::{history, parse, to},
        *,
    };

    const OLD: &str = "{module: 'oci://registry.example/a:1', config: {old: 1}}";
    const NEW: &str = "{module: 'oci://registry.example/a:2', required: true}";

    fn planned(mut body: Value, all: &[(&str, &str)]) -> Result<Value, Error> {
        plan(&mut body, &to(None), &history(all), |files| parse(&files.config.clone().unwrap()?)).map(|_| body)
    }

    #[test]
    fn the_spec_becomes_the_revisions_with_its_digest_and_the_candidate_stays() {
        let spec = json!({"module": "oci://registry.example/a:2", "required": true, "candidate": {"config": {}}});
        let body = planned(json!({"metadata": {"name": "a"}, "spec": spec}), &[("1", OLD), ("2", NEW)]).unwrap();
        let module = format!("oci://registry.example/a:1@{}", digest(b"1"));
        assert_eq!(body["spec"], json!({"module": module, "config": {"old": 1}, "candidate": {"config": {}}}));
        let previous = r#"{"module":"oci://registry.example/a:2","required":true}"#;
        assert_eq!(body["metadata"]["annotations"][PREVIOUS], previous);
    }

    #[test]
    fn a_key_with_no_value_in_kubectls_annotation_does_not_outlast_the_rollback() {
        let annotations = json!({LAST_APPLIED: r#"{"spec": {"match": null}}"#});
        let body = json!({"metadata": {"name": "a", "annotations": annotations}, "spec": {"module": "builtin:a"}});
        let body = planned(body, &[("1", "module: builtin:a")]).unwrap();
        assert_eq!(Value::Object(PluginObject::new(&body).spec), json!({"module": "builtin:a"}));
    }

    #[test]
    fn an_object_can_name_no_module_that_was_a_file() {
        let body = json!({"metadata": {"name": "a"}, "spec": {"module": "builtin:a"}});
        assert!(matches!(planned(body, &[("1", "{}"), ("2", "module: builtin:a")]), Err(Error::ModuleIsAFile(1))));
    }
}
