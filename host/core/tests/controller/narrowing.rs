//! Watches that are narrowed by namespace, labels or fields, and objects that are held on demand.

use std::{cell::RefCell, rc::Rc};

use reeve_contract::{
    Access, Action, Answer, Code, Description, Detail, Extension, Filter, Host, Kind, ObjectRef, PLUGIN_LABEL, Packed,
    Question, Right, Verdict, Work,
};
use reeve_core::{
    DeletionLimits, Event, Grant, Object, Rights, Table, Union, simulation::InjectedFailure, simulation::Simulation,
    summarize_secret,
};
use serde_json::{Value, json};

use crate::scripted::{
    JOB, Looking, NONE, Scripted, World, all_granted, apply, description, for_each_name, map, owner, secret, spec,
};

fn maps() -> Access {
    use Right::{Adopt, Apply, Create, Delete, Patch};
    Access::read(&Kind::CONFIG_MAP).and([Apply, Adopt, Create, Patch, Delete])
}

fn world(access: Access, script: impl Fn(&dyn Host, &Work) -> Result<Answer, String> + 'static) -> World {
    Simulation::new(owner(), all_granted(&description([access])), Scripted::new(script))
}

/// A world whose one unit makes this read, and what it last got.
fn reading(access: Access, read: impl Fn(&dyn Host) -> String + 'static) -> (World, impl Fn(&mut World) -> String) {
    let last = Rc::new(RefCell::new(String::new()));
    let record = last.clone();
    let mut world = world(access, move |host, _| {
        record.replace(read(host));
        Ok(Answer::complete())
    });
    world.set_job("job", json!({}));
    (world, move |world: &mut World| world.settle().map(|()| last.borrow().clone()).unwrap())
}

fn get(host: &dyn Host, name: &str) -> String {
    host.get(&map(name), Detail::Whole).map_or_else(|error| error.to_string(), |body| body.unwrap_or("absent".into()))
}

fn names(host: &dyn Host, labels: &str) -> String {
    let listed = host.list(&Kind::CONFIG_MAP, &Filter { labels: labels.into(), ..Filter::default() }, Detail::Metadata);
    listed.map_or_else(|error| error.to_string(), |all| all.into_iter().map(|it| it.reference.name).collect())
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}, "data": {"key": "theirs"}})
}

fn applying(access: Access) -> World {
    world(access, |_, work| Ok(for_each_name(work, |name| apply(map(name)))))
}

fn own_label() -> String {
    format!("{PLUGIN_LABEL}={}", owner().plugin)
}

fn watched_namespaces(description: &Description, rules: Value) -> Value {
    let mut grant: Grant = serde_json::from_value(json!({"objects": rules})).unwrap();
    grant.objects.push(serde_json::from_value(json!({"kinds": [JOB.qualified()], "verbs": ["read"]})).unwrap());
    let rights = Rights::new(description, &grant).unwrap();
    json!(rights.collections().last().unwrap().selection.watched_namespaces())
}

#[test]
fn a_watch_covers_the_namespaces_that_are_both_asked_for_and_granted() {
    let rule =
        |verb: &str, namespaces: Value| json!({"kinds": ["ConfigMap"], "verbs": [verb], "namespaces": namespaces});
    let access = || Access::read(&Kind::CONFIG_MAP).and([Right::Patch, Right::Create]);
    let watched = |access: Access, read: Value| {
        let rules = [rule("read", read), rule("patch", json!(["a", "b"])), rule("create", Value::Null)];
        watched_namespaces(&description([access]), json!(rules))
    };
    assert_eq!(watched(access(), json!(["a", "c"])), json!(["a", "b", "c"]));
    assert_eq!(watched(access().namespaces(["a"]), Value::Null), json!(["a"]));
    assert_eq!(watched(access(), Value::Null), Value::Null);
    assert_eq!(watched(access(), (0..100).map(|n| format!("n{n}")).collect()), Value::Null);

    // A Namespace is in none, though a grant names it like one.
    let rules = json!([{"kinds": ["Namespace"], "verbs": ["patch"], "namespaces": ["a"]}]);
    assert_eq!(watched_namespaces(&description([Access::to(&Kind::NAMESPACE, [Right::Patch])]), rules), Value::Null);
}

