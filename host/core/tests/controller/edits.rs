//! Stored policies that own objects: what an edit may delete unasked, and what stays when a part of one goes.

use reeve_contract::{Answer, Detail, Filter, Host, Kind, Unit, Work};
use reeve_core::{DeletionLimits, Hold};
use serde_json::{Value, json};

use crate::scripted::{JOB, Looking, NONE, Scripted, World, apply, map, spec, world};

/// A policy has a child for its rule, which has one for each Namespace from `spec.from` on. Each applies a ConfigMap.
fn policy(host: &dyn Host, work: &Work) -> Result<Answer, String> {
    let (spec, mut answer) = (spec(work), Answer::complete());
    match work.parents.len() {
        0 if spec["hasNoRule"] == true => {}
        0 => answer.children.push(Unit::with("rule", &spec).unwrap()),
        1 => {
            let all = host.list(&Kind::NAMESPACE, &Filter::default(), Detail::Metadata).map_err(|e| e.to_string())?;
            let names = all.into_iter().map(|it| it.reference.name);
            let payload = json!({"orphanWith": spec["orphanWith"], "failsFrom": spec["failsFrom"]});
            let names = names.filter(|name| name.as_str() >= spec["from"].as_str().unwrap_or_default());
            answer.children = names.map(|name| Unit::with(name, &payload).unwrap()).collect();
        }
        _ if spec["failsFrom"].as_str().is_some_and(|from| *work.unit.key >= *from) => return Err("no".into()),
        _ => {
            let mut action = apply(map(&format!("{}-{}", work.parents[0], work.unit.key)));
            action.options.orphan_with = serde_json::from_value(spec["orphanWith"].clone()).unwrap();
            answer.push(action);
        }
    }
    Ok(answer)
}

fn namespace(number: usize) -> reeve_contract::ObjectRef {
    Kind::NAMESPACE.named(format!("n{number:02}"))
}

/// The policy `a` has applied this many objects.
fn owning(count: usize, spec: Value) -> World {
    let mut world = world(policy);
    restart(&mut world);
    (0..count).for_each(|number| world.store.put(&namespace(number), &json!({})));
    world.store.put(&JOB.named("a"), &json!({"isPolicy": true, "spec": spec}));
    assert_eq!(world.settled_writes().len(), count);
    world
}

fn restart(world: &mut World) {
    world.restart();
    world.controller_mut().guard("1", Some("1"), DeletionLimits::default());
}

/// How many writes it takes to settle, and how many deletions are then held.
fn outcome(world: &mut World) -> (usize, usize) {
    (world.settled_writes().len(), world.controller().hold().map_or(0, |hold| hold.deletions))
}

fn release(world: &mut World) {
    let id = world.controller().hold().unwrap().id.clone();
    assert!(world.controller_mut().release(&id));
}

#[test]
fn an_edit_deletes_what_is_within_the_limits_and_none_of_what_is_not() {
    for (owned, from, expected) in
        [(30, "n10", (10, 0)), (30, "n11", (0, 11)), (8, "n04", (4, 0)), (8, "n05", (0, 5)), (2, "z", (2, 0))]
    {
        let mut world = owning(owned, json!({}));
        world.set_job("a", json!({"from": from}));
        assert_eq!(outcome(&mut world), expected, "from {from} of {owned}");
        let warnings = world.warnings.iter().filter(|warning| warning.contains("deletion guard"));
        assert_eq!(warnings.count(), usize::from(expected.1 > 0));
    }
}

#[test]
fn a_hold_outlasts_restarts_and_further_edits_and_ends_with_a_rollback_or_a_release() {
    let mut world = owning(20, json!({}));
    world.set_job("a", json!({"from": "z"}));
    assert_eq!(outcome(&mut world), (0, 20));
    restart(&mut world);
    assert_eq!(outcome(&mut world), (0, 20));
    world.set_job("a", json!({"hasNoRule": true}));
    assert_eq!(outcome(&mut world), (0, 20));
    let lingers = world.controller_mut().explain(&map("a-n00")).remove(0).lingers;
    assert_eq!(lingers.as_deref(), Some("the deletion guard holds its deletion"));

    world.set_job("a", json!({"from": null, "hasNoRule": null}));
    assert_eq!(outcome(&mut world), (0, 0));
    world.set_job("a", json!({"from": "n15"}));
    assert_eq!(outcome(&mut world), (0, 15));
    release(&mut world);
    assert_eq!(outcome(&mut world), (15, 0));
}

#[test]
fn what_goes_for_another_reason_is_not_held_even_after_an_edit_that_rewrote_no_mark() {
    let mut world = owning(20, json!({}));
    world.set_job("a", json!({"comment": "new"}));
    assert_eq!(outcome(&mut world), (0, 0));
    (0..15).for_each(|number| world.store.delete(&namespace(number)));
    assert_eq!(outcome(&mut world), (15, 0));
    world.store.delete(&JOB.named("a"));
    assert_eq!(outcome(&mut world), (5, 0));
}

#[test]
fn objects_of_failing_units_stay_in_the_count_and_a_release_does_not_cover_them() {
    let mut world = owning(20, json!({}));
    world.set_job("a", json!({"from": "n02", "failsFrom": "n02"}));
    assert_eq!(outcome(&mut world), (0, 2));
    release(&mut world);
    assert_eq!(outcome(&mut world), (2, 0));
    world.set_job("a", json!({"from": "z"}));
    assert_eq!(outcome(&mut world), (0, 18));
}

