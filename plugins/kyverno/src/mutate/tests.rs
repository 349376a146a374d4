use reeve_sdk::{Fault, Field};
use serde_json::{Value, json};

use super::Mutation;
use crate::{outcome::Mutated, pattern::tests::in_scope};

fn compile(mutate: &Value) -> Result<Mutation, Fault> {
    Mutation::compile(&Field::new("mutate", mutate))
}

/// A case is a name, a patch, and specs of a Pod with what they become. That may be `skip`, or a part of an error.
fn check(cases: &str, mutate: fn(Value) -> Value) {
    type Case = (String, Value, Vec<(Value, Value)>);
    for (name, patch, specs) in serde_saphyr::from_str::<Vec<Case>>(cases).unwrap() {
        let mutation = compile(&mutate(patch)).unwrap_or_else(|fault| panic!("{name}: {fault}"));
        for (spec, expected) in specs {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
            match in_scope(&pod, |scope| mutation.apply(scope, &pod)) {
                Ok(Mutated::Changed(changed)) => assert_eq!(changed["spec"], expected, "{name}: {spec}"),
                Ok(Mutated::Skip(_)) => assert_eq!("skip", expected, "{name}: {spec}"),
                Err(error) => {
                    let is_expected = expected.as_str().is_some_and(|part| error.to_string().contains(part));
                    assert!(is_expected, "{name}: {spec}: {error}");
                }
            }
        }
    }
}

#[test]
fn strategic_merge_patches() {
    check(include_str!("merge_cases.yaml"), |spec| json!({"patchStrategicMerge": {"spec": spec}}));
}

#[test]
fn json_patches() {
    check(include_str!("json_patch_cases.yaml"), |text| json!({"patchesJson6902": text}));
}

#[test]
fn an_objects_text_cannot_nest_a_value_without_end() {
    let mutation = compile(&json!({"patchesJson6902": "[{op: add, path: '/b/{{ request.object.a }}', value: 1}]"}));
    for (depth, is_added) in [(10, true), (100_000, false)] {
        let object = json!({"a": "k/".repeat(depth)});
        assert_eq!(in_scope(&object, |scope| mutation.as_ref().unwrap().apply(scope, &object)).is_ok(), is_added);
    }
}

#[test]
fn loops() {
    check(include_str!("foreach_cases.yaml"), |loops| json!({"foreach": loops}));
}

#[test]
fn only_kubernetes_own_kinds_have_merge_keys() {
    let mutation = compile(&json!({"patchStrategicMerge": {"metadata": {"finalizers": ["c", "b"]}}})).unwrap();
    for (api_version, expected) in [("apps/v1", json!(["c", "b", "a"])), ("example.com/v1", json!(["c", "b"]))] {
        let with = |list| json!({"apiVersion": api_version, "kind": "Deployment", "metadata": {"finalizers": list}});
        let object = with(json!(["a", "b"]));
        assert_eq!(in_scope(&object, |scope| mutation.apply(scope, &object)), Ok(Mutated::Changed(with(expected))));
    }
}

#[test]
fn a_later_loop_sees_the_changed_target_and_the_same_trigger() {
    let setting = |patch| json!({"list": "`[1]`", "patchStrategicMerge": patch});
    let loops = [setting(json!({"a": "new"})), setting(json!({"b": "{{ target.a }} {{ request.object.a }}"}))];
    let mutation = compile(&json!({"foreach": loops, "targets": []})).unwrap();
    let target = json!({"a": "old"});
    let mutated =
        in_scope(&json!({"a": "trigger"}), |it| mutation.apply_to_target(&it.with("target", &target), &target));
    assert_eq!(mutated, Ok(Mutated::Changed(json!({"a": "new", "b": "new trigger"}))));
}

#[test]
fn a_patch_that_resizes_a_list_or_extends_a_text_is_not_repeatable() {
    let json = |text: &str| json!({"patchesJson6902": text});
    let append = "[{op: add, path: /env/-, value: 1}]";
    let merge = |item: Value| json!({"patchStrategicMerge": {"containers": [item]}});
    let mirrored = "mirror/{{ element.image }}";
    let guarded = |key: &str, mut entry: Value| {
        entry["list"] = "a".into();
        entry["preconditions"] = json!([{"key": key, "operator": "NotEquals", "value": "x"}]);
        json!({"foreach": [entry]})
    };
    for (mutate, expected) in [
        (json!({"patchStrategicMerge": {"a": [1]}}), true),
        (json("[{op: add, path: /a/0/b, value: 1}, {op: replace, path: /a/0, value: 1}]"), true),
        (json(append), false),
        (json("[{op: remove, path: /a/0}]"), false),
        (json("[{op: move, from: /a/0, path: /b}]"), false),
        (json("- op: remove\n  path: /a/{{ elementIndex }}"), false),
        (json("{{ operations }}"), false),
        (json!({"foreach": [{"list": "a", "patchesJson6902": append}]}), false),
        (guarded("{{ element.env[0].name }}", json(append)), true),
        (guarded("{{ element.name }}", json(append)), false),
        (guarded("{{ element.name }}", json("[{op: remove, path: /a/0}]")), true),
        (merge(json!({"name": "{{ element.name }}", "image": "mirror/{{ element.name }}"})), true),
        (merge(json!({"image": mirrored})), false),
        (merge(json!({"+(image)": mirrored})), true),
        (merge(json!({"(image)": "!mirror/*", "image": mirrored})), true),
        (guarded("{{ element.image }}", merge(json!({"image": mirrored}))), true),
        (guarded("{{ element.name }}", merge(json!({"image": mirrored}))), false),
        (json("- {op: replace, path: /a/0/image, value: '{{ element.image }}'}"), true),
        (json("- {op: replace, path: /a/0/image, value: 'mirror/{{ element.image }}'}"), false),
    ] {
        assert_eq!(compile(&mutate).unwrap().is_repeatable(), expected, "{mutate}");
    }
}

#[test]
fn a_fault_names_its_field() {
    let json = |text: &str| json!({"patchesJson6902": text});
    for (mutate, expected) in [
        (json!({"targets": []}), "mutate: must have exactly one of"),
        (json!({"overlay": {}}), "mutate.overlay: is not one of the fields"),
        (json!({"patchesJson6902": [{"op": "add"}]}), "mutate.patchesJson6902: must be a string"),
        (json("- op: add\n path"), "mutate.patchesJson6902: is not YAML"),
        (json("op: add"), "mutate.patchesJson6902: must be a list"),
        (json("- {op: append, path: /a}"), "mutate.patchesJson6902[0].op: must be add,"),
        (json("- {op: add, path: '/{{ a }}'}"), "mutate.patchesJson6902[0].value: is required"),
        (
            json!({"foreach": [{"list": "a", "order": "Up", "patchStrategicMerge": {}}]}),
            "mutate.foreach[0].order: must",
        ),
    ] {
        let fault = compile(&mutate).err().unwrap().to_string();
        assert!(fault.starts_with(expected), "{fault}");
    }
}
