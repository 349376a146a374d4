//! What goes wrong at the server fails alone, and says why.

use std::process::Stdio;

use anyhow::{Context, Result};
use reeve_harness::{Kind, PodState};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::site::{Said, Site, config_map, depending_on, manifest, workload};

#[tokio::test]
async fn a_failure_stops_only_what_depends_on_it() -> Result<()> {
    let site = Site::start().await?;
    bad_files_stop_all(&site).await?;
    refusals(&site).await?;
    health_and_timeouts(&site).await?;
    conflicts_and_diffs(&site).await?;
    slips(&site).await
}

async fn bad_files_stop_all(site: &Site) -> Result<()> {
    site.shell.write("bad/1.yaml", config_map("sound", json!({})))?;
    for (text, said) in [
        ("kind: [".to_owned(), "bad/2.yaml:1"),
        (config_map("loop", depending_on("/namespaces/default/ConfigMap/loop")), "there is a cycle"),
        (config_map("default/sound", json!({"data": {"a": "b"}})), "already defined, differently, at bad/1.yaml:1"),
    ] {
        site.shell.write("bad/2.yaml", text)?;
        site.reeve(2, "apply -f bad --name bad").await.says(&[said]);
    }
    assert!(
        !site.has(Kind::CONFIG_MAP, "default/sound").await
            && !site.has(Kind::CONFIG_MAP, "default/reeve-set-bad").await
    );
    Ok(())
}

async fn refusals(site: &Site) -> Result<()> {
    let frozen = |value| config_map("frozen", json!({"immutable": true, "data": {"a": value}}));
    site.shell.write("set.yaml", frozen("1") + &config_map("old", json!({})))?;
    site.reeve(0, "apply -f set.yaml --name set").await;
    let set = [
        frozen("2"),
        config_map("Invalid_Name", json!({})),
        config_map("second", depending_on("/namespaces/default/ConfigMap/Invalid_Name")),
        config_map("third", depending_on("/namespaces/default/ConfigMap/second")),
        config_map("bystander", json!({})),
        config_map("nowhere/lost", json!({})),
        config_map("typo", json!({"dta": {}})),
        manifest("example.com/v1", "Unknown", "u", json!({})),
        manifest("v1", "Secret", "mistyped", json!({"stringData": {"pin": ["correct-horse"]}})),
    ];
    site.shell.write("set.yaml", set.concat())?;
    site.reeve(1, "apply -f set.yaml --name set --prune").await.omits("correct-horse").says(&[
        "set.yaml:1: ConfigMap default/frozen failed: …immutable",
        "set.yaml:2: ConfigMap default/Invalid_Name failed: …RFC 1123",
        "set.yaml:3: ConfigMap default/second skipped: it comes after ConfigMap default/Invalid_Name, which failed",
        "set.yaml:4: ConfigMap default/third skipped: it comes after ConfigMap default/Invalid_Name",
        "set.yaml:6: ConfigMap nowhere/lost failed: namespaces \"nowhere\" not found",
        "set.yaml:7: …dta: field not declared",
        "set.yaml:8: …the cluster has no kind Unknown.example.com",
        "1 created, 6 failed, 2 skipped",
        "nothing is pruned",
    ]);
    let maps = site.cluster.objects(Kind::CONFIG_MAP).within("default");
    assert_eq!(maps.get("frozen").await?["data"]["a"], "1");
    assert!(site.has(Kind::CONFIG_MAP, "default/old").await && site.has(Kind::CONFIG_MAP, "default/bystander").await);
    assert!(!site.has(Kind::CONFIG_MAP, "default/second").await);
    Ok(())
}

