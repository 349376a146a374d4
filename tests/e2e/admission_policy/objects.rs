//! Random objects for the policies of policies.yaml, and random changes to any object.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::seeded::without_nulls;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const PATHS: [&str; 12] = [
    "/metadata/labels/tier",
    "/metadata/labels/example.com~1team",
    "/metadata/finalizers",
    "/spec/hostname",
    "/spec/nodeSelector/disk",
    "/spec/containers/0/workingDir",
    "/spec/containers/-1/workingDir",
    "/spec/containers/3/workingDir",
    "/spec/containers/0/args/0",
    "/spec/containers/0/args/2",
    "/spec/containers/0/args/-",
    "/spec/containers/0/args/-1",
];

fn some_names(rng: &mut Rng, at_least: usize) -> Vec<&'static str> {
    let mut names = NAMES.to_vec();
    rng.shuffle(&mut names);
    names.truncate(rng.usize(at_least..=NAMES.len()));
    names
}

fn one_of<const N: usize>(rng: &mut Rng, choices: [Value; N]) -> Value {
    rng.choice(choices).unwrap()
}

fn container(rng: &mut Rng, name: &str) -> Value {
    let env = Vec::from_iter(some_names(rng, 0).iter().map(|name| json!({"name": name, "value": "old"})));
    json!({
        "name": name,
        "image": one_of(rng, [json!("registry.example/app:1"), json!("app")]),
        "args": one_of(rng, [json!(null), json!(["a"]), json!(["a", "b"])]),
        "env": env,
        "ports": [{"containerPort": rng.u16(80..82), "protocol": one_of(rng, [json!(null), json!("UDP")])}],
        "resources": {"limits": {"memory": one_of(rng, [json!(null), json!("0.5Gi"), json!("1500M"), json!(1024)])}},
    })
}

/// Its annotations tell the mutating policies what to do, so that one policy tries many patches.
pub(super) fn generate(rng: &mut Rng, policy: &str) -> Value {
    let operation = |rng: &mut Rng| {
        let name = rng.choice(["add", "add", "replace", "remove", "test", "copy", "move"]).unwrap();
        [name, rng.choice(PATHS).unwrap(), rng.choice(PATHS).unwrap(), rng.choice(NAMES).unwrap()].join(" ")
    };
    let metadata = json!({
        "name": "sample",
        "namespace": one_of(rng, [json!("default"), json!("shop")]),
        "labels": {"tier": one_of(rng, [json!(null), json!("a"), json!("b")])},
        "annotations": {
            "names": some_names(rng, 1).join(","),
            "operations": Vec::from_iter((0..rng.usize(1..3)).map(|_| operation(rng))).join(","),
        },
    });
    without_nulls(if policy.starts_with("widget") {
        let parts = Vec::from_iter(some_names(rng, 0).iter().map(|name| json!({"name": name, "size": 1})));
        let spec = json!({"tags": some_names(rng, 0), "parts": parts, "free": {"list": [1], "kept": true}});
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec})
    } else {
        let spec = json!({
            "containers": Vec::from_iter(some_names(rng, 1).iter().map(|name| container(rng, name))),
            "hostname": one_of(rng, [json!(null), json!("a")]),
            "nodeSelector": one_of(rng, [json!(null), json!({"disk": "a"})]),
        });
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    })
}

/// Removes or changes one field, at any depth.
pub(super) fn disturb(rng: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let keys = fields.keys().filter(|key| !["apiVersion", "kind", "metadata", "name"].contains(&key.as_str()));
            let Some(key) = rng.choice(Vec::from_iter(keys.cloned())) else { return };
            if rng.u32(..6) == 0 { _ = fields.remove(&key) } else { disturb(rng, &mut fields[&key]) }
        }
        Value::Array(items) if !items.is_empty() => {
            let index = rng.usize(..items.len());
            if rng.u32(..8) == 0 { _ = items.remove(index) } else { disturb(rng, &mut items[index]) }
        }
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(_) => *value = one_of(rng, [json!(0), json!(1), json!(22), json!(1000)]),
        Value::String(text) => *value = one_of(rng, [json!(""), json!("*"), json!("1Gi"), json!(text.to_uppercase())]),
        _ => {}
    }
}
