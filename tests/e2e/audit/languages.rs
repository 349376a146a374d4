//! Other engines' policies, checked with no cluster and no installation.

use reeve_harness::{Engine, judge::with, secret, upstream_data};
use serde_json::{Value, json};

use super::fixture::{LIBRARY, exemption, exits_with, rows, write_manifests};
use crate::{binary, printed::Printed};

pub(super) const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: few-replicas}
spec:
  paramKind: {apiVersion: example.com/v1, kind: Limit}
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  validations: [{expression: object.spec.replicas <= params.most, message: too many replicas}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: in-prod}
spec:
  policyName: few-replicas
  validationActions: [Deny]
  paramRef: {name: small, parameterNotFoundAction: Deny}
  matchResources: {namespaceSelector: {matchLabels: {env: prod}}}
---
{apiVersion: example.com/v1, kind: Limit, metadata: {name: small}, most: 2}
"#;

const OLD_VERSION_POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: old-version}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1beta2], operations: [CREATE], resources: [deployments]}]
  validations: [{expression: has(object.spec)}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: old-version}
spec: {policyName: old-version, validationActions: [Deny]}
";

const SECRET_POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: long-passwords}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: size(object.data.password) > 40, messageExpression: '"too short: " + object.data.password'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: everywhere}
spec: {policyName: long-passwords, validationActions: [Deny]}
"#;

fn site(name: &str, host: &str) -> Value {
    let metadata = json!({"name": name, "namespace": name});
    json!({"apiVersion": "example.com/v1", "kind": "Site", "metadata": metadata, "spec": {"host": host}})
}

async fn with_gatekeeper(code: i32, engine: &Engine, policies: &str, files: &str) -> Printed {
    Printed::by(engine, &["audit", "--builtin", "gatekeeper", "--policies", policies, "-f", files, "-o", "json"], code)
        .await
}

#[tokio::test]
async fn gatekeepers_policies_are_read_from_a_library_and_the_files_are_the_inventory() {
    let engine = binary::engine().unwrap();
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}});
    let sites =
        [site("shop", "shop.example"), site("a", "x.example"), site("b", "x.example"), site("c", "admin.example")];
    write_manifests(&engine, "sites.yaml", &[&sites[..], &[service]].concat());
    let listed = with_gatekeeper(1, &engine, LIBRARY, "sites.yaml").await;
    let expected = [
        "a gatekeeper one-site-a-host deny true the host is taken by <b>",
        "b gatekeeper one-site-a-host deny true the host is taken by <a>",
        "c gatekeeper one-site-a-host deny true admin.example is reserved",
    ];
    assert_eq!(rows(&listed, &["name", "plugin", "policy", "verdict", "enforced", "reason"]), expected);
    let notes = [
        "plugins run: gatekeeper",
        "objects that no policy looked at: 1 (Service)",
        "objects checked: 4; violations: 3",
    ];
    assert_eq!(Vec::from_iter(listed.stderr.lines().map(|line| line.trim_start_matches("reeve: "))), notes);

    write_manifests(&engine, "wrong/site.yaml", &sites[..1]);
    with_gatekeeper(2, &engine, "wrong", "sites.yaml").await.says(&["no policy in force"]);
    engine.write("wrong/a.yaml", include_str!("library/unique-hosts/samples/constraint.yaml")).unwrap();
    let output =
        engine.cli(&["audit", "--builtin", "gatekeeper", "--policies", "wrong", "-f", "sites.yaml"]).await.unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("one-site-a-host"),
        "{output:?}"
    );

    let Some(library) = upstream_data("gatekeeper/library/pod-security-policy") else { return };
    let sample = library.join("volumes/samples/psp-volume-types/example_disallowed.yaml");
    let listed = with_gatekeeper(1, &engine, library.to_str().unwrap(), sample.to_str().unwrap()).await;
    assert!(rows(&listed, &["policy", "verdict"]).contains(&"psp-volume-types deny".to_owned()), "{}", listed.stdout);
}

