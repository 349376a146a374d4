//! Secret values in the objects that come for admission.

use reeve_harness::{eventually, secret};
use serde_json::{Value, json};

use super::{
    fixture::Fixture,
    judge::{entitled, obedient, that, with},
    reviews::{creation, patched, refusal},
};
use crate::{
    printed::{Printed, assert_says},
    recorded,
};

const PLANTED: &str = "planted-hunter2-value";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An update, with the value in both objects and in the copy that `kubectl apply` keeps.
fn update(user: &str, kind: &str, text: &str) -> Value {
    let review = creation(user, kind, text);
    let object = &review["request"]["object"];
    let object = with(object.clone(), json!({"metadata": {"annotations": {LAST_APPLIED: object.to_string()}}}));
    with(review, json!({"request": {"operation": "UPDATE", "object": object, "oldObject": object}}))
}

#[track_caller]
fn assert_clean(text: &str) {
    assert!(!text.contains(PLANTED) && !text.contains(&secret::encode(PLANTED)), "{text}");
}

#[tokio::test]
async fn without_reveal_a_plugin_sees_secrets_and_marked_fields_masked() {
    let marks = json!([{"kind": "Service", "verbs": ["reveal"], "secretFields": ["/data/text"]}]);
    let marking = with(entitled(that("allow"), "Service", &["reveal"]), json!({"config": {"uses": marks}}));
    // It signs with what it was shown, and a patch is not redacted: so this is what the plugin saw.
    let kinds = ["Secret", "ConfigMap", "Service", "Pod"];
    let uses = kinds.map(|kind| json!({"kind": kind, "verbs": ["mutate"]}));
    let signing = json!({
        "config": {"mark": "!", "uses": uses, "admits": [{"resources": ["*"]}]},
        "grant": {"objects": [{"kinds": kinds, "verbs": ["mutate"]}]},
    });
    let mut fixture = Fixture::new(&[("a", with(obedient(), signing)), ("z", marking)], &[]);
    fixture.engine.write("reeve.yaml", "secretFields: [{kind: ConfigMap, paths: [/data/text]}]").unwrap();
    fixture.start().await;
    for (kind, seen) in kinds.into_iter().zip(["***!", "***!", "***!", "planted-hunter2-value!"]) {
        let review = update("sign", kind, PLANTED);
        assert_eq!(patched(&review, &fixture.mutate(&review).await)["data"]["text"], seen, "{kind}");
    }
    for kind in &kinds[..3] {
        let response = fixture.validate(&update("quote", kind, PLANTED)).await;
        assert_says(refusal(&response), &[r#""text":"***""#, LAST_APPLIED]);
        assert_clean(refusal(&response));
    }
}

#[tokio::test]
async fn a_patch_may_not_copy_move_or_test_what_its_plugin_cannot_see() {
    let review = creation("ann", "Secret", PLANTED);
    for operation in [
        json!({"op": "copy", "from": "/data/text", "path": "/metadata/generateName"}),
        json!({"op": "move", "from": "/data", "path": "/metadata/annotations"}),
        json!({"op": "test", "path": "/data/text", "value": PLANTED}),
    ] {
        let patching =
            |verbs| entitled(with(that("patch"), json!({"config": {"patch": [operation]}})), "Secret", verbs);
        let fixture = Fixture::serving(&[("a", patching(&["mutate"]))], &[]).await;
        assert_says(refusal(&fixture.mutate(&review).await), &["a failed: ", "may not copy, move or test"]);
        let fixture = Fixture::serving(&[("a", patching(&["mutate", "reveal"]))], &[]).await;
        patched(&review, &fixture.mutate(&review).await);
    }
}

#[tokio::test]
async fn a_revealed_value_reaches_no_denial_warning_log_or_recording() {
    let judges = [("a", entitled(obedient(), "Secret", &["mutate", "reveal"]))];
    let fixture = Fixture::serving(&judges, &["--log-decisions", "all", "--log-level", "debug"]).await;
    let value = secret::encode(PLANTED);
    let review = update("sign", "Secret", &value);
    assert_eq!(patched(&review, &fixture.mutate(&review).await)["data"]["text"], value, "it does see the value");

    for order in ["quote", "fail", "warn", "stray"] {
        let response = fixture.mutate(&update(order, "Secret", &value)).await.to_string();
        assert_clean(&response);
        assert!(response.contains("message") || response.contains("warnings"), "{response}");
    }
    let has_the_last_line = async || Ok(fixture.engine.log().contains(r#""user":"stray""#));
    eventually("the decision log", has_the_last_line).await.unwrap();
    assert_says(&fixture.engine.log(), &["it saw ", "it choked on "]);
    assert_clean(&fixture.engine.log());
    assert_clean(&fixture.engine.get("/metrics").await.unwrap());

    let engine = &fixture.engine;
    let denials = Printed::by(engine, &["denials", "-o", "json"], 0).await;
    assert_clean(&denials.says(&["quote", "failed"]).omits("it choked on").stdout);
    let choked = recorded::of_failure(engine, "a", "it choked on ").await.unwrap();
    recorded::of_failure(engine, "a", "patch").await.unwrap();
    let signing = async || drop(fixture.mutate(&review).await);
    let signed = recorded::on_request(engine, &["a", "--about=by sign"], signing).await.unwrap();
    let patch = json!([{"op": "add", "path": "/data/text", "value": secret::encode("stand-in-1")}]);
    assert_eq!(recorded::replay(engine, &signed).await.unwrap()["patch"], patch);
    assert_clean(&recorded::as_case(engine, "a", &choked).await.unwrap());
    for file in recorded::files(engine, "a") {
        assert_clean(&std::fs::read_to_string(&file).unwrap());
        recorded::replay(engine, file.to_str().unwrap()).await.unwrap();
    }
}

#[tokio::test]
async fn no_plugin_is_asked_about_the_ownership_key_but_a_namesake_elsewhere_gets_no_such_pass() {
    let judges = [("a", entitled(obedient(), "Secret", &["mutate", "reveal"]))];
    let fixture = Fixture::serving(&judges, &["--key-namespace", "keys"]).await;
    for (namespace, is_asked) in [("keys", false), ("shop", true)] {
        let name = "reeve-ownership-key";
        let place = json!({"namespace": namespace, "name": name, "object": {"metadata": {"name": name}}});
        let review = |order| with(creation(order, "Secret", PLANTED), json!({"request": place}));
        assert_eq!(fixture.mutate(&review("sign")).await.get("patch").is_some(), is_asked, "{namespace}");
        assert_eq!(fixture.validate(&review("deny")).await["allowed"], !is_asked, "{namespace}");
    }
}
