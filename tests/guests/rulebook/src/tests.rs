//! The engine's own controller, as it follows a plugin's stored policies.

use std::time::{Duration, SystemTime};

use reeve_core::{Event, Readiness};
use reeve_sdk::{prelude::*, testing::World};

use super::Rulebook;

const WIDGET: Kind = Kind::kubernetes("example.com", "Widget");

reeve_sdk::fixture!(Fixture(Rulebook));

fn policy(name: &str) -> ObjectRef {
    Kind::CONFIG_MAP.at("default", format!("policy-{name}"))
}

impl Fixture {
    fn new() -> Self {
        Self(World::new(json!({})))
    }

    /// It may read its policies, and has these rules beside that.
    fn granted(rules: Value, crds: &[&str]) -> Self {
        let own = ["kubernetes", "files"].map(|it| json!({"source": it, "kinds": ["ConfigMap"], "verbs": ["read"]}));
        let objects: Vec<_> = own.iter().chain(rules.as_array().unwrap()).collect();
        Self(World::granted(json!({}), json!({"objects": objects, "crds": crds})))
    }

    fn store(&mut self, name: &str, data: Value) -> &mut Self {
        self.put(&policy(name), json!({"data": data})).settle();
        self
    }

    fn rule(&self, target: ObjectRef, host: &str) -> Result<Ruling, String> {
        let object = json!({"metadata": {"labels": {"host": host}}, "data": {"key": "c2VjcmV0LXZhbHVl"}});
        self.admit(&Review::create(target, &object), SystemTime::UNIX_EPOCH)
    }

    /// Each result as `POLICY OUTCOME MESSAGE`.
    fn results(&self, kind: &Kind, name: &str) -> Vec<String> {
        let results = self.rule(kind.at("shop", name), "a.example").unwrap().results.into_iter();
        results.map(|it| format!("{} {:?} {}", it.policy, it.outcome, it.message).trim_end().to_owned()).collect()
    }

    fn resources(&self) -> Vec<String> {
        self.admits().into_iter().flat_map(|rule| rule.resources).collect()
    }

    fn watched(&mut self) -> Vec<String> {
        let rights = self.simulation().controller().rights();
        let live = rights.collections().enumerate().filter(|(table, _)| !rights.is_retired(*table));
        live.skip(2).map(|(_, collection)| collection.kind.to_string()).collect()
    }
}

#[test]
fn rules_come_and_go_with_the_policies_and_results_make_the_verdict() {
    let mut world = Fixture::new();
    world.settle();
    assert_eq!(world.resources(), [""; 0]);
    for does in ["audit", "deny", "pass", "warn"] {
        world.store(does, json!({"kind": "Deployment.apps", "does": does}));
    }
    assert_eq!(world.resources(), ["deployments"]);
    let ruling = world.rule(Kind::parse("kubernetes", "Deployment.apps").at("shop", "web"), "").unwrap();
    assert_eq!((ruling.results.len(), ruling.denial.clone()), (4, None));
    assert_eq!(ruling.refusal().as_deref(), Some("deny: as ordered"));
    assert_eq!(ruling.all_warnings(), ["warn: as ordered"]);
    for does in ["audit", "deny", "pass", "warn"] {
        world.delete(&policy(does)).settle();
    }
    assert_eq!(world.resources(), [""; 0]);
}

#[test]
fn a_kind_is_observed_for_as_long_as_a_policy_needs_it() {
    let mut world = Fixture::new();
    world.put(&WIDGET.named("web"), json!({}));
    for _ in 0..2 {
        world.store("template", json!({"kind": "Pod", "watches": "Widget.example.com"}));
        assert_eq!(world.watched(), ["Widget.example.com"]);
        assert_eq!(world.results(&Kind::SERVICE, "web"), ["web Fail as ordered"]);
        assert!(world.resources().contains(&"services".into()), "the added kind's objects add rules in turn");
        world.delete(&policy("template")).settle();
        assert_eq!((world.watched(), world.results(&Kind::SERVICE, "web")), (Vec::new(), Vec::new()));
    }
}

#[test]
fn no_decision_is_made_between_a_change_of_the_policies_and_its_preparation() {
    let mut world = Fixture::new();
    world.put(&WIDGET.named("web"), json!({})).settle();
    world.put(&policy("template"), json!({"data": {"kind": "Pod", "watches": "Widget.example.com"}}));
    world.simulation().deliver_all();
    while world.simulation().step() {}
    // The new kind has yet to be listed. The last snapshot would serve, so the replica stays in service.
    let controller = world.simulation().controller();
    assert!(!controller.is_indexed() && !controller.lags_only_in_namespaces());
    assert_eq!(controller.readiness_to_decide(), controller.readiness());
    assert_eq!(world.rule(Kind::SERVICE.at("shop", "web"), ""), Err("it is loading its policies".into()));
    world.settle();
    assert_eq!(world.results(&Kind::SERVICE, "web"), ["web Fail as ordered"]);
}

