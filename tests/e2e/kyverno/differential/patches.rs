//! Mutations, each for a pod of its own, since one rule's changes would reach the next.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Trial, pick, text};
use crate::seeded::without_nulls;

const CASES: usize = 80;

pub(super) fn trial(random: &mut Rng) -> Trial {
    let rules = (0..CASES)
        .map(|index| json!({"match": {"resources": {"names": [format!("o{index}")]}}, "mutate": mutation(random)}));
    Trial { rules: rules.collect(), objects: (0..CASES).map(|_| pod(random)).collect() }
}

fn mutation(random: &mut Rng) -> Value {
    match random.u8(..8) {
        0..4 => json!({"patchStrategicMerge": merge_patch(random)}),
        4..7 => json!({"patchesJson6902": json!(some(random, 1, operation)).to_string()}),
        _ => json!({"foreach": some(random, 1, for_each)}),
    }
}

fn some(random: &mut Rng, least: u8, make: fn(&mut Rng) -> Value) -> Vec<Value> {
    (0..random.u8(least..3)).map(|_| make(random)).collect()
}

/// Some of the names, in any order.
fn named(random: &mut Rng, names: [&str; 3], make: fn(&mut Rng) -> Value) -> Value {
    let mut items = Vec::from(names.map(|name| union([make(random), json!({"name": name})])));
    random.shuffle(&mut items);
    items.truncate(random.usize(1..=3));
    items.into()
}

fn union(maps: impl IntoIterator<Item = Value>) -> Value {
    maps.into_iter().flat_map(|map| map.as_object().cloned().unwrap_or_default()).collect()
}

fn variables(random: &mut Rng) -> Value {
    named(random, ["A", "B", "C"], |random| json!({"value": pick(random, json!(["x", "z"]))}))
}

fn pod(random: &mut Rng) -> Value {
    let container = |random: &mut Rng| {
        json!({
            "image": pick(random, json!(["web:1", "web:latest", "db:latest"])),
            "args": pick(random, json!([null, ["p", "q"]])),
            "env": random.bool().then(|| variables(random)),
            "resources": pick(random, json!([null, {"limits": {"cpu": "2"}}])),
        })
    };
    let volume = |random: &mut Rng| pick(random, json!([{"emptyDir": {}}, {"secret": {"secretName": "s"}}]));
    without_nulls(json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "labels": pick(random, json!([null, {"a": "x"}, {"a": "z", "b": "x"}])),
            "finalizers": pick(random, json!([null, ["a/p", "a/q"]])),
        },
        "spec": {
            "containers": named(random, ["a", "b", "c"], container),
            "volumes": random.bool().then(|| named(random, ["u", "v", "w"], volume)),
            "tolerations": pick(random, json!([null, [{"key": "old"}]])),
            "securityContext": pick(random, json!([null, {"runAsUser": 1}, {"fsGroup": 1, "runAsUser": 2}])),
        },
    }))
}

fn merge_patch(random: &mut Rng) -> Value {
    let label = |random: &mut Rng| {
        pick(random, json!([{"a": "x"}, {"+(a)": "n"}, {"+(b)": "n"}, {"(a)": "x"}, {"<(b)": "?*"}]))
    };
    let metadata = match random.u8(..4) {
        0 => json!({"finalizers": ["a/r", "a/q"]}),
        1 => json!({"labels": union(some(random, 1, label))}),
        _ => json!({}),
    };
    json!({"metadata": metadata, "spec": union(some(random, 1, spec_patch))})
}

fn spec_patch(random: &mut Rng) -> Value {
    match random.u8(..7) {
        0 => json!({"containers": named(random, ["a", "b", "d"], container_patch)}),
        1 | 2 => {
            let conditions = json!([{"(name)": "*"}, {"(name)": "b | c"}, {"(image)": "*:latest"}, {"(args)": "?"}]);
            json!({"containers": [union([pick(random, conditions), container_patch(random)])]})
        }
        3 => json!({"volumes": pick(random, json!([
            [{"<(emptyDir)": {}}],
            [{"(name)": "u", "emptyDir": {"+(sizeLimit)": "1Gi"}}],
            [{"(name)": "v", "$patch": "delete"}],
            [{"name": "x", "emptyDir": {"medium": "Memory"}}, {"name": "w", "$patch": "delete"}],
            [{"name": "x", "emptyDir": {}}],
        ]))}),
        4 => pick(random, json!([{"tolerations": [{"key": "new"}]}, {"+(tolerations)": [{"key": "new"}]}])),
        5 => json!({"containers": [{"$patch": "replace"}, {"name": "d", "image": "new"}]}),
        _ => json!({"securityContext": pick(random, json!([
            {"+(fsGroup)": 5, "runAsUser": 1},
            {"(runAsUser)": ">1", "runAsNonRoot": true},
            {"$patch": "replace", "runAsGroup": 3},
            {"$patch": "delete"},
            null,
        ]))}),
    }
}

fn container_patch(random: &mut Rng) -> Value {
    match random.u8(..3) {
        0 => json!({"env": variables(random)}),
        _ => pick(
            random,
            json!([
                {"args": ["r"]},
                {"imagePullPolicy": "Always", "resources": null},
                {"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}},
            ]),
        ),
    }
}

fn operation(random: &mut Rng) -> Value {
    let paths = json!([
        "/metadata/labels/a",
        "/metadata/annotations/a~1b",
        "/metadata/finalizers/-",
        "/metadata/finalizers/0",
        "/metadata/finalizers/-1",
        "/spec/containers/0/args/-",
        "/spec/containers/0/args/0",
        "/spec/containers/-1/image",
        "/spec/tolerations/0/key",
        "/spec/tolerations/-1/key",
    ]);
    let name = pick(random, json!(["add", "add", "add", "add", "remove", "remove", "replace", "copy", "move", "test"]));
    let from = pick(random, json!(["/metadata/labels/a", "/spec/containers/0/args/1", "/spec/containers/0/image"]));
    let path = loop {
        let path = pick(random, paths.clone());
        // Only `add` has a use for the end of a list.
        if name == "add" || !text(&path).ends_with('-') {
            break path;
        }
    };
    json!({"op": name, "path": path, "from": from, "value": "x"})
}

fn for_each(random: &mut Rng) -> Value {
    let merging = |container: Value| json!({"patchStrategicMerge": {"spec": {"containers": [container]}}});
    let adding = "- op: add\n  path: /spec/containers/{{ elementIndex }}/args/-\n  value: {{ element.name }}";
    let changes = json!([
        merging(json!({"name": "{{ element.name }}", "image": "corp/{{ element.image }}"})),
        merging(json!({"(name)": "{{ element.name }}", "resources": {"limits": {"+(cpu)": "1"}}})),
        {"patchesJson6902": adding},
    ]);
    let is_latest = json!({"all": [{"key": "{{ element.image }}", "operator": "Equals", "value": "*:latest"}]});
    let options = json!([{}, {"order": "Ascending"}, {"order": "Descending"}, {"preconditions": is_latest}]);
    union([json!({"list": "request.object.spec.containers"}), pick(random, options), pick(random, changes)])
}
