//! `data.inventory`, by each of the ways in which it is read.

use super::*;

/// Rules that name each Ingress which has the host of the one under review, in `shop`.
const WAYS: [&str; 5] = [
    "other := data.inventory.namespace[_][_].Ingress[name]; other.spec.rules[_].host == host",
    "other := data.inventory.namespace[_][_][_][name]; lower(other.spec.rules[_].host) == host",
    "other := data.inventory.namespace.shop[_].Ingress[name]; lower(other.spec.rules[_].host) == host",
    r#"name := ["a", "b", "c"][_]
       data.inventory.namespace.shop["networking.k8s.io/v1"].Ingress[name].spec.rules[_].host == host"#,
    "all := data.inventory; all.namespace[_][_].Ingress[name].spec.rules[_].host == host",
];

fn unique(way: &str) -> [Value; 2] {
    let rules = format!(r#"violation[{{"msg": name}}] {{ host := input.review.object.spec.rules[_].host; {way} }}"#);
    [template("Unique", &rules), constraint("Unique", "u", "{}")]
}

fn ingress(name: &str, hosts: impl IntoIterator<Item = impl ToString>) -> Value {
    let rules = Vec::from_iter(hosts.into_iter().map(|host| json!({"host": host.to_string()})));
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name, "namespace": "shop"},
        "spec": {"rules": rules}})
}

fn sync_set(gvks: &str) -> Value {
    json!({"apiVersion": "syncset.gatekeeper.sh/v1alpha1", "kind": "SyncSet", "metadata": {"name": "a"},
        "spec": {"gvks": yaml(gvks)}})
}

const INGRESSES: &str = "[{group: networking.k8s.io, version: v1, kind: Ingress}, {version: v1, kind: Service}]";

#[test]
fn every_way_of_reading_follows_the_cluster() {
    for way in WAYS {
        let mut world = Fixture::empty();
        let holders = |world: &Fixture| world.create(&ingress("new", ["7"])).join("").replace("Fail Deny [u] ", "");
        world.write(unique(way)).write([sync_set(INGRESSES)]);
        world.apply([yaml("{apiVersion: v1, kind: Service, metadata: {name: s, namespace: shop}}")]);
        assert_eq!(holders(&world), "", "{way}");
        // The last two have too many strings for an entry each.
        assert_eq!(
            holders(world.apply([ingress("a", ["7"]), ingress("b", 0..50), ingress("c", 8..50)])),
            "ab",
            "{way}"
        );
        assert_eq!(holders(world.apply([ingress("a", ["6"]), ingress("c", ["7"])])), "bc", "{way}");
        world.delete(&reference(KUBERNETES, &ingress("b", [""]))).settle();
        assert_eq!(holders(&world), "c", "{way}");

        let config = "{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, metadata: {name: config}, spec: {
            match: [{excludedNamespaces: [shop], processes: [sync]}]}}";
        assert_eq!(holders(world.write([yaml(config)])), "", "{way}");
    }
}

#[test]
fn only_the_kinds_that_are_synced_or_given_are_in_it() {
    let mut world = Fixture::empty();
    world.write(unique(WAYS[0])).apply([ingress("a", ["7"])]);
    assert_eq!(world.create(&ingress("new", ["7"])), NOTHING);
    world.expect_problem("its template reads Ingress from data.inventory, and no Config or SyncSet names that kind");

    world.put(&kinds::API_RESOURCE.in_source(kinds::MANIFESTS).named("Ingress.networking.k8s.io"), json!({})).settle();
    assert_eq!(world.create(&ingress("new", ["7"])), ["Fail Deny [u] a"]);
    assert_eq!(world.problems(), NOTHING);
}

#[test]
fn a_kind_that_is_not_granted_fails_only_the_constraints_that_read_it() {
    for way in &WAYS[..3] {
        let mut world = Fixture::empty();
        world
            .write(unique(&way.replace("Ingress", "Route")))
            .write([template("Owner", OWNER), constraint("Owner", "a", "{}")]);
        world.write([sync_set("[{group: example.com, version: v1, kind: Route}]")]);
        let results = world.create(&ingress("new", ["7"]));
        assert_eq!(results[0], "Fail Deny [a] needs owner");
        assert!(results.len() == 2 && results[1].starts_with("Error Deny [u] "), "{results:?}");
        world.expect_problem("Route.example.com");
    }
}

#[test]
fn only_a_message_that_cannot_tell_of_other_objects_is_self_contained() {
    let mut world = Fixture::empty();
    world.write(unique(WAYS[0])).write([sync_set(INGRESSES), template("Owner", OWNER), constraint("Owner", "a", "{}")]);
    let results = world.apply([ingress("a", ["7"])]).admit(&creation(&ingress("new", ["7"])), SystemTime::UNIX_EPOCH);
    assert_eq!(Vec::from_iter(results.unwrap().results.iter().map(|result| result.self_contained)), [true, false]);
}