#[test]
fn what_an_extension_asks_for_does_not_move_a_watch_or_widen_a_narrowed_kind() {
    let rules = json!([{"kinds": ["ConfigMap", "Event"], "verbs": ["read"], "namespaces": ["a", "b"]}]);
    let grant = serde_json::from_value(json!({"objects": rules})).unwrap();
    let description = Description::new("1").extends_objects().uses(Access::read(&Kind::EVENT).labels("a=b"));
    let rights = Rights::new(&description, &grant).unwrap();
    let extended = |access| {
        let rights = rights.with_extension(&Extension::default().uses(access));
        Vec::from_iter(rights.collections().cloned())
    };
    let in_one = extended(Access::read(&Kind::CONFIG_MAP).namespaces(["a"]));
    assert_eq!(json!(in_one[1].selection.namespaces), json!(["a", "b"]));
    assert_eq!(in_one, extended(Access::read(&Kind::CONFIG_MAP).namespaces(["b"])));
    assert_eq!(extended(Access::read(&Kind::CONFIG_MAP).on_demand()).len(), 1);
    assert_eq!(rights.with_extension(&Extension::default().uses(Access::watch(&Kind::EVENT))), rights);
}

#[test]
fn a_create_outside_the_watched_namespaces_waits_for_no_watch() {
    let rules = json!([
        {"kinds": ["ConfigMap"], "verbs": ["read"], "namespaces": ["a"]},
        {"kinds": ["ConfigMap", JOB.qualified()], "verbs": ["create"]},
        {"kinds": [JOB.qualified()], "verbs": ["read"]},
    ]);
    let description = description([Access::read(&Kind::CONFIG_MAP).and([Right::Create])]);
    let rights = Rights::new(&description, &serde_json::from_value(json!({"objects": rules})).unwrap()).unwrap();
    let script = Scripted::new(|_, _| Ok(Answer::complete().action(Action::create(map("new"), json!({})))));
    let mut world = Simulation::new(owner(), rights, script);
    world.set_job("job", json!({}));
    world.deliver_all();
    world.work_blind();
    assert!(world.store.get(&map("new")).is_some() && world.controller().is_drained());
}

#[test]
fn a_namespace_that_cannot_be_watched_fails_only_its_own_reads_and_nothing_is_pruned() {
    let jobs = Access::watch(&JOB).namespaces(["a", "b"]);
    let description = Description::new("1").uses(jobs).uses(maps()).authorizes(Default::default());
    let script = Scripted::new(|host, work| {
        let job = JOB.at(spec(work)["home"].as_str().unwrap(), &work.unit.key);
        host.get(&job, Detail::Whole).map_err(|error| error.to_string())?;
        Ok(for_each_name(work, |name| apply(map(name))))
    });
    let mut world = Simulation::new(owner(), all_granted(&description), script);
    for home in ["a", "b"] {
        world.store.put(&JOB.at(home, home), &json!({"spec": {"home": home, "names": [home]}}));
    }
    assert_eq!(world.settled_writes(), ["apply a", "apply b"]);

    // After a restart, the Job in `b` has never been seen.
    world.restart();
    world.store.put(&JOB.at("a", "a"), &json!({"spec": {"names": ["a", "more"]}}));
    let (mut listed, mut refused) = (Table::default(), Table::default());
    listed.apply(Event::Reset { objects: Vec::from_iter(world.store.get(&JOB.at("a", "a")).cloned()), revision: 9 });
    refused.apply(Event::Lost("forbidden".into()));
    let table = Union::default().update(&[("a", listed), ("b", refused)], false).clone();
    world.controller_mut().update(0, &table);
    world.writes.clear();
    for _ in 0..3 {
        world.deliver(1, usize::MAX);
        world.work_blind();
    }
    assert_eq!(Vec::from_iter(world.writes.iter().map(ToString::to_string)), ["apply ConfigMap default/more"]);
    assert_eq!(world.problems(), "Job.example.com is unavailable in the namespace b: forbidden");

    let answers = |namespace: &str, read: &dyn Fn(&dyn Host) -> bool| {
        let question = Question { domain: "kubernetes".into(), namespace: namespace.into(), ..Question::default() };
        let hook = |host: reeve_core::SharedHost| Ok(Verdict::NoOpinion(read(&*host).to_string()));
        world.controller().snapshot().authorize(0, &question, hook).is_ok()
    };
    let look_up = |host: &dyn Host| host.lookup("key", &mut Packed::default()).is_ok();
    assert!(!answers("a", &look_up) && !answers("b", &look_up));
    assert!(answers("a", &|host| host.get(&JOB.at("a", "x"), Detail::Whole).is_ok()));
    assert!(!answers("a", &|host| host.get(&JOB.at("b", "x"), Detail::Whole).is_ok()));
    assert!(!answers("a", &|host| host.list(&JOB, &Filter::default(), Detail::Whole).is_ok()));
}

