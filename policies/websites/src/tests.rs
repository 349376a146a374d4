use std::time::SystemTime;

use reeve_sdk::{API, prelude::*, testing::World};

use crate::{DEPLOYMENT, SERVICE, STOP, WEBSITE, Websites};

const NOW: SystemTime = SystemTime::UNIX_EPOCH;

fn world() -> World<Websites> {
    let mut world = World::new(json!({"namespaces": ["shop"], "image": "nginx"}));
    world.put(&WEBSITE.at("shop", "home"), json!({"spec": {"html": "<h1>Hello</h1>", "replicas": 2}})).settle();
    world
}

#[test]
fn a_website_runs_reports_what_is_ready_and_takes_its_objects_with_it() {
    let (mut world, home) = (world(), WEBSITE.at("shop", "home"));
    assert_eq!(world.get(&Kind::CONFIG_MAP.at("shop", "site-home"))["data"]["index.html"], "<h1>Hello</h1>");
    assert_eq!(world.get(&home)["status"], json!({"url": "http://site-home.shop.svc", "ready": 0}));

    world.put(&DEPLOYMENT.at("shop", "site-home"), json!({"status": {"readyReplicas": 2}})).settle();
    assert_eq!(world.get(&home)["status"]["ready"], 2);

    let counts = |world: &World<_>| [Kind::CONFIG_MAP, DEPLOYMENT, SERVICE].map(|kind| world.list(&kind).len());
    assert_eq!(counts(&world), [1; 3]);
    assert_eq!(counts(world.delete(&home).settle()), [0; 3]);
}

#[test]
fn a_denial_names_the_field() {
    let world = world();
    for (namespace, name, spec, field) in [
        ("shop", "a", json!({"html": "", "replicas": 10}), None),
        ("shop", "a", json!({"html": "", "replicas": 11}), Some("spec.replicas")),
        ("shop", "a", json!(null), Some("spec.html")),
        ("shop", "A.b", json!({"html": ""}), Some("metadata.name")),
        ("kube-system", "a", json!({"html": ""}), Some("metadata.namespace")),
    ] {
        let review =
            Review { domain: API.into(), ..Review::create(WEBSITE.at(namespace, name), &json!({"spec": spec})) };
        let denial = world.admit(&review, NOW).unwrap().denial;
        assert_eq!(denial.as_deref().and_then(|denial| denial.split(':').next()), field);
    }
}

#[test]
fn a_website_that_was_stored_wrong_says_so_and_stays_up() {
    let (mut world, home) = (world(), WEBSITE.at("shop", "home"));
    world.put(&home, json!({"spec": {"html": 7}})).settle();
    assert_eq!(world.get(&home)["status"]["error"], "spec.html: must be text");
    assert_eq!(world.list(&DEPLOYMENT).len(), 1);
    world.put(&home, json!({"spec": {"html": "7"}})).settle();
    assert_eq!(world.get(&home)["status"].get("error"), None);
}

#[test]
fn stopping_scales_to_nothing() {
    let mut world = world();
    let stop = |name| Request::new(STOP, "alice").with_path("namespace", "shop").with_path("name", name);
    assert_eq!(["home", "absent"].map(|name| world.request(&stop(name), NOW).unwrap().0), [200, 404]);
    assert_eq!(world.get(&DEPLOYMENT.at("shop", "site-home"))["spec"]["replicas"], 0);
}
