//! A plugin gets only what it both asked for and was granted.

use std::{cell::RefCell, rc::Rc};

use reeve_contract::{Access, Action, Answer, Description, Detail, Filter, Host, Kind, ReadError, Right};
use reeve_core::{Grant, GrantError, Rights, RightsError, simulation::Simulation};
use serde_json::{Value, json};

use crate::scripted::{JOB, Looking, NONE, Scripted, World, apply, description, map, owner};

fn grant(rules: Value) -> Grant {
    serde_json::from_value(json!({"objects": rules})).unwrap()
}

/// The rights of a plugin that watches Jobs and has this access too, under one rule for it.
fn rights(access: Access, rule: Value) -> Rights {
    Rights::new(&description([access]), &grant(json!([{"kinds": [JOB.qualified()], "verbs": ["read"]}, rule]))).unwrap()
}

/// What a call finds in a world with a ConfigMap `a` in each of two namespaces, and three keys.
fn read<T: 'static>(rights: &Rights, read: impl Fn(&dyn Host) -> T + 'static) -> T {
    let found = Rc::new(RefCell::new(None));
    let slot = found.clone();
    let script = Scripted::new(move |host, _| {
        slot.replace(Some(read(host)));
        Ok(Answer::complete())
    });
    let mut world = Simulation::new(owner(), rights.clone(), script);
    let keys = ["/app/a", "/app/sub/b", "/other/c"].map(|key| Kind::KEY.named(key));
    [map("a"), Kind::CONFIG_MAP.at("other", "a")]
        .iter()
        .chain(&keys)
        .for_each(|target| world.store.put(target, &json!({})));
    world.set_job("job", json!({}));
    world.settle().unwrap();
    found.take().unwrap()
}

fn list(rights: &Rights, kind: Kind, filter: Filter) -> Result<Vec<String>, ReadError> {
    let found = read(rights, move |host| host.list(&kind, &filter, Detail::Whole))?;
    Ok(found.iter().map(|object| object.reference.to_string()).collect())
}

fn acting(rights: Rights, action: Action) -> World {
    let mut world =
        Simulation::new(owner(), rights, Scripted::new(move |_, _| Ok(Answer::complete().action(action.clone()))));
    world.set_job("job", json!({}));
    world
}

#[test]
fn with_no_grant_a_plugin_may_read_the_built_in_list_and_nothing_else() {
    let allowed = |access| Rights::new(&Description::new("1").uses(access), &Grant::default()).is_ok();
    for kind in ["Namespace", "Pod", "Service", "Deployment.apps", "Role.rbac.authorization.k8s.io"] {
        let kind = Kind::parse("kubernetes", kind);
        assert!(allowed(Access::watch(&kind)), "{kind}");
        assert!(!allowed(Access::watch(&kind.in_source("another-cluster"))), "{kind}");
        assert!(!allowed(Access::to(&kind, [Right::Patch])), "{kind}");
    }
    for kind in [Kind::SECRET, Kind::CONFIG_MAP, Kind::KEY, Kind::kubernetes("example.com", "Pod")] {
        assert!(!allowed(Access::read(&kind)), "{kind}");
    }
}

#[test]
fn what_is_missing_is_named_and_granting_just_that_is_enough() {
    let description = Description::new("1")
        .uses(Access::read(&Kind::SECRET).and([Right::Apply]).namespaces(["shop"]))
        .crd(json!({"metadata": {"name": "jobs.example.com"}}));
    let mut grant = grant(json!([{"kinds": ["Secret"], "verbs": ["read"]}]));
    let error = Rights::new(&description, &grant).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"it needs a grant to apply Secret in the namespaces ["shop"]; install the CRD jobs.example.com"#
    );
    let RightsError::Missing(missing) = error else { panic!("{error}") };
    grant.extend(*missing);
    assert!(Rights::new(&description, &grant).is_ok());
}

