//! `reeve test`, `reeve policies` and `reeve audit` on Kyverno's policies, with no cluster.

use reeve_harness::Engine;
use serde_json::{Value, json};

use crate::{binary, printed::Printed};

/// Policies with their tests, laid out as Kyverno's library is. Kyverno's CLI passes these tests too.
const POLICIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/kyverno/policies");

const MIXED: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: mixed}
spec:
  rules:
    - name: signed
      match: {any: [{resources: {kinds: [Pod]}}]}
      verifyImages: [{imageReferences: ["registry.example/*"]}]
    - name: unresolved
      match: {any: [{resources: {kinds: [Service]}}]}
      validate: {deny: {conditions: {all: [{key: "{{ request.object.spec.absent }}", operator: Equals, value: a}]}}}
    - name: lost-target
      match: {any: [{resources: {kinds: [Service]}}]}
      mutate:
        targets: [{apiVersion: apps/v1, kind: Deployment, namespace: shop, name: "{{ request.object.spec.absent }}"}]
        patchStrategicMerge: {metadata: {labels: {seen: "yes"}}}
    - name: short-token
      match: {any: [{resources: {kinds: [Secret]}}]}
      validate: {message: "{{ request.object.data.token }} is short", deny: {}}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: ignored, namespace: shop}
spec: {exceptions: [{policyName: other, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod]}}]}}
---
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata: {name: nightly}
spec: {schedule: "0 0 * * *", match: {any: [{resources: {kinds: [Pod]}}]}}
"#;

/// The other two languages: a policy that runs, and a constraint with no template.
const OTHERS: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: named}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: object.metadata.name != "x"}]
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Orphan, metadata: {name: alone}}
"#;

async fn exits_with(code: i32, engine: &Engine, command: &str) -> Printed {
    Printed::by(engine, &Vec::from_iter(command.split(' ')), code).await
}

