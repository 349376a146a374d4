//! The guide "Roll out a policy" with the module of release 0.1, and what exemptions cover under the real controllers.

mod alerts;
mod fixture;
mod ownership;

use std::{
    process::Stdio,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use reeve_harness::{Kind, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use self::fixture::{EXEMPTION, Fixture, workload};

const PRIVILEGED: &str = "run shell --image=busybox --privileged";
const VIOLATION: &str = "violates the baseline Pod Security Standard";

#[tokio::test]
async fn a_policy_goes_from_audit_through_warn_to_enforce_with_an_exemption_that_expires() -> Result<()> {
    let fixture = Fixture::start().await?;
    let story = async {
        in_audit_it_only_reports(&fixture).await?;
        in_warn_kubectl_shows_a_warning(&fixture).await?;
        in_enforce_only_the_exempt_workload_passes(&fixture).await?;
        once_expired_the_exemption_exempts_nothing(&fixture).await?;
        ownership::check(&fixture).await
    };
    story.await.map_err(|error| fixture.engine.explain(error))
}

async fn in_audit_it_only_reports(fixture: &Fixture) -> Result<()> {
    let labelled = json!({"metadata": {"labels": {"pod-security": "baseline"}}});
    fixture.cluster.objects(Kind::NAMESPACE).create("billing", labelled).await?;
    fixture.cluster.create_namespace("sandbox").await?;
    fixture.cluster.objects(Kind::DEPLOYMENT).within("billing").create("ledger", workload("ledger")).await?;
    fixture.until_pods("billing", "ledger-", 1).await?;

    fixture.set_mode("audit").await?;
    fixture
        .engine
        .until("the API server to ask", async || {
            fixture.kubectl(&format!("-n billing {PRIVILEGED} --dry-run=server"), 0).await.omits("Warning");
            Ok(fixture.counted("audit", "deny").await? > 0.0)
        })
        .await?;
    fixture.kubectl(&format!("-n billing {PRIVILEGED}"), 0).await.says(&["pod/shell created"]).omits("Warning");
    fixture.until_reported(&["ledger fail", "shell fail"]).await?;
    fixture.kubectl("-n billing delete pod shell", 0).await;
    ensure!(fixture.engine.get("/metrics").await?.contains("\nreeve_reports_problems 0\n"));
    fixture.reeve("denials", 0).await.says(&["nothing has been refused or warned about"]);
    Ok(())
}

async fn in_warn_kubectl_shows_a_warning(fixture: &Fixture) -> Result<()> {
    let mut following = fixture.command("denials --follow -n billing -o json").stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(following.stdout.take().context("there is no pipe")?).lines();
    fixture.set_mode("warn").await?;
    let warning = format!("Warning: pod-security…{VIOLATION}…privileged");
    fixture.until_kubectl(&format!("-n billing {PRIVILEGED} --dry-run=server"), "Warning").await?;
    fixture.kubectl(&format!("-n billing {PRIVILEGED}"), 0).await.says(&[&warning, "pod/shell created"]);
    fixture.kubectl(&format!("-n sandbox {PRIVILEGED}"), 0).await.omits("Warning");
    fixture.kubectl("-n billing delete pod shell", 0).await;

    let row = format!("warned…billing…CREATE Pod/shell  …admin…pod-security…{VIOLATION}");
    fixture.reeve("denials -n billing --since 1h", 0).await.says(&[&row, "CREATE Pod/shell (dry run)"]);
    assert_eq!(fixture.reeve("denials -n sandbox -o json", 0).await.json(), json!([]));
    eventually("the command that follows to print it", async || {
        let denial: Value = serde_json::from_str(&lines.next_line().await?.context("it has ended")?)?;
        Ok(denial["name"] == "shell" && denial["outcome"] == "warned" && denial["dryRun"] == false)
    })
    .await
}

async fn in_enforce_only_the_exempt_workload_passes(fixture: &Fixture) -> Result<()> {
    let exemptions = fixture.cluster.objects(EXEMPTION);
    let scope = json!({"namespaces": ["billing"], "kinds": ["Deployment.apps"], "names": ["ledger"]});
    let spec =
        json!({"policies": ["pod-security"], "match": scope, "notAfter": "2999-01-01T00:00:00Z", "reason": "old"});
    exemptions.create("legacy-billing", json!({"spec": spec})).await?;
    // If what is misspelt or null were overlooked, the last two would cover all of the namespace.
    for (name, scope, message) in [
        ("empty", json!({}), "spec.match: it is empty"),
        ("misspelt", json!({"namespaces": ["billing"], "name": ["x"]}), "spec.match.name: unknown field"),
        ("unfinished", json!({"namespaces": ["billing"], "names": null}), "spec.match.names: it has no value"),
    ] {
        let spec = json!({"policies": ["pod-security"], "match": scope});
        let manifest =
            json!({"apiVersion": "reeve.dev/v1", "kind": "Exemption", "metadata": {"name": name}, "spec": spec});
        fixture.kubectl(&format!("apply -f {}", fixture.file_of(&manifest)?), 0).await;
        let status = fixture.until_exemption(name, |status| status["state"] == "Invalid").await?;
        ensure!(status["message"].as_str().is_some_and(|said| said.starts_with(message)), "{status}");
    }
    let status = fixture.until_exemption("legacy-billing", |status| status["objects"] == 1).await?;
    ensure!(status["state"] == "Active", "{status}");
    fixture.until_reported(&["ledger skip"]).await?;

    fixture.set_mode("enforce").await?;
    fixture.until_kubectl(&format!("-n billing {PRIVILEGED} --dry-run=server"), "denied the request").await?;
    let refusal = format!("Error from server (Forbidden)…denied the request: pod-security: {VIOLATION}");
    fixture.kubectl(&format!("-n billing {PRIVILEGED}"), 1).await.says(&[&refusal]);
    fixture.kubectl("-n sandbox run other --image=busybox --privileged", 0).await.omits("Warning");
    fixture.reeve("why pod/shell -n billing", 0).await.says(&[&format!("refused…CREATE Pod/shell…{VIOLATION}")]);
    fixture.reeve("why pod/other -n sandbox", 1).await.says(&["No policy has recently refused it"]);

    fixture.kubectl("-n billing rollout restart deployment/ledger", 0).await.omits("Warning");
    let pods = fixture.until_pods("billing", "ledger-", 2).await?;
    fixture.until_exemption("legacy-billing", |status| status["lastUsed"].is_string()).await?;
    fixture
        .kubectl("get exemptions", 0)
        .await
        .says(&["NAME…STATE…NOT AFTER…OBJECTS…LAST USED", "legacy-billing…Active…2999"]);

    let metadata =
        json!({"labels": pods[0]["metadata"]["labels"], "ownerReferences": pods[0]["metadata"]["ownerReferences"]});
    let copy = json!({"metadata": metadata, "spec": workload("ledger")["spec"]["template"]["spec"]});
    let name = format!("{}copy1", pods[0]["metadata"]["generateName"].as_str().unwrap_or_default());
    let forged = fixture.cluster.objects(Kind::POD).within("billing").create(&name, copy).await;
    ensure!(forged.is_err_and(|error| format!("{error:#}").contains(VIOLATION)), "a forged owner earned the exemption");

    ensure!(fixture.counted("warn", "deny").await? >= 2.0 && fixture.counted("enforce", "exempt").await? >= 3.0);
    ensure!(fixture.engine.metric("reeve_refusals_total", r#"plugin="pod-security""#).await? >= 3.0);
    fixture.reeve("status", 0).await.says(&[
        "POLICY…MODE…PASS…DENY…WARN…EXEMPT…ERROR…REFUSED",
        "pod-security…admit…warn",
        "pod-security…admit…enforce",
        "legacy-billing…kubernetes…active…2999-01-01",
        "the exemption empty exempts nothing: spec.match: it is empty",
    ]);
    Ok(())
}

async fn once_expired_the_exemption_exempts_nothing(fixture: &Fixture) -> Result<()> {
    let soon = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(2)).to_string();
    fixture.cluster.objects(EXEMPTION).patch("legacy-billing", json!({"spec": {"notAfter": soon}})).await?;
    fixture.until_exemption("legacy-billing", |it| it["state"] == "Expired" && it["objects"] == 0).await?;
    fixture.kubectl("get exemptions -o wide", 0).await.says(&[&format!("legacy-billing…Expired…it expired at {soon}")]);
    fixture.until_reported(&["ledger fail"]).await?;

    fixture.kubectl("-n billing set image deployment/ledger app=newer", 1).await.says(&[VIOLATION]);
    fixture.kubectl("-n billing delete pods --all", 0).await;
    fixture.until_why("deployment/ledger -n billing", "refused…CREATE Pod/ledger-…*…kube-controller-manager").await?;
    fixture.until_pods("billing", "ledger-", 0).await.map(drop)
}