#[test]
fn one_policys_hold_delays_no_deletion_of_another() {
    let mut world = owning(20, json!({}));
    world.store.put(&JOB.named("b"), &json!({"isPolicy": true, "spec": {}}));
    world.set_job("a", json!({"from": "z"}));
    assert_eq!(outcome(&mut world), (20, 20));
    world.set_job("b", json!({"from": "n01"}));
    assert_eq!(world.settled_writes(), ["delete b-n00"]);
    world.store.delete(&JOB.named("a"));
    assert_eq!(outcome(&mut world), (20, 0));
}

#[test]
fn orphan_with_prunes_while_that_unit_exists_and_not_once_it_has_gone() {
    let mut world = owning(4, json!({"orphanWith": 1}));
    world.store.delete(&namespace(0));
    assert_eq!(world.settled_writes(), ["delete a-n00"]);
    world.set_job("a", json!({"hasNoRule": true}));
    assert_eq!(outcome(&mut world), (0, 0));
    world.store.delete(&JOB.named("a"));
    assert_eq!(outcome(&mut world), (0, 0));
    world.restart();
    world.controller_mut().guard("2", Some("1"), DeletionLimits::default());
    assert_eq!(outcome(&mut world), (0, 0));
    assert!(!world.controller().is_guarded());
    assert!(world.controller_mut().explain(&map("a-n01")).remove(0).lingers.unwrap().contains("orphanWith"));
}

#[test]
fn orphan_with_must_name_a_parent() {
    let mut world = owning(1, json!({}));
    world.set_job("a", json!({"orphanWith": 2}));
    assert_eq!(world.settled_writes(), NONE);
    assert!(world.problems().contains("`orphanWith` must be a position"), "{}", world.problems());
}

/// Each hold, as the name of its policy and the number of its deletions.
fn holds(world: &mut World) -> Vec<String> {
    world.settle().unwrap();
    let each = world.controller().hold().into_iter().flat_map(Hold::each);
    each.map(|it| format!("{} {}", it.policy.as_ref().map_or("-", |policy| &policy.name), it.deletions)).collect()
}

fn id_of(world: &World, position: usize) -> String {
    world.controller().hold().unwrap().each()[position].id.clone()
}

/// Beside `a`, a tenant's policy `t` has applied as many.
fn with_a_tenant(count: usize) -> World {
    let mut world = owning(count, json!({}));
    set_tenants(&mut world, json!({}));
    assert_eq!(outcome(&mut world), (count, 0));
    world
}

fn set_tenants(world: &mut World, spec: Value) {
    world.store.put(&JOB.at("shop", "t"), &json!({"isPolicy": true, "spec": spec}));
}

fn upgrade(world: &mut World) {
    world.restart();
    world.controller_mut().guard("2", Some("1"), DeletionLimits::default());
}

#[test]
fn each_policy_has_a_hold_that_no_other_policy_voids_or_releases() {
    for is_upgraded in [false, true] {
        let mut world = with_a_tenant(20);
        if is_upgraded {
            upgrade(&mut world);
        }
        world.set_job("a", json!({"from": "z"}));
        assert_eq!(holds(&mut world), ["a 20"]);
        let shown = id_of(&world, 0);
        set_tenants(&mut world, json!({"from": "n15"}));
        assert_eq!(holds(&mut world), ["a 20", "t 15"]);
        let (both, objects) = world.controller_mut().held().unwrap();
        assert_eq!((both.deletions, &*objects[19].name, &*objects[20].name), (35, "a-n19", "t-n00"));
        assert_eq!(world.warnings.iter().filter(|warning| warning.contains("deletion guard")).count(), 2);

        assert!(world.controller_mut().release(&shown));
        assert_eq!((outcome(&mut world), holds(&mut world)), ((20, 15), vec!["t 15".to_owned()]));
        assert!(!world.controller_mut().release(&shown) && !world.controller_mut().release(&both.id));
    }
}

#[test]
fn the_id_of_several_holds_releases_them_all() {
    let mut world = with_a_tenant(20);
    world.set_job("a", json!({"from": "z"}));
    set_tenants(&mut world, json!({"from": "z"}));
    assert_eq!(outcome(&mut world), (0, 40));
    release(&mut world);
    assert_eq!(outcome(&mut world), (40, 0));
}

#[test]
fn under_a_new_version_a_tenants_policy_holds_only_its_own_deletions() {
    for (tenants, expected) in [(json!({"from": "z"}), &["t 20"][..]), (json!({"failsFrom": "n00"}), &[])] {
        let mut world = with_a_tenant(20);
        upgrade(&mut world);
        set_tenants(&mut world, tenants);
        world.set_job("a", json!({"from": "n01"}));
        assert_eq!(world.settled_writes(), ["delete a-n00"]);
        assert_eq!(holds(&mut world), expected);
        assert!(world.controller().is_guarded());
    }
}

#[test]
fn a_new_version_that_drops_the_objects_of_several_policies_is_released_for_each() {
    let mut world = with_a_tenant(4);
    world.guest = Scripted::new(|_, _| Ok(Answer::complete()));
    upgrade(&mut world);
    assert_eq!(holds(&mut world), ["a 4", "t 4"]);
    for (position, left) in [(1, 4), (0, 0)] {
        let id = id_of(&world, position);
        assert!(world.controller_mut().release(&id));
        assert_eq!(outcome(&mut world), (4, left));
    }
    assert!(!world.controller().is_guarded());
}

#[test]
fn a_new_version_may_not_empty_even_a_small_namespaced_policy() {
    let mut world = with_a_tenant(1);
    world.guest = Scripted::new(|_, _| Ok(Answer::complete()));
    upgrade(&mut world);
    assert_eq!(world.settled_writes(), ["delete a-n00"]);
    assert_eq!(holds(&mut world), ["t 1"]);
}
