//! The commands that reach an installation through the API server. The cluster drill runs them under a real kubelet.

mod access;
mod backtesting;
mod browsing;
mod fixture;
mod promoting;
mod request_history;
mod rolling_back;

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use anyhow::{Context, Result, ensure};
use reeve_harness::{Kind, copier, eventually, judge};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use self::fixture::Fixture;
use crate::{
    binary,
    printed::{Printed, assert_says, until_logged},
};

const WEBHOOKS: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");

#[tokio::test]
async fn a_kubeconfig_is_all_that_the_commands_need_and_rbac_says_who_may_run_which() -> Result<()> {
    let mut fixture = Fixture::start().await?;
    finding(&fixture).await?;
    access::check(&fixture).await?;
    comparing(&fixture).await?;
    releasing(&fixture).await?;
    recording(&fixture).await?;
    seeing_denials(&fixture).await?;
    browsing::check(&fixture).await?;
    promoting::from_a_config_map(&fixture).await?;
    promoting::an_object(&fixture).await?;
    request_history::a_backtest_uses_those_of_all_replicas(&mut fixture).await?;
    in_an_outage(&mut fixture).await
}

async fn finding(fixture: &Fixture) -> Result<()> {
    fixture.run("admin", "status", 1).await.says(&["found no pod with the labels…in any namespace"]);
    fixture.add_pod("reeve", "reeve-a", fixture.follower.port).await?;
    fixture.add_pod("reeve", "reeve-b", fixture.leader.port).await?;
    fixture.add_pod("other", "other-a", 1).await?;
    let choices =
        "`--reeve-namespace default --installation other` or `--reeve-namespace default --installation reeve`";
    fixture.run("viewer", "status", 2).await.says(&[choices]);
    let status = fixture.run("viewer", "status --installation reeve", 0).await;
    status.in_order(&[
        "default/reeve has 2 of 2 replicas ready",
        "reeve-a…ready…follower",
        "reeve-b…leader",
        "copier…active",
    ]);
    // An administrator can tell which of them has been given an installation's rights.
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "default", "name": "reeve"}]);
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "reeve"}, "subjects": subjects});
    fixture.cluster.objects(Kind::CLUSTER_ROLE_BINDING).create("reeve", binding).await?;
    fixture.run("admin", "status", 0).await.says(&["found the installation reeve in default"]).omits("other-a");
    for local in ["status --admin-listen a:1", "why key /a --state a", "plugin promote a --plugins a"] {
        fixture.run("admin", local, 2).await.says(&["is for an engine on this machine"]);
    }
    // With no kubelet to stop it, a pod stays until it has ended.
    let ended = http::Request::patch("/api/v1/namespaces/default/pods/other-a/status")
        .header("content-type", "application/merge-patch+json")
        .body(json!({"status": {"phase": "Failed"}}).to_string().into())?;
    fixture.cluster.client().request_text(ended).await?;
    fixture.run("viewer", "status --context reeve-local --reeve-namespace default", 0).await;
    fixture.run("nobody", "status", 1).await.says(&["can't look for Reeve's pods…--reeve-namespace…forbidden"]);
    Printed::by(&fixture.laptop, &["why", "key", "/a", "--state", "none"], 1)
        .await
        .says(&["--kubeconfig or --context"]);
    Ok(())
}

async fn comparing(fixture: &Fixture) -> Result<()> {
    let follower = &fixture.follower.engine;
    follower.write("plugins/judge.yaml", judge::that("deny").to_string())?;
    follower.drop_plugin("copier", b"garbage")?;
    let has_both =
        |it: &Value| it["mismatches"] != json!([]) && it["replicas"][0].to_string().contains("not WebAssembly");
    let status = fixture.until_status("a mismatch", has_both).await?;
    assert_eq!(
        (&status["ready"], &status["leader"], &status["plugins"][0]["name"]),
        (&json!(true), &json!(true), &json!("copier"))
    );
    let says = ["differ in the config of judge: … on reeve-b; … on reeve-a", "On reeve-a: copier: …not WebAssembly"];
    fixture.run("viewer", "status", 1).await.says(&says);
    follower.write("plugins/judge.yaml", judge::obedient().to_string())?;
    follower.drop_plugin("copier", &copier::module('1'))?;
    fixture.until_status("agreement", |it| it["mismatches"] == json!([])).await.map(drop)
}

async fn releasing(fixture: &Fixture) -> Result<()> {
    let (etcd, leader) = (fixture.cluster.etcd().await?, &fixture.leader.engine);
    let copies = async || {
        anyhow::Ok(etcd.kv_client().get("/out/k", Some(etcd_client::GetOptions::new().with_prefix())).await?.count())
    };
    for number in 0..30 {
        etcd.kv_client().put(format!("/in/k{number}"), "text", None).await?;
    }
    leader.until("the copies", async || Ok(copies().await? == 30)).await?;
    fixture.run("viewer", "why key /out/k1", 0).await.says(&["Owned by…copier"]);

    fixture.engines().iter().try_for_each(|engine| engine.edit_config("copier", "to: /out/", "to: /out/new/"))?;
    fixture.until_status("a hold", |it| it["plugins"][0]["held"]["deletions"] == 30).await?;
    fixture.run("viewer", "plugin release copier --dry-run", 0).await.says(&["/out/k29", "would delete 30"]);
    fixture.run("viewer", "plugin release copier", 1).await.says(&["needs the Role reeve-operator in default"]);
    fixture.run("operator", "plugin release absent", 2).await.says(&["reeve-b: no plugin named absent"]);
    assert_eq!(copies().await?, 30);
    fixture.run("operator", "plugin release copier", 0).await.says(&["Released 30 deletions"]);
    leader.until("the deletions", async || Ok(copies().await? == 0)).await?;
    until_logged(leader, &["release the held deletions", "default:reeve-operator", "JTI=", "default:olga"]).await;
    Ok(())
}

