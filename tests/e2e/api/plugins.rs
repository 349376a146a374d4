//! A plugin that is dropped in with a kind, routes and a policy of its own.

use std::fs;

use anyhow::Result;
use futures::future::try_join_all;
use reeve_harness::{eventually, plugin::build};
use serde_json::{Value, json};

use super::fixture::{Fixture, assert_refused, named};
use crate::recorded;

#[tokio::test]
async fn a_granted_plugin_adds_a_kind_and_routes_whose_writes_rest_on_what_it_read() -> Result<()> {
    let (fixture, admin) = Fixture::start().await?;
    fixture.engine.write("plugins/counter.yaml", "limits: {decisionTime: 30s}")?;
    fixture.engine.drop_plugin("counter", &build("counter")?)?;
    eventually("a refusal", async || Ok(fixture.engine.plugin_status("counter").await?.state == "needs-grant")).await?;
    assert_refused(&admin.call("GET", "/counters", Value::Null).await?, 404, "Not Found");
    assert!(fixture.engine.cli(&["plugin", "grant", "counter"]).await?.status.success());
    eventually("the first counter", async || admin.get("/counters/first").await.map(drop)).await?;

    try_join_all((0..12).map(|_| admin.ok("POST", "/counters/first/increment", Value::Null))).await?;
    assert_eq!(admin.ok("POST", "/counters/first/increment?dry_run=true", Value::Null).await?["count"], 13);
    let first = admin.get("/counters/first").await?;
    assert_eq!((&first["count"], &first["by"]), (&json!(12), &json!("admin")));
    let paths: Vec<_> = (0..8).map(|n| format!("/append/p{n}")).collect();
    let mut counts = try_join_all(paths.iter().map(|path| admin.ok("POST", path, Value::Null))).await?;
    counts.sort_by_key(Value::as_u64);
    assert_eq!(Value::from(counts), json!([1, 2, 3, 4, 5, 6, 7, 8]));
    assert_refused(&admin.call("POST", "/counters/absent/increment", Value::Null).await?, 404, "no such counter");
    assert_refused(&admin.call("POST", "/append/a%2Fb", Value::Null).await?, 422, "name");
    let anna = admin.add_user("anna", &["reader-role"]).await?;
    assert_refused(&anna.call("POST", "/counters/first/increment", Value::Null).await?, 403, "update counters");
    assert_refused(&fixture.api.call("POST", "/append/x", Value::Null).await?, 401, "Not authenticated");

    assert_refused(&admin.call("GET", "/trap", Value::Null).await?, 503, "counter failed");
    assert_refused(&admin.call("POST", "/dev/jobs", named("fatal")).await?, 503, "counter failed");
    let trapped = recorded::of_failure(&fixture.engine, "counter", "trapped").await?;
    assert!(recorded::replay(&fixture.engine, &trapped).await?["error"].is_string());
    let increment = async || drop(admin.call("POST", "/counters/absent/increment", Value::Null).await);
    let missed = recorded::on_request(&fixture.engine, &["counter", "--hook=request"], increment).await?;
    assert_eq!(recorded::replay(&fixture.engine, &missed).await?["status"], 404);
    assert!(recorded::as_case(&fixture.engine, "counter", &missed).await?.contains("no such counter"));
    assert_refused(&admin.call("POST", "/dev/jobs", named("forbidden")).await?, 403, "counter: not that one");
    let warned = admin.call("POST", "/dev/jobs", named("fine")).await?;
    assert_eq!(warned.headers["warning"], r#"299 - "counter: jobs \"cost\"?money""#);

    let document = fixture.api.get("/openapi.json").await?;
    for (path, method) in [("/counters/{name}", "patch"), ("/append/{prefix}", "post"), ("/{namespace}/jobs", "put")] {
        assert!(document["paths"][path][method]["responses"]["200"].is_object(), "{method} {path}");
    }
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(document.pointer(reference.split('"').next().unwrap()).is_some(), "{reference:.60}");
    }

    let create = async |namespace: &str, name| admin.call("POST", &format!("/{namespace}/jobs"), named(name)).await;
    for (name, env) in [("shop", "prod"), ("lab", "test")] {
        admin.ok("POST", "/namespaces", json!({"metadata": {"name": name, "labels": {"env": env}}})).await?;
    }
    let scope = "match: {namespaceSelector: {matchLabels: {env: prod}}}";
    fixture.engine.edit_config("counter", "limits:", &format!("{scope}\nlimits:"))?;
    eventually("the match", async || Ok(create("lab", "forbidden").await?.status.is_success())).await?;
    assert_refused(&create("shop", "forbidden").await?, 403, "counter: not that one");
    fixture.engine.edit_config("counter", "limits:", "mode: warn\nlimits:")?;
    let is_warned = async || Ok(create("shop", "forbidden").await?.headers.get("warning").cloned());
    assert_eq!(eventually("a warning", is_warned).await?, r#"299 - "counter would refuse this: not that one""#);
    assert_refused(&admin.call("GET", "/counters", Value::Null).await?, 404, "Not Found");
    fixture.engine.edit_config("counter", "mode: warn", "mode: enforce")?;
    eventually("the kind to return", async || admin.get("/counters/first").await.map(drop)).await?;

    fs::remove_file(fixture.engine.plugin_path("counter"))?;
    eventually("the kind to go", async || Ok(admin.call("GET", "/counters", Value::Null).await?.status == 404)).await?;
    assert_eq!(fixture.stored("counters/first").await?["count"], 12);
    Ok(())
}
