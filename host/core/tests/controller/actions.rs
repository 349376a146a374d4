//! One malformed action or unit fails the whole answer, before anything is written or pruned.

use reeve_contract::{Action, ActionId, Answer, Kind, OWNER_ANNOTATION, PLUGIN_LABEL, Unit};
use serde_json::{Value, json};

use crate::scripted::{Looking, NONE, apply, map, spec, world};

/// The bad answer also has a good action, and omits an object that the unit had applied.
#[track_caller]
fn assert_refused(mut bad: Answer, reason: &str) {
    bad.actions.insert(0, apply(map("good")));
    let mut world = world(move |_, work| {
        Ok(if spec(work) == "bad" { bad.clone() } else { Answer::complete().action(apply(map("earlier"))) })
    });
    world.store.put(&map("a"), &json!({}));
    world.set_job("job", json!("good"));
    assert_eq!(world.settled_writes(), ["apply earlier"]);
    world.set_job("job", json!("bad"));
    assert_eq!(world.settled_writes(), NONE, "{reason}");
    assert!(world.problems().contains(reason), "{:?} lacks {reason:?}", world.problems());
}

fn with_body(body: Value) -> Answer {
    Answer::complete().action(Action::apply(map("new"), body))
}

#[test]
fn a_body_must_be_a_map_with_well_formed_metadata() {
    assert_refused(with_body(json!("text")), "action 1 (apply ConfigMap default/new): its body is not a JSON object");
    assert_refused(with_body(json!({"metadata": []})), "`metadata` is not a map");
    assert_refused(with_body(json!({"metadata": {"labels": "a=b"}})), "`metadata.labels` is not a map");
}

#[test]
fn a_body_cannot_name_another_object_than_its_target() {
    assert_refused(with_body(json!({"kind": "Secret"})), "`kind` in its body is not its target's");
    assert_refused(with_body(json!({"apiVersion": "apps/v1"})), "not of its target's group");
    for field in ["name", "namespace"] {
        assert_refused(with_body(json!({"metadata": {field: "other"}})), &format!("`{field}` in its body"));
    }
}

#[test]
fn no_verb_can_forge_an_ownership_mark() {
    for verb in [Action::apply, Action::create, Action::patch] {
        for (field, mark) in [("annotations", OWNER_ANNOTATION), ("labels", PLUGIN_LABEL)] {
            let forged = verb(map("a"), json!({"metadata": {field: {mark: "another-plugin"}}}));
            assert_refused(Answer::complete().action(forged), &format!("only the host may set {mark}"));
        }
    }
}

#[test]
fn targets_and_options_must_make_sense() {
    for (action, reason) in [
        (apply(map("")), "its target has no name"),
        (apply(Kind::CONFIG_MAP.at("default\0a", "b")), "a NUL in its namespace"),
        (apply(map("good")), "the object is applied twice"),
        (apply(map("new")).after(ActionId(1)), "`after` must name earlier actions"),
        (apply(map("new")).after(ActionId(usize::MAX)), "`after` must name earlier actions"),
        (apply(map("new")).exact("data"), "take JSON pointers"),
        (apply(map("new")).exact("/metadata"), "can't cover all of /metadata"),
        (Action::delete(map("a")).retain(), "only an apply takes options"),
    ] {
        assert_refused(Answer::complete().action(action), reason);
    }
}

#[test]
fn children_need_distinct_printable_keys() {
    let long = "k".repeat(513);
    for (keys, reason) in [
        (["a", "a"], "the unit \"a\" is named twice"),
        (["a", ""], "unit 1: a key is 1 to 512 bytes"),
        (["a", &long], "unit 1: a key is 1 to 512 bytes"),
        (["a\nb", "c"], "no control characters"),
    ] {
        assert_refused(Answer { children: keys.map(Unit::new).into(), ..Answer::complete() }, reason);
    }
}

#[test]
fn units_cannot_nest_without_end() {
    let mut world = world(|_, _| Ok(Answer { children: vec![Unit::new("again")], ..Answer::complete() }));
    world.set_job("job", json!({}));
    world.settle().unwrap();
    assert_eq!(world.controller().progress().units, 6);
    assert!(world.problems().ends_with("units may nest 6 deep at most"), "{}", world.problems());
}

#[test]
fn a_body_that_was_read_can_be_applied_without_its_identity_or_version_going_along() {
    let metadata = json!({"name": "new", "namespace": "default", "uid": "old", "resourceVersion": "99"});
    let mut world =
        world(move |_, _| Ok(with_body(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))));
    world.set_job("job", json!({}));
    assert_eq!(world.settled_writes(), ["apply new"]);
    assert_eq!(world.writes[0].version.as_deref(), Some("v1"));
    world.restart();
    assert_eq!(world.settled_writes(), NONE);
}
