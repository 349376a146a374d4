use reeve_sdk::Field;
use serde_json::{Value, json};

use super::{PodSecurityExclusion, Validation};
use crate::{error::UNSUPPORTED, outcome::Outcome, pattern::tests::in_scope};

fn compile(validate: &Value) -> Result<Validation, reeve_sdk::Fault> {
    Validation::compile("r", &Field::new("validate", validate))
}

fn result(validate: &Value, object: &Value, exempt: &[&PodSecurityExclusion]) -> String {
    let validation = compile(validate).unwrap();
    match in_scope(object, |scope| validation.evaluate(scope, object, exempt)) {
        Ok(None) => "none".into(),
        Ok(Some(Outcome::Pass)) => "pass".into(),
        Ok(Some(Outcome::Skip(_))) => "skip".into(),
        Ok(Some(Outcome::Fail(message))) => message,
        Err(_) => "error".into(),
    }
}

#[test]
fn each_rule_gives_its_result_for_each_object() {
    type Case = (String, Value, Vec<(Value, String)>);
    for (name, validate, objects) in serde_saphyr::from_str::<Vec<Case>>(include_str!("cases.yaml")).unwrap() {
        for (object, expected) in objects {
            assert_eq!(result(&validate, &object, &[]), expected, "{name}: {object}");
        }
    }
}

#[test]
fn an_exception_skips_pod_security_only_if_it_covers_all_that_is_wrong() {
    let entry =
        json!({"controlName": "Host Namespaces", "restrictedField": "spec.template.spec.hostPID", "values": ["true"]});
    let exempt = PodSecurityExclusion::compile(&Field::new("", &entry)).unwrap();
    let validate = json!({"podSecurity": {"level": "baseline"}});
    let of_job = |spec| result(&validate, &json!({"kind": "Job", "spec": {"template": {"spec": spec}}}), &[&exempt]);
    assert_eq!(of_job(json!({})), "pass");
    assert_eq!(of_job(json!({"hostPID": true})), "skip");
    let both = of_job(json!({"hostPID": true, "hostIPC": true}));
    assert!(both.contains("hostIPC") && !both.contains("hostPID"), "{both}");
}

#[test]
fn the_contexts_of_nested_loops_say_what_they_read() {
    let context = json!([{"name": "c", "configMap": {"name": "a", "namespace": "b"}}]);
    let inner = json!({"list": "element", "context": context, "deny": {}});
    assert_eq!(compile(&json!({"foreach": [{"list": "`[]`", "foreach": [inner]}]})).unwrap().needs().len(), 1);
}

#[test]
fn a_fault_names_its_field() {
    let excluding = |entry| json!({"podSecurity": {"level": "baseline", "exclude": [entry]}});
    for (validate, expected) in [
        (json!({"message": "m"}), "validate: must have exactly one of pattern,"),
        (json!({"deny": {}, "pattern": {}}), "validate: must have exactly one of pattern,"),
        (json!({"patern": {}}), "validate.patern: is not one of the fields"),
        (json!({"anyPattern": {"a": 1}}), "validate.anyPattern: must be a list"),
        (json!({"deny": {"condition": []}}), "validate.deny.condition: is not one of the fields"),
        (json!({"foreach": [{"deny": {}}]}), "validate.foreach[0].list: is required"),
        (json!({"foreach": [{"list": "a"}]}), "validate.foreach[0]: must have exactly one of"),
        (json!({"podSecurity": {"level": "strict"}}), "validate.podSecurity.level: must be privileged,"),
        (json!({"podSecurity": {"level": "baseline", "version": "1.30"}}), "validate.podSecurity.version: must be"),
        (excluding(json!({"controlName": "Ports"})), "exclude[0].controlName: must be one of AppArmor,"),
        (excluding(json!({"controlName": "Capabilities"})), "exclude[0].images: is required"),
        (excluding(json!({"controlName": "Sysctls", "images": ["*"]})), "exclude[0].images: must be empty"),
        (excluding(json!({"controlName": "Sysctls", "restrictedField": "a"})), "exclude[0].values: is required"),
        (excluding(json!({"controlName": "Sysctls", "values": ["a"]})), "exclude[0].restrictedField: is required"),
    ] {
        let fault = compile(&validate).err().unwrap().to_string();
        assert!(fault.contains(expected), "{fault}");
    }
    for feature in ["manifests", "assert"] {
        assert_eq!(compile(&json!({feature: {"a": 1}})).err().unwrap().reason, UNSUPPORTED);
    }
}