#[test]
fn a_grant_of_some_namespaces_narrows_gets_lists_and_watches() {
    let rule = json!({"kinds": ["ConfigMap"], "verbs": ["read"], "namespaces": ["default"]});
    let rights = rights(Access::watch(&Kind::CONFIG_MAP), rule);
    let get = |namespace| read(&rights, move |host| host.get(&Kind::CONFIG_MAP.at(namespace, "a"), Detail::Whole));
    assert!(matches!((get("default"), get("other")), (Ok(Some(_)), Err(ReadError::Denied(_)))));
    assert_eq!(list(&rights, Kind::CONFIG_MAP, Filter::default()).unwrap(), ["ConfigMap default/a"]);
    let elsewhere = Filter { namespace: "other".into(), ..Filter::default() };
    assert!(matches!(list(&rights, Kind::CONFIG_MAP, elsewhere), Err(ReadError::Denied(_))));

    let mut world = Simulation::new(owner(), rights, Scripted::new(|_, _| Ok(Answer::complete())));
    [map("a"), Kind::CONFIG_MAP.at("other", "b")].iter().for_each(|target| world.store.put(target, &json!({})));
    world.settle().unwrap();
    assert_eq!(world.guest.observed, [world.body(&map("a"))]);
}

#[test]
fn keys_are_confined_to_the_granted_prefixes_and_overlapping_ones_show_a_key_once() {
    let rule = json!({"source": "etcd", "kinds": ["Key"], "verbs": ["read"], "prefixes": ["/app/sub/", "/app/"]});
    let rights = rights(Access::read(&Kind::KEY), rule);
    assert_eq!(list(&rights, Kind::KEY, Filter::default()).unwrap(), ["etcd:Key /app/a", "etcd:Key /app/sub/b"]);
    let outside = read(&rights, |host| host.get(&Kind::KEY.named("/other/c"), Detail::Whole));
    assert!(matches!(outside, Err(ReadError::Denied(_))));
}

#[test]
fn a_right_that_is_granted_but_was_not_asked_for_is_not_had() {
    let generous = json!({"kinds": ["ConfigMap"], "verbs": ["read", "apply", "adopt", "delete"]});
    let rights = rights(Access::to(&Kind::CONFIG_MAP, [Right::Apply]).namespaces(["default"]), generous);
    assert!(matches!(read(&rights, |host| host.get(&map("a"), Detail::Whole)), Err(ReadError::Denied(_))));
    for (action, reason) in [
        (Action::delete(map("a")), "does not ask to delete ConfigMap"),
        (apply(map("a")).adopt(), "does not ask to adopt ConfigMap"),
        (apply(Kind::CONFIG_MAP.at("other", "b")), "not granted `apply` on ConfigMap other/b"),
    ] {
        let mut world = acting(rights.clone(), action);
        world.store.put(&map("a"), &json!({}));
        assert_eq!(world.settled_writes(), NONE);
        assert!(world.problems().contains(reason), "{}", world.problems());
    }
}

#[test]
fn what_a_narrowed_grant_no_longer_covers_is_neither_written_nor_pruned() {
    let within = |namespace| {
        let rule = json!({"kinds": ["ConfigMap"], "verbs": ["apply"], "namespaces": [namespace]});
        acting(rights(Access::to(&Kind::CONFIG_MAP, [Right::Apply]), rule), apply(map("a")))
    };
    let (mut before, mut after) = (within("default"), within("other"));
    assert_eq!(before.settled_writes(), ["apply a"]);
    after.store = before.store;
    assert_eq!(after.settled_writes(), NONE);
    assert!(after.problems().contains("not granted `apply`"), "{}", after.problems());
    after.store.delete(&JOB.named("job"));
    assert_eq!(after.settled_writes(), NONE);
}

#[test]
fn no_grant_may_reach_reeves_own_keys_or_an_api_servers() {
    let check = |prefixes: Value| {
        grant(json!([{"source": "any", "kinds": ["Key"], "verbs": ["read"], "prefixes": prefixes}]))
            .check(&["/reeve/".into()])
    };
    for prefix in ["", "/", "/re", "/reeve", "/reeve/", "/reeve/marks/", "/registry/", "/registry/secrets/"] {
        assert!(matches!(check(json!(["/app/", prefix])), Err(GrantError::Reserved { .. })), "{prefix}");
    }
    assert_eq!(check(Value::Null), Err(GrantError::NoPrefixes(0)));
    assert_eq!(check(json!(["/app/", "/reeve-apps/"])), Ok(()));
}
