//! Backtests with no engine and no cluster, on logs that the tests write.

use std::{fs, process::Stdio};

use anyhow::Result;
use reeve_harness::{Engine, judge};
use serde_json::{Value, json};

use super::{groups, unjudged};
use crate::{
    binary::{self, bare_engine},
    printed::Printed,
};

/// An allowed request in `shop`. `more` is merged into it.
fn event(id: &str, user: &str, verb: &str, resource: &str, more: Value) -> Value {
    let event = json!({
        "auditID": id, "stage": "ResponseComplete", "verb": verb, "requestURI": format!("/api/v1/namespaces/shop/{resource}"),
        "user": {"username": user}, "objectRef": {"apiVersion": "v1", "resource": resource, "namespace": "shop"},
        "responseStatus": {"code": if verb == "create" { 201 } else { 200 }},
        "requestReceivedTimestamp": "2027-01-01T10:00:00.000000Z", "annotations": {"authorization.k8s.io/decision": "allow"},
    });
    judge::with(event, more)
}

fn object(kind: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "namespace": "shop"}, "data": {"text": text}})
}

fn write_log(engine: &Engine, events: &[Value]) {
    engine.write("audit.log", String::from_iter(events.iter().map(|event| format!("{event}\n")))).unwrap();
}

async fn backtest(engine: &Engine, arguments: &str, code: i32) -> Printed {
    let arguments = format!("backtest {arguments} --audit-log audit.log");
    Printed::by(engine, &Vec::from_iter(arguments.split(' ')), code).await
}

/// Reeve is not asked to authorize that group, so only admission counts.
fn as_master(id: &str, verb: &str, resource: &str, bodies: Value) -> Value {
    judge::with(event(id, "ann", verb, resource, bodies), json!({"user": {"groups": ["system:masters"]}}))
}

#[tokio::test]
async fn before_reeve_is_installed_a_plugin_is_compared_with_nothing_and_each_outcome_has_its_exit_code() -> Result<()>
{
    let engine = binary::engine()?;
    let pod = |id, spec| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": id}, "spec": spec});
        event(id, "<ann>\u{1b}[2J", "create", "pods", json!({"responseObject": pod}))
    };
    let (good, bad) = (pod("good", json!({"containers": []})), pod("bad", json!({"hostPID": true, "containers": []})));
    let blind = event("blind", "ann", "create", "pods", json!({}));

    write_log(&engine, &[good.clone(), bad, blind.clone()]);
    let printed = backtest(&engine, "pod-security", 1).await;
    printed.omits("\u{1b}").in_order(&[
        "Serving:    nothing",
        "builtin:pod-security",
        "Reads:…no cluster",
        "Pod shop/bad",
        "hostPID",
    ]);
    printed.says(&["Requests: 3. Of the 2 that were judged, 1 would change.", "1  the log lacks the object"]);
    let shell = binary::shell()?;
    let log = Stdio::from(fs::File::open(engine.directory().join("audit.log"))?);
    shell.write("none.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: none}}")?;
    let piped = shell.reeve("backtest pod-security --audit-log - -f none.yaml").stdin(log).output().await?;
    Printed::of(piped, 1, "from standard input").says(&["Requests:…standard input", "1 would change"]);

    let mut manifest = json!({"apiVersion": "reeve.dev/v1", "kind": "Plugin", "metadata": {"name": "pods"}});
    manifest["spec"] = json!({"module": "builtin:pod-security", "candidate": {"mode": "warn"}});
    engine.write("pods.yaml", manifest.to_string())?;
    assert!(groups(&backtest(&engine, "pods.yaml --json", 1).await.json())[0].ends_with("allow>warn: bad"));
    let scope = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
    engine.write("pod-security.yaml", json!({"module": "builtin:pod-security", "match": scope}).to_string())?;
    assert_eq!(
        unjudged(&backtest(&engine, "pod-security.yaml --json", 2).await.json()),
        "2 unknown-namespace, 1 no-object"
    );
    engine.write("shop.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {env: prod}}}")?;
    backtest(&engine, "pod-security.yaml -f shop.yaml", 1).await.says(&["Reads:…the manifests in shop.yaml"]);

    write_log(&engine, &[good, blind.clone()]);
    backtest(&engine, "pod-security", 0).await.says(&["none would change", "Could not judge 1"]);
    write_log(&engine, &[blind]);
    backtest(&engine, "pod-security", 2).await.says(&["no request could be judged"]);
    for (arguments, says) in [
        ("absent", "there is no plugin absent in plugins"),
        ("apply-order", "neither admits nor authorizes"),
        ("pod-security --request other", "no request has the id \"other\""),
        ("pod-security --case audit.log", "audit.log already exists"),
        ("pod-security --candidate absent.wasm", "can't read absent.wasm"),
        ("pod-security --audit-log absent.log", "can't read absent.log"),
        ("pod-security --audit-log shop.yaml", "shop.yaml has no event"),
    ] {
        backtest(&engine, arguments, 2).await.says(&[says]);
    }
    Printed::by(&engine, &["backtest", "pod-security"], 2).await.says(&["no history of requests; give --audit-log"]);
    assert!(!engine.directory().join(".reeve").exists());
    Ok(())
}

