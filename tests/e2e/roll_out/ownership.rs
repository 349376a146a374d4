//! A policy that judges only pods, so that anyone can store a ReplicaSet with a forged owner. Its exemption is a file.

use anyhow::{Result, ensure};
use reeve_core::workload;
use reeve_harness::{Kind, judge};
use serde_json::{Value, json};

use super::fixture::{Fixture, workload};

const NAMESPACE: &str = "lab";
const FILE: &str = "policies/exemption.yaml";
const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");
const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet", "statefulsets");
const JOB: Kind = Kind::new("batch/v1", "Job", "jobs");

pub(super) async fn check(fixture: &Fixture) -> Result<()> {
    the_controllers_have_the_accounts_that_reeve_trusts(fixture).await?;
    fixture.cluster.create_namespace(NAMESPACE).await?;
    let spec = json!({"policies": ["judge"], "match": {"namespaces": [NAMESPACE], "names": ["web", "db", "task"]}});
    let exemption =
        json!({"apiVersion": "reeve.dev/v1", "kind": "Exemption", "metadata": {"name": "lab"}, "spec": spec});
    fixture.engine.write(FILE, exemption.to_string())?;
    let admits = json!([{"resources": ["pods"], "operations": ["CREATE"]}]);
    let config = json!({"config": {"admits": admits}, "match": {"namespaces": [NAMESPACE]}});
    fixture.engine.write("plugins/judge.yaml", judge::with(judge::that("deny"), config).to_string())?;
    fixture.engine.drop_plugin("judge", &judge::module('1'))?;
    fixture.until_kubectl("-n lab run stray --image=a --dry-run=server", "judge: as ordered").await?;

    each_kind_of_workload_gets_its_pods(fixture).await?;
    an_earlier_revision_gets_its_pods_and_a_forged_one_does_not(fixture).await?;

    fixture.kubectl("-n lab run web --image=a --dry-run=server", 0).await;
    let attributes = json!({"namespace": NAMESPACE, "verb": "create", "resource": "pods", "name": "web"});
    let spec = json!({"user": "ann", "resourceAttributes": attributes});
    let question = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    let answer = fixture.webhook.post("/authorize", &question).await?;
    ensure!(answer["status"]["denied"] == true, "the exemption has covered authorization: {answer}");

    fixture.engine.write(FILE, "kind: [")?;
    fixture.until_kubectl("-n lab run web --image=a --dry-run=server", "judge: as ordered").await?;
    fixture.reeve("status", 0).await.says(&["exemption.yaml…its exemptions exempt nothing"]);
    Ok(())
}

/// This control plane's controllers share one user. Most clusters give each the account that is bound to its role.
async fn the_controllers_have_the_accounts_that_reeve_trusts(fixture: &Fixture) -> Result<()> {
    let bindings = fixture.cluster.objects(Kind::CLUSTER_ROLE_BINDING).list().await?;
    let accounts = bindings.iter().filter_map(|binding| binding["subjects"][0]["name"].as_str());
    let users = Vec::from_iter(accounts.map(|account| format!("system:serviceaccount:kube-system:{account}")));
    for kind in workload::kinds() {
        ensure!(users.iter().any(|user| workload::is_controller(user, kind)), "no account is {kind}'s controller");
    }
    Ok(())
}

async fn each_kind_of_workload_gets_its_pods(fixture: &Fixture) -> Result<()> {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "app"}]});
    for (kind, name, body) in [
        (Kind::DEPLOYMENT, "web", workload("web")),
        (Kind::DEPLOYMENT, "other", workload("other")),
        (STATEFUL_SET, "db", workload("db")),
        (JOB, "task", json!({"spec": {"template": {"spec": pod}}})),
    ] {
        fixture.cluster.objects(kind).within(NAMESPACE).create(name, body).await?;
    }
    for prefix in ["web-", "db-", "task-"] {
        fixture.until_pods(NAMESPACE, prefix, 1).await?;
    }
    fixture.until_why("deployment/other -n lab", "refused…Pod/other-…as ordered").await?;
    fixture.until_pods(NAMESPACE, "other-", 0).await.map(drop)
}

async fn an_earlier_revision_gets_its_pods_and_a_forged_one_does_not(fixture: &Fixture) -> Result<()> {
    let [deployments, replica_sets, pods] =
        [Kind::DEPLOYMENT, REPLICA_SET, Kind::POD].map(|kind| fixture.cluster.objects(kind).within(NAMESPACE));
    let text = |object: &Value, field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();

    // With no node, the rollout is stuck with a pod of each revision.
    let first = fixture.until_pods(NAMESPACE, "web-", 1).await?.remove(0);
    fixture.kubectl("-n lab set image deployment/web app=newer", 0).await;
    fixture.until_pods(NAMESPACE, "web-", 2).await?;
    pods.delete(&text(&first, "name")).await?;
    let replacement = fixture.until_pods(NAMESPACE, &text(&first, "generateName"), 1).await?.remove(0);
    ensure!(text(&replacement, "uid") != text(&first, "uid"));

    // The Deployment's controller would scale a forged ReplicaSet down, in a race with the one that makes its pods.
    // So it has no replicas, and the test asks for a pod in that controller's name.
    let owner = |kind: &str, object: &Value| {
        let (name, uid) = (text(object, "name"), text(object, "uid"));
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}])
    };
    let mut forged = workload("web");
    forged["metadata"] =
        json!({"labels": {"app": "web"}, "ownerReferences": owner("Deployment", &deployments.get("web").await?)});
    forged["spec"]["replicas"] = 0.into();
    forged["spec"]["selector"]["matchLabels"]["forged"] = "yes".into();
    forged["spec"]["template"]["metadata"]["labels"]["forged"] = "yes".into();
    forged["spec"]["template"]["spec"]["hostPID"] = true.into();
    let forged = replica_sets.create("web-forged", forged).await?;
    for (references, code) in [(first["metadata"]["ownerReferences"].clone(), 0), (owner("ReplicaSet", &forged), 1)] {
        let metadata = json!({"namespace": NAMESPACE, "generateName": "web-", "ownerReferences": references});
        let spec = &forged["spec"]["template"]["spec"];
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        let (file, user) = (fixture.file_of(&pod)?, workload::CONTROLLER_MANAGER);
        let create = format!("create --dry-run=server --as {user} --as-group system:masters -f {file}");
        let said = fixture.kubectl(&create, code).await;
        said.says(&[if code == 0 { "created" } else { "judge: as ordered" }]);
    }
    Ok(())
}
