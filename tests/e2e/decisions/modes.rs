//! What each mode and a `match` make of a plugin's verdicts, with no API server in front.

use anyhow::ensure;
use reeve_harness::{copier, eventually};
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, exits_with, install_judge},
    judge::{allowing, entitled, obedient, that, with},
    reviews::{creation, patched, refusal},
};
use crate::printed::assert_says;

fn in_mode(mode: &str, config: Value) -> Value {
    with(config, json!({"mode": mode}))
}

fn by(user: &str) -> Value {
    creation(user, "ConfigMap", "mind\nthe gap")
}

fn violations(response: &Value) -> Value {
    serde_json::from_str(response["auditAnnotations"]["violations"].as_str().unwrap_or("null")).unwrap()
}

impl Fixture {
    async fn status_of(&self, name: &str) -> Value {
        let status: Value = serde_json::from_str(&self.engine.get("/status").await.unwrap()).unwrap();
        let all = ["plugins", "candidates"].into_iter().flat_map(|list| status[list].as_array().unwrap());
        all.into_iter().find(|plugin| plugin["name"] == name).cloned().unwrap_or_default()
    }

    async fn until_status_has(&self, name: &str, pointer: &str, words: &str) {
        let holds = async || {
            let status = self.status_of(name).await;
            ensure!(status.pointer(pointer).is_some_and(|field| field.to_string().contains(words)), "{status}");
            Ok(())
        };
        eventually(&format!("{words:?} at {pointer} of {name}"), holds).await.unwrap();
    }

    async fn switch_to(&self, mode: &str, config: Value) {
        install_judge(&self.engine, "a", &in_mode(mode, config));
        self.until_status_has("a", "/mode", mode).await;
    }
}

#[tokio::test]
async fn only_enforce_refuses_mutates_or_authorizes_and_only_audit_is_silent() {
    let config = || allowing(entitled(with(obedient(), json!({"config": {"mark": "!"}})), "ConfigMap", &["mutate"]));
    let fixture = Fixture::serving(&[("a", in_mode("audit", config()))], &[]).await;
    for (mode, warnings) in [
        ("audit", [json!(null), json!(null), json!(null)]),
        (
            "warn",
            [
                json!(["a would refuse this: as ordered"]),
                json!(["a: mind the gap"]),
                json!(["a failed: it ran into an error, which Reeve's log shows"]),
            ],
        ),
    ] {
        fixture.switch_to(mode, config()).await;
        let listed = [json!(["a", mode, "deny"]), json!([null, null, null]), json!(["a", mode, "error"])];
        for ((user, warnings), listed) in ["deny", "warn", "fail"].into_iter().zip(warnings).zip(listed) {
            let response = fixture.validate(&by(user)).await;
            assert_eq!((&response["allowed"], &response["warnings"]), (&json!(true), &warnings), "{mode} {user}");
            let violation = &violations(&response)[0];
            assert_eq!(json!([violation["plugin"], violation["mode"], violation["verdict"]]), listed);
        }
        for user in ["sign", "deny", "trap"] {
            let response = fixture.mutate(&by(user)).await;
            assert_eq!(response, json!({"uid": response["uid"], "allowed": true}), "{mode} {user}");
        }
        for user in ["allow", "deny", "trap"] {
            assert_eq!(fixture.verdict(user).await, "no opinion: ", "{mode} {user}");
        }
        let status = fixture.status_of("a").await;
        assert_eq!((&status["state"], &status["shadow"]), (&json!("active"), &json!(null)));
    }

    fixture.switch_to("enforce", config()).await;
    let response = fixture.validate(&by("deny")).await;
    assert_eq!((refusal(&response), &response["status"]["code"]), ("a: as ordered", &json!(403)));
    assert_eq!((&response["warnings"], violations(&response)), (&json!(null), json!(null)));
    assert_eq!(patched(&by("sign"), &fixture.mutate(&by("sign")).await)["data"]["text"], "mind\nthe gap!");
    assert_eq!(fixture.verdict("allow").await, "allow: a: as ordered");
}

#[tokio::test]
async fn a_plugin_that_only_warns_holds_nothing_up_however_broken_it_is() {
    let required = |config| in_mode("warn", with(config, json!({"required": true})));
    let unlistable = json!([{"source": "etcd", "kind": "Key", "verbs": ["read"], "watch": true}]);
    let grant = json!({"objects": [{"source": "etcd", "kinds": ["Key"], "verbs": ["read"], "prefixes": ["/in/"]}]});
    let mut fixture = Fixture::new(
        &[
            ("enforced", obedient()),
            ("no-grant", required(with(that("deny"), json!({"config": {"authorizes": {"allows": true}}})))),
            ("no-source", required(with(that("deny"), json!({"config": {"uses": unlistable}, "grant": grant})))),
            ("typo", obedient()),
        ],
        &[],
    );
    fixture.engine.write("plugins/typo.yaml", "mode: warn\nrequired: true\nconfg: {}\n").unwrap();
    fixture.engine.etcd_url = format!("http://127.0.0.1:{}", reeve_local::free_port().unwrap());
    fixture.start().await;
    assert_eq!(fixture.validate(&by("ann")).await["allowed"], true);
    assert_eq!(fixture.verdict("ann").await, "no opinion: ");
    assert_eq!(refusal(&fixture.validate(&by("deny")).await), "enforced: as ordered");
}