/// Each row of `-o json`, as these of its fields with spaces between them.
fn rows(printed: &Printed, fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |row: &Value| Vec::from_iter(fields.iter().map(|field| text(&row[field]))).join(" ");
    printed.json().as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn a_test_is_given_its_values_user_exceptions_and_context_and_its_objects_are_compared() {
    let engine = binary::engine().unwrap();
    assert_eq!(Printed::by(&engine, &["test", POLICIES], 0).await.stdout, "24 passed, 0 failed\n");
    let chosen = Printed::by(&engine, &["test", POLICIES, "--run", "sites/owner//^Pod shop/", "--json"], 0).await;
    assert_eq!(rows(&chosen, &["line", "test", "case", "result"]), ["11 sites/owner Pod shop/cart pass"]);
}

#[tokio::test]
async fn a_result_that_is_wrong_or_cannot_be_checked_fails_and_says_why() {
    let engine = binary::engine().unwrap();
    let of_changes = |file: &str| format!("{POLICIES}/changes/.kyverno-test/{file}");
    let wrong = include_str!("policies/changes/.kyverno-test/expected.yaml")
        .replace("standard", "slow")
        .replace("bm90LWEtcmVhbC10b2tlbg==", "YW5vdGhlci10b2tlbg==")
        .replace("name: quota", "name: other");
    let cases = [
        ("sites/owner", "web", json!({"result": "fail"}), "fail expected fail, found pass"),
        (
            "sites/owner",
            "cart",
            json!({"result": "pass"}),
            "fail expected pass, found fail\nvalidation error: it needs",
        ),
        ("sites/owner", "scratch", json!({"result": "pass"}), "fail expected pass, found skip"),
        ("sites/owner", "red", json!({"result": "pass"}), "fail expected pass, but the rule doesn't apply"),
        ("sites/owner", "absent", json!({"result": "skip"}), "error the test has no such resource"),
        ("sites/owner", "web", json!({}), "error `result` is missing"),
        ("sites/ownr", "web", json!({"result": "skip"}), "error the policy has no rule `ownr`"),
        ("site/owner", "web", json!({"result": "skip"}), "error the test has no policy site"),
        ("mixed/signed", "web", json!({"result": "error"}), "error ClusterPolicy mixed: "),
        ("mixed/signed", "red", json!({"result": "skip"}), "error ClusterPolicy mixed: "),
        ("nightly/", "web", json!({"result": "skip"}), "error ClusterCleanupPolicy nightly: "),
        ("named/", "web", json!({"result": "pass"}), "error a ValidatingAdmissionPolicy is not Kyverno's own kind"),
        ("mixed/unresolved", "red", json!({"result": "fail"}), "fail expected fail, found error"),
        ("mixed/unresolved", "red", json!({"result": "error"}), "pass "),
        ("mixed/lost-target", "shop/api", json!({"result": "skip"}), "fail expected skip, found error"),
        ("mixed/short-token", "pull", json!({"result": "pass"}), "fail expected pass, found fail"),
        (
            "defaults/tier",
            "plain",
            json!({"result": "pass", "patchedResources": "wrong.yaml"}),
            "fail PersistentVolumeClaim default/plain differs from wrong.yaml\n\
             /metadata/labels/tier: expected \"slow\", found \"standard\"",
        ),
        ("defaults/tier", "plain", json!({"result": "pass", "patchedResources": "absent.yaml"}), "error can't read"),
        (
            "namespaces/quota",
            "shop",
            json!({"result": "pass", "generatedResource": "wrong.yaml"}),
            "fail wrong.yaml has no ResourceQuota shop/quota",
        ),
        (
            "namespaces/pull-secret",
            "shop",
            json!({"result": "pass", "generatedResource": "wrong.yaml", "cloneSourceResource": of_changes("source.yaml")}),
            "fail Secret shop/pull differs from wrong.yaml\n/data/token: expected a secret value",
        ),
        (
            "sites/owner",
            "web",
            json!({"result": "pass", "generatedResource": "wrong.yaml"}),
            "fail expected the objects of wrong.yaml, but the rule gives none",
        ),
    ];
    let results = cases.iter().map(|(name, resource, result, _)| {
        let (mut result, (policy, rule)) = (result.clone(), name.split_once('/').unwrap());
        (result["policy"], result["rule"], result["resources"]) = (policy.into(), rule.into(), json!([resource]));
        result
    });
    let test = json!({
        "policies": [format!("{POLICIES}/requests"), format!("{POLICIES}/changes"), "mixed.yaml", "others.yaml"],
        "resources": [
            format!("{POLICIES}/requests/.kyverno-test/resources.yaml"),
            of_changes("resources.yaml"),
            of_changes("source.yaml"),
        ],
        "targetResources": [of_changes("targets.yaml")],
        "results": Vec::from_iter(results),
    });
    let too_few = json!({
        "policies": [format!("{POLICIES}/changes")],
        "resources": [of_changes("resources.yaml")],
        "results": [{"policy": "namespaces", "rule": "quota", "resources": ["shop"], "result": "pass",
            "generatedResource": of_changes("expected.yaml")}],
    });
    for (file, text) in [
        ("a/kyverno-test.yaml", &*test.to_string()),
        ("g/kyverno-test.yaml", &too_few.to_string()),
        ("a/mixed.yaml", MIXED),
        ("a/others.yaml", OTHERS),
        ("a/wrong.yaml", &wrong),
        ("b/kyverno-test.yaml", "policies: [p.yaml]\nresults:\n  - {patched: p.yaml}"),
        ("c/kyverno-test.yaml", "policies: [absent.yaml]\nresults: [{policy: p}]"),
        ("d/kyverno-test.yaml", "checks: [{assert: {status: pass}}]"),
        ("e/kyverno-test.yaml", "resources: []"),
        ("f/kyverno-test.yaml", "policies: ['https://registry.example/p.yaml']\nresults: [{policy: p}]"),
    ] {
        engine.write(file, text).unwrap();
    }

    let printed = exits_with(1, &engine, "test a --json").await;
    let found = rows(&printed, &["result", "message"]);
    assert_eq!(found.len(), cases.len(), "{}", printed.stdout);
    for ((name, resource, _, expected), found) in cases.iter().zip(found) {
        assert!(found.starts_with(expected), "{name} on {resource}: {found}");
    }
    printed
        .says(&["verifyImages…unsupported", " is short"])
        .omits("bm90LWEtcmVhbC10b2tlbg")
        .omits("YW5vdGhlci10b2tlbg");
    exits_with(1, &engine, "test b c d e f g").await.in_order(&[
        "ERROR  b/kyverno-test.yaml:3: results[0].patched: unknown field",
        "ERROR  c/kyverno-test.yaml: can't read c/absent.yaml",
        "ERROR  d/kyverno-test.yaml:1: `checks` is unsupported",
        "ERROR  e/kyverno-test.yaml: `results` is missing",
        "ERROR  f/kyverno-test.yaml: can't read https://registry.example/p.yaml: a test reads only files",
        "FAILED g/kyverno-test.yaml:1: namespaces/quota: …has PersistentVolumeClaim default/plain, which no result",
        "1 passed, 1 failed, 5 could not be run",
    ]);
}

#[tokio::test]
async fn the_rules_of_every_language_are_listed_with_what_keeps_them_from_running() {
    let engine = binary::engine().unwrap();
    let all_run = Printed::by(&engine, &["policies", POLICIES, "--builtin", "kyverno"], 0).await;
    all_run.says(&[
        "ClusterPolicy…shells…no-shell…yes",
        "GeneratingPolicy…copy-limits…yes",
        "rules that run: 13 of 13",
    ]);

    engine.write("own/mixed.yaml", MIXED).unwrap();
    engine.write("own/others.yaml", OTHERS).unwrap();
    let listed = exits_with(1, &engine, "policies own -o json").await;
    let expected = [
        "kyverno mixed unresolved true",
        "kyverno mixed lost-target true",
        "kyverno mixed short-token true",
        "admission-policy named  true",
        "kyverno ignored  true",
        "gatekeeper alone  false",
        "kyverno nightly  false",
        "kyverno mixed signed false",
    ];
    assert_eq!(rows(&listed, &["plugin", "policy", "rule", "runs"]), expected, "{}", listed.stdout);
    listed.says(&["problem…spec.rules[0].verifyImages…unsupported", "rules that run: 5 of 8; warnings: 2"]);
    listed.says(&["warning…no binding names it", "warning…it has no effect, since the setting exceptionNamespaces"]);

    // A file that can't be read may hold any rule.
    engine.write("broken/good.yaml", include_str!("policies/requests/policies.yaml")).unwrap();
    engine.write("broken/bad.yaml", "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nspec: [").unwrap();
    exits_with(1, &engine, "policies broken --builtin kyverno").await.says(&["bad.yaml"]);
    engine.write("none/pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: a}}").unwrap();
    exits_with(2, &engine, "policies none --builtin kyverno").await.says(&["there are no policies in none"]);
    exits_with(2, &engine, "policies absent").await.says(&["there is no directory absent"]);
}

#[tokio::test]
async fn an_audit_of_files_names_each_violations_policy_and_rule() {
    let engine = binary::engine().unwrap();
    let pod = json!({"containers": [{"name": "app", "image": "app:latest"}]});
    let in_shop = |name: &str| json!({"name": name, "namespace": "shop"});
    let limits = json!({"name": "limits", "namespace": "platform"});
    let template = json!({"metadata": {"labels": {"owner": "ann"}}, "spec": pod});
    let manifests = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"stage": "live"}}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": limits, "data": {"replicas": "3"}},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": in_shop("mutated-first")},
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}},
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": in_shop("db"), "spec": {"replicas": 9, "template": template}},
    ]});
    engine.write("manifests.json", manifests.to_string()).unwrap();
    let arguments = ["audit", "--builtin", "kyverno", "--policies", POLICIES, "-f", "manifests.json", "-o", "json"];
    let audited = Printed::by(&engine, &arguments, 1).await;
    let mut found = rows(&audited, &["name", "policy", "rule", "verdict", "enforced"]);
    found.sort();
    let expected =
        ["bare sites owner deny true", "db few-replicas  deny true", "db sites autogen-live-is-pinned deny false"];
    assert_eq!(found, expected, "{}", audited.stdout);
}
