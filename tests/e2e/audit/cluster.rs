//! `reeve audit` with a cluster: of what it holds, and of files that are about to be applied to it.

use std::collections::BTreeSet;

use reeve_harness::{
    Cluster, Engine, Kind, eventually,
    judge::{self, that, with},
    secret,
};
use serde_json::{Value, json};

use super::{
    defaults,
    files::{WORKLOADS, violation},
    fixture::{config_map, exits_with, install, labeller, plain_cluster, rows, write_manifests},
    languages::POLICY,
};
use crate::binary::bare_engine;

const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");
const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles");

#[tokio::test]
async fn a_cluster_is_audited_by_its_administrator_by_a_team_and_with_files_laid_over_it() {
    let (cluster, engine) = (plain_cluster().await, bare_engine());
    defaults::assert_they_are_the_servers(&cluster).await;
    defaults::assert_every_served_kind_is_known(&cluster).await;

    let kubeconfig = std::fs::read_to_string(cluster.plane.kubeconfig()).unwrap();
    engine.write("admin", &kubeconfig).unwrap();
    for user in ["stranger", "team"] {
        engine.write(user, format!("{kubeconfig}    as: {user}\n")).unwrap();
    }
    cluster.objects(Kind::NAMESPACE).create("shop", json!({"metadata": {"labels": {"env": "prod"}}})).await.unwrap();
    what_exists_is_checked_and_what_cannot_be_listed_is_not_clean(&cluster, &engine).await;
    the_cluster_answers_the_reads_that_the_files_do_not(&cluster, &engine).await;

    let data = json!({"data": {"text": secret::encode("planted-value")}});
    cluster.secrets("shop").create("db", data).await.unwrap();
    engine.write("quoting/a.yaml", that("quote").to_string()).unwrap();
    engine.write("quoting/a.wasm", judge::module('1')).unwrap();
    let quoted = exits_with(1, &engine, "audit --kubeconfig admin -n shop --plugins quoting").await;
    quoted.says(&[r#""data":{"text":"***"}"#]);
}

async fn what_exists_is_checked_and_what_cannot_be_listed_is_not_clean(cluster: &Cluster, engine: &Engine) {
    let create = async |kind, name, object| cluster.objects(kind).within("shop").create(name, object).await.unwrap();
    let [pod, deployment] = [0, 1].map(|at| serde_saphyr::from_str::<Value>(WORKLOADS.split("---\n").nth(at).unwrap()));
    create(Kind::POD, "good", pod.unwrap()).await;
    let deployment = create(Kind::DEPLOYMENT, "bad", deployment.unwrap()).await;
    let uid = &deployment["metadata"]["uid"];
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "bad", "uid": uid, "controller": true});
    let spec = json!({"selector": deployment["spec"]["selector"], "template": deployment["spec"]["template"]});
    create(REPLICA_SET, "bad-1", json!({"metadata": {"ownerReferences": [owner]}, "spec": spec})).await;

    let audit = "audit --builtin pod-security --json --kubeconfig";
    let listed = exits_with(1, engine, &format!("{audit} admin")).await;
    assert_eq!(listed.json(), violation(None, None));
    listed.says(&["objects checked: 2"]);
    exits_with(0, engine, &format!("{audit} admin -n default")).await;
    for command in [audit, "audit --builtin pod-security -n shop --kubeconfig", "who-can get pods --kubeconfig"] {
        assert_eq!(exits_with(1, engine, &format!("{command} stranger")).await.says(&["forbidden"]).stdout, "");
    }
    exits_with(1, engine, "can-i get pods --as ann --kubeconfig stranger").await.says(&["forbidden"]);

    // Like the role `view`, it has no PodTemplates. It may not watch, either.
    let resources = ["configmaps", "namespaces", "pods", "deployments", "replicasets"];
    create(
        ROLE,
        "team",
        json!({"rules": [{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["get", "list"]}]}),
    )
    .await;
    let binding = json!({"roleRef": {"kind": "Role", "name": "team"}, "subjects": [{"kind": "User", "name": "team"}]});
    create(Kind::ROLE_BINDING, "team", binding).await;
    let team = ["audit", "--builtin", "pod-security", "--json", "--kubeconfig", "team", "-n", "shop"];
    eventually("the binding to take effect", async || Ok(!engine.cli(&team).await?.stdout.is_empty())).await.unwrap();
    let own = exits_with(1, engine, &team.join(" ")).await;
    let unlisted = ["ReplicationController", "DaemonSet.apps", "StatefulSet.apps", "CronJob.batch", "Job.batch"];
    let mut expected = BTreeSet::from(unlisted.map(|kind| format!("{kind} unlisted-kind")));
    expected.insert("Deployment.apps pod-security".into());
    assert_eq!(BTreeSet::from_iter(rows(&own, &["kind", "policy"])), expected);
    own.says(&["you may not list …PodTemplate…, so those were not checked"]);

    let accepted = format!("{} --allow-unchecked {}", team.join(" "), unlisted.join(","));
    assert_eq!(exits_with(1, engine, &accepted).await.json(), violation(None, None));
    for (kind, name) in [(REPLICA_SET, "bad-1"), (Kind::DEPLOYMENT, "bad")] {
        cluster.objects(kind).within("shop").delete(name).await.unwrap();
    }
    exits_with(1, engine, &team.join(" ")).await.says(&["the check is incomplete"]);
    exits_with(0, engine, &accepted).await;
    exits_with(2, engine, &format!("{audit} admin -n shpo")).await.says(&[r#"no namespace "shpo""#]);

    // Nor may a team list the cluster's policies, but it can check by those in files.
    let in_cel = "audit --builtin admission-policy --json --kubeconfig team -n shop";
    exits_with(1, engine, in_cel).await.says(&["listing …ValidatingAdmissionPolicy…is forbidden to you"]);
    engine.write("rules/all.yaml", POLICY).unwrap();
    let by_files = exits_with(1, engine, &format!("{in_cel} --policies rules")).await;
    let gaps = rows(&by_files, &["kind", "policy"]);
    assert!(gaps.contains(&"ValidatingAdmissionPolicy.admissionregistration.k8s.io unlisted-kind".into()), "{gaps:?}");
    let kinds = rows(&by_files, &["kind"]).join(",");
    exits_with(0, engine, &format!("{in_cel} --policies rules --allow-unchecked {kinds}")).await;
}

async fn the_cluster_answers_the_reads_that_the_files_do_not(cluster: &Cluster, engine: &Engine) {
    let allow_list = |names| with(config_map("shop", "allowed", Value::Null), json!({"data": names}));
    let stored = allow_list(json!({"allowed": "", "old": ""}));
    cluster.objects(Kind::CONFIG_MAP).within("shop").create("allowed", stored.clone()).await.unwrap();
    let unread = json!({"data": {"a": "no policy reads this, so the file may replace it"}});
    cluster.objects(Kind::CONFIG_MAP).within("shop").create("old", unread).await.unwrap();
    let reads = json!({
        "match": {"namespaceSelector": {"matchLabels": {"env": "prod"}}},
        "config": {"allowList": "allowed", "uses": [{"kind": "ConfigMap", "verbs": ["read"]}]},
        "grant": {"objects": [{"kinds": ["ConfigMap"], "verbs": ["read"]}]},
    });
    install(engine, "listed", &with(labeller(json!([{"does": "deny"}])), reads));
    let [old, new] = ["old", "new"].map(|name| config_map("shop", name, Value::Null));
    write_manifests(engine, "maps.yaml", &[old, new, config_map("default", "unselected", Value::Null)]);
    write_manifests(engine, "same.yaml", &[stored]);
    write_manifests(engine, "edited.yaml", &[allow_list(json!({"allowed": "", "old": "", "new": ""}))]);
    write_manifests(
        engine,
        "shop.yaml",
        &[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})],
    );

    for (code, flags, expected) in [
        (1, "", &["old listed deny", "new listed deny", "unselected listed deny"][..]),
        (1, " --kubeconfig admin -f same.yaml", &["new listed deny"]),
        (1, " --kubeconfig team -n shop", &["new listed deny"]),
        (0, " --kubeconfig admin -f edited.yaml", &["allowed policy-input warn"]),
        (0, " --kubeconfig admin -f shop.yaml", &["shop policy-input warn"]),
    ] {
        let listed = exits_with(code, engine, &format!("audit --json -f maps.yaml{flags}")).await;
        assert_eq!(rows(&listed, &["name", "policy", "verdict"]), expected, "{flags}");
        if code == 0 {
            listed.says(&["it would replace the one in the cluster, which is read by listed"]);
        }
    }
}
