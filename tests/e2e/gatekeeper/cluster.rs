//! Policies that are applied with kubectl, while Reeve runs with the rights that the chart gives it.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, Shell, Webhook};
use serde_json::{Value, json};

use super::POLICIES;
use crate::{
    binary::{self, CHECKOUT},
    chart_rights,
    printed::Printed,
};

const TEMPLATE: Kind = Kind::new("templates.gatekeeper.sh/v1", "ConstraintTemplate", "constrainttemplates");
const LABELS: Kind = Kind::new("constraints.gatekeeper.sh/v1beta1", "RequiredLabels", "requiredlabels");
const GREEDY: Kind = Kind::new("constraints.gatekeeper.sh/v1beta1", "Greedy", "greedy");
const PLUGIN: Kind = Kind::new("reeve.dev/v1", "Plugin", "plugins");
const ACCOUNT: &str = "system:serviceaccount:ops:reeve";
const CEL_POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]
  validations: [{expression: 'object.metadata.name != params.data.NAME', message: the name is reserved}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec:
  policyName: NAME
  validationActions: [Deny]
  paramRef: {name: reserved, namespace: ops, parameterNotFoundAction: Deny}
"#;
const POD: &str = "-n shop run web --image=web --dry-run=server";

struct Fixture {
    engine: Engine,
    cluster: Cluster,
    shell: Shell,
}

#[tokio::test]
async fn policies_take_effect_as_they_are_applied_and_a_broken_one_fails_alone() -> Result<()> {
    let (cluster, mut engine, mut shell) = (Cluster::start_bare().await?, binary::engine()?, binary::shell()?);
    shell.connect_to(&cluster);
    engine.install("gatekeeper").await?;
    engine.write("policies/README.md", "")?;
    Webhook::enable(&mut engine)?;
    let flags = ["--manage-webhooks", "--reports", "--plugin-objects"];
    engine.flags.extend(flags.map(String::from));
    let values = "--set plugins.standard={gatekeeper,admission-policy} -s templates/reports.yaml \
                  -s templates/crd-policy.yaml";
    chart_rights::log_in(&cluster, &shell, &mut engine, values).await?;
    engine.start().await?;
    let fixture = Fixture { engine, cluster, shell };
    let story = async {
        fixture.engine.until_active("gatekeeper").await?;
        fixture.a_template_and_a_constraint_refuse_the_next_bad_pod().await?;
        fixture.no_request_fails_during_an_edit().await?;
        fixture.a_broken_edit_leaves_the_last_good_version().await?;
        fixture.the_inventory_follows_the_cluster().await?;
        fixture.a_policy_that_never_ends_fails_alone().await?;
        fixture.its_account_may_change_no_other_crd().await?;
        fixture.kubernetes_own_policies_run_beside_them().await
    };
    story.await.map_err(|error| fixture.engine.explain(error))?;
    assert!(!fixture.engine.log().contains("is forbidden: User"), "{}", fixture.engine.log());
    Ok(())
}

impl Fixture {
    async fn kubectl(&self, arguments: &str, code: i32) -> Result<Printed> {
        Ok(Printed::of(self.shell.kubectl(arguments)?.output().await?, code, arguments))
    }

    async fn until_kubectl(&self, arguments: &str, says: &str) -> Result<()> {
        let says_it = async || {
            let output = self.shell.kubectl(arguments)?.output().await?;
            let said = String::from_utf8([output.stdout, output.stderr].concat())?;
            ensure!(said.contains(says), "it said: {said}");
            Ok(())
        };
        self.engine.until(&format!("kubectl to say {says:?}"), says_it).await
    }

    /// A constraint can be applied once its CRD is served.
    async fn apply(&self, manifests: &str) -> Result<()> {
        self.shell.write("policies.yaml", manifests)?;
        let applies = async || {
            let output = self.shell.kubectl("apply -f policies.yaml")?.output().await?;
            ensure!(output.status.success(), "it said: {}", String::from_utf8(output.stderr)?);
            Ok(())
        };
        self.engine.until("kubectl to apply the policies", applies).await
    }

    async fn until_status(&self, kind: Kind, name: &str, pointer: &str, expected: Value) -> Result<()> {
        let is_so = async || {
            let status = self.cluster.objects(kind).get(name).await?["status"].take();
            ensure!(status.pointer(pointer) == Some(&expected), "it is {status}");
            Ok(())
        };
        self.engine.until(&format!("{name} to have {expected} at {pointer}"), is_so).await
    }

    /// Why the API server would refuse a pod with these labels.
    async fn refusal(&self, labels: Value) -> Option<String> {
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
        let name = format!("web-{}", fastrand::u32(..));
        self.cluster.objects(Kind::POD).within("shop").create(&name, pod).await.err().map(|error| format!("{error:#}"))
    }

    async fn a_template_and_a_constraint_refuse_the_next_bad_pod(&self) -> Result<()> {
        self.cluster.create_namespace("shop").await?;
        self.cluster.objects(Kind::SERVICE_ACCOUNT).within("shop").apply("default", json!({})).await?;
        self.kubectl("-n shop run old --image=web", 0).await?;
        self.apply(POLICIES).await?;
        // The mutator gives each new pod a team.
        self.until_kubectl(POD, r#"[owners] you must provide labels: {"owner"}"#).await?;
        self.kubectl(&format!("{POD} --labels=owner=ada -o yaml"), 0).await?.says(&["team: nobody"]);

        self.until_status(TEMPLATE, "requiredlabels", "/created", json!(true)).await?;
        let violation = json!({"enforcementAction": "deny", "group": "", "version": "v1", "kind": "Pod",
            "namespace": "shop", "name": "old", "message": r#"you must provide labels: {"owner", "team"}"#});
        self.until_status(LABELS, "owners", "/violations", json!([violation])).await?;
        assert!(self.kubectl("get constraints", 0).await?.rows().iter().any(|row| row.ends_with("/owners deny 1")));

        let mistyped = json!({"spec": {"parameters": {"labels": "a"}}});
        let refusal = self.cluster.objects(LABELS).create("mistyped", mistyped).await.unwrap_err();
        assert!(format!("{refusal:#}").contains("spec.parameters.labels"));
        Ok(())
    }

    async fn no_request_fails_during_an_edit(&self) -> Result<()> {
        self.apply(&POLICIES.replace("you must provide", "it lacks")).await?;
        let has_changed = async || {
            assert_eq!(self.refusal(json!({"owner": "ada"})).await, None);
            let refusal = self.refusal(json!({})).await.unwrap_or_default();
            assert!(
                refusal.contains("[owners] it lacks") || refusal.contains("[owners] you must provide"),
                "{refusal}"
            );
            Ok(refusal.contains("it lacks"))
        };
        self.engine.until("the edit to take effect", has_changed).await
    }

    async fn a_broken_edit_leaves_the_last_good_version(&self) -> Result<()> {
        self.apply(&POLICIES.replace("count(missing) > 0", "count(mising) > 0")).await?;
        let error = json!("rego: line 4: var mising is unsafe; the last good version stays in force");
        self.until_status(TEMPLATE, "requiredlabels", "/byPod/0/errors/0/message", error).await?;
        self.kubectl(POD, 1).await?.says(&["[owners] it lacks labels"]);
        let names_it = async || {
            let arguments = ["status", "--admin-listen", self.engine.admin_address()];
            let status = Printed::by(&self.engine, &arguments, 0).await.stdout;
            Ok(status.contains("requiredlabels: rego: line 4: var mising is unsafe"))
        };
        self.engine.until("`reeve status` to name the error", names_it).await
    }

    async fn the_inventory_follows_the_cluster(&self) -> Result<()> {
        let create = |name| format!("-n shop create ingress {name} --rule=shop.example/=web:80");
        let another = create("second") + " --dry-run=server";
        self.kubectl(&create("first"), 0).await?;
        self.until_kubectl(&another, "[unique-hosts] shop.example is taken by shop/first").await?;
        self.kubectl("-n shop delete ingress first", 0).await?;
        self.until_kubectl(&another, "second created").await
    }

    async fn a_policy_that_never_ends_fails_alone(&self) -> Result<()> {
        let rego = r#"package greedy
violation[{"msg": "time"}] { input.parameters.of == "time"; n := numbers.range(1, 999); n[_] + n[_] + n[_] + n[_] == 0 }
violation[{"msg": "memory"}] { input.parameters.of == "memory"; s := sprintf("%999999v", [1])
  [concat("", [s, s]) | numbers.range(1, 9999)[_]] }"#;
        let target = json!({"target": "admission.k8s.gatekeeper.sh", "rego": rego});
        let spec = json!({"crd": {"spec": {"names": {"kind": "Greedy"}}}, "targets": [target]});
        self.cluster.objects(TEMPLATE).create("greedy", json!({"spec": spec})).await?;
        self.cluster.wait_for_kind(GREEDY).await?;
        for (of, action) in [("time", "warn"), ("memory", "deny")] {
            let pods = json!({"apiGroups": [""], "kinds": ["Pod"]});
            let scope = json!({"kinds": [pods], "labelSelector": {"matchLabels": {"of": of}}});
            let spec = json!({"enforcementAction": action, "match": scope, "parameters": {"of": of}});
            self.cluster.objects(GREEDY).create(of, json!({"spec": spec})).await?;
        }
        self.until_kubectl(&format!("{POD} --labels=owner=ada,of=memory"), "denied the request").await?;
        self.kubectl(&format!("{POD} --labels=of=memory"), 1).await?.says(&["memory", "[owners] it lacks labels"]);
        self.kubectl(&format!("{POD} --labels=owner=ada,of=time"), 0).await?.says(&["Warning…time", "pod/web created"]);
        self.kubectl(&format!("{POD} --labels=owner=ada"), 0).await?.omits("Warning");
        Ok(())
    }

    async fn its_account_may_change_no_other_crd(&self) -> Result<()> {
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"kind": "Widget", "plural": "widgets"});
        let spec = json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]});
        self.cluster.objects(Kind::CRD).create("widgets.example.com", json!({"spec": spec})).await?;
        let as_reeve = |command| format!("{command} --as {ACCOUNT} --dry-run=server");
        let hand_over = "annotate crd widgets.example.com reeve.dev/revision=0";
        self.until_kubectl(&as_reeve(hand_over), "Reeve may change only its own CRDs").await?;
        self.kubectl(&as_reeve("label crd greedy.constraints.gatekeeper.sh a=b"), 0).await?;
        self.kubectl(&as_reeve("delete crd greedy.constraints.gatekeeper.sh"), 1).await?.says(&["may not delete"]);
        self.kubectl(hand_over, 0).await?;
        self.kubectl(&as_reeve("label crd widgets.example.com a=b"), 0).await.map(drop)
    }

    async fn kubernetes_own_policies_run_beside_them(&self) -> Result<()> {
        let config = fs::read(Path::new(CHECKOUT).join("plugins/admission-policy/admission-policy.yaml"))?;
        let mut spec: Value = reeve_formats::settings("its config", &config)?;
        spec["module"] = "builtin:admission-policy".into();
        self.cluster.objects(PLUGIN).create("cel", json!({"spec": spec})).await?;
        self.kubectl("-n ops create configmap reserved --from-literal=stored=default --from-literal=filed=root", 0)
            .await?;
        self.apply(&CEL_POLICY.replace("NAME", "stored")).await?;
        self.until_kubectl("-n shop get reports -o yaml", "policy: stored").await?;
        self.until_status(PLUGIN, "cel", "/conditions/0/status", json!("True")).await?;

        // Without this label Reeve leaves the configuration alone, so a new policy's requests don't reach it.
        let label = "label validatingwebhookconfiguration reeve reeve.dev/installation";
        self.kubectl(&format!("{label}-"), 0).await?;
        let has_noticed = async || Ok(self.engine.get("/status").await?.contains(r#""state":"failed""#));
        self.engine.until("Reeve to give the configuration up", has_noticed).await?;
        self.engine.write("policies/names.yaml", CEL_POLICY.replace("NAME", "filed"))?;
        self.until_kubectl("get plugin cel -o yaml", "state: waiting").await?;
        self.kubectl(&format!("{label}=reeve"), 0).await?;
        self.until_status(PLUGIN, "cel", "/conditions/0/status", json!("True")).await?;
        self.until_kubectl("-n shop create serviceaccount root --dry-run=server", "the name is reserved").await
    }
}
