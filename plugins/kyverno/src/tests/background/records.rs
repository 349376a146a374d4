//! What is stored in users' clusters. Every later release must read it, and must name its units and records alike.

use super::*;

const STORED: [&str; 3] = [
    r#"9d74fa85fbaab3da {"baseline":[["","a590b229954cc9c884"]],"generates":["ConfigMap"],"keeps":"all","owns":[],"policy":{"kind":"ClusterPolicy.kyverno.io","name":"p","namespace":"","source":"kubernetes"},"rule":"r","salt":"","selection":"e253808b5e2d95f4","triggers":["Namespace"]}"#,
    r#" {"policy":{"kind":"ClusterPolicy.kyverno.io","name":"p","namespace":"","source":"kubernetes"},"request":{"extra":{"kind":{"group":"","kind":"Namespace","version":"v1"},"phase":"validate","requestUid":"","resource":{"group":"","resource":"namespaces","version":"v1"}},"groups":["staff"],"isKept":true,"operation":"CREATE","resourceVersion":"","subresource":"","user":"ada"},"rule":"s","time":0,"trigger":{"kind":"Namespace","name":"shop","namespace":"","uid":"uid-shop"}}"#,
    r#"9d74fa85fbaab3da.933c191705f7bb66 {"policy":{"kind":"ClusterPolicy.kyverno.io","name":"p","namespace":"","source":"kubernetes"},"rule":"r","seen":{"fingerprint":"60d17fa6baf4ad1b","isSkipped":false,"revision":"8e2962d5e423f3b8","selection":"e253808b5e2d95f4"},"time":0,"trigger":{"kind":"Namespace","name":"shop","namespace":"","uid":"uid-shop"}}"#,
];
const MARK: &str = r#""unit":["policy/ClusterPolicy.kyverno.io/p","s","(cluster)","Namespace/shop"]"#;

#[test]
fn the_stored_form_is_fixed() {
    let rule = |name: &str, flags: &str, what: &str| {
        format!("{{name: {name}, {NAMESPACES}, generate: {{{IN_NAMESPACE}, {flags}, {what}}}}}")
    };
    let once = rule("r", "synchronize: false", SETTINGS);
    let for_user = rule("s", "synchronize: true", &SETTINGS.replace("settings", "'{{request.userInfo.username}}'"));
    let mut world = Fixture::with_namespaces(&[]);
    world.apply([object("v1", "Namespace", "old", "metadata: {uid: uid-old}")]);
    world.apply([policy("p", &format!("rules: [{once}, {for_user}]"))]).written_by("ada", &namespace("shop", ""));

    let [rules, triggers] = RECORDS.map(|kind| world.list(&Kind::kubernetes("kyverno.reeve.dev", kind)));
    let stored = rules.into_iter().filter(|it| it["spec"]["rule"] == "r").chain(triggers).map(|mut record| {
        // The simulation's clock is not what is pinned here.
        if record["spec"]["time"].is_u64() {
            record["spec"]["time"] = 0.into();
        }
        if record["spec"]["salt"].is_string() {
            assert_eq!(record["spec"]["salt"], record["metadata"]["uid"]);
            record["spec"]["salt"] = "".into();
        }
        if record["spec"]["request"].is_object() {
            record["spec"]["request"]["extra"]["requestUid"] = "".into();
            record["metadata"]["name"] = "".into();
        }
        format!("{} {}", record.at("metadata.name").text(), record["spec"])
    });
    assert_eq!(Vec::from_iter(stored), STORED);
    let mark =
        world.get(&Kind::CONFIG_MAP.at("shop", "ada"))["metadata"]["annotations"][reeve_sdk::OWNER_ANNOTATION].take();
    assert!(mark.text().contains(MARK), "{mark}");
}

#[test]
fn the_signature_of_a_generated_object_is_fixed() {
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]);
    world.change(&Kind::kubernetes("kyverno.reeve.dev", "RuleRecord").named("9d74fa85fbaab3da"), "{spec: {salt: a}}");
    assert_eq!(
        world.get(&settings("shop"))["metadata"]["annotations"]["kyverno.reeve.dev/signature"],
        "116550f76a4b9950"
    );
}
