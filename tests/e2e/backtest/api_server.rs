//! A real API server's audit log, and the same requests sent again after a promotion and a rollback.

use std::{collections::BTreeSet, fs, io::Write};

use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use reeve_harness::{AuditedCluster, Engine, Kind, Webhook};
use serde_json::{Value, json};

use super::{groups, unjudged};
use crate::{binary::bare_engine, printed::Printed};

const CLUSTER_ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
const EXEMPTION: Kind = Kind::new("reeve.dev/v1", "Exemption", "exemptions");

/// The strictest level of the Pod Security Standards that a pod meets.
#[derive(Clone, Copy, PartialEq)]
enum Meets {
    Restricted,
    Baseline,
    Neither,
}

struct Request {
    id: &'static str,
    user: &'static str,
    line: String,
    body: Value,
}

fn spec(meets: Meets, image: &str) -> Value {
    let security = match meets {
        Meets::Restricted => json!({
            "allowPrivilegeEscalation": false, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }),
        _ => json!({"privileged": meets == Meets::Neither}),
    };
    json!({"containers": [{"name": "app", "image": image, "securityContext": security}]})
}

fn pod(name: &str, meets: Meets) -> Value {
    json!({"metadata": {"name": name}, "spec": spec(meets, "app:1")})
}

fn deployment(name: &str, meets: Meets, image: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": spec(meets, image)});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// An update that would change a template is a dry run, so that it is the same request each time.
fn requests() -> Vec<Request> {
    use Meets::*;
    let pods = |namespace| format!("POST /api/v1/namespaces/{namespace}/pods");
    let on = |method, rest| format!("{method} /apis/apps/v1/namespaces/shop/deployments{rest}");
    let new_image = json!({"spec": {"template": {"spec": spec(Baseline, "app:2")}}});
    let all = [
        ("hardened", "ann", pods("shop"), pod("hardened", Restricted)),
        ("lax", "ann", pods("shop"), pod("lax", Baseline)),
        ("again", "ann", pods("shop"), pod("lax", Baseline)),
        ("privileged", "ann", pods("shop"), pod("privileged", Neither)),
        ("generated", "bob", pods("ci"), json!({"metadata": {"generateName": "job-"}, "spec": spec(Baseline, "job")})),
        ("dry", "bob", pods("ci") + "?dryRun=All", pod("dry", Baseline)),
        ("as-sent", "bob", pods("requests-only"), pod("lax", Baseline)),
        ("invalid", "ann", pods("shop"), pod("Not_A_Name", Baseline)),
        ("nowhere", "ann", pods("absent"), pod("lax", Baseline)),
        ("system", "ann", pods("kube-system"), pod("lax", Baseline)),
        ("unmatched", "ann", pods("sandbox"), pod("lax", Baseline)),
        ("exempt", "ann", pods("shop"), pod("legacy", Baseline)),
        ("deploy", "ann", on("POST", ""), deployment("web", Baseline, "app:1")),
        ("label", "ann", on("PATCH", "/web"), json!({"metadata": {"labels": {"team": "a"}}})),
        ("patch", "ann", on("PATCH", "/web?dryRun=All"), new_image),
        ("replace", "ann", on("PUT", "/web?dryRun=All"), deployment("web", Baseline, "app:3")),
        ("harden", "ann", on("PUT", "/web?dryRun=All"), deployment("web", Restricted, "app:3")),
        ("apply", "bob", on("APPLY", "/new?dryRun=All&fieldManager=ci"), deployment("new", Baseline, "app:1")),
        ("scale", "ann", on("PATCH", "/web/scale"), json!({"spec": {"replicas": 2}})),
        ("secret", "ann", "POST /api/v1/namespaces/shop/secrets".into(), json!({"metadata": {"name": "db"}})),
        ("read", "ann", "GET /api/v1/namespaces/shop/pods".into(), Value::Null),
        ("no-body", "bob", pods("metadata-only"), pod("hardened", Restricted)),
    ];
    all.into_iter().map(|(id, user, line, body)| Request { id, user, line, body }).collect()
}

/// Returns the ids of those that Reeve refuses.
async fn send_all(audited: &AuditedCluster) -> Result<BTreeSet<&'static str>> {
    let mut refused = BTreeSet::new();
    for Request { id, user, line, body } in requests() {
        let refusal = audited.send(id, user, &line, &body).await?.unwrap_or_default();
        ensure!(!refusal.contains("failed calling webhook"), "{id}: {refusal}");
        refused.extend(refusal.contains("denied the request").then_some(id));
    }
    Ok(refused)
}

