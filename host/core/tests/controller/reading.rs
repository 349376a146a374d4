//! Reading is subscribing: a unit runs again when what it read changes, and only then.

use std::time::Duration;

use reeve_contract::{Answer, CHILDREN_KEY, ChildState, Detail, Filter, Kind, Packed, ReadError, Unit};
use reeve_core::{Event, Readiness};
use serde_json::json;

use crate::scripted::{JOB, Looking, NONE, World, apply, map, spec, world};

/// Each unit gets the ConfigMap that its Job names.
fn getters() -> World {
    let mut world = world(|host, work| {
        host.get(&map(spec(work).as_str().unwrap()), Detail::Whole).map_err(|error| error.to_string())?;
        Ok(Answer::complete())
    });
    world.set_job("a", json!("of-a"));
    world.set_job("b", json!("of-b"));
    assert_eq!(world.settled_runs(), ["a", "b"]);
    world
}

#[test]
fn a_miss_subscribes_to_the_objects_coming_changing_and_going() {
    let mut world = getters();
    for value in ["first", "second"] {
        world.store.put(&map("of-a"), &json!({"data": {"key": value}}));
        assert_eq!(world.settled_runs(), ["a"]);
    }
    world.store.delete(&map("of-a"));
    assert_eq!(world.settled_runs(), ["a"]);
}

#[test]
fn a_unit_is_not_woken_by_what_it_no_longer_reads() {
    let mut world = getters();
    world.set_job("a", json!("another"));
    assert_eq!(world.settled_runs(), ["a"]);
    world.store.put(&map("of-a"), &json!({}));
    assert_eq!(world.settled_runs(), NONE);
}

#[test]
fn a_relist_wakes_only_the_readers_of_what_differs() {
    let mut world = getters();
    ["of-a", "of-b"].into_iter().for_each(|name| world.store.put(&map(name), &json!({})));
    world.settle().unwrap();
    world.store.delete(&map("of-b"));
    world.regain(&Kind::CONFIG_MAP);
    assert_eq!(world.settled_runs(), ["b"]);
}

#[test]
fn a_change_that_leaves_the_payload_as_it_was_wakes_nothing() {
    let mut world = getters();
    world.store.put(&JOB.named("a"), &json!({"status": "new"}));
    assert_eq!(world.settled_runs(), NONE);
}

#[test]
fn a_list_wakes_for_objects_that_enter_or_leave_it_and_for_no_others() {
    let mut world = world(|host, _| {
        let filter = Filter { namespace: "default".into(), name_prefix: "web-".into(), labels: "env=prod".into() };
        host.list(&Kind::CONFIG_MAP, &filter, Detail::Whole).unwrap();
        Ok(Answer::complete())
    });
    world.set_job("lister", json!({}));
    world.settle().unwrap();
    for (target, env, wakes) in [
        (map("web-1"), "dev", false),
        (map("db-1"), "prod", false),
        (Kind::CONFIG_MAP.at("other", "web-1"), "prod", false),
        (map("web-1"), "prod", true),
        (map("web-1"), "dev", true),
        (map("web-1"), "test", false),
    ] {
        world.store.put(&target, &json!({"metadata": {"labels": {"env": env}}}));
        assert_eq!(!world.settled_runs().is_empty(), wakes, "{target} in {env}");
    }
}

#[test]
fn a_lookup_wakes_only_when_the_bytes_under_its_key_change() {
    let mut world = world(|host, work| {
        host.lookup(&work.unit.key, &mut Default::default()).unwrap();
        Ok(Answer::complete())
    });
    ["blue", "green", "red"].into_iter().for_each(|team| world.set_job(team, json!({})));
    world.settle().unwrap();
    let mut label = |labels| {
        world.store.put(&Kind::NAMESPACE.named("shop"), &json!({"metadata": {"labels": labels}}));
        world.settled_runs()
    };
    assert_eq!(label(json!({"team": "red"})), ["red"]);
    assert_eq!(label(json!({"unrelated": "label"})), NONE);
    assert_eq!(label(json!({"team": "blue"})), ["blue", "red"]);
}

#[test]
fn a_lost_source_reads_as_unavailable_and_its_return_wakes_the_reader() {
    let mut world = getters();
    world.lose(&Kind::CONFIG_MAP);
    world.settle().unwrap();
    assert!(world.problems().contains("unit a: ConfigMap is unavailable: connection refused"), "{}", world.problems());
    world.regain(&Kind::CONFIG_MAP);
    world.work_blind();
    assert_eq!(world.problems(), "");
}