/// One command gets a decision from each replica.
async fn recording(fixture: &Fixture) -> Result<()> {
    fixture.run("viewer", "plugin record judge", 1).await.says(&["needs the Role reeve-operator"]);
    fixture.run("operator", "plugin record absent", 2).await.says(&["no plugin named absent"]);
    let ask = async {
        for replica in [&fixture.leader, &fixture.follower] {
            until_logged(&replica.engine, &["an operator asks to record calls"]).await;
            let spec = json!({"user": "deny", "nonResourceAttributes": {"verb": "get", "path": "/"}});
            let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
            replica.webhook.post("/authorize", &review).await?;
        }
        anyhow::Ok(())
    };
    let (printed, asked) =
        tokio::join!(fixture.run("operator", "plugin record judge --hook authorize --count 2", 0), ask);
    asked?;
    printed.says(&["recordings/…-authorize-reeve-a.json", "recordings/…-authorize-reeve-b.json"]);
    let file = printed.stdout.lines().next().context("no file was printed")?;
    assert_eq!(fs::metadata(fixture.laptop.directory().join(file))?.permissions().mode() & 0o777, 0o600);
    fixture.laptop.write("judge.wasm", judge::module('1'))?;
    Printed::by(&fixture.laptop, &["replay", file], 0).await.says(&["This is the recorded result"]);
    let newest = fixture.run("operator", "plugin record judge --saved --out again", 0).await;
    assert_eq!(newest.says(&["again/…-authorize-reeve-a.json"]).stdout.lines().count(), 1);
    for none in ["judge --hook admit", "../recordings/judge"] {
        fixture.run("operator", &format!("plugin record {none} --saved"), 1).await.says(&["has such a recording"]);
    }
    fixture.run("operator", "plugin record judge --timeout 100ms", 1).await.says(&["no such call was made"]);
    Ok(())
}

/// Each replica has refused one of the questions that were recorded.
async fn seeing_denials(fixture: &Fixture) -> Result<()> {
    let listed = fixture.run("viewer", "denials --since 1h -o json", 0).await.json();
    let rows = listed.as_array().into_iter().flatten().map(|it| json!([it["replica"], it["user"], it["message"]]));
    assert_eq!(
        json!(Vec::from_iter(rows)),
        json!([["reeve-b", "deny", "as ordered"], ["reeve-a", "deny", "as ordered"]])
    );
    let status = fixture.run("viewer", "status -o json", 0).await.json();
    assert_eq!((&status["verdicts"][0]["hook"], &status["verdicts"][0]["refused"]), (&json!("authorize"), &json!(2)));
    fixture.run("nobody", "denials", 1).await.omits("as ordered");

    let shell = binary::shell()?;
    let mut command = shell.reeve("denials --follow --kubeconfig");
    let mut following = command.arg(fixture.laptop.directory().join("viewer")).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(following.stdout.take().context("there is no pipe")?).lines();
    let mut next = async || eventually("a line", async || Ok(lines.next_line().await?)).await;
    for _ in 0..2 {
        assert_says(&next().await?, &["refused get / by deny: judge: as ordered"]);
    }
    let spec = json!({"user": "deny", "nonResourceAttributes": {"verb": "get", "path": "/later"}});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    fixture.follower.webhook.post("/authorize", &review).await?;
    assert_says(&next().await?, &["get /later"]);
    Ok(())
}

/// A plugin admits everything while its webhook is down, the leader is unready, and the follower is dead.
async fn in_an_outage(fixture: &mut Fixture) -> Result<()> {
    fixture.follower.engine.kill();
    let leader = &fixture.leader.engine;
    let admits = json!([{"group": "*", "resources": ["*/*"], "operations": ["CREATE", "CONNECT"]}]);
    leader.write(
        "plugins/judge.yaml",
        judge::with(judge::obedient(), json!({"config": {"admits": admits}})).to_string(),
    )?;
    let is_refused = async || {
        ensure!(fixture.cluster.objects(WEBHOOKS).get("reeve").await?.to_string().contains("CONNECT"));
        Ok(fixture.cluster.objects(Kind::NODE).create("", json!({"metadata": {"generateName": "a-"}})).await.is_err())
    };
    leader.until("the webhook to refuse", is_refused).await?;
    leader.write("plugins/broken.yaml", "required: true")?;
    leader.drop_plugin("broken", b"garbage")?;
    fixture.until_status("the leader to be unready", |it| it["plugins"][0]["state"] == "failed").await?;

    let says = ["0 of 2 replicas ready", "reeve-a…no answer", "reeve-a does not answer: …refused", "reeve-b…not ready"];
    fixture.run("viewer", "status", 1).await.says(&says);
    fixture.run("viewer", "why key /out/new/k1", 0).await;
    fixture.run("viewer", "denials", 1).await.says(&["refused…deny…judge…as ordered", "lacks those of reeve-a"]);
    fixture.run("operator", "plugin record judge --timeout 1s", 1).await.says(&["not recording on reeve-a"]);
    fixture.run("admin", "plugin promote judge", 1).await.says(&["reeve-a does not answer"]);
    browsing::in_an_outage(fixture).await
}