#[tokio::test]
async fn a_candidate_that_changes_only_rules_lists_the_questions_whose_answers_would_change() -> Result<()> {
    let engine = binary::engine()?;
    let rule = |name, effect, user, resource| {
        let rules = json!([{"apiGroups": [""], "resources": [resource], "verbs": ["*"]}]);
        let spec = json!({"effect": effect, "subjects": [{"kind": "User", "name": user}], "rules": rules});
        json!({"apiVersion": "reeve.dev/v1", "kind": "AccessRule", "metadata": {"name": name}, "spec": spec})
            .to_string()
    };
    engine.write("policies/a.yaml", rule("no-pods", "Deny", "bob", "pods"))?;
    engine.write("next/a.yaml", rule("no-secrets", "Deny", "ann", "secrets"))?;
    engine.write("stored.yaml", rule("no-acting", "Deny", "eve", "users"))?;
    let forbidden =
        json!({"annotations": {"authorization.k8s.io/decision": "forbid"}, "responseStatus": {"code": 403}});
    write_log(
        &engine,
        &[
            event("secrets", "ann", "list", "secrets", json!({})),
            event("refused-anyway", "ann", "delete", "secrets", forbidden.clone()),
            as_master("never-sent", "list", "secrets", json!({})),
            event("pods", "ann", "list", "pods", json!({})),
            event("freed", "bob", "list", "pods", forbidden),
            event("acting", "eve", "list", "secrets", json!({"impersonatedUser": {"username": "ann"}})),
        ],
    );
    let report = backtest(&engine, "kube-rbac --candidate-policies next --json", 1).await.json();
    assert_eq!(
        groups(&report),
        ["kube-rbac shop ann no-opinion>deny: secrets acting", "kube-rbac shop bob deny>no-opinion: freed"]
    );
    assert_eq!(json!([report["requests"], report["judged"], report["notAsked"]]), json!([6, 5, 1]));
    let report =
        backtest(&engine, "kube-rbac --candidate-manifests stored.yaml --case case.yaml --json", 1).await.json();
    assert_eq!(groups(&report), ["kube-rbac  eve no-opinion>deny: acting"]);
    let case = fs::read_to_string(engine.directory().join("case.yaml"))?;
    crate::printed::assert_says(&case, &["verb: impersonate", "deny", "no-acting"]);
    Ok(())
}

