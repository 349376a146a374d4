//! `reeve ui` with a kubeconfig: all the replicas, and no more than the user's rights.

use anyhow::Result;
use reeve_harness::{Kind, Ui, judge};
use serde_json::{Value, json};

use super::fixture::{Fixture, ROLE};
use crate::{
    printed::assert_says,
    ui_server::{list, paste, with},
};

async fn ui_of(fixture: &Fixture, user: &str) -> Result<Ui> {
    Ui::start(&fixture.laptop, &["--kubeconfig", user]).await
}

async fn ask_both(fixture: &Fixture, path: &str) -> Result<()> {
    let spec = json!({"user": "deny", "nonResourceAttributes": {"verb": "get", "path": path}});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    for replica in [&fixture.leader, &fixture.follower] {
        replica.webhook.post("/authorize", &review).await?;
    }
    Ok(())
}

pub(super) async fn check(fixture: &Fixture) -> Result<()> {
    let (viewer, operator) = tokio::try_join!(ui_of(fixture, "viewer"), ui_of(fixture, "operator"))?;
    let candidate = "plugins/judge.candidate.yaml";
    fixture.engines().iter().try_for_each(|engine| engine.write(candidate, judge::that("abstain").to_string()))?;
    let is_on_both = |it: &Value| with(&it["plugins"], "name", "judge.candidate")["replicas"]["serving"] == 2;
    let overview = viewer.until("overview", "the candidate", is_on_both).await?;
    let replicas = list(&overview["replicas"]).iter().map(|it| [&it["name"], &it["leader"]]);
    assert_eq!(json!(Vec::from_iter(replicas)), json!([["reeve-a", false], ["reeve-b", true]]));
    ask_both(fixture, "/browsed").await?;

    tokio::try_join!(as_a_viewer(fixture, &viewer), as_an_operator(&operator), with_too_few_rights(fixture))?;
    for engine in fixture.engines() {
        std::fs::remove_file(engine.directory().join(candidate))?;
    }
    fixture
        .until_status("the candidate to go", |it| it["candidates"] == json!([]) && it["mismatches"] == json!([]))
        .await
        .map(drop)
}

async fn as_a_viewer(fixture: &Fixture, ui: &Ui) -> Result<()> {
    let shown = ui.until("decisions?q=browsed", "a refusal from each", |it| it["matching"] == 2).await?;
    assert_eq!(json!([shown["rows"][0]["replica"], shown["rows"][1]["replica"]]), json!(["reeve-a", "reeve-b"]));
    let is_summed =
        |it: &Value| with(&it["plugins"], "name", "judge.candidate")["lastMinute"]["calls"].as_u64() >= Some(2);
    ui.until("overview", "the calls of both", is_summed).await?;
    assert_eq!(ui.view("violations").await?["violations"]["problem"]["kind"], "off");
    assert_eq!(ui.view("history?plugin=judge").await?["revisions"][0]["serving"], true);
    let why = ui.view("why?kind=key&name=/out/new/k1").await?;
    assert_eq!(why["units"][0]["relation"], "owns");
    paste(&fixture.laptop, &why["commands"], "Ask why").await?.says(&["Owned by…copier"]);

    let shown = ui.until("changes", "the counts", |it| it["plugins"][0]["shadow"]["differing"] == 2).await?;
    let shadow = &shown["plugins"][0]["shadow"];
    assert_eq!(json!([shadow["problem"]["kind"], shadow["verdicts"]]), json!(["forbidden", []]));
    assert_says(&shadow["problem"].to_string(), &["needs the Role reeve-operator in default", "--user vera"]);
    let tested = ui.until("backtest?plugin=judge", "the backtest", |it| it["result"].is_object()).await?;
    assert_says(&tested["result"].to_string(), &["forbidden", "needs the Role reeve-operator in default"]);
    Ok(())
}

async fn as_an_operator(ui: &Ui) -> Result<()> {
    let has_examples = |it: &Value| list(&it["plugins"][0]["shadow"]["verdicts"]).len() == 2;
    let shown = ui.until("changes", "an example from each", has_examples).await?;
    assert_eq!(shown["plugins"][0]["shadow"]["verdicts"][0]["request"], "deny: get /browsed");
    let tested = ui.until("backtest?plugin=judge", "the backtest", |it| it["result"].is_object()).await?;
    let group = &tested["result"]["groups"][0];
    assert_eq!(
        json!([group["user"], group["before"], group["after"]]),
        json!(["deny", "deny", "no-opinion"]),
        "{tested}"
    );
    Ok(())
}

/// The user gets the viewer's rules one at a time, and is told of each next one.
async fn with_too_few_rights(fixture: &Fixture) -> Result<()> {
    fixture.run("nobody", "ui", 1).await.says(&["can't look for Reeve's pods…forbidden"]);
    let rules = fixture.objects(ROLE).get("reeve-viewer").await?["rules"].take();
    let roles = fixture.objects(ROLE);
    roles.create("partial", json!({"rules": [rules[0]]})).await?;
    let subjects = json!([{"kind": "User", "name": "system:serviceaccount:default:nobody"}]);
    let binding = json!({"roleRef": {"kind": "Role", "name": "partial"}, "subjects": subjects});
    fixture.objects(Kind::ROLE_BINDING).create("partial", binding).await?;
    let ui = reeve_harness::eventually("the binding", async || ui_of(fixture, "nobody").await.map(Some)).await?;
    for view in ["overview", "violations", "decisions", "changes", "why"] {
        let shown = ui.view(view).await?;
        assert_eq!((&shown["problem"]["kind"], shown.as_object().map(|it| it.len())), (&json!("forbidden"), Some(1)));
        assert_says(&shown.to_string(), &["needs the Role reeve-viewer in default", "kubectl create rolebinding"]);
    }
    roles.patch("partial", json!({"rules": [rules[0], rules[2]]})).await?;
    let names_it = |it: &Value| it["problem"]["kind"] == "forbidden" && it.to_string().contains("pods/portforward");
    ui.until("overview", "the next right", names_it).await?;
    fixture.objects(Kind::ROLE_BINDING).delete("partial").await
}

/// The follower is dead, and the leader is unready.
pub(super) async fn in_an_outage(fixture: &Fixture) -> Result<()> {
    let ui = ui_of(fixture, "viewer").await?;
    let overview = ui.view("overview").await?;
    assert_eq!(json!([overview["health"], overview["replicas"][0]["state"]]), json!(["critical", "silent"]));
    assert_eq!(overview["attention"][0]["title"], "reeve-a does not answer");
    let decisions = ui.view("decisions?q=browsed").await?;
    assert_eq!(decisions["rows"][0]["replica"], "reeve-b");
    assert_says(&decisions["notes"].to_string(), &["reeve-a does not answer"]);
    Ok(())
}