#[test]
fn policies_follow_a_namespace_that_lags_but_never_meet_a_part_of_a_new_kind() {
    let mut world = Fixture::new();
    let change_widgets = |world: &mut Fixture, spec: u32| {
        (0..10).for_each(|name| _ = world.put(&WIDGET.at("busy", name.to_string()), json!({"spec": spec})));
    };
    // How many objects had yet to be observed when a snapshot could first go out.
    let backlog = |world: &mut Fixture| loop {
        let engine = world.simulation();
        engine.deliver_all();
        engine.step();
        engine.pass_time(Duration::from_secs(1));
        if engine.controller().lags_only_in_namespaces() {
            return engine.controller().progress().pending;
        }
    };
    change_widgets(&mut world, 0);
    world.settle().put(&WIDGET.named("first"), json!({}));
    let in_no_namespace = Kind::CONFIG_MAP.in_source("files").named("policy-a");
    world.put(&in_no_namespace, json!({"data": {"kind": "Pod", "watches": "Widget.example.com"}}));
    assert_eq!(backlog(&mut world), 0);
    change_widgets(&mut world, 1);
    world.put(&in_no_namespace, json!({"data": {"does": "deny"}}));
    assert!(backlog(&mut world) > 0);
    assert_eq!(world.results(&Kind::POD, "web"), ["a Fail as ordered"]);
}

#[test]
fn an_added_kind_that_cannot_be_listed_fails_only_its_readers_unless_the_index_needs_it() {
    for (does, watches) in [("unique", None), ("unique-by-index", None), ("pass", Some("Widget.example.com"))] {
        let mut world = Fixture::new();
        world.store("b", json!({"kind": "Widget.example.com"}));
        world.put(&policy("a"), json!({"data": {"kind": "Widget.example.com", "does": does, "watches": watches}}));
        world.simulation().deliver_all();
        while world.simulation().step() {}
        world.simulation().announce(2, Event::Lost("forbidden".into()));
        world.simulation().settle().unwrap();
        assert_eq!(world.problems(), ["its policies need Widget.example.com, which is unavailable: forbidden"]);
        let controller = world.simulation().controller();
        assert_eq!((controller.readiness_to_decide(), controller.is_indexed()), (Readiness::Ready, watches.is_none()));
        if watches.is_none() {
            assert_eq!(world.results(&WIDGET, "web"), ["a Error a source that it reads is unavailable", "b Pass"]);
        }
    }
}

#[test]
fn an_edit_takes_effect_while_a_lazy_kind_has_yet_to_be_listed_but_a_start_waits_for_it() {
    let mut world = Fixture::new();
    world.put(&WIDGET.named("web"), json!({}));
    world.store("a", json!({"kind": "Pod"}));
    let is_indexed_without_widgets = |world: &mut Fixture| {
        (0..2).for_each(|table| world.simulation().deliver(table, usize::MAX));
        while world.simulation().step() {}
        world.simulation().controller().is_indexed()
    };
    world.put(&policy("a"), json!({"data": {"watchesLazily": "Widget.example.com"}}));
    for (does, result) in [("deny", "a Fail as ordered"), ("pass", "a Pass")] {
        world.put(&policy("a"), json!({"data": {"does": does}}));
        assert!(is_indexed_without_widgets(&mut world));
        assert_eq!(world.results(&Kind::POD, "web"), [result]);
        world.simulation().announce(2, Event::Lost("too many requests".into()));
    }
    assert_eq!(world.problems(), ["its policies need Widget.example.com, which is unavailable: too many requests"]);
    world.simulation().relist(2);
    world.settle();
    assert_eq!(world.resources().iter().filter(|resource| *resource == "services").count(), 1);

    world.simulation().restart();
    assert!(!is_indexed_without_widgets(&mut world));
}

