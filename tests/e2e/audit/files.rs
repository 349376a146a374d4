//! `reeve audit -f`, with no cluster.

use reeve_harness::judge::{self, that, with};
use serde_json::{Value, json};

use super::fixture::{config_map, exemption, exits_with, install, labeller, rows, write_manifests};
use crate::{binary::bare_engine, printed::assert_says};

pub(super) const WORKLOADS: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: good}
spec: {containers: [{name: main, image: none}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bad, namespace: shop}
spec:
  selector: {matchLabels: {app: bad}}
  template:
    metadata: {labels: {app: bad}}
    spec: {hostPID: true, containers: [{name: main, image: none}]}
";
const REASON: &str = "violates the baseline Pod Security Standard: spec.template.spec.hostPID must not be true";

const AUDIT: &str = "audit --builtin pod-security";

pub(super) fn violation(file: Option<&str>, line: Option<usize>) -> Value {
    json!([{
        "kind": "Deployment.apps", "namespace": "shop", "name": "bad", "file": file, "line": line,
        "plugin": "pod-security", "policy": "pod-security", "rule": "", "mode": "enforce",
        "verdict": "deny", "enforced": true, "reason": REASON,
    }])
}

#[tokio::test]
async fn violations_in_files_are_listed_with_their_lines_and_so_is_what_was_run() {
    let engine = bare_engine();
    engine.write("manifests/all.yaml", WORKLOADS).unwrap();
    write_manifests(&engine, "manifests/map.yaml", &[config_map("shop", "web", json!({}))]);
    let table = exits_with(1, &engine, &format!("{AUDIT} -f manifests")).await;
    let row = format!("Deployment.apps shop bad pod-security manifests/all.yaml:6: {REASON}");
    assert_eq!(table.rows(), ["KIND NAMESPACE NAME PLUGIN VIOLATION", &row]);
    table.says(&["plugins run: pod-security", "no policy looked at: 1 (ConfigMap)", "checked: 2; violations: 1"]);
    let listed = exits_with(0, &engine, &format!("{AUDIT} -f manifests/all.yaml -o json --fail-on never")).await;
    assert_eq!(listed.json(), violation(Some("manifests/all.yaml:6"), Some(6)));

    let clean = exits_with(0, &engine, &format!("{AUDIT} -f manifests -n bank --json")).await;
    assert_eq!(clean.json(), json!([]));
    clean.says(&["objects checked: 1; violations: 0", "other namespaces, left out: 2"]);

    let spec = json!({"hostPID": true, "containers": [{"name": "main", "image": "none"}]});
    let pod = |metadata| json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let items = [pod(json!({"name": "a", "labels": null})), pod(json!({"generateName": "b-"}))];
    engine.write("list.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
    let listed = exits_with(1, &engine, &format!("{AUDIT} -f list.json --json")).await;
    assert_eq!(rows(&listed, &["verdict"]), ["deny", "deny"]);
}

#[tokio::test]
async fn with_nothing_to_run_it_is_no_pass() {
    let engine = bare_engine();
    engine.write("all.yaml", WORKLOADS).unwrap();
    for (flags, cause) in [
        ("--fail-on never", "no plugin in plugins is switched on…--builtin"),
        ("--builtin pod-securty", "pod-security"),
        ("--builtin apply-order", "apply-order judges no Kubernetes objects"),
        ("--builtin api-schemas", "api-schemas judges no Kubernetes objects"),
    ] {
        assert_eq!(exits_with(2, &engine, &format!("audit -f all.yaml {flags}")).await.says(&[cause]).stdout, "");
    }
    std::fs::remove_dir(engine.directory().join("plugins")).unwrap();
    exits_with(2, &engine, "audit -f all.yaml").await.says(&["there is no directory plugins"]);
    exits_with(0, &engine, "audit --help").await.says(&["- run: reeve audit -f", "upload-sarif"]);
}

#[tokio::test]
async fn a_misspelt_kind_fails_and_a_custom_one_is_judged() {
    let engine = bare_engine();
    let admits = [("apps", "deployments"), ("example.com", "octopi"), ("example.com", "widgets")];
    let admits =
        admits.map(|(group, it)| json!({"group": group, "version": "v1", "resources": [it], "operations": ["CREATE"]}));
    install(&engine, "a", &with(labeller(json!([{"does": "warn"}])), json!({"config": {"admits": admits}})));
    let kinds = [
        ("app/v1", "Deployment"),
        ("apps/v1", "Deploymnet"),
        ("apps/v1beta2", "Deployment"),
        ("example.com/v1", "Deployment"),
        ("example.com/v1", "Octopus"),
        ("example.com/v1", "Widgte"),
    ];
    let manifests =
        kinds.map(|(version, kind)| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}}));
    write_manifests(&engine, "all.yaml", &manifests);
    let listed = exits_with(1, &engine, "audit -f all.yaml --json").await;
    let expected = [
        "1 unknown-kind failed true",
        "3 unknown-kind failed true",
        "5 other-version failed false",
        "9 a warn false",
        "11 unknown-kind warn false",
    ];
    assert_eq!(rows(&listed, &["line", "policy", "verdict", "enforced"]), expected);
    assert_says(&listed.stdout, &["Deploymnet.apps is not a known kind; did you mean Deployment.apps?"]);

    // The API server gives a custom resource another version by changing only its name for it.
    let octopus = with(manifests[4].clone(), json!({"apiVersion": "example.com/v2"}));
    let names = json!({"kind": "Octopus", "plural": "octopi"});
    for (conversion, code, row) in [("None", 0, "a warn"), ("Webhook", 1, "other-version failed")] {
        let spec = json!({"group": "example.com", "names": names, "conversion": {"strategy": conversion}});
        let metadata = json!({"name": "octopi.example.com"});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec});
        write_manifests(&engine, "v2.yaml", &[octopus.clone(), crd]);
        assert_eq!(rows(&exits_with(code, &engine, "audit -f v2.yaml --json").await, &["policy", "verdict"]), [row]);
    }
    exits_with(0, &engine, "audit -f v2.yaml --allow-unchecked Octopus.example.com").await;

    // A chart leaves the namespace of its custom objects to whoever installs it.
    write_manifests(&engine, "chart.yaml", &manifests[4..5]);
    assert_eq!(rows(&exits_with(0, &engine, "audit -f chart.yaml -n shop --json").await, &["namespace"]), ["shop"]);
}

