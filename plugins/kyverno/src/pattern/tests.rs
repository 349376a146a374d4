use reeve_sdk::Field;
use serde_json::{Value, json};

use super::Pattern;
use crate::{
    context::{Context, testing::Objects},
    variables::Scope,
};

/// Calls `run` with the object as `request.object`. The variable `settings` is the policy's own.
pub(crate) fn in_scope<T>(object: &Value, run: impl FnOnce(&Scope) -> T) -> T {
    let settings = json!({"images": "a/* | b/*", "pattern": {"=(size)": "<5"}});
    let context = json!([{"name": "settings", "variable": {"value": settings}}]);
    let context = Context::compile(&Field::new("context", &context)).unwrap();
    run(&Scope::new(&Objects::default()).with_object(object).with_context(&context))
}

#[test]
fn each_pattern_gives_its_result_for_each_object() {
    type Case = (String, Value, Vec<(Value, String)>);
    for (name, pattern, objects) in serde_saphyr::from_str::<Vec<Case>>(include_str!("cases.yaml")).unwrap() {
        let pattern = Pattern::compile(&Field::new("pattern", &pattern)).unwrap();
        for (object, expected) in objects {
            let result = match in_scope(&object, |scope| pattern.mismatch(scope, &object)) {
                Ok(None) => "pass".into(),
                Ok(Some(mismatch)) if mismatch.is_skip() => "skip".into(),
                Ok(Some(mismatch)) => mismatch.to_string().replace("failed at path ", ""),
                Err(_) => "error".into(),
            };
            assert_eq!(result, expected, "{name}: {object}");
        }
    }
}

#[test]
fn a_fault_names_its_field() {
    for (pattern, expected) in [
        (json!({"a": [{"+(b)": 1}]}), "pattern.a[0].+(b): the anchor +() is only for patchStrategicMerge"),
        (json!({"^(a)": {"b": 1}}), "pattern.^(a): must be a list of maps"),
        (json!({"a": [{"b": "{{ ][ }}"}]}), "pattern.a[0].b: "),
    ] {
        let fault = Pattern::compile(&Field::new("pattern", &pattern)).err().unwrap().to_string();
        assert!(fault.starts_with(expected), "{fault}");
    }
}
