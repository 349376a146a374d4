//! `reeve backtest` with no audit log. The unit tests of the engine's `request_history` have each rule.

use std::fs;

use anyhow::Result;
use reeve_harness::judge;
use serde_json::{Value, json};

use super::fixture::{Fixture, Replica};
use crate::printed::{Printed, until_logged};

const PASSWORD: &str = "correct-horse";
const PASSWORD_IN_BASE64: &str = "Y29ycmVjdC1ob3JzZQ==";

/// A creation in `shop`, which `judge` allows.
async fn create(replica: &Replica, user: &str, kind: &str, name: &str, mut object: Value) -> Result<()> {
    object["kind"] = kind.into();
    object["apiVersion"] = "v1".into();
    object["metadata"]["name"] = name.into();
    let request = json!({
        "uid": name, "operation": "CREATE", "namespace": "shop", "name": name, "object": object,
        "kind": {"version": "v1", "kind": kind}, "userInfo": {"username": user},
        "resource": {"version": "v1", "resource": format!("{}s", kind.to_lowercase())},
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    assert_eq!(replica.webhook.post("/validate", &review).await?["response"]["allowed"], true);
    Ok(())
}

/// How many of each user's requests in `shop` would change. Earlier steps of the test have asked in no namespace.
fn changes(report: &Value) -> Value {
    let in_shop = report["groups"].as_array().into_iter().flatten().filter(|group| group["namespace"] == "shop");
    in_shop.map(|group| (group["user"].as_str().unwrap_or_default(), group["count"].clone())).collect()
}

pub(super) async fn a_backtest_uses_those_of_all_replicas(fixture: &mut Fixture) -> Result<()> {
    let (leader, follower) = (&fixture.leader, &fixture.follower);
    for (replica, name) in [(leader, "job-x2k8q"), (follower, "job-bn4zt"), (follower, "job-5vw7d")] {
        create(replica, "controller", "ConfigMap", name, json!({"metadata": {"generateName": "job-"}})).await?;
    }
    create(leader, "ann", "ConfigMap", "weekly", json!({})).await?;
    create(follower, "bob", "Secret", "db", json!({"data": {"password": PASSWORD_IN_BASE64}})).await?;

    // This candidate refuses each request by quoting all that it is shown.
    let quoting = judge::that("quote");
    fixture.laptop.write("quoting.yaml", quoting.to_string())?;
    let command = "backtest judge --candidate quoting.yaml --json";
    fixture.run("viewer", command, 2).await.says(&["the Role reeve-operator"]);
    let printed = fixture.run("admin", command, 1).await;
    assert_eq!(changes(&printed.json()), json!({"controller": 3, "ann": 1, "bob": 1}));
    printed.says(&["password…***"]).omits(PASSWORD).omits(PASSWORD_IN_BASE64).omits("job-x2k8q").omits("masked-value");
    until_logged(&follower.engine, &["an operator asks to read the history of requests", "reeve-operator"]).await;

    let revealing = judge::entitled(quoting.clone(), "Secret", &["reveal"]);
    fixture.laptop.write("revealing.yaml", revealing.to_string())?;
    let report = fixture.run("admin", "backtest judge --candidate revealing.yaml --json", 1).await.json();
    assert_eq!(changes(&report), json!({"controller": 3, "ann": 1}));
    assert_eq!(
        [&report["unjudged"][0]["reason"], &report["unjudged"][0]["count"]],
        [&json!("masked-value"), &json!(1)]
    );

    fixture.follower.engine.terminate().await?;
    let saved = fs::read_to_string(fixture.follower.engine.directory().join(".reeve/requests.json"))?;
    assert!(saved.contains("password") && !saved.contains(PASSWORD) && !saved.contains(PASSWORD_IN_BASE64), "{saved}");
    let printed = fixture.run("admin", command, 1).await;
    assert_eq!(
        changes(&printed.says(&["the history lacks that of reeve-a"]).json()),
        json!({"controller": 1, "ann": 1})
    );

    // On its own machine, a replica that has restarted gives its own requests.
    let follower = &mut fixture.follower.engine;
    follower.start().await?;
    follower.write("quoting.yaml", quoting.to_string())?;
    let report = Printed::by(follower, &Vec::from_iter(command.split(' ')), 1).await.json();
    assert_eq!(changes(&report), json!({"controller": 2, "bob": 1}));
    Ok(())
}
