//! `reeve can-i` and `reeve who-can`, and the input that they share with `reeve audit`.

use reeve_harness::{Cluster, Engine, Kind};
use serde_json::{Value, json};

use super::{
    fixture::{exits_with, install_judge},
    judge::{self, that},
};
use crate::{binary::bare_engine, printed::assert_says};

const RBAC: &str = "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
  - {apiGroups: ['', apps], resources: [pods, pods/log, deployments, nodes], verbs: [get, list]}
  - {apiGroups: [''], resources: [secrets], resourceNames: [db], verbs: [get]}
  - {nonResourceURLs: [/reports], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: User, name: ann}, {kind: Group, name: interns}, {kind: ServiceAccount, name: ci, namespace: shop}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: monitors}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: Group, name: 'system:serviceaccounts:monitoring'}]
";
const NO_LOGS: &str = "\
apiVersion: reeve.dev/v1
kind: AccessRule
metadata: {name: no-logs}
spec:
  effect: Deny
  subjects: [{kind: Group, name: interns}]
  rules: [{apiGroups: [''], resources: [pods/log], verbs: ['*']}]
";
const COMMANDS: [&str; 3] = ["can-i get pods --as ann", "who-can get pods", "audit"];

fn with_manifests() -> Engine {
    let engine = bare_engine();
    engine.write("rbac.yaml", RBAC).unwrap();
    engine.write("policies/no-logs.yaml", NO_LOGS).unwrap();
    engine
}

/// `place` is the flags that say where `RBAC` and `NO_LOGS` are.
async fn assert_can_i_answers(engine: &Engine, place: &str) {
    for (question, code, answer) in [
        ("get po -n shop --as ann", 0, "yes - kube-rbac: RoleBinding shop/readers gives user ann"),
        ("list deploy -n shop --as-group interns", 0, "yes - "),
        ("get pods --as ann", 1, "no - "),
        ("list pods -A --as ann", 1, "no - "),
        ("get nodes -n shop --as ann", 1, "no - "),
        ("get secrets/db -n shop --as ann", 0, "yes - "),
        ("get secrets -n shop --as ann", 1, "no - "),
        ("get pods --subresource log -n shop --as ann --as-group interns", 1, "no - kube-rbac: AccessRule no-logs"),
        ("get /reports --as system:serviceaccount:monitoring:any", 0, "yes - kube-rbac: ClusterRoleBinding monitors"),
    ] {
        let printed = exits_with(code, engine, &format!("can-i {question} {place}")).await.stdout;
        assert!(printed.starts_with(answer) && printed.lines().count() == 1, "{question}: {printed}");
    }
}

async fn who_can_read_logs(engine: &Engine, place: &str) -> Vec<String> {
    let listed = exits_with(0, engine, &format!("who-can get pods --subresource log -n shop -o json {place}")).await;
    let describe = |one: &Value| format!("{} {}", one["kind"].as_str().unwrap(), one["name"].as_str().unwrap());
    listed.json().as_array().unwrap().iter().map(describe).collect()
}

const LOG_READERS: [&str; 3] =
    ["Group system:serviceaccounts:monitoring", "ServiceAccount system:serviceaccount:shop:ci", "User ann"];

#[tokio::test]
async fn can_i_answers_from_files_with_its_reason_and_exit_code() {
    let engine = with_manifests();
    assert_can_i_answers(&engine, "-f rbac.yaml -f policies").await;

    let mut answer = exits_with(1, &engine, "can-i delete pods --as ann -f rbac.yaml -o json").await.json();
    assert_eq!(answer["opinions"].take()[0]["plugin"], "kube-rbac");
    let reason = "kube-rbac: no binding or AccessRule allows it";
    assert_eq!(
        answer,
        json!({"allowed": false, "verdict": "no-opinion", "reason": reason, "user": "ann", "groups": ["system:authenticated"], "opinions": null})
    );
    exits_with(0, &engine, "can-i delete nodes --as-group system:masters -f rbac.yaml").await;
    let named = exits_with(0, &engine, "can-i get pods/log -n shop --as-group interns -f rbac.yaml -f policies").await;
    assert_says(&named.stderr, &["--subresource log"]);
}