#[test]
fn what_lies_outside_the_grant_is_named_and_fails_only_the_policy_that_needs_it() {
    let mut world = Fixture::granted(json!([]), &[]);
    world.store("a", json!({"kind": "Widget.example.com", "does": "unique"}));
    world.store("b", json!({"kind": "Widget.example.com"}));
    assert_eq!(world.problems(), ["its policies need a grant to read Widget.example.com"]);
    assert_eq!(world.watched(), [""; 0]);
    let denied = "a Error the plugin needs a grant to read Widget.example.com";
    assert_eq!(world.results(&WIDGET, "web"), [denied, "b Pass"]);
    world.delete(&policy("a")).settle();
    assert_eq!(world.problems(), [""; 0]);
}

#[test]
fn a_wildcard_in_the_grant_covers_its_own_group_and_verbs_alone() {
    let rules = json!([{"kinds": ["*.example.com"], "verbs": ["read", "mutate"], "namespaces": ["shop"]}]);
    let mut world = Fixture::granted(rules, &[]);
    world.store("a", json!({"kind": "*", "does": "label", "watches": "Widget.example.com"}));
    world.store("b", json!({"kind": "Pod", "watches": "Widget.other.example", "generates": "Widget.example.com"}));
    let needs = ["apply Widget.example.com", "read Widget.other.example"];
    assert_eq!(world.problems()[..2], needs.map(|need| format!("its policies need a grant to {need}")));
    assert_eq!(world.rule(WIDGET.at("shop", "web"), "").unwrap().patch.len(), 1);
    assert!(world.rule(Kind::SERVICE.at("shop", "web"), "").unwrap_err().contains("mutate Service"));
    let rights = world.simulation().controller().rights();
    assert!(rights.may_mutate(&WIDGET.at("shop", "web")) && !rights.may_mutate(&WIDGET.at("other", "web")));
}

#[test]
fn a_group_of_crds_in_the_grant_covers_only_the_crds_of_that_group() {
    let mut world = Fixture::granted(json!([]), &["*.example.com"]);
    world.store("a", json!({"kind": "Pod", "generates": Kind::CRD.qualified()}));
    let rights = world.simulation().controller().rights();
    let may_apply = |name: &str| rights.allow(Right::Apply, &Kind::CRD.named(name));
    assert_eq!(["widgets.example.com", "widgets.sub.example.com", "a"].map(may_apply), [true, false, false]);
    assert!(!rights.allow(Right::Delete, &Kind::CRD.named("widgets.example.com")));

    world.store("b", json!({"kind": Kind::CRD.qualified(), "does": "unique"}));
    assert_eq!(world.problems()[0], format!("its policies need a grant to read {}", Kind::CRD));
    assert!(world.results(&Kind::CRD, "web")[0].starts_with("b Error"));
}

#[test]
fn objects_of_an_added_kind_outlive_a_restart_and_go_with_their_policy() {
    let mut world = Fixture::new();
    world.store("a", json!({"kind": "Pod", "generates": "Widget.example.com"}));
    assert_eq!(world.written(), [WIDGET.at("default", "a")]);
    assert_eq!(world.restart().settle().written(), []);
    world.delete(&policy("a")).settle();
    assert_eq!(world.list(&WIDGET), [Value::Null; 0]);
}

#[test]
fn a_policy_that_panics_or_ignores_a_failed_read_fails_alone_as_it_says() {
    let mut world = Fixture::new();
    world.store("a", json!({"kind": "Service", "does": "trap", "onFailure": "audit"}));
    world.store("b", json!({"kind": "Service", "does": "shrug", "onFailure": "warn"}));
    world.store("c", json!({"kind": "Service", "does": "label"}));
    let ruling = world.rule(Kind::SERVICE.at("shop", "web"), "").unwrap();
    assert_eq!((ruling.refuses(), ruling.results.len(), ruling.patch.len()), (false, 2, 1));
    assert_eq!(ruling.all_warnings(), ["b: the plugin's description does not ask to read Secret"]);
}

#[test]
fn an_instance_is_prepared_again_only_for_what_it_read() {
    let mut world = Fixture::new();
    world.store("a", json!({"kind": "Service", "does": "count"})).store("b", json!({"kind": "Pod"}));
    let generation = |world: &mut Fixture| world.simulation().controller().snapshot().policy_generation();
    let first = generation(&mut world);
    world.put(&policy("b"), json!({"status": {"violations": 1}})).settle();
    assert_eq!(generation(&mut world), first);
    world.store("b", json!({"does": "deny"}));
    assert_ne!(generation(&mut world), first);
    assert_eq!(world.results(&Kind::SERVICE, "web"), ["a Fail compiled 3"]);
}