#[tokio::test]
async fn patches_are_compared_on_the_object_as_sent_and_a_case_keeps_the_request() -> Result<()> {
    let engine = bare_engine();
    let mutating =
        |config| judge::entitled(judge::with(judge::obedient(), json!({"config": config})), "ConfigMap", &["mutate"]);
    let setting =
        |text| mutating(json!({"does": "patch", "patch": [{"op": "add", "path": "/data/text", "value": text}]}));
    engine.drop_plugin("judge", &judge::module('1'))?;
    engine.write("plugins/judge.yaml", setting("a-old").to_string())?;
    engine.write("plugins/judge.candidate.yaml", setting("a-new").to_string())?;
    let bodies = json!({"requestObject": object("ConfigMap", "a"), "responseObject": object("ConfigMap", "a-old")});
    let applied = json!({"responseStatus": {"code": 201}, "responseObject": object("ConfigMap", "a-old")});
    write_log(
        &engine,
        &[as_master("create", "create", "configmaps", bodies), as_master("apply", "patch", "configmaps", applied)],
    );

    let printed = backtest(&engine, "judge --request create --case cases/changed.yaml", 1).await;
    printed.says(&[
        "judge…shop…ann…another patch…1",
        r#"~ /data/text: "a-old" -> "a-new""#,
        "wrote cases/changed.yaml",
    ]);
    engine.write("Cargo.toml", "[package]\nname = \"judge\"\n")?;
    engine.write("src/lib.rs", "")?;
    engine.write("judge.yaml", setting("a-new").to_string())?;
    Printed::by(&engine, &["plugin", "test", "--module", "plugins/judge.wasm"], 0).await.says(&["1 passed"]);

    // No case can have a patch that never settles, and the report is worth having all the same.
    engine.write("signing.yaml", mutating(json!({"does": "sign", "mark": "!"})).to_string())?;
    let printed = backtest(&engine, "judge --candidate signing.yaml --request create --case other.yaml", 2).await;
    printed.says(&[r#""a-old" -> "a!""#, "can't make a case: a second pass should do nothing"]);

    // Another module with the same config makes the same patch, but the log doesn't show what an apply began with.
    engine.write("other.wasm", judge::module('2'))?;
    let same = backtest(&engine, "judge --candidate other.wasm --json", 0).await.json();
    assert_eq!((&same["judged"], &*unjudged(&same)), (&json!(1), "1 only-the-result"));
    Ok(())
}

#[tokio::test]
async fn a_secrets_values_in_a_log_reach_no_plugin_no_output_and_no_case() -> Result<()> {
    // Too short for redaction to find in a message.
    const VALUE: &str = "cTd6";
    let engine = bare_engine();
    engine.drop_plugin("judge", &judge::module('1'))?;
    engine.write("plugins/judge.yaml", judge::obedient().to_string())?;
    engine.write("plugins/judge.candidate.yaml", judge::that("quote").to_string())?;
    let mut secret = object("Secret", VALUE);
    secret["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = secret.to_string().into();
    let create = as_master("create", "create", "secrets", json!({"requestObject": secret, "responseObject": secret}));
    let update =
        json!({"objectRef": {"name": "a"}, "requestObject": {"data": {"text": VALUE}}, "responseObject": secret});
    write_log(&engine, &[create, as_master("patch", "patch", "secrets", update)]);

    let printed = backtest(&engine, "judge --request patch --case case.yaml", 1).await;
    printed.says(&["UPDATE Secret shop/a", r#"candidate:…"text":"***""#]).omits(VALUE);
    let case = fs::read_to_string(engine.directory().join("case.yaml"))?;
    assert!(case.contains("oldObject") && !case.contains(VALUE) && !case.contains("q7z"), "{case}");

    engine.write(
        "plugins/judge.candidate.yaml",
        judge::entitled(judge::that("quote"), "Secret", &["reveal"]).to_string(),
    )?;
    assert_eq!(unjudged(&backtest(&engine, "judge --json", 2).await.omits(VALUE).json()), "2 masked-value");
    Ok(())
}