#[test]
fn under_labels_a_miss_is_an_error_and_never_an_absence() {
    let (mut world, read) = reading(maps().labels("team"), |host| get(host, "a"));
    assert!(read(&mut world).contains("may exist without the labels team"));
    world.store.put(&map("a"), &labelled(json!({"team": "red"})));
    assert!(read(&mut world).contains("theirs"));
    world.store.put(&map("a"), &labelled(json!({"team": null})));
    assert!(read(&mut world).contains("may exist without the labels team"));
}

#[test]
fn under_labels_a_list_must_select_no_more_than_is_watched() {
    let denied = "a list of ConfigMap must select the labels team, or fewer objects";
    for (labels, expected) in [("team", "ab"), ("team=red", "a"), ("", denied), ("team!=red", denied)] {
        let (mut world, read) = reading(maps().labels("team"), move |host| names(host, labels));
        for (name, labels) in [("a", json!({"team": "red"})), ("b", json!({"team": "blue"})), ("c", json!({}))] {
            world.store.put(&map(name), &labelled(labels));
        }
        assert_eq!(read(&mut world), expected, "{labels}");
    }
}

#[test]
fn an_object_out_of_view_is_not_overwritten_patched_or_deleted() {
    type Act = fn(ObjectRef) -> Action;
    let patch = |target| Action::patch(target, json!({"data": {"key": "wanted"}}));
    let acts: [(Act, Code); 3] = [(apply, Code::Foreign), (patch, Code::Refused), (Action::delete, Code::Refused)];
    for (act, code) in acts {
        let mut world = world(maps().labels(own_label()), move |_, _| Ok(Answer::complete().action(act(map("a")))));
        world.store.put(&map("a"), &labelled(json!({})));
        world.set_job("job", json!({}));
        assert_eq!(world.settled_writes(), NONE);
        assert_eq!(world.last_codes(), [code]);
    }
}

#[test]
fn an_own_object_that_loses_its_label_gets_it_back_and_is_never_pruned_unseen() {
    let mut world = applying(maps().labels(own_label()));
    world.set_job("job", json!({"names": ["a", "b"]}));
    assert_eq!(world.settled_writes(), ["apply a", "apply b"]);
    let unlabelled = json!({"metadata": {"labels": null}});
    world.store.put(&map("a"), &unlabelled);
    assert_eq!(world.settled_writes(), ["apply a"]);

    world.store.put(&map("a"), &unlabelled);
    world.set_job("job", json!({"names": []}));
    assert_eq!(world.settled_writes(), ["delete b"]);
}

#[test]
fn an_object_that_would_be_out_of_view_is_not_made() {
    let mut world = applying(maps().labels("team"));
    world.set_job("job", json!({"names": ["a"]}));
    assert_eq!(world.settled_writes(), NONE);
    assert!(world.problems().contains("it lacks the labels team"), "{}", world.problems());
}