#[test]
fn inventory_is_never_stale_and_outdates_no_other_verdict_and_a_request_parses_little_of_it() {
    let mut world = Fixture::new();
    for number in 0..1000 {
        world.put(&WIDGET.at("many", number.to_string()), json!({}));
    }
    world.store("a", json!({"kind": "Widget.example.com", "does": "unique"}));
    let first = world.simulation().controller().snapshot().policy_generation();
    assert_eq!(world.results(&WIDGET, "web"), ["a Pass"]);

    let (owner, host) = (WIDGET.at("other", "owner"), json!({"metadata": {"labels": {"host": "a.example"}}}));
    world.put(&owner, host).settle();
    assert_eq!(world.results(&WIDGET, "web"), [format!("a Fail {owner} has it; parsed 1")]);
    for number in 0..1000 {
        world.put(&WIDGET.at("many", number.to_string()), json!({"spec": 1}));
    }
    world.settle();
    assert_eq!(world.results(&WIDGET, "web"), [format!("a Fail {owner} has it; parsed 0")]);
    world.delete(&owner).settle();
    assert_eq!(world.results(&WIDGET, "web"), ["a Pass"]);
    assert_eq!(world.simulation().controller().snapshot().policy_generation(), first);
}

#[test]
fn a_broken_edit_leaves_the_last_good_version_in_force_across_a_restart() {
    let mut world = Fixture::new();
    world.store("a", json!({"kind": "Service", "does": "deny"}));
    world.store("a", json!({"kind": "Pod", "does": "gibberish"}));
    let problem = format!("{}: does: it makes no sense", policy("a"));
    for _ in 0..2 {
        assert_eq!(world.problems(), [format!("{problem}; its last good version stays in force")]);
        assert_eq!(world.results(&Kind::SERVICE, "web"), ["a Fail as ordered"]);
        world.restart().settle();
    }

    // Another object of its name inherits nothing, even if the engine missed the deletion.
    world.restart().delete(&policy("a"));
    world.store("a", json!({"kind": "Pod", "does": "gibberish"}));
    assert_eq!(world.problems(), [problem]);
    assert_eq!(world.results(&Kind::POD, "web"), ["a Error it does not compile"]);
    world.store("a", json!({"does": "complain"}));
    assert_eq!(world.problems(), [format!("{}: as ordered", policy("a"))]);

    world.restart().delete(&policy("a")).settle();
    assert_eq!(world.simulation().controller().last_good_policies().count(), 0);
}

#[test]
fn a_hook_that_fails_leaves_the_earlier_policies_in_force_and_with_none_admits_nothing() {
    for hook in ["extend", "prepare"] {
        let mut world = Fixture::new();
        world.store("a", json!({"kind": "Service", "does": "deny"}));
        world.store("b", json!({"kind": "Pod", "does": format!("break-{hook}")}));
        let failed = format!("`{hook}` failed: as ordered in `{hook}`");
        assert_eq!(world.problems(), [format!("{failed}; what it made of the earlier policies stays in force")]);
        assert_eq!(world.results(&Kind::SERVICE, "web"), ["a Fail as ordered"]);

        world.restart().settle();
        assert_eq!(world.problems(), [failed]);
        let unloaded = "it can't load its policies, and `reeve status` says why";
        assert_eq!(world.rule(Kind::SERVICE.at("shop", "web"), ""), Err(unloaded.into()));
        world.delete(&policy("b")).settle();
        assert_eq!((world.problems().len(), world.results(&Kind::SERVICE, "web").len()), (0, 1));
    }
}

#[test]
fn the_earlier_policies_keep_their_rules_for_as_long_as_prepare_fails() {
    let mut world = Fixture::new();
    world.store("a", json!({"kind": "ConfigMap", "does": "deny"}));
    world.store("a", json!({"kind": "Secret", "does": "break-prepare"}));
    assert_eq!(world.resources(), ["configmaps", "secrets"]);
    assert_eq!(world.results(&Kind::CONFIG_MAP, "web"), ["a Fail as ordered"]);
    world.store("a", json!({"does": "deny"}));
    assert_eq!(world.resources(), ["secrets"]);
}

#[test]
fn a_result_never_shows_a_secret_value() {
    let mut world = Fixture::new();
    world.store("a", json!({"kind": "Secret", "does": "quote"}));
    assert!(world.simulation().controller().rights().allow(Right::Reveal, &Kind::SECRET.at("shop", "db")));
    assert_eq!(world.results(&Kind::SECRET, "db"), [r#"a Fail {"key":"***"}"#]);
    let results = format!("{:?}", world.rule(Kind::SECRET.at("shop", "db"), "").unwrap().results);
    assert_eq!(results.matches("***").count(), 6, "{results}");
}
