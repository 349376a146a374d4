//! Which namespaces get a copy.

use super::*;

const SELECTOR: &str = "reeve.dev/namespace-selector";
const ALL: [&str; 5] = ["kube-system", "my-test", "shop-qa", "test", "test1"];

#[test]
fn a_target_matches_some_include_and_no_exclude_from_its_start() {
    let cases: [(Value, &[&str]); 15] = [
        (json!({}), &ALL),
        (json!({"matchNamespace": []}), &[]),
        (json!({"matchNamespace": [""]}), &ALL),
        (json!({"avoidNamespaces": []}), &ALL),
        (json!({"matchNamespace": ["test"]}), &["test", "test1"]),
        (json!({"matchNamespace": ["te.t"]}), &["test", "test1"]),
        (json!({"matchNamespace": ["test$"]}), &["test"]),
        (json!({"matchNamespace": [r"^test\d\Z"]}), &["test1"]),
        (json!({"matchNamespace": ["shop|test"]}), &["shop-qa", "test", "test1"]),
        (json!({"matchNamespace": [".*-qa", "my"]}), &["my-test", "shop-qa"]),
        (json!({"matchNamespace": ["(?i)SHOP"]}), &["shop-qa"]),
        (json!({"matchNamespace": ["(?!kube-|test)"]}), &["my-test", "shop-qa"]),
        (json!({"matchNamespace": ["(?P<team>[a-z]+)(?<!my)-"]}), &["kube-system", "shop-qa"]),
        (json!({"avoidNamespaces": ["test", "kube-.*"]}), &["my-test", "shop-qa"]),
        (json!({"matchNamespace": ["test"], "avoidNamespaces": ["test1"]}), &["test"]),
    ];
    for (fields, expected) in cases {
        let mut cluster = Cluster::new(&ALL);
        cluster.put(&parent(), fields.clone());
        cluster.edit(json!({"data": {}}));
        assert_eq!(cluster.holders(), expected, "{fields}");
        assert_eq!(cluster.status()["create_fn"]["syncedns"], json!(expected), "{fields}");
    }
}

#[test]
fn a_pattern_that_takes_too_many_steps_removes_nothing() {
    let long = "a".repeat(63);
    for field in ["matchNamespace", "avoidNamespaces"] {
        let mut cluster = Cluster::new(&[&long, "shop"]);
        cluster.edit(json!({"data": {}})).edit(json!({field: [r"(a*)*\1b"]}));
        let expected = format!(r"Invalid: {field}[0]: `(a*)*\1b` takes too many steps on `{long}`; simplify it");
        assert_eq!(cluster.verdict(), expected);
        assert_eq!(cluster.holders(), [&long, "shop"]);
    }
}

#[test]
fn a_new_namespace_costs_one_copy_and_one_status() {
    let mut cluster = Cluster::new(&["a", "c"]);
    cluster.edit(json!({"data": password(OLD)}));
    cluster.put(&Kind::NAMESPACE.named("b"), json!({})).settle();
    assert_eq!(cluster.written(), [secret_in("b"), parent()]);
}

#[test]
fn a_selector_narrows_the_patterns_and_follows_relabelling() {
    let mut cluster = Cluster::new(&["team-a", "team-b", "other"]);
    let label = |cluster: &mut Cluster, namespace: &str, env: Value| {
        cluster.put(&Kind::NAMESPACE.named(namespace), json!({"metadata": {"labels": {"env": env}}})).settle();
    };
    label(&mut cluster, "team-a", json!("prod"));
    label(&mut cluster, "other", json!("prod"));
    cluster.put(&parent(), annotated(SELECTOR, "env in (prod, staging)"));
    cluster.edit(json!({"matchNamespace": ["team-"], "data": {}}));
    assert_eq!(cluster.holders(), ["team-a"]);

    label(&mut cluster, "team-b", json!("staging"));
    assert_eq!(cluster.holders(), ["team-a", "team-b"]);
    label(&mut cluster, "team-a", Value::Null);
    assert_eq!(cluster.holders(), ["team-b"]);
}

#[test]
fn an_edit_that_narrows_and_rotates_never_gives_the_new_value_to_a_dropped_namespace() {
    let mut cluster = Cluster::new(&["dropped", "kept"]);
    cluster.edit(json!({"data": password(OLD)})).edit(json!({"matchNamespace": ["kept"], "data": password(NEW)}));
    assert_eq!((cluster.holders(), cluster.data_in("kept")), (vec!["kept".into()], password(NEW)));
    let writes_to_dropped = cluster.written().into_iter().filter(|target| target.namespace == "dropped");
    assert_eq!(writes_to_dropped.count(), 1, "only the delete");
}

#[test]
fn a_rotation_waits_while_the_narrowing_beside_it_is_invalid() {
    let mut cluster = Cluster::new(&["prod", "shop-qa"]);
    cluster.edit(json!({"data": password(OLD)})).edit(json!({"avoidNamespaces": ["*-qa"], "data": password(NEW)}));
    assert_eq!([cluster.data_in("prod"), cluster.data_in("shop-qa")], [password(OLD), password(OLD)]);

    cluster.edit(json!({"avoidNamespaces": [".*-qa"]}));
    assert_eq!([cluster.data_in("prod"), cluster.data_in("shop-qa")], [password(NEW), Value::Null]);
}
