//! Which namespaces get a copy.

use super::*;

const ALL: [&str; 5] = ["kube-system", "my-test", "shop-qa", "test", "test1"];

#[test]
fn a_target_matches_some_include_and_no_exclude_from_its_start() {
    let cases: [(Value, &[&str]); 27] = [
        (json!({}), &ALL),
        (json!({"matchNamespace": []}), &[]),
        (json!({"matchNamespace": [".*"]}), &ALL),
        (json!({"matchNamespace": ["test(|1)$"]}), &["test", "test1"]),
        (json!({"avoidNamespaces": []}), &ALL),
        (json!({"matchNamespace": ["test"]}), &["test", "test1"]),
        (json!({"matchNamespace": ["^test"]}), &["test", "test1"]),
        (json!({"matchNamespace": ["^kube-.*", "shop-", "test-"]}), &["kube-system", "shop-qa"]),
        (json!({"matchNamespace": ["my-", "shop", "test1.*"]}), &["my-test", "shop-qa", "test1"]),
        (json!({"matchNamespace": ["(?:shop|my)-.*"]}), &["my-test", "shop-qa"]),
        (json!({"matchNamespace": ["te.t"]}), &["test", "test1"]),
        (json!({"matchNamespace": ["test1", "test", "shop", "test"]}), &["shop-qa", "test", "test1"]),
        (json!({"matchNamespace": ["test1?"]}), &["test", "test1"]),
        (json!({"matchNamespace": ["x{0}shop"]}), &["shop-qa"]),
        (json!({"matchNamespace": ["x(?#none)*shop"]}), &["shop-qa"]),
        (json!({"matchNamespace": ["s(?i)HOP"]}), &["shop-qa"]),
        (json!({"matchNamespace": [r"^\x73hop\-"]}), &["shop-qa"]),
        (json!({"matchNamespace": ["t", "Test"]}), &["test", "test1"]),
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
        let mut cluster = Fixture::new(&ALL);
        cluster.put(&parent(), fields.clone());
        cluster.edit(json!({"data": {}}));
        assert_eq!(cluster.holders(), expected, "{fields}");
        assert_eq!(cluster.status()["create_fn"]["syncedns"], json!(expected), "{fields}");
    }
}

#[test]
fn a_start_matches_the_same_however_many_dashes_it_has() {
    let all = ["a", "a--b", "a-b", "a-b-c", "a-b-c-d", "a-bc-d", "ab-c"];
    for start in ["a", "a-", "a--", "a-b", "a-b-", "a-b-c", "a-b-c-", "-"] {
        let expected: Vec<_> = all.into_iter().filter(|name| name.starts_with(start)).collect();
        assert_eq!(Fixture::new(&all).edit(json!({"matchNamespace": [start], "data": {}})).holders(), expected);
    }
}

#[test]
fn new_namespaces_get_their_copies_wherever_they_sort_and_whatever_else_changes_with_them() {
    let changes = [
        (json!({}), vec!["a", "b", "c", "d", "e"], OLD),
        (json!({"data": password(NEW)}), vec!["a", "b", "c", "d", "e"], NEW),
        (json!({"avoidNamespaces": ["b"]}), vec!["a", "c", "d", "e"], OLD),
        (json!({"avoidNamespaces": ["d", "e"]}), vec!["a", "b", "c"], OLD),
    ];
    for (change, expected, value) in changes {
        let mut cluster = Fixture::new(&["b", "d"]);
        cluster.edit(json!({"data": password(OLD)}));
        for namespace in ["a", "c", "e"] {
            cluster.put(&Kind::NAMESPACE.named(namespace), json!({}));
        }
        assert_eq!(cluster.edit(change).holders(), expected);
        assert_eq!(cluster.status()["create_fn"]["syncedns"], json!(expected));
        assert!(expected.iter().all(|namespace| cluster.data_in(namespace) == password(value)));
    }
}

#[test]
fn a_new_namespace_that_refuses_its_copy_shows_in_status() {
    let mut cluster = Fixture::new(&["fine"]);
    cluster.edit(json!({"data": {}})).refuse(|target| target.namespace == "refusing");
    cluster.put(&Kind::NAMESPACE.named("refusing"), json!({})).settle();
    assert_eq!(cluster.failures(), ["refusing WriteFailed"]);
}

#[test]
fn a_pattern_that_takes_too_many_steps_removes_nothing() {
    let long = "a".repeat(63);
    for field in ["matchNamespace", "avoidNamespaces"] {
        let mut cluster = Fixture::new(&[&long, "shop"]);
        cluster.edit(json!({"data": {}})).edit(json!({field: [r"(a*)*\1b"]}));
        let expected = format!(r"Invalid: {field}[0]: `(a*)*\1b` takes too many steps on `{long}`; simplify it");
        assert_eq!(cluster.verdict(), expected);
        assert_eq!(cluster.holders(), [&long, "shop"]);
    }
}
