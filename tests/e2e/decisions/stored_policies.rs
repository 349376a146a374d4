//! A plugin that holds many policies: its rules follow them, and each one fails alone.

use std::{cell::Cell, fs};

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Kind, eventually, plugin};
use serde_json::{Value, json};

use super::{
    api_server::until_refused,
    fixture::{Fixture, exits_with},
    registration::VALIDATING,
    reviews::{creation, patched, refusal},
};
use crate::{
    printed::{assert_says, until_logged},
    recorded,
};

const WIDGET: Kind = Kind::new("example.com/v1", "Widget", "widgets");

/// The engine is not yet started.
fn rulebook(flags: &[&str]) -> Fixture {
    let fixture = Fixture::new(&[], flags);
    let rules = json!([
        {"source": "files", "kinds": ["ConfigMap"], "verbs": ["read"]},
        {"kinds": ["ConfigMap", "*.example.com"], "verbs": ["read"]},
        {"kinds": ["Service"], "verbs": ["mutate"]},
    ]);
    let config = json!({"grant": {"objects": rules}, "limits": {"memory": "32MiB", "decisionTime": "250ms"}});
    fixture.engine.write("plugins/rules.yaml", config.to_string()).unwrap();
    fixture.engine.drop_plugin("rules", &plugin::build("rulebook").unwrap()).unwrap();
    fixture
}

fn service(user: &str, name: &str) -> Value {
    let mut review = creation(user, "Service", "");
    review["request"]["name"] = name.into();
    review["request"]["object"]["metadata"]["name"] = name.into();
    review
}

impl Fixture {
    /// Each policy is for the Services whose names start with its own.
    fn write_policy(&self, name: &str, does: &str, on_failure: &str) {
        let data =
            json!({"kind": "Service", "when": name.trim_start_matches("any"), "does": does, "onFailure": on_failure});
        let metadata = json!({"name": format!("policy-{name}")});
        let policy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        self.engine.write(format!("policies/{name}.yaml"), policy.to_string()).unwrap();
    }

    async fn until_problem(&self, words: &str) {
        let is_named = async || {
            let problems =
                serde_json::from_str::<Value>(&self.engine.get("/status").await?)?["plugins"][0]["problems"].take();
            ensure!(problems.to_string().contains(words), "{problems}");
            Ok(())
        };
        self.engine.until(words, is_named).await.unwrap();
    }

    async fn until_response(&self, review: &Value, words: &str) {
        let says_it = async || {
            let response = self.validate(review).await.to_string();
            ensure!(response.contains(words), "{response}");
            Ok(())
        };
        self.engine.until(words, says_it).await.unwrap();
    }
}

#[tokio::test]
async fn a_policy_that_loops_or_traps_fails_alone_as_it_says_and_its_call_can_be_replayed() -> Result<()> {
    let mut fixture = rulebook(&[]);
    for does in ["spin", "allocate", "trap", "misreport", "flood"] {
        fixture.write_policy(does, does, "deny");
    }
    fixture.write_policy("lenient", "trap", "audit");
    fixture.write_policy("any", "warn", "deny");
    fixture.write_policy("le", "label", "deny");
    fixture.write_policy("deep", "crash-the-compiler", "deny");
    fixture.start().await;

    for (name, why) in [
        ("spin", "spin: it ran for longer than 250ms (limits.decisionTime)"),
        ("allocate", "allocate: it needed more than 32MiB of memory"),
        ("trap", "trap: it ran into an error, which Reeve's log shows"),
        ("misreport", "`code` is from 400 to 599"),
        ("flood", "flood: at last"),
        ("deep", "deep: it does not compile"),
    ] {
        let response = fixture.validate(&service("ann", name)).await;
        assert_says(refusal(&response), &[why]);
        assert_eq!(response["warnings"], json!(["rules: any: as ordered"]), "{name}");
    }
    until_logged(&fixture.engine, &["the policy trap trapped: panicked", "as ordered"]).await;
    fixture.until_problem("policy-deep: it ran into an error").await;
    // The patch of the policy before it is made again in the next instance.
    let lenient = service("ann", "lenient");
    assert_eq!(patched(&lenient, &fixture.mutate(&lenient).await)["metadata"]["labels"], json!({"le": "yes"}));
    let mut large = service("ann", "web");
    large["request"]["object"]["data"]["text"] = "x".repeat(1 << 20).into();
    assert_eq!(fixture.validate(&large).await["allowed"], true);

    fixture.until_response(&service("mallory", "spin"), "spin: it is backed off for this user in this namespace").await;
    assert_says(refusal(&fixture.validate(&service("bob", "spin")).await), &["spin: it ran for longer"]);

    let file = recorded::of_failure(&fixture.engine, "rules", "the policy spin ran for longer").await?;
    let replayed = exits_with(0, &fixture.engine, &format!("replay {file}")).await.stdout;
    assert_says(&replayed, &["error spin", "fail any (warn)", "This is the recorded result"]);
    let mutate = async || drop(fixture.mutate(&service("cat", "left")).await);
    let file = recorded::on_request(&fixture.engine, &["rules", "--hook=admit", "--about=left"], mutate).await?;
    assert_eq!(recorded::replay(&fixture.engine, &file).await?["patch"][0]["value"], json!({"le": "yes"}));
    assert_says(&recorded::as_case(&fixture.engine, "rules", &file).await?, &["le: \"yes\"", "pass spin"]);

    // A candidate has policies and instances of its own. This one may not mutate.
    let rules = ["kubernetes", "files"].map(|it| json!({"source": it, "kinds": ["ConfigMap"], "verbs": ["read"]}));
    fixture.engine.write("plugins/rules.candidate.yaml", json!({"grant": {"objects": rules}}).to_string())?;
    let has_compared = async || {
        fixture.validate(&service("ann", "deep")).await;
        let status: Value = serde_json::from_str(&fixture.engine.get("/status").await?)?;
        Ok(Some(status["candidates"][0].clone()).filter(|it| it["shadow"]["verdicts"]["compared"].as_u64() > Some(0)))
    };
    let candidate = fixture.engine.until("a comparison", has_compared).await?;
    assert_eq!(candidate["shadow"]["verdicts"]["differing"], 0, "{candidate}");
    assert_says(&candidate["problems"].to_string(), &["need a grant to mutate Service"]);
    fs::remove_file(fixture.engine.directory().join("plugins/rules.candidate.yaml"))?;

    // The last good version of a policy stays in force, even if the edit is made while Reeve is down.
    fixture.write_policy("web", "deny", "audit");
    fixture.until_response(&service("ann", "web"), "web: as ordered").await;
    let saved = fixture.engine.directory().join(".reeve/plugins/rules.policies");
    fixture.engine.until("it to be saved", async || Ok(fs::read_to_string(&saved)?.contains("policy-web"))).await?;
    fixture.engine.kill();
    fixture.write_policy("web", "gibberish", "audit");
    fixture.start().await;
    fixture.until_problem("policy-web: does: it makes no sense; its last good version stays in force").await;
    assert_says(refusal(&fixture.validate(&service("ann", "web")).await), &["web: as ordered"]);

    fixture.write_policy("web", "break-prepare", "audit");
    fixture.until_problem("`prepare` failed: as ordered in `prepare`; what it made of the earlier policies").await;
    // Each trap loses an instance, so these are made anew from the earlier policies.
    for user in ["a", "b", "c", "d"] {
        assert_says(refusal(&fixture.validate(&service(user, "trap")).await), &["trap: it ran into an error"]);
    }
    assert_says(refusal(&fixture.validate(&service("ann", "web")).await), &["web: as ordered"]);
    let file = recorded::of_failure(&fixture.engine, "rules", "as ordered in `prepare`").await?;
    assert_eq!(recorded::replay(&fixture.engine, &file).await?["error"], "as ordered in `prepare`");
    Ok(())
}