#[test]
fn what_is_merely_not_synced_yet_is_waited_for_and_never_reported() {
    let mut world = world(|host, _| match host.get(&map("input"), Detail::Whole) {
        Err(ReadError::Unavailable(why)) => Err(why),
        _ => Ok(Answer::complete().action(apply(map("output")))),
    });
    world.set_job("a", json!({}));
    world.regain(&JOB);
    world.work_blind();
    assert_eq!((world.guest.calls.len(), world.warnings.len()), (1, 0));
    assert_eq!(world.settled_writes(), ["apply output"]);
}

#[test]
fn nothing_runs_while_a_required_watch_is_unsynced_lost_or_absent() {
    let mut world = getters();
    world.lose(&JOB);
    world.store.put(&map("of-a"), &json!({}));
    assert_eq!(world.settled_runs(), NONE);
    assert!(matches!(world.controller().readiness(), Readiness::Unavailable(_)));
    world.announce(world.table(&JOB), Event::Absent);
    assert!(matches!(world.controller().readiness(), Readiness::Idle(_)));
    world.restart();
    assert!(matches!(world.controller().readiness(), Readiness::Syncing(_)));
    assert_eq!(world.settled_runs(), ["a", "b"]);
}

/// The parent names a child for each key of its `spec`, with the value as its payload.
fn family() -> World {
    world(|host, work| {
        if !work.parents.is_empty() {
            return if spec(work) == "bad" {
                Err("a bad child".into())
            } else {
                Ok(Answer::complete().summary("fine"))
            };
        }
        let heard = host.children().into_iter().filter(|child| child.state != ChildState::Pending);
        let heard: Vec<_> = heard.map(|child| String::from_utf8(child.summary).unwrap() + &child.error).collect();
        let mut answer = Answer::complete().action(reeve_contract::Action::apply(map("sum"), json!({"heard": heard})));
        let spec = spec(work);
        answer.children =
            spec.as_object().unwrap().iter().map(|(key, value)| Unit::with(key, value).unwrap()).collect();
        Ok(answer)
    })
}

#[test]
fn a_child_runs_only_when_its_own_payload_changes() {
    let mut world = family();
    world.set_job("parent", json!({"a": 1, "b": 1}));
    assert_eq!(world.settled_runs(), ["a", "b", "parent"]);
    world.set_job("parent", json!({"b": 2, "c": 1}));
    assert_eq!(world.settled_runs(), ["b", "c", "parent"]);
}

#[test]
fn a_parent_hears_how_its_children_ended_and_that_one_went() {
    let mut world = family();
    world.set_job("parent", json!({"a": 1, "b": "bad"}));
    world.settle().unwrap();
    assert_eq!(world.body(&map("sum"))["heard"], json!(["fine", "a bad child"]));
    world.set_job("parent", json!({"b": null}));
    world.settle().unwrap();
    assert_eq!((&world.body(&map("sum"))["heard"], &*world.problems()), (&json!(["fine"]), ""));
}

#[test]
fn a_parent_that_looks_its_children_up_can_add_to_them_and_runs_again_when_they_end() {
    let mut world = world(|host, work| {
        let (mut found, mut answer) = (Packed::default(), Answer::partial());
        if work.parents.is_empty() {
            host.lookup(CHILDREN_KEY, &mut found).unwrap();
            let known: Vec<_> = found.lists().map(|mut child| [child.text(), child.text()]).collect();
            answer.children.extend((known.len() < 3).then(|| Unit::with(["c", "a", "b"][known.len()], &7).unwrap()));
            answer
                .push(reeve_contract::Action::apply(map("sum"), json!({"known": (known.len() == 3).then_some(known)})));
        }
        Ok(answer)
    });
    world.set_job("parent", json!({}));
    world.settle().unwrap();
    assert_eq!(world.body(&map("sum"))["known"], json!([["a", "7"], ["b", "7"], ["c", "7"]]));
}

#[test]
fn a_revisit_comes_when_it_was_asked_for_and_never_in_a_busy_loop() {
    let mut world =
        world(|_, work| Ok(Answer::complete().revisit_after(Duration::from_secs(spec(work).as_u64().unwrap()))));
    for (name, seconds) in [("eager", 0), ("hourly", 3600), ("never", u64::MAX)] {
        world.set_job(name, json!(seconds));
    }
    world.deliver_all();
    world.work_blind();
    let mut after = |seconds| {
        world.guest.calls.clear();
        world.pass_time(Duration::from_secs(seconds));
        world.work_blind();
        world.guest.calls.iter().map(|work| work.unit.key.clone()).collect::<Vec<_>>()
    };
    assert_eq!(after(3599), ["eager"]);
    assert_eq!(after(1), ["eager", "hourly"]);
}