#[tokio::test]
async fn only_what_the_cluster_would_refuse_fails_unless_warnings_are_asked_to() {
    let engine = bare_engine();
    let denies = |label: &str, changes| with(labeller(json!([{"when": label, "does": "deny"}])), changes);
    for mode in ["warn", "audit", "shadow", "off"] {
        install(&engine, &format!("in-{mode}"), &denies("trial", json!({"mode": mode})));
    }
    let steps = json!([{"when": "odd", "does": "warn"}, {"when": "bad", "does": "deny", "policy": "no-bad"}]);
    install(
        &engine,
        "many",
        &with(labeller(steps), json!({"match": {"excludeNamespaces": ["lab"], "excludeUsers": ["ann"]}})),
    );
    write_manifests(&engine, "policies/a.yaml", &[exemption("old", "many/no-bad", json!({"namespaces": ["legacy"]}))]);
    let bad = |namespace| config_map(namespace, "web", json!({"bad": "yes"}));
    let odd = config_map("shop", "odd", json!({"odd": "yes", "trial": "yes"}));
    write_manifests(&engine, "accepted.yaml", &[odd, bad("legacy"), bad("lab"), bad("kube-system")]);
    let listed = exits_with(0, &engine, "audit -f accepted.yaml --json").await;
    let expected = [
        "shop in-audit in-audit  deny false",
        "shop in-shadow in-shadow  deny false",
        "shop in-warn in-warn  deny false",
        "shop many many  warn false",
        "legacy many no-bad labels exempt false",
        "kube-system many no-bad labels deny false",
    ];
    assert_eq!(rows(&listed, &["namespace", "plugin", "policy", "rule", "verdict", "enforced"]), expected);
    listed.says(&["plugins run: in-audit (audit), in-shadow (shadow), in-warn (warn), many"]);
    let table = exits_with(1, &engine, "audit -f accepted.yaml --fail-on warn").await;
    table.says(&["in-warn (not enforced)", "many (warning)", "many/no-bad (exempt by old)"]);
    exits_with(0, &engine, "audit -f accepted.yaml -n legacy --fail-on warn").await;

    // A ClusterRole is in no namespace, and is applied with the rest of a chart all the same.
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"});
    write_manifests(&engine, "role.yaml", &[with(bad("shop"), role)]);
    exits_with(1, &engine, "audit -f role.yaml -n shop").await;
    exits_with(0, &engine, "audit -f role.yaml --as ann").await;

    write_manifests(&engine, "own.yaml", &[bad("shop"), exemption("mine", "many", json!({"namespaces": ["shop"]}))]);
    let own = exits_with(0, &engine, "audit -f own.yaml").await;
    own.says(&["(exempt by mine)", "own.yaml:3: it is an exemption among the checked files"]);

    engine.write("plugins/broken.yaml", that("trap").to_string()).unwrap();
    engine.drop_plugin("broken", &judge::module('1')).unwrap();
    let failed = exits_with(1, &engine, "audit -f accepted.yaml -n lab").await;
    failed.says(&["broken …accepted.yaml:5: the plugin failed: "]);
}

#[tokio::test]
async fn it_mutates_first_and_judges_the_pods_of_a_workload() {
    let engine = bare_engine();
    let requires = labeller(json!([{"when": "!team", "does": "deny"}]));
    install(&engine, "a-requires", &requires);
    engine.write("all.yaml", WORKLOADS).unwrap();
    let listed = exits_with(1, &engine, "audit -f all.yaml --json").await;
    let fields = ["kind", "line", "enforced", "podTemplate"];
    assert_eq!(rows(&listed, &fields), ["Pod 1 true null", "Deployment.apps 6 true true"]);

    let sets = labeller(json!([{"does": "+team"}]));
    install(&engine, "b-sets", &sets);
    assert_eq!(exits_with(0, &engine, "audit -f all.yaml").await.stdout, "");
    install(&engine, "b-sets", &with(sets, json!({"mode": "warn"})));

    let mut opts_out = requires;
    opts_out["config"]["admits"][0]["podTemplates"] = false.into();
    install(&engine, "a-requires", &opts_out);
    assert_eq!(rows(&exits_with(1, &engine, "audit -f all.yaml --json").await, &["kind"]), ["Pod"]);
}