#[tokio::test]
async fn a_match_limits_both_kinds_of_decision_and_a_malformed_one_changes_nothing() {
    let scoped = |scope| with(that("deny"), json!({"match": scope}));
    let scope = json!({"namespaces": ["sho*"], "excludeUsers": ["ci:*"]});
    let mut fixture = Fixture::serving(&[("a", scoped(scope.clone()))], &[]).await;
    let elsewhere = with(by("ann"), json!({"request": {"namespace": "lab"}}));
    let assert_in_force = async |fixture: &Fixture| {
        for (review, allowed) in [(&by("ann"), false), (&by("ci:runner"), true), (&elsewhere, true)] {
            assert_eq!(fixture.validate(review).await["allowed"], allowed, "{review}");
        }
        assert_eq!(fixture.verdict("ann").await, "deny: a: as ordered");
        assert_eq!(fixture.verdict("ci:runner").await, "no opinion: ");
    };
    assert_in_force(&fixture).await;

    for (text, cause) in [
        ("match:\n  namespaces:\n  # - shop\n", "a.yaml:2: match.namespaces: it has no value"),
        ("match: {excludeNamespace: [shop]}\n", "match.excludeNamespace: unknown key"),
    ] {
        fixture.engine.write("plugins/a.yaml", text).unwrap();
        fixture.until_status_has("a", "/error", cause).await;
        assert_in_force(&fixture).await;
    }
    fixture.start().await;
    assert_in_force(&fixture).await;

    // A candidate that leaves more out differs where it would let something through.
    install_judge(&fixture.engine, "a", &in_mode("warn", scoped(scope)));
    fixture.until_status_has("a", "/mode", "warn").await;
    let narrower = scoped(json!({"excludeUsers": ["ann"]}));
    fixture.engine.write("plugins/a.candidate.yaml", narrower.to_string()).unwrap();
    fixture.until_status_has("a.candidate", "/state", "shadow").await;
    fixture.validate(&by("ann")).await;
    fixture.until_status_has("a.candidate", "/shadow/verdicts/differing", "1").await;

    let promotion = exits_with(1, &fixture.engine, "plugin promote a").await;
    assert_says(&promotion.stderr, &["a.candidate.yaml has no `mode`", "from `warn` to `enforce`"]);
    fixture.engine.write("plugins/a.candidate.yaml", in_mode("audit", narrower).to_string()).unwrap();
    exits_with(0, &fixture.engine, "plugin promote a").await;
    fixture.until_status_has("a", "/mode", "audit").await;
    assert_eq!(violations(&fixture.validate(&elsewhere).await), json!(null));
    assert_eq!(violations(&fixture.validate(&by("ci:runner")).await)[0]["verdict"], "deny");

    // On a plugin that makes no decisions, a `match` would limit nothing.
    fixture
        .engine
        .write("plugins/copier.yaml", format!("match: {{namespaces: [shop]}}\n{}", copier::config("copier")))
        .unwrap();
    fixture.engine.drop_plugin("copier", &copier::module('1')).unwrap();
    fixture.until_status_has("copier", "/error", "match: it limits only decisions").await;
}

#[tokio::test]
async fn the_first_policy_that_refuses_with_a_code_or_a_reason_chooses_the_status() {
    let failing = |policy: &str, more| with(json!({"policy": policy, "outcome": "fail", "message": "no"}), more);
    let fixture = Fixture::serving(&[("a", obedient())], &[]).await;
    let warning = failing("mild", json!({"action": "warn", "code": 409}));
    for (chosen, code, reason) in [
        (json!({"code": 422}), 422, "Invalid"),
        (json!({"reason": "RequestEntityTooLarge"}), 413, "RequestEntityTooLarge"),
        (json!({"code": 400, "reason": "Untidy"}), 400, "Untidy"),
        (json!({}), 403, "Forbidden"),
    ] {
        let results = [warning.clone(), failing("plain", json!({"prefix": "[plain] "})), failing(reason, chosen)];
        install_judge(&fixture.engine, "a", &with(obedient(), json!({"config": {"results": results}})));
        let status = json!({"code": code, "reason": reason, "message": format!("a: [plain] no; {reason}: no")});
        let is_given = async || {
            let response = fixture.validate(&by("ann")).await;
            ensure!(response["status"] == status && response["warnings"] == json!(["a: mild: no"]), "{response}");
            Ok(())
        };
        eventually("a status", is_given).await.unwrap();
    }
}

#[tokio::test]
async fn rules_that_say_once_mutate_first_and_can_be_called_apart() {
    let signing = |mark, once| {
        let config = json!({"config": {"mark": mark, "admits": [{"resources": ["configmaps"], "once": once}]}});
        entitled(with(that("sign"), config), "ConfigMap", &["mutate"])
    };
    let fixture = Fixture::serving(&[("a", signing("a", false)), ("b", signing("b", true))], &[]).await;
    let review = creation("ann", "ConfigMap", "");
    for (route, marks) in [("/mutate", "ba"), ("/mutate-once", "b"), ("/mutate-repeatable", "a")] {
        let reply = fixture.client().post(route, &review).await.unwrap();
        assert_eq!(patched(&review, &reply["response"])["data"]["text"], marks, "{route}");
    }
}

#[tokio::test]
async fn a_version_is_refused_if_a_policy_fails_in_it_that_works_in_the_serving_one() {
    let failing = |policies: &[&str], mark: &str| {
        let results = Vec::from_iter(policies.iter().map(|policy| json!({"policy": policy, "outcome": "error"})));
        with(obedient(), json!({"config": {"results": results, "mark": mark}}))
    };
    let fixture = Fixture::serving(&[("a", failing(&["old"], "a"))], &[]).await;
    install_judge(&fixture.engine, "a", &failing(&["old", "new"], "b"));
    fixture.until_status_has("a", "/error", "it fails on the CREATE of a ConfigMap").await;
    assert_eq!(fixture.status_of("a").await["version"], "1a");
    install_judge(&fixture.engine, "a", &failing(&["old"], "c"));
    fixture.until_status_has("a", "/version", "1c").await;
}