#[tokio::test]
async fn a_role_of_the_given_cluster_is_aggregated_and_takes_nothing_from_the_policies() {
    let (engine, head) = (bare_engine(), "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole");
    let part = |resource| {
        let rules = format!("rules: [{{apiGroups: [''], resources: [{resource}], verbs: [get]}}]");
        format!("{{{head}, metadata: {{name: {resource}, labels: {{into: top}}}}, {rules}}}\n")
    };
    let top = format!(
        "{{{head}, metadata: {{name: top}}, aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{into: top}}}}]}}}}\n"
    );
    let binding = format!(
        "{{{head}Binding, metadata: {{name: b}}, roleRef: {{kind: ClusterRole, name: top}}, subjects: [{{kind: User, name: ann}}]}}\n"
    );
    engine.write("rbac.yaml", [top, binding, part("pods")].join("---\n")).unwrap();
    engine.write("policies/part.yaml", part("secrets")).unwrap();
    exits_with(0, &engine, "can-i get pods --as ann -f rbac.yaml --policies policies").await;
    exits_with(1, &engine, "can-i get secrets --as ann -f rbac.yaml --policies policies").await;
}

#[tokio::test]
async fn who_can_lists_from_files_all_who_are_allowed_and_not_denied() {
    let engine = with_manifests();
    assert_eq!(who_can_read_logs(&engine, "-f rbac.yaml --policies policies").await, LOG_READERS);
    let table = exits_with(0, &engine, "who-can list nodes -f rbac.yaml").await;
    let group = "system:serviceaccounts:monitoring";
    let row =
        format!("Group {group} kube-rbac: ClusterRoleBinding monitors gives group {group} the ClusterRole reader");
    assert_eq!(table.rows(), ["KIND NAME REASON", &row]);
    assert_says(&table.stderr, &["system:masters"]);
    assert_eq!(exits_with(0, &engine, "who-can delete pods -f rbac.yaml --json").await.json(), json!([]));
}

#[tokio::test]
async fn a_cluster_gives_the_same_answers_as_its_manifests_and_is_not_written_to() {
    let cluster = Cluster::start_bare().await.unwrap();
    cluster.create_namespace("shop").await.unwrap();
    let objects = |kind, plural| cluster.objects(Kind::new("rbac.authorization.k8s.io/v1", kind, plural));
    let places = [
        objects("ClusterRole", "clusterroles"),
        objects("RoleBinding", "rolebindings").within("shop"),
        objects("ClusterRoleBinding", "clusterrolebindings"),
    ];
    for (place, manifest) in places.iter().zip(RBAC.split("---\n")) {
        let manifest: Value = serde_saphyr::from_str(manifest).unwrap();
        place.create(manifest["metadata"]["name"].as_str().unwrap(), manifest.clone()).await.unwrap();
    }
    let (engine, before) = (with_manifests(), cluster.settle().await.unwrap());
    engine.write("kubeconfig", std::fs::read(cluster.plane.kubeconfig()).unwrap()).unwrap();

    assert_can_i_answers(&engine, "--kubeconfig kubeconfig --simulate").await;
    let mut readers = who_can_read_logs(&engine, "--kubeconfig kubeconfig --simulate").await;
    assert_eq!(readers.remove(0), "Group system:masters");
    readers.retain(|reader| !reader.contains(":kube-system:"));
    assert_eq!(readers, LOG_READERS);
    assert_eq!(cluster.writes_since(&before).await.unwrap().total(), 0);

    // This API server doesn't ask Reeve, so the Deny has no effect on it.
    let logs = "get pods --subresource log -n shop --as-group interns --kubeconfig kubeconfig";
    let printed = exits_with(0, &engine, &format!("can-i {logs}")).await;
    assert!(printed.stdout.starts_with("yes - the API server: RBAC: allowed by RoleBinding"), "{}", printed.stdout);
    assert_says(&printed.stderr, &["would say no", "AccessRule no-logs"]);
    assert!(who_can_read_logs(&engine, "--kubeconfig kubeconfig").await.contains(&"Group interns".into()));

    let myself = exits_with(0, &engine, "can-i delete nodes --kubeconfig kubeconfig --json").await.json();
    assert_eq!(myself["user"], "admin");
    let etcd = format!("http://127.0.0.1:{}", reeve_local::free_port().unwrap());
    let command = format!("can-i get pods -n shop --as ann --kubeconfig kubeconfig --etcd {etcd}");
    assert_says(&exits_with(1, &engine, &command).await.stderr, &["etcd"]);
}