async fn until_probe_is(
    is_refused: bool,
    meets: Meets,
    name: &str,
    audited: &AuditedCluster,
    engine: &Engine,
) -> Result<()> {
    let probe = async || {
        let refusal =
            audited.send("probe", "probe", "POST /api/v1/namespaces/probe/pods?dryRun=All", &pod(name, meets)).await?;
        let is_so = refusal.as_ref().map_or(!is_refused, |why| is_refused && why.contains("violates"));
        ensure!(is_so, "its refusal is {refusal:?}");
        Ok(())
    };
    engine.until("a probe to end as it should", probe).await
}

/// As the API server rotates a log, with a copy of the last file that was taken while a line was being written.
fn rotate(log: &str, engine: &Engine) -> Result<()> {
    let lines = Vec::from_iter(log.split_inclusive('\n'));
    let middle =
        lines.iter().position(|line| line.contains(r#""auditID":"label","stage":"ResponseComplete""#)).unwrap();
    let mut older = GzEncoder::new(Vec::new(), Compression::default());
    older.write_all(lines[..middle].concat().as_bytes())?;
    engine.write("audit-1.log.gz", older.finish()?)?;
    engine.write("audit.log", lines[middle..].concat() + &lines[0][..100])
}

#[tokio::test]
async fn a_backtest_lists_exactly_the_requests_that_a_promotion_then_refuses_and_a_rollback_admits_them_again()
-> Result<()> {
    let levels = [("None", "probe"), ("Request", "requests-only"), ("Metadata", "metadata-only")];
    let audited =
        AuditedCluster::start(&levels.map(|(level, name)| json!({"level": level, "namespaces": [name]}))).await?;
    let (cluster, mut engine) = (&audited.cluster, bare_engine());
    for namespace in ["shop", "ci", "sandbox", "probe", "requests-only", "metadata-only", "kube-system"] {
        cluster.objects(Kind::NAMESPACE).apply(namespace, json!({})).await?;
        cluster.objects(Kind::SERVICE_ACCOUNT).within(namespace).create("default", json!({})).await?;
    }
    let config = |level| {
        let (scope, limits) = (json!({"excludeNamespaces": ["sandbox"]}), json!({"decisionTime": "30s"}));
        json!({"module": "builtin:pod-security", "config": {"level": level}, "match": scope, "limits": limits})
            .to_string()
    };
    engine.write("plugins/pod-security.yaml", config("baseline"))?;
    engine.connect_to(cluster);
    Webhook::enable(&mut engine)?;
    engine.flags.push("--manage-webhooks".into());
    engine.start().await?;
    until_probe_is(true, Meets::Neither, "probe", &audited, &engine).await?;
    cluster.wait_for_kind(EXEMPTION).await?;
    let exemption = json!({"policies": ["pod-security"], "match": {"namespaces": ["shop", "probe"], "names": ["legacy"]}, "reason": "old"});
    cluster.objects(EXEMPTION).create("legacy", json!({"spec": exemption})).await?;
    until_probe_is(false, Meets::Neither, "legacy", &audited, &engine).await?;

    let at_first = send_all(&audited).await?;
    assert_eq!(at_first, ["privileged"].into());
    rotate(&audited.log_with(&Vec::from_iter(requests().iter().map(|request| request.id))).await?, &engine)?;
    let backtest = async |more: &[&str], code| {
        let arguments = ["backtest", "pod-security", "--examples=100", "--audit-log", "audit.log", "audit-1.log.gz"];
        Printed::by(&engine, &[&arguments, more].concat(), code).await
    };
    backtest(&[], 2).await.says(&["pod-security has no candidate"]);

    engine.write("plugins/pod-security.candidate.yaml", config("restricted"))?;
    let report = backtest(&["-o", "json"], 1).await.json();
    let expected = [
        "pod-security shop ann allow>deny: lax again deploy patch replace",
        "pod-security ci bob allow>deny: generated dry",
        "pod-security requests-only bob allow>deny: as-sent",
        "pod-security shop bob allow>deny: apply",
    ];
    assert_eq!(
        (groups(&report), unjudged(&report)),
        (expected.map(String::from).into(), "1 no-object, 1 cut-off".into())
    );
    assert_eq!(json!([report["judged"], report["changed"], report["judgedAsSent"]]), json!([14, 9, 3]));
    let examples = report["groups"].as_array().unwrap().iter().flat_map(|group| group["examples"].as_array().unwrap());
    let listed = BTreeSet::from_iter(examples.map(|example| example["id"].as_str().unwrap()));

    // Someone who may only read gets the same, so it needs no write.
    let rules = json!([{"apiGroups": ["reeve.dev"], "resources": ["exemptions"], "verbs": ["list", "watch"]}]);
    cluster.objects(CLUSTER_ROLE).create("reader", json!({"rules": rules})).await?;
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": [{"kind": "User", "name": "rita"}]});
    cluster.objects(Kind::CLUSTER_ROLE_BINDING).create("reader", binding).await?;
    let mut kubeconfig: Value = reeve_formats::settings("kubeconfig", &fs::read(cluster.plane.kubeconfig())?)?;
    kubeconfig["users"][0]["user"]["as"] = "rita".into();
    engine.write("rita", kubeconfig.to_string())?;
    let as_reader = [
        "backtest",
        "pod-security",
        "--audit-log",
        "audit.log",
        "audit-1.log.gz",
        "--state=.reeve",
        "--kubeconfig=rita",
    ];
    let has_rights = async || Ok(String::from_utf8(engine.cli(&as_reader).await?.stdout)?.contains("9 would change"));
    engine.until("the reader's binding to count", has_rights).await?;
    Printed::by(&engine, &as_reader, 1).await.in_order(&[
        "Serving:…the engine (sha256:…enforce)",
        "Candidate:…pod-security.candidate.yaml",
        "Reads:…the cluster at 127.0.0.1:… as it was at 2",
        "pod-security…ci…bob…allow -> deny…2",
        "CREATE Pod shop/lax  [lax]",
        "candidate: violates the restricted Pod Security Standard",
        "CREATE Pod ci/dry (dry run)",
        "Could not judge 2",
    ]);

    Printed::by(&engine, &["plugin", "promote", "pod-security"], 0).await;
    until_probe_is(true, Meets::Baseline, "probe", &audited, &engine).await?;
    assert_eq!(BTreeSet::from_iter(send_all(&audited).await?.difference(&at_first).copied()), listed);

    // The other way round, it lists what was refused and would be admitted.
    engine.write("laxer.yaml", config("baseline"))?;
    let laxer = backtest(&["--candidate=laxer.yaml", "--request=patch", "--json"], 1).await.json();
    assert_eq!(groups(&laxer), ["pod-security shop ann deny>allow: patch"]);

    Printed::by(&engine, &["plugin", "rollback", "pod-security"], 0).await;
    until_probe_is(false, Meets::Baseline, "probe", &audited, &engine).await?;
    assert_eq!(send_all(&audited).await?, at_first);
    Ok(())
}