async fn health_and_timeouts(site: &Site) -> Result<()> {
    let mut job = workload("doomed", "Never");
    job["spec"]["backoffLimit"] = 0.into();
    site.cues.cue("doomed", PodState::Failed);
    let after_job = config_map("after-job", depending_on("batch/namespaces/default/Job/doomed"));
    site.shell.write("job.yaml", manifest("batch/v1", "Job", "doomed", job) + &after_job)?;
    let said = site.reeve(1, "apply -f job.yaml --timeout 60s").await;
    said.says(&["Job.batch default/doomed failed: BackoffLimitExceeded", "after-job skipped"]);

    site.cues.cue("stuck", PodState::Running);
    let set = [
        manifest("apps/v1", "Deployment", "stuck", workload("stuck", "Always")),
        config_map("after-stuck", depending_on("apps/namespaces/default/Deployment/stuck")),
        config_map("after-outsider", depending_on("/namespaces/default/Secret/later")),
    ];
    site.shell.write("stuck.yaml", set.concat())?;
    site.reeve(1, "apply -f stuck.yaml --timeout 4s").await.says(&[
        "stuck.yaml:1: Deployment.apps default/stuck is not done: 0 of 1 pods are",
        "stuck.yaml:2: ConfigMap default/after-stuck is still waiting for Deployment.apps default/stuck",
        "stuck.yaml:3: ConfigMap default/after-outsider is still waiting for Secret default/later",
        "timed out after 4s",
    ]);
    let mut apply = site.spawn("apply -f stuck.yaml --wait=false")?;
    apply.until(r#""name":"after-stuck"…"result":"created""#).await?;
    site.cluster.secrets("default").create("later", json!({})).await?;
    apply.end(0).await.map(drop)
}

async fn conflicts_and_diffs(site: &Site) -> Result<()> {
    let maps = site.cluster.objects(Kind::CONFIG_MAP).within("default");
    maps.create("shared", json!({"data": {"colour": "red"}})).await?;
    let set = |colour: &str, password: &str| {
        config_map("shared", json!({"data": {"colour": colour}}))
            + &manifest("v1", "Secret", "db", json!({"stringData": {"user": "postgres", "password": password}}))
    };
    site.shell.write("set.yaml", set("blue", "correct-horse"))?;
    site.reeve(1, "apply -f set.yaml").await.says(&["shared failed: …conflict with \"harness\"…--force-conflicts"]);

    let mut command = site.shell.reeve("apply -f - --force-conflicts");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no stdin")?.write_all(set("blue", "correct-horse").as_bytes()).await?;
    Said::of(child.wait_with_output().await?, 0).says(&["1 configured, 1 unchanged"]);

    site.shell.write("set.yaml", set("green", "battery-staple"))?;
    let said = site.reeve(0, "apply -f set.yaml --diff").await;
    said.says(&["-  colour: blue", "+  colour: green", "+  password: …*** (changed)", "2 configured…a dry run"]);
    // Each as it is written, and the start of its base64.
    for secret in ["correct-horse", "Y29ycmVjdC1o", "battery-staple", "YmF0dGVyeS1z", "postgres", "cG9zdGdy"] {
        said.omits(secret);
    }
    assert_eq!(maps.get("shared").await?["data"]["colour"], "blue");

    // A field that is dropped from the manifest is a change, though all that is left is there.
    site.shell.write("set.yaml", config_map("shared", json!({})))?;
    site.reeve(0, "apply -f set.yaml").await.says(&["1 configured"]);
    assert!(maps.get("shared").await?["data"].is_null());
    site.shell.write("set.yaml", manifest("v1", "Secret", "db", json!({"stringData": {"user": "postgres"}})))?;
    site.reeve(0, "apply -f set.yaml").await.says(&["1 configured"]);
    assert_eq!(site.cluster.secrets("default").get("db").await?["data"], json!({"user": "cG9zdGdyZXM="}));
    Ok(())
}

async fn slips(site: &Site) -> Result<()> {
    let misspelt = manifest("v1", "secret", "new/db", json!({"stringData": {"password": "correct-horse"}}));
    site.shell.write("typo.yaml", manifest("v1", "Namespace", "new", json!({})) + &misspelt)?;
    site.reeve(1, "apply -f typo.yaml --diff").await.omits("correct-horse").says(&["has no kind secret"]);
    site.reeve(0, "delete -f typo.yaml").await.says(&["absent…secret new/db: the cluster has no kind secret"]);

    site.shell.write("held.yaml", config_map("default/held", json!({})))?;
    site.reeve(0, "apply -f held.yaml").await;
    site.reeve(2, "delete -f held.yaml -n staging").await.says(&["held.yaml:1: …default/held is not in staging"]);

    let maps = site.cluster.objects(Kind::CONFIG_MAP).within("default");
    let old = maps.patch("held", json!({"metadata": {"finalizers": ["example.com/slow"]}})).await?;
    site.reeve(0, "delete -f held.yaml --wait=false").await;
    let mut apply = site.spawn("apply -f held.yaml --wait=false")?;
    apply.until("it is being deleted").await?;
    maps.patch("held", json!({"metadata": {"finalizers": null}})).await?;
    apply.end(0).await?.says(&[r#""result":"created""#]);
    assert_ne!(maps.get("held").await?["metadata"]["uid"], old["metadata"]["uid"]);
    Ok(())
}