#[tokio::test]
async fn kubernetes_own_policies_get_their_parameters_namespaces_and_defaults() {
    let engine = binary::engine().unwrap();
    engine.write("rules/replicas.yaml", POLICY).unwrap();
    let deployment = |namespace: &str, replicas: Option<u8>| {
        let metadata = json!({"name": "web", "namespace": namespace});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas}})
    };
    let namespace = |name: &str| {
        let metadata = json!({"name": name, "labels": {"env": name}});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    };
    write_manifests(&engine, "manifests/namespaces.yaml", &["prod", "test"].map(namespace));
    write_manifests(&engine, "manifests/many.yaml", &["prod", "test", "unknown"].map(|it| deployment(it, Some(3))));
    write_manifests(&engine, "manifests/one.yaml", &[deployment("prod", None)]);
    engine.write("orphan/rules.yaml", POLICY.replace("policyName: few-replicas", "policyName: misspelt")).unwrap();
    let orphan = "audit --builtin admission-policy --builtin pod-security --policies orphan -f manifests --json";
    let listed = exits_with(1, &engine, orphan).await;
    let broken = rows(&listed, &["name", "policy", "verdict", "enforced", "unchecked"]);
    assert!(broken.contains(&"in-prod broken-policy failed false true".to_owned()), "{broken:?}");
    listed.says(&["the check is incomplete; to accept that, add --allow-unchecked …in-prod"]);
    for (format, words) in [("sarif", r#""executionSuccessful": false"#), ("junit", "<error message=")] {
        exits_with(1, &engine, &orphan.replace("--json", &format!("-o {format}"))).await.says(&[words]);
    }
    exits_with(0, &engine, &format!("{orphan} --allow-unchecked in-prod")).await.says(&["no binding names it"]);
    engine.write("orphan/rules.yaml", POLICY.replace("PolicyBinding", "PolicyBindng")).unwrap();
    let listed = rows(&exits_with(1, &engine, orphan).await, &["kind", "policy"]);
    assert!(
        listed.contains(&"ValidatingAdmissionPolicyBindng.admissionregistration.k8s.io broken-policy".into()),
        "{listed:?}"
    );

    let idle = exits_with(0, &engine, "audit --builtin admission-policy --builtin pod-security -f manifests").await;
    idle.says(&["admission-policy has no policy in force", "plugins run: pod-security"]);
    // A policy among the files stands for one that the API server holds.
    for flags in ["--policies rules", "-f rules"] {
        let listed =
            exits_with(1, &engine, &format!("audit --builtin admission-policy {flags} -f manifests -o json")).await;
        let expected = ["prod 1 few-replicas true", "unknown 5 few-replicas true"];
        assert_eq!(rows(&listed, &["namespace", "line", "policy", "enforced"]), expected, "{flags}");
        listed.says(&["too many replicas"]);
    }

    // The API server enforces its own policies where it doesn't ask Reeve, and whatever Reeve is told.
    engine.install("admission-policy").await.unwrap();
    engine.edit_config("admission-policy", "mode: enforce", "mode: audit").unwrap();
    let exempted = exemption("all", "admission-policy", json!({"namespaces": ["*"]}));
    write_manifests(&engine, "system.yaml", &[deployment("kube-system", Some(3)), exempted]);
    for (code, flags, row) in [(0, "--policies rules", "exempt false"), (1, "-f rules", "deny true")] {
        let listed = exits_with(code, &engine, &format!("audit {flags} -f system.yaml --json")).await;
        assert!(
            rows(&listed, &["policy", "verdict", "enforced"]).contains(&format!("few-replicas {row}")),
            "{}",
            listed.stdout
        );
    }

    // A cluster would convert it for the policy, unless that is for one version only.
    write_manifests(&engine, "old.yaml", &[with(deployment("prod", Some(1)), json!({"apiVersion": "apps/v1beta2"}))]);
    engine
        .write("exact/a.yaml", POLICY.replace("    resourceRules", "    matchPolicy: Exact\n    resourceRules"))
        .unwrap();
    // A second policy that names the manifest's own version doesn't hide the first.
    engine.write("both/a.yaml", POLICY).unwrap();
    engine.write("both/b.yaml", OLD_VERSION_POLICY).unwrap();
    for (code, policies, row) in
        [(1, "rules", "other-version failed"), (1, "both", "few-replicas failed"), (0, "exact", "other-version warn")]
    {
        let command = format!("audit --builtin admission-policy --policies {policies} -f old.yaml --json");
        assert_eq!(rows(&exits_with(code, &engine, &command).await, &["policy", "verdict"]), [row]);
    }

    engine.write("secrets/rules.yaml", SECRET_POLICY).unwrap();
    let manifests = [("short", "planted-value".to_owned()), ("long", "planted-value".repeat(4))].map(|(name, it)| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": it}})
    });
    write_manifests(&engine, "secrets.yaml", &manifests);
    let listed =
        exits_with(1, &engine, "audit --builtin admission-policy --policies secrets -f secrets.yaml --json").await;
    assert_eq!(rows(&listed, &["name", "verdict"]), ["short deny"]);
    listed.says(&["too short: "]).omits("planted-value").omits(&secret::encode("planted-value"));
}
