//! `--manage-webhooks`: the cluster's webhook configurations follow the plugins.

use std::fs;

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, Objects, eventually};
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, exits_with, install_judge},
    judge::{entitled, that, with},
};
use crate::printed::{assert_says, until_logged};

const GROUP: &str = "admissionregistration.k8s.io/v1";
pub(super) const VALIDATING: Kind =
    Kind::new(GROUP, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");
pub(super) const MUTATING: Kind = Kind::new(GROUP, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CLUSTER_ROLE: Kind = Kind::new(RBAC, "ClusterRole", "clusterroles");

struct Registration {
    replica: Fixture,
    cluster: Cluster,
}

fn ruling_on(config: Value, rule: Value) -> Value {
    with(config, json!({"config": {"admits": [rule]}}))
}

async fn until_write(objects: &Objects, object: &Value, is_denied: bool) {
    let attempt =
        async || match objects.create("", with(object.clone(), json!({"metadata": {"generateName": "a-"}}))).await {
            Ok(_) => Ok(!is_denied),
            Err(error) if format!("{error:#}").contains("as ordered") => Ok(is_denied),
            Err(error) => Err(error),
        };
    eventually(if is_denied { "a write to be denied" } else { "a write to be admitted" }, attempt).await.unwrap();
}

/// Waits until the status of the validating or the mutating configuration is this state, with these words.
pub(super) async fn until_status(engine: &Engine, kind: &str, state: &str, words: &str) {
    let holds = async || {
        let all = serde_json::from_str::<Value>(&engine.get("/status").await?)?["webhooks"].take();
        let is_it = |it: &Value| it["kind"] == format!("{kind}WebhookConfiguration") && it["state"] == state;
        ensure!(all.as_array().into_iter().flatten().any(|it| is_it(it) && it.to_string().contains(words)), "{all}");
        Ok(())
    };
    eventually(&format!("the state {state}, with {words:?}"), holds).await.unwrap();
}

impl Registration {
    /// The engine is not yet started.
    async fn new() -> Self {
        let cluster = Cluster::start_bare().await.unwrap();
        let mut replica = Fixture::new(&[], &["--manage-webhooks"]);
        replica.engine.connect_to(&cluster);
        Self { replica, cluster }
    }

    fn install_judge(&self, name: &str, config: &Value) {
        install_judge(&self.replica.engine, name, config);
    }

    fn remove_judge(&self, name: &str) {
        fs::remove_file(self.replica.engine.plugin_path(name)).unwrap();
    }

    async fn until_write(&self, kind: Kind, namespace: &str, is_denied: bool) {
        until_write(&self.cluster.objects(kind).within(namespace), &json!({}), is_denied).await;
    }

    async fn webhooks(&self, kind: Kind) -> Result<Value> {
        Ok(self.cluster.objects(kind).find("reeve").await?.unwrap_or_default()["webhooks"].take())
    }

    async fn until_webhooks(&self, kind: Kind, holds: impl Fn(&Value) -> bool) -> Value {
        let awaited = async || {
            let webhooks = self.webhooks(kind).await?;
            ensure!(holds(&webhooks), "they are {webhooks}");
            Ok(Some(webhooks))
        };
        eventually("the webhooks", awaited).await.unwrap()
    }

    async fn follows_plugins_that_come_change_and_go(&self) {
        self.install_judge("a", &ruling_on(that("deny"), json!({"resources": ["configmaps"]})));
        self.until_write(Kind::CONFIG_MAP, "default", true).await;
        self.until_write(Kind::CONFIG_MAP, "kube-system", false).await;
        assert_eq!(self.webhooks(VALIDATING).await.unwrap()[0]["failurePolicy"], "Fail");
        assert_eq!(self.webhooks(MUTATING).await.unwrap(), Value::Null);

        self.install_judge(
            "a",
            &with(ruling_on(that("deny"), json!({"resources": ["secrets"]})), json!({"onError": "ignore"})),
        );
        self.until_write(Kind::SECRET, "default", true).await;
        let webhook = self.webhooks(VALIDATING).await.unwrap()[0].take();
        assert_eq!(
            webhook["rules"].as_array().unwrap().iter().map(|rule| &rule["resources"][0]).collect::<Vec<_>>(),
            ["secrets"]
        );
        assert_eq!(webhook["failurePolicy"], "Ignore");

        // The API server refuses wildcards beside other names in one rule.
        let wild = json!({"group": "*", "resources": ["*", "pods", "pods/*", "*/*"]});
        self.install_judge("a", &ruling_on(that("deny"), wild));
        self.until_write(Kind::CONFIG_MAP, "default", true).await;

        self.remove_judge("a");
        self.until_webhooks(VALIDATING, Value::is_null).await;
        self.until_write(Kind::CONFIG_MAP, "default", false).await;
    }

    async fn asks_a_plugin_in_its_own_version_whatever_others_take(&self) {
        let rule =
            |version| json!({"group": "autoscaling", "version": version, "resources": ["horizontalpodautoscalers"]});
        let scalers = |version| {
            self.cluster
                .objects(Kind::new(version, "HorizontalPodAutoscaler", "horizontalpodautoscalers"))
                .within("default")
        };
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let scaler = json!({"spec": {"maxReplicas": 2, "scaleTargetRef": target}});
        self.install_judge("any", &ruling_on(that("allow"), rule("*")));
        self.until_webhooks(VALIDATING, |webhooks| !webhooks.is_null()).await;
        self.install_judge("pinned", &ruling_on(that("deny"), rule("v2")));
        until_write(&scalers("autoscaling/v2"), &scaler, true).await;
        until_write(&scalers("autoscaling/v1"), &scaler, true).await;
        self.remove_judge("any");
        self.remove_judge("pinned");
        self.until_webhooks(VALIDATING, Value::is_null).await;
    }

    async fn leaves_and_reports_the_namespaces_that_a_platform_exempts(&self) {
        self.install_judge("a", &ruling_on(that("deny"), json!({"resources": ["configmaps"]})));
        let mut webhooks = self.until_webhooks(VALIDATING, |webhooks| !webhooks.is_null()).await;
        let exclusion = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
        for webhook in webhooks.as_array_mut().unwrap() {
            webhook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(exclusion.clone());
        }
        let (validating, engine) = (self.cluster.objects(VALIDATING), &self.replica.engine);
        let edited = validating.patch("reeve", json!({"webhooks": webhooks})).await.unwrap();
        until_status(engine, "Validating", "synced", "the label kubernetes.azure.com/managedby=aks").await;
        assert_eq!(validating.get("reeve").await.unwrap(), edited);
        assert_eq!(engine.metric("reeve_webhook_configurations_with_warnings", "").await.unwrap(), 1.0);

        self.install_judge("a", &ruling_on(that("deny"), json!({"resources": ["secrets"]})));
        self.until_write(Kind::SECRET, "default", true).await;
        let selector = self.webhooks(VALIDATING).await.unwrap()[0]["namespaceSelector"].take();
        assert_eq!(selector, webhooks[0]["namespaceSelector"]);
        self.remove_judge("a");
        until_status(engine, "Validating", "not-needed", r#""warnings":[]"#).await;
    }

    async fn backs_off_from_a_fight_and_says_so(&self) {
        let (validating, engine) = (self.cluster.objects(VALIDATING), &self.replica.engine);
        let kept = self.webhooks(VALIDATING).await.unwrap();
        let disabled = json!({"webhooks": [with(kept[0].clone(), json!({"rules": []})), kept[1]]});
        let undo = async {
            let undo_once = async || validating.patch("reeve", disabled.clone()).await.map(|_| false);
            eventually("the end of the fight", undo_once).await.unwrap();
        };
        tokio::select! {
            () = undo => {}
            () = until_status(engine, "Validating", "failed", "has the wrong rules, and something else keeps") => {}
        }
        self.until_webhooks(VALIDATING, |webhooks| *webhooks == kept).await;
        until_status(engine, "Validating", "synced", "something else keeps changing it").await;
    }

    async fn gives_an_owner_to_a_configuration_that_exists(&mut self) {
        let (validating, roles) = (self.cluster.objects(VALIDATING), self.cluster.objects(CLUSTER_ROLE));
        self.install_judge("a", &ruling_on(that("deny"), json!({"resources": ["configmaps"]})));
        self.until_webhooks(VALIDATING, |webhooks| !webhooks.is_null()).await;
        let other = json!({"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "1"});
        let former = json!({"apiVersion": RBAC, "kind": "ClusterRole", "name": "former", "uid": "2"});
        validating.patch("reeve", json!({"metadata": {"ownerReferences": [other, former]}})).await.unwrap();

        self.replica.engine.flags.push("--webhook-owner=owner".into());
        self.replica.engine.restart().await.unwrap();
        until_logged(&self.replica.engine, &["does not exist"]).await;
        self.install_judge("a", &ruling_on(that("deny"), json!({"resources": ["secrets"]})));
        self.until_write(Kind::SECRET, "default", true).await;

        let uid = roles.create("owner", json!({})).await.unwrap()["metadata"]["uid"].take();
        let expected = json!([other, with(former, json!({"name": "owner", "uid": uid}))]);
        let is_owned = async || Ok(validating.get("reeve").await?["metadata"]["ownerReferences"] == expected);
        eventually("the owner", is_owned).await.unwrap();
        self.cluster.settle().await.unwrap();
    }
}

#[tokio::test]
async fn the_configurations_follow_the_plugins() {
    let mut registration = Registration::new().await;
    registration.replica.start().await;
    registration.follows_plugins_that_come_change_and_go().await;
    registration.asks_a_plugin_in_its_own_version_whatever_others_take().await;
    registration.leaves_and_reports_the_namespaces_that_a_platform_exempts().await;
    registration.gives_an_owner_to_a_configuration_that_exists().await;
    registration.backs_off_from_a_fight_and_says_so().await;
}

#[tokio::test]
async fn its_own_configurations_are_repaired_and_left_at_rest_and_others_are_left_alone() {
    let mut registration = Registration::new().await;
    let (validating, mutating) = (registration.cluster.objects(VALIDATING), registration.cluster.objects(MUTATING));
    let foreign = mutating.create("reeve", json!({})).await.unwrap();
    registration.install_judge("a", &entitled(that("allow"), "ConfigMap", &["mutate"]));
    registration.replica.start().await;
    until_logged(&registration.replica.engine, &["it lacks the label reeve.dev/installation=reeve"]).await;
    let engine = &registration.replica.engine;
    until_status(engine, "Mutating", "failed", "it lacks the label").await;
    assert_eq!(engine.metric("reeve_webhook_configurations_failed", "").await.unwrap(), 1.0);
    let printed = exits_with(0, engine, &format!("status --admin-listen {}", engine.admin_address())).await;
    assert_says(
        &printed.rows().join("\n"),
        &["MutatingWebhookConfiguration/reeve failed", "reeve: it lacks the label"],
    );
    let printed = exits_with(0, engine, &format!("status -o json --admin-listen {}", engine.admin_address())).await;
    assert_eq!(printed.json()["webhooks"][0]["state"], "failed");

    let kept = registration.until_webhooks(VALIDATING, |webhooks| !webhooks.is_null()).await;
    for edit in [
        json!([with(kept[0].clone(), json!({"failurePolicy": "Ignore", "rules": []}))]),
        json!([with(kept[0].clone(), json!({"objectSelector": {"matchLabels": {"matches": "nothing"}}}))]),
        json!([with(kept[0].clone(), json!({"matchConditions": [{"name": "never", "expression": "false"}]}))]),
        json!([kept[0], with(kept[0].clone(), json!({"name": "more.example.com"}))]),
    ] {
        assert_ne!(validating.patch("reeve", json!({"webhooks": edit})).await.unwrap()["webhooks"], kept);
        registration.until_webhooks(VALIDATING, |webhooks| *webhooks == kept).await;
    }
    validating.delete("reeve").await.unwrap();
    // The new one has a new secret in its paths.
    let without_client = |webhooks: &Value| with(webhooks[0].clone(), json!({"clientConfig": null}));
    registration.until_webhooks(VALIDATING, |webhooks| without_client(webhooks) == without_client(&kept)).await;
    assert_eq!(mutating.get("reeve").await.unwrap(), foreign);

    mutating.delete("reeve").await.unwrap();
    registration.until_webhooks(MUTATING, |webhooks| !webhooks.is_null()).await;
    let before = registration.cluster.settle().await.unwrap();
    registration.replica.engine.restart().await.unwrap();
    registration.cluster.settle().await.unwrap();
    // A change that must be written shows that the new process has got as far as comparing.
    registration.remove_judge("a");
    for kind in [VALIDATING, MUTATING] {
        registration.until_webhooks(kind, Value::is_null).await;
    }
    registration.cluster.settle().await.unwrap();
    let writes = registration.cluster.writes_since(&before).await.unwrap();
    for resource in ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"] {
        assert_eq!((writes.to(resource), writes.with_verb(resource, "DELETE")), (1, 1), "{writes:?}");
    }
}