#[tokio::test]
async fn the_webhooks_and_the_watches_follow_the_clusters_policies_and_no_request_fails_meanwhile() -> Result<()> {
    let cluster = Cluster::start_bare().await?;
    let mut fixture = rulebook(&["--manage-webhooks"]);
    fixture.engine.connect_to(&cluster);
    fixture.start().await;
    let policies = cluster.objects(Kind::CONFIG_MAP).within("default");
    let create = async |name: &str| {
        let spec = json!({"type": "ExternalName", "externalName": "a.example"});
        let service = json!({"metadata": {"generateName": name}, "spec": spec});
        cluster.objects(Kind::SERVICE).within("default").create("", service).await
    };
    let is_registered = async || -> Result<bool> {
        Ok(json!(cluster.objects(VALIDATING).list().await?).to_string().contains("\"services\""))
    };
    assert!(!is_registered().await?);
    policies.apply("policy-a", json!({"data": {"kind": "Service", "does": "deny", "when": "bad"}})).await?;
    until_refused("rules: a: as ordered", async || create("bad").await).await;

    let is_editing = Cell::new(true);
    let traffic = async {
        while is_editing.get() {
            let [good, bad] =
                [fixture.validate(&service("ann", "good")).await, fixture.validate(&service("ann", "bad")).await];
            assert_eq!(good["allowed"], true, "{good}");
            assert_says(refusal(&bad), &["a: as ordered"]);
            fixture.engine.get("/readyz").await?;
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        anyhow::Ok(())
    };
    let edits = async {
        // The kind does not exist yet, as a template's constraints don't.
        policies.apply("policy-b", json!({"data": {"kind": "Pod", "watches": "Widget.example.com"}})).await?;
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"kind": "Widget", "plural": "widgets"});
        let spec = json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]});
        cluster.objects(Kind::CRD).create("widgets.example.com", json!({"spec": spec})).await?;
        cluster.wait_for_kind(WIDGET).await?;
        for name in ["one", "two", "three"] {
            cluster.objects(WIDGET).create(name, json!({})).await?;
            until_refused(&format!("rules: {name}: as ordered"), async || create(name).await).await;
        }
        policies.apply("policy-c", json!({"data": {"kind": "Pod", "watches": "Node"}})).await?;
        fixture.until_problem("its policies need a grant to read Node").await;
        policies.delete("policy-b").await?;
        eventually("the widgets to be forgotten", async || create("one").await.map(drop)).await?;
        let is_unwatched = async || Ok(!fixture.engine.get("/status").await?.contains("Widget.example.com"));
        fixture.engine.until("their watch to end", is_unwatched).await?;
        is_editing.set(false);
        anyhow::Ok(())
    };
    tokio::try_join!(traffic, edits)?;

    policies.delete("policy-a").await?;
    eventually("the rule to go", async || Ok(!is_registered().await?)).await?;
    Ok(())
}
