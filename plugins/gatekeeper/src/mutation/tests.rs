use serde::Deserialize;
use serde_json::json;

use super::*;

const REQUEST: Request =
    Request { namespace: "shop", namespace_object: None, source: Source::Original, operation: "CREATE", exempt: &[] };

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// Each is a kind and a spec. Their names are `m0`, `m1` and so on.
    mutators: Vec<(String, Value)>,
    #[serde(default)]
    pod: Value,
    /// With none, the pod stays as it is.
    becomes: Option<Value>,
    #[serde(default)]
    faults: Vec<String>,
}

fn pod(mut fields: Value) -> Value {
    fields["apiVersion"] = "v1".into();
    fields["kind"] = "Pod".into();
    fields["metadata"]["name"] = "web".into();
    fields
}

fn parse(name: &str, kind: &str, mut spec: Value) -> Result<Mutator, Fault> {
    if kind != "AssignMetadata" && spec.get("applyTo").is_none() {
        spec["applyTo"] = json!([{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}]);
    }
    Mutator::parse(&json!({"kind": kind, "metadata": {"name": name}, "spec": spec}))
}

#[test]
fn each_case_gives_its_object_and_a_second_call_changes_nothing() {
    for case in serde_saphyr::from_str::<Vec<Case>>(include_str!("cases.yaml")).unwrap() {
        let (mut parsed, mut faults) = (Vec::new(), Vec::new());
        for (position, (kind, spec)) in case.mutators.into_iter().enumerate() {
            match parse(&format!("m{position}"), &kind, spec) {
                Ok(mutator) => parsed.push(mutator),
                Err(fault) => faults.push(format!("m{position}: {fault}")),
            }
        }
        let (mutators, mut object) = (Mutators::from_iter(parsed), pod(case.pod.clone()));
        let failed = mutators.conflicts().chain(mutators.mutate(&mut object, &REQUEST).failed);
        faults.extend(failed.map(|(mutator, fault)| format!("{}: {fault}", mutator.name())));

        let expected = pod(case.becomes.unwrap_or(case.pod));
        assert_eq!((&object, faults), (&expected, case.faults), "{}", case.name);
        mutators.mutate(&mut object, &REQUEST);
        assert_eq!(object, expected, "{}, called again", case.name);
    }
}

#[test]
fn an_exempt_mutator_is_left_out_and_only_those_that_change_something_count_as_applied() {
    let assign = |name: &str| {
        let spec = json!({"location": format!("spec.{name}"), "parameters": {"assign": {"value": true}}});
        parse(name, "Assign", spec).unwrap()
    };
    let mutators = Mutators::from_iter(["a", "b", "c"].map(assign));
    let mut object = pod(json!({"spec": {"a": true}}));
    let mutated = mutators.mutate(&mut object, &Request { exempt: &["b".into()], ..REQUEST });
    assert_eq!(Vec::from_iter(mutated.applied.into_iter().map(Mutator::name)), ["c"]);
    assert_eq!(object["spec"], json!({"a": true, "c": true}));
}
