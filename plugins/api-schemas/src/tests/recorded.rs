//! What SkyShift's own server stored and replied, which is not part of this repository.

use std::{
    fs,
    io::{Write, stderr},
    path::Path,
};

use super::*;

/// Relative to the checkout.
const UPSTREAM: &str = "../shared/data/skyshift";

fn read(file: &str) -> Option<String> {
    let upstream = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(UPSTREAM);
    if !upstream.is_dir() {
        // The test runner would swallow `eprintln!`.
        writeln!(stderr(), "SKIPPED: SkyShift's {file}, as {UPSTREAM} is absent").unwrap();
        return None;
    }
    Some(fs::read_to_string(upstream.join(file)).unwrap())
}

fn records(file: &str) -> Vec<Value> {
    read(file).map_or_else(Vec::new, |text| serde_json::from_str(&text).unwrap())
}

#[test]
fn every_example_gets_the_recorded_defaults() {
    for example in records("recorded/example-responses.json") {
        let (path, expected) = (example["path"].as_str().unwrap(), &example["response"]);
        let mut given: Value = serde_saphyr::from_str(&read(path).unwrap()).unwrap();
        for set_by_host in ["creation_timestamp", "namespace"] {
            if let Some(value) = expected["metadata"].get(set_by_host) {
                given["metadata"][set_by_host] = value.clone();
            }
        }
        let mut stored = created(example["kind"].as_str().unwrap(), &given).expect(path);
        for time in
            ["transition_time", "update_time", "transitionTime"].map(|key| format!("/status/conditions/0/{key}"))
        {
            if let Some((ours, theirs)) = stored.pointer_mut(&time).zip(expected.pointer(&time)) {
                *ours = theirs.clone();
            }
        }
        assert_eq!(&stored, expected, "{path}");
    }
}

#[test]
fn every_stored_object_is_accepted_unchanged() {
    for record in records("recorded/etcd-dump.json") {
        let object: Value = serde_json::from_str(record["value"].as_str().unwrap()).unwrap();
        if let Some(kind) = object["kind"].as_str() {
            assert_eq!(rule(&json!({}), "UPDATE", kind, &object), Ruling::allow(), "{}", record["key"]);
        }
    }
}
