//! Policies that validate and mutate, applied with kubectl while Reeve runs with the rights that the chart gives it.

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, Shell, Webhook};
use serde_json::{Value, json};

use crate::{binary, chart_rights, printed::Printed};

const POLICIES: &str = include_str!("policies.yaml");
const CLUSTER_POLICY: Kind = Kind::new("kyverno.io/v1", "ClusterPolicy", "clusterpolicies");
const POLICY: Kind = Kind::new("kyverno.io/v1", "Policy", "policies");
const EXCEPTION: Kind = Kind::new("kyverno.io/v2", "PolicyException", "policyexceptions");
const AUTOSCALER: Kind = Kind::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
const DEPLOYMENT: &str = "create deployment web --image=web --dry-run=server";

struct Fixture {
    engine: Engine,
    cluster: Cluster,
    shell: Shell,
}

#[tokio::test]
async fn policies_validate_and_mutate_as_they_are_applied() -> Result<()> {
    let (cluster, mut engine, mut shell) = (Cluster::start_bare().await?, binary::engine()?, binary::shell()?);
    shell.connect_to(&cluster);
    chart_rights::log_in(&cluster, &shell, &mut engine, "--set plugins.standard={kyverno}").await?;
    engine.install("kyverno").await?;
    let config = std::fs::read_to_string(engine.plugin_path("kyverno").with_extension("yaml"))?;
    engine.write("plugins/kyverno.yaml", config.replace("exceptionNamespaces: []", "exceptionNamespaces: [ops]"))?;
    Webhook::enable(&mut engine)?;
    engine.flags.push("--manage-webhooks".into());
    engine.start().await?;
    let mut fixture = Fixture { engine, cluster, shell };
    let story = async {
        fixture.engine.until_active("kyverno").await?;
        fixture.a_deployment_is_refused_by_a_generated_rule().await?;
        fixture.no_subresource_or_other_version_gets_round_a_rule().await?;
        fixture.a_mutation_that_is_called_again_changes_nothing_twice().await?;
        fixture.a_tenants_policy_and_exception_affect_nobody_else().await?;
        fixture.a_tenants_slow_mutations_let_no_object_off_the_clusters().await?;
        fixture.status_names_a_broken_edit_and_a_missing_grant().await?;
        fixture.a_tenants_kinds_need_reeve_only_in_its_namespace().await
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

    async fn apply(&self, manifests: &str) -> Result<()> {
        self.shell.write("policies.yaml", manifests)?;
        self.kubectl("apply -f policies.yaml", 0).await.map(drop)
    }

    async fn a_deployment_is_refused_by_a_generated_rule(&self) -> Result<()> {
        for namespace in ["shop", "lab"] {
            self.cluster.create_namespace(namespace).await?;
            self.cluster.objects(Kind::SERVICE_ACCOUNT).within(namespace).apply("default", json!({})).await?;
        }
        self.kubectl("label namespace shop env=prod", 0).await?;
        for kind in [CLUSTER_POLICY, POLICY, EXCEPTION] {
            self.cluster.wait_for_kind(kind).await?;
        }
        self.apply(POLICIES).await?;
        let refusal = "resource Deployment/shop/web was blocked due to the following policies: owners: \
                       autogen-has-owner: validation error: it needs an owner. rule autogen-has-owner failed at path \
                       /spec/template/metadata/labels/owner/";
        self.until_kubectl(&format!("-n shop {DEPLOYMENT}"), refusal).await?;
        self.until_kubectl(&format!("-n lab {DEPLOYMENT}"), "created").await?;

        self.until_kubectl("get cpol owners", "True").await?;
        let status = self.cluster.objects(CLUSTER_POLICY).get("owners").await?["status"].take();
        assert_eq!(status["autogen"]["rules"][1]["name"], "autogen-cronjob-has-owner");
        Ok(())
    }

    async fn no_subresource_or_other_version_gets_round_a_rule(&self) -> Result<()> {
        self.kubectl("-n shop run web --image=web --labels=owner=ada", 0).await?;
        self.until_kubectl("-n shop exec web -- sh", "may not run sh").await?;
        self.kubectl("-n shop debug web --image=tools", 1).await?.says(&["locked-down: no-debugging"]);
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let is_refused = async || {
            let (name, spec) =
                (format!("web-{}", fastrand::u32(..)), json!({"scaleTargetRef": target, "maxReplicas": 10}));
            let created = self.cluster.objects(AUTOSCALER).within("shop").create(&name, json!({"spec": spec})).await;
            Ok(created.is_err_and(|error| format!("{error:#}").contains("locked-down: few-replicas")))
        };
        self.engine.until("a rule for v1 to refuse an autoscaler in v2", is_refused).await
    }

    /// The API server mounts a token in the new container, and so calls the webhook again.
    async fn a_mutation_that_is_called_again_changes_nothing_twice(&self) -> Result<()> {
        let create = "-n lab run web --image=web --labels=mesh=yes --dry-run=server -o json";
        self.until_kubectl(create, "proxy").await?;
        self.until_kubectl(create, "spot").await?;
        let pod = self.kubectl(create, 0).await?.json();
        assert_eq!(pod["metadata"]["annotations"]["mounts"], "2", "only a second call sees both mounts");
        let count = |list: &str, key: &str, value: &str| {
            pod["spec"][list].as_array().into_iter().flatten().filter(|item: &&Value| item[key] == value).count()
        };
        assert_eq!((count("containers", "name", "proxy"), count("tolerations", "key", "spot")), (1, 1));
        Ok(())
    }

    async fn a_tenants_policy_and_exception_affect_nobody_else(&self) -> Result<()> {
        let exception = |namespace| {
            let rules = json!([{"policyName": "owners", "ruleNames": ["*has-owner"]}]);
            let spec = json!({"exceptions": rules, "match": {"any": [{"resources": {"namespaces": ["shop"]}}]}});
            async move { self.cluster.objects(EXCEPTION).within(namespace).create("e", json!({"spec": spec})).await }
        };
        exception("shop").await?;
        let everything = json!({"any": [{"resources": {"kinds": ["*"]}}]});
        let rules = json!([{"name": "r", "match": everything, "verifyImages": [{"failureAction": "Enforce"}]}]);
        self.cluster.objects(POLICY).within("lab").create("owners", json!({"spec": {"rules": rules}})).await?;

        let config_map = "create configmap a --dry-run=server";
        self.until_kubectl(&format!("-n lab {config_map}"), "verifyImages is unsupported").await?;
        self.kubectl(&format!("-n shop {config_map}"), 0).await?;
        self.kubectl(&format!("-n shop {DEPLOYMENT}"), 1).await?.says(&["it needs an owner"]);
        self.kubectl("-n lab delete policy owners", 0).await?;

        exception("ops").await?;
        self.until_kubectl(&format!("-n shop {DEPLOYMENT}"), "created").await?;
        self.kubectl("-n ops delete polex e", 0).await?;
        self.until_kubectl(&format!("-n shop {DEPLOYMENT}"), "it needs an owner").await
    }

    async fn a_tenants_slow_mutations_let_no_object_off_the_clusters(&self) -> Result<()> {
        let accounts = json!({"any": [{"resources": {"kinds": ["ServiceAccount"]}}]});
        let lenient = |rules: Vec<Value>| json!({"spec": {"failurePolicy": "Ignore", "rules": rules}});
        let adding = json!({"patchesJson6902": "[{op: add, path: /imagePullSecrets/-, value: {name: mirror}}]"});
        let pull = lenient(vec![json!({"name": "add", "match": accounts, "mutate": adding})]);
        self.cluster.objects(CLUSTER_POLICY).create("pull", pull).await?;
        let create = "-n lab create serviceaccount a --dry-run=server -o json";
        self.until_kubectl(create, "mirror").await?;

        let hundred = format!("`{:?}`", Vec::from_iter(0..100));
        let mut endless = json!({"list": hundred, "patchStrategicMerge": {"metadata": {"labels": {"a": "b"}}}});
        for _ in 0..4 {
            endless = json!({"list": hundred, "foreach": [endless]});
        }
        let rule = |n| json!({"name": format!("r{n}"), "match": accounts, "mutate": {"foreach": [endless]}});
        self.cluster.objects(POLICY).within("lab").create("slow", lenient((0..40).map(rule).collect())).await?;
        let first_without_mirror = async || {
            let output = self.shell.kubectl(create)?.output().await?;
            Ok(Some(output).filter(|output| !String::from_utf8_lossy(&output.stdout).contains("mirror")))
        };
        let output = self.engine.until("the tenant's policy to use up the time", first_without_mirror).await?;
        Printed::of(output, 1, create).says(&["pull", "used up the request's time"]);
        self.kubectl("-n lab delete policy slow", 0).await?;
        self.kubectl("delete cpol pull", 0).await.map(drop)
    }

    async fn a_tenants_kinds_need_reeve_only_in_its_namespace(&mut self) -> Result<()> {
        let config_maps = json!({"any": [{"resources": {"kinds": ["ConfigMap"]}}]});
        let refusing = json!({"failureAction": "Enforce", "message": "not here", "deny": {}});
        let rules = json!([{"name": "r", "match": config_maps, "validate": refusing}]);
        self.cluster.objects(POLICY).within("lab").create("maps", json!({"spec": {"rules": rules}})).await?;
        let config_map = "create configmap a --dry-run=server";
        self.until_kubectl(&format!("-n lab {config_map}"), "not here").await?;

        self.engine.kill();
        self.kubectl(&format!("-n lab {config_map}"), 1).await?.says(&["failed calling webhook"]);
        self.kubectl(&format!("-n shop {config_map}"), 0).await?;
        self.kubectl(&format!("-n shop {DEPLOYMENT}"), 1).await?.says(&["failed calling webhook"]);
        Ok(())
    }

    async fn status_names_a_broken_edit_and_a_missing_grant(&self) -> Result<()> {
        let reading = "    - name: inject\n      context: [{name: nodes, apiCall: {urlPath: /api/v1/nodes}}]\n";
        self.apply(&POLICIES.replace("failureAction:", "failureActoin:").replace("    - name: inject\n", reading))
            .await?;
        let broken = "the last good version stays in force: spec.rules[0].validate.failureActoin";
        self.until_kubectl("get cpol owners", broken).await?;
        self.until_kubectl("get cpol sidecar", "the plugin needs a grant to read Node").await?;
        let listed = Printed::of(self.shell.reeve("policies --builtin kyverno").output().await?, 1, "policies");
        listed.in_order(&["sidecar…inject…yes", "owners…has-owner…no: spec.rules[0].validate.failureActoin"]);
        self.kubectl(&format!("-n shop {DEPLOYMENT}"), 1).await?.says(&["it needs an owner"]);
        Ok(())
    }
}