#[tokio::test]
async fn the_installed_plugins_are_asked_and_one_that_fails_is_no_yes() {
    let engine = with_manifests();
    exits_with(0, &engine, "init . --only kube-rbac").await;
    let can_i = "can-i get pods -n shop --as ann -f rbac.yaml";
    exits_with(0, &engine, can_i).await;
    install_judge(&engine, "a", &that("deny"));
    assert_eq!(exits_with(1, &engine, can_i).await.stdout, "no - a: as ordered\n");
    install_judge(&engine, "a", &that("trap"));
    assert_says(&exits_with(1, &engine, can_i).await.stdout, &["no - a failed: "]);
    let printed = exits_with(1, &engine, "who-can get pods -n shop -f rbac.yaml").await;
    assert_says(&printed.stderr, &["a failed: "]);
    assert_eq!(printed.stdout, "");
}

#[tokio::test]
async fn a_plugin_whose_source_is_absent_gives_no_clean_answer() {
    let engine = with_manifests();
    install_judge(&engine, "a", &judge::counting(""));
    engine.write("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}").unwrap();
    for command in ["can-i get pods --as ann", "audit"] {
        let printed = exits_with(1, &engine, &format!("{command} -f map.yaml")).await;
        assert_says(&(printed.stdout + &printed.stderr), &["etcd"]);
    }
}

#[tokio::test]
async fn input_that_cannot_be_used_gives_its_cause_and_no_answer() {
    let engine = with_manifests();
    let server = format!("http://127.0.0.1:{}", reeve_local::free_port().unwrap());
    let unreachable = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
    });
    engine.write("unreachable", unreachable.to_string()).unwrap();
    engine.write("bad.yaml", "apiVersion: v1\nkind: Pod\nmetadata:\n\tname: web\n").unwrap();
    engine.write("empty.yaml", "# nothing\n").unwrap();
    engine.write("broken/a.wasm", &judge::module('1')[..5000]).unwrap();
    for command in COMMANDS {
        let (code, cause) = if command == "audit" { (1, "can't read the cluster") } else { (2, "cannot be used with") };
        for (flags, code, cause) in [
            ("-f absent.yaml", 2, "absent.yaml: No such file"),
            ("-f rbac.yaml -f bad.yaml", 2, "bad.yaml:4"),
            ("-f empty.yaml", 2, "no manifests in empty.yaml"),
            ("-o table", 2, "there is no kubeconfig"),
            ("--kubeconfig absent", 2, "absent"),
            ("--kubeconfig unreachable", 1, "can't read the cluster"),
            ("-f rbac.yaml --kubeconfig unreachable", code, cause),
            ("-f rbac.yaml --plugins absent", 2, "absent"),
            ("-f rbac.yaml --plugins policies", 2, "no plugin in policies"),
            ("-f rbac.yaml --plugins broken", 1, "broken/a.wasm"),
            ("-f rbac.yaml --policies absent", 2, "absent"),
            ("-f rbac.yaml -o xml", 2, "xml"),
        ] {
            let printed = exits_with(code, &engine, &format!("{command} {flags}")).await;
            assert_says(&printed.stderr, &[cause]);
            assert_eq!(printed.stdout, "", "{command} {flags}");
        }
    }
    engine.write("other.yaml", RBAC.replace("name: ann", "name: bob")).unwrap();
    for (command, cause) in [
        ("can-i get pods -f rbac.yaml", "--as"),
        ("can-i get  --as ann -f rbac.yaml", "RESOURCE"),
        ("can-i get /reports --subresource log --as ann -f rbac.yaml", "--subresource"),
        ("who-can get pods -f rbac.yaml -f other.yaml", "differs from the one at rbac.yaml:9"),
    ] {
        assert_says(&exits_with(2, &engine, command).await.stderr, &[cause]);
    }
}