#[test]
fn with_fields_a_read_gives_those_alone_and_says_which_they_are() {
    let (mut world, read) = reading(maps().fields(["/data/key"]), |host| get(host, "a"));
    world.store.put(&map("a"), &json!({"data": {"key": "wanted", "large": "unwanted"}}));
    let body = read(&mut world);
    assert!(body.starts_with(r#"{ "$fields":{"#) && body.contains(r#""data":{"key":"wanted"}"#), "{body}");
    assert!(!body.contains("unwanted") && world.fetches.is_empty());

    let (mut world, read) = reading(maps().fields(["/data/key"]), |host| names(host, "team"));
    assert_eq!(read(&mut world), "a list of ConfigMap can't select by the label team, which `fields` lacks");
}

#[test]
fn a_secret_field_is_masked_among_the_declared_ones() {
    let marks = all_granted(&description([Access::read(&Kind::CONFIG_MAP).secret_field("/data")])).marked_fields();
    let rights = all_granted(&description([maps().fields(["/data/key"])])).with_secret_fields(&marks);
    let mut world = Simulation::new(owner(), rights, Scripted::new(|host, _| Err(get(host, "a"))));
    world.store.put(&map("a"), &json!({"data": {"key": "x"}}));
    world.set_job("job", json!({}));
    world.settle().unwrap();
    assert!(world.problems().contains(r#"{ "$fields":"#) && world.problems().contains(r#"{"key":"***"}"#));
}

#[test]
fn however_little_is_held_applied_objects_are_repaired_found_unchanged_and_pruned() {
    for access in [maps().fields(["/data/other"]), maps().on_demand(), maps().on_demand().labels(own_label())] {
        let mut world = applying(access);
        world.store.put(&map("theirs"), &labelled(json!({})));
        world.set_job("job", json!({"names": ["a", "b", "theirs"]}));
        assert_eq!(world.settled_writes(), ["apply a", "apply b"]);
        world.store.put(&map("a"), &json!({"data": {"key": "changed"}}));
        assert_eq!(world.settled_writes(), ["apply a"]);
        world.restart();
        assert_eq!(world.settled_writes(), NONE);
        world.set_job("job", json!({"names": ["a"]}));
        world.restart();
        assert_eq!(world.settled_writes(), ["delete b"]);
    }
}

#[test]
fn on_demand_a_read_is_exact_and_follows_changes_and_fetches_nothing_else() {
    let (mut world, read) = reading(maps().on_demand(), |host| get(host, "a"));
    world.store.put(&map("other"), &labelled(json!({})));
    assert_eq!(read(&mut world), "absent");
    for value in ["one", "two"] {
        world.store.put(&map("a"), &json!({"data": {"key": value}}));
        assert_eq!(read(&mut world), world.store.get(&map("a")).unwrap().body());
    }
    world.store.delete(&map("a"));
    assert_eq!((read(&mut world), world.fetches), ("absent".into(), vec![map("a"); 2]));
}

#[test]
fn on_demand_a_unit_fetches_none_of_what_it_has_written_and_after_a_restart_all_of_it_at_once() {
    let mut world = world(maps().on_demand(), |host, work| {
        for name in ["a", "b", "c"] {
            host.get(&map(name), Detail::Whole).map_err(|error| error.to_string())?;
        }
        Ok(for_each_name(work, |name| apply(map(name))))
    });
    world.set_job("job", json!({"names": ["a", "b", "c"]}));
    assert_eq!((world.settled_writes().len(), world.fetches.len()), (3, 0));

    world.restart();
    world.guest.calls.clear();
    world.settle().unwrap();
    assert_eq!((world.guest.calls.len(), world.fetches.len()), (2, 3));
    world.store.put(&map("a"), &json!({"data": {"more": "theirs"}}));
    world.settle().unwrap();
    assert_eq!(world.fetches[3..], [map("a")]);
}

#[test]
fn on_demand_a_write_that_the_watch_has_overtaken_is_not_taken_for_the_object() {
    let seen = Rc::new(RefCell::new(String::new()));
    let last = seen.clone();
    let mut world = world(maps().on_demand(), move |host, _| {
        last.replace(get(host, "a"));
        Ok(Answer::complete().action(apply(map("a"))))
    });
    world.set_job("job", json!({}));
    world.deliver_all();
    assert!(world.step() && world.step() && world.carry_out(0) && world.store.get(&map("a")).is_some());
    world.store.put(&map("a"), &json!({"data": {"more": "theirs"}}));
    world.settle().unwrap();
    assert!(seen.borrow().contains("theirs"), "{seen:?}");
}

#[test]
fn on_demand_names_are_listed_by_the_declared_labels_with_no_fetch() {
    let lacking = "a list of ConfigMap can't select by the label tier, which `labelKeys` lacks";
    for (labels, expected) in [("", "ab"), ("team=red", "a"), ("!team", "b"), ("tier", lacking)] {
        let (mut world, read) = reading(maps().on_demand().label_keys(["team"]), move |host| names(host, labels));
        world.store.put(&map("a"), &labelled(json!({"team": "red", "tier": "web"})));
        world.store.put(&map("b"), &labelled(json!({})));
        assert_eq!(read(&mut world), expected);
        assert!(world.fetches.is_empty());
    }
}

#[test]
fn on_demand_the_size_of_an_object_costs_nothing_whatever_its_labels() {
    let rights = all_granted(&description([maps().on_demand().labels("team").label_keys(["tier"])]));
    let large = "x".repeat(100_000);
    let labels = json!({"team": "red", "tier": "web", "other": large, PLUGIN_LABEL: owner().plugin});
    let metadata = json!({"name": "a", "resourceVersion": "7", "labels": labels, "annotations": {"a": large}});
    let object = Object::new(json!({"metadata": metadata, "data": {"a": large}})).unwrap();
    let held = rights.collections().last().unwrap().held(&object).unwrap();
    assert_eq!((held.body(), held.revision()), (r#"{"metadata":{"labels":{"team":"red","tier":"web"}}}"#, 7));
}

#[test]
fn a_namespace_whose_objects_are_too_large_to_hold_fails_alone_until_they_go() {
    let mut world = world(maps().on_demand(), |host, work| {
        let filter = Filter { namespace: work.unit.key.clone(), ..Filter::default() };
        let count = host.list(&Kind::CONFIG_MAP, &filter, Detail::Whole).unwrap_or_default().len();
        Ok(Answer::complete().action(apply(map(&format!("{}-{count}", work.unit.key)))))
    });
    let large = |n| Kind::CONFIG_MAP.at("greedy", format!("large-{n}"));
    (0..5).for_each(|n| world.store.put(&large(n), &json!({"data": {"key": "x".repeat(8 << 20)}})));
    world.store.put(&Kind::CONFIG_MAP.at("modest", "small"), &json!({}));
    ["greedy", "modest"].into_iter().for_each(|name| world.set_job(name, json!({})));
    assert_eq!(world.settled_writes(), ["apply modest-1"]);
    assert!(world.problems().contains("already reads 32 MiB of objects in that namespace"), "{}", world.problems());
    assert!(world.fetches.len() < 60, "it is backed off, and not tried every 2 s: {}", world.fetches.len());

    (0..4).for_each(|n| world.store.delete(&large(n)));
    assert_eq!(world.settled_writes(), ["apply greedy-1"]);
}

#[test]
fn a_unit_that_lists_many_objects_or_too_much_holds_up_no_other() {
    let mut world = world(maps().on_demand(), |host, work| {
        let filter = Filter { name_prefix: work.unit.key.clone(), ..Filter::default() };
        let found = host.list(&Kind::CONFIG_MAP, &filter, Detail::Whole).map_err(|error| error.to_string())?;
        Ok(Answer::complete().action(apply(map(&format!("saw-{}", found.len())))))
    });
    (0..100).for_each(|n| world.store.put(&map(&format!("many-{n}")), &json!({})));
    ["many", "none"].into_iter().for_each(|name| world.set_job(name, json!({})));
    world.deliver_all();
    while world.step() {}
    assert!(world.guest.calls.iter().any(|work| work.unit.key == "none"), "it runs before any fetch has ended");
    assert_eq!(world.settled_writes().len(), 2);

    (0..5).for_each(|n| world.store.put(&map(&format!("large-{n}")), &json!({"data": {"key": "x".repeat(8 << 20)}})));
    world.set_job("large", json!({}));
    assert_eq!(world.settled_writes(), NONE);
    world.store.put(&map("small"), &json!({}));
    world.set_job("small", json!({}));
    assert_eq!(world.settled_writes(), ["apply saw-1"]);
}

#[test]
fn an_apply_that_met_an_object_out_of_view_is_made_once_that_has_gone() {
    let mut world = applying(maps().labels(own_label()));
    world.store.put(&map("a"), &labelled(json!({})));
    world.set_job("job", json!({"names": ["a"]}));
    assert_eq!(world.settled_writes(), NONE);
    world.store.delete(&map("a"));
    assert_eq!(world.settled_writes(), ["apply a"]);
}

#[test]
fn a_fetch_that_lands_after_its_object_was_deleted_is_not_taken_for_it() {
    let mut world = applying(maps().on_demand().labels(own_label()));
    world.set_job("job", json!({"names": ["a"]}));
    world.settle().unwrap();
    world.restart();
    world.deliver_all();
    while world.step() {}
    assert!(world.carry_out(0) && world.fetches.last() == Some(&map("a")));
    world.store.delete(&map("a"));
    world.deliver_all();
    world.work_blind();
    assert!(world.store.get(&map("a")).is_some());
}

#[test]
fn a_version_is_not_accepted_while_a_namespace_of_its_objects_cannot_be_watched() {
    let mut world = applying(maps().namespaces(["default", "lost"]));
    world.controller_mut().guard("2", Some("1"), DeletionLimits::default());
    let (mut listed, mut refused) = (Table::default(), Table::default());
    listed.apply(Event::Reset { objects: Vec::new(), revision: 1 });
    refused.apply(Event::Lost("forbidden".into()));
    let table = Union::default().update(&[("default", listed), ("lost", refused)], false).clone();
    world.deliver(0, usize::MAX);
    world.controller_mut().update(1, &table);
    world.work_blind();
    assert!(world.controller().is_guarded());
    world.settle().unwrap();
    assert!(!world.controller().is_guarded());
}

#[test]
fn a_failed_fetch_fails_the_call_so_that_the_plugin_never_acts_on_it() {
    let mut world = world(maps().on_demand(), |host, _| {
        let name = if host.get(&map("a"), Detail::Whole).is_ok() { "read" } else { "unread" };
        Ok(Answer::complete().action(apply(map(name))))
    });
    world.store.put(&map("a"), &json!({}));
    world.set_job("job", json!({}));
    world.deliver_all();
    while world.step() {}
    assert!(world.carry_out_with(0, Some(InjectedFailure::RequestLost)));
    world.work_blind();
    assert!(world.problems().contains("ConfigMap default/a can't be read"), "{}", world.problems());
    assert_eq!(world.settled_writes(), ["apply read"]);
}

#[test]
fn on_demand_an_object_that_was_replaced_is_not_deleted_for_what_the_old_one_was() {
    let mut world = world(maps().on_demand().label_keys(["old"]), |host, _| {
        let is_old = names(host, "old") == "a";
        Ok(if is_old { Answer::complete().action(Action::delete(map("a"))) } else { Answer::complete() })
    });
    world.store.put(&map("a"), &labelled(json!({"old": "yes"})));
    world.set_job("job", json!({}));
    world.deliver_all();
    world.store.delete(&map("a"));
    world.store.put(&map("a"), &labelled(json!({})));
    world.work_blind();
    world.settle().unwrap();
    assert!(world.writes.is_empty() && !world.fetches.is_empty());
}

#[test]
fn after_a_restart_one_list_finds_the_secrets_unchanged_and_only_a_changed_one_is_fetched() {
    let mut world = world(Access::to(&Kind::SECRET, [Right::Apply]), |_, work| {
        Ok(for_each_name(work, |name| apply(secret(name)).exact("/data")))
    });
    world.set_job("job", json!({"names": Vec::from_iter((0..20).map(|n| n.to_string()))}));
    assert_eq!(world.settled_writes().len(), 20);
    world.store.put(&secret("1"), &json!({"data": {"key": "changed"}}));
    world.store.put(&secret("2"), &json!({"data": {"added": "by hand"}}));
    world.restart();
    world.deliver_all();

    let wanted = world.controller_mut().secrets_to_list().unwrap();
    let own = world.store.list(&wanted.kind).filter_map(|it| wanted.held(it));
    let objects = Vec::from_iter(own.map(|it| summarize_secret(&Kind::SECRET, &it)));
    assert!(objects.iter().all(|summary| !summary.body().contains("wanted")));
    world.guest.calls.clear();
    world.work_blind();
    assert!(world.guest.calls.is_empty(), "it waits for the list");

    // This one changes after the list.
    world.store.put(&secret("3"), &json!({"data": {"key": "changed"}}));
    let mut summaries = Table::default();
    summaries.apply(Event::Reset { objects, revision: 0 });
    world.controller_mut().set_secret_summaries(summaries);
    world.settle().unwrap();
    assert_eq!(world.fetches, ["1", "2", "3"].map(secret));
    assert!(world.store.list(&Kind::SECRET).all(|it| it.value()["data"] == json!({"key": "wanted"})));
    assert!(world.controller_mut().secrets_to_list().is_none());
}

#[test]
fn a_narrowing_that_cannot_hold_is_refused_with_its_entry() {
    for (access, cause) in [
        (maps().labels("a b"), "`labels`: `a b` is not a label selector term"),
        (maps().fields(["spec"]), r#"`fields` has "spec", which is no JSON pointer"#),
        (Access::watch(&Kind::POD).on_demand(), "`watch` can't go with `onDemand`"),
        (maps().on_demand().fields(["/data"]), "`fields` is not for Secrets or with `onDemand`"),
        (Access::read(&Kind::SECRET).fields(["/data"]), "`fields` is not for Secrets"),
        (maps().label_keys(["a"]), "`labelKeys` needs `onDemand`"),
        (maps().on_demand().label_keys(["a=b"]), "`labelKeys` must be"),
        (Access::read(&Kind::KEY).on_demand(), "only for the source `kubernetes`"),
        (Access::read(&Kind::api("Job")).labels("a"), "not for the sources `api` and `opened`"),
    ] {
        let error = Rights::new(&description([access]), &Grant::default()).unwrap_err().to_string();
        assert!(error.contains("objects[1]: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_relist_keeps_the_copy_of_each_object_that_has_not_changed() {
    let object = |name: &str, version: &str| {
        Object::new(json!({"metadata": {"name": name, "resourceVersion": version}})).unwrap()
    };
    let mut table = Table::default();
    table.apply(Event::Reset {
        objects: vec![object("same", "1"), object("gone", "1"), object("new", "1")],
        revision: 1,
    });
    let (before, same) = (table.clone(), table.shared(object("same", "1")));
    assert!(std::ptr::eq(same.body(), table.get(same.name()).unwrap().body()));

    table.apply(Event::Reset { objects: vec![object("same", "1"), object("new", "2")], revision: 2 });
    assert!(std::ptr::eq(same.body(), table.get(same.name()).unwrap().body()));
    let gone = Event::Delete { name: object("gone", "1").name().clone(), revision: 2 };
    assert_eq!(before.event_to(&table), Event::Together(vec![gone, Event::Put(object("new", "2"))]));
}
