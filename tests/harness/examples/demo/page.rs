//! The scene that gives each view of `reeve ui` something to show, and the traffic that keeps it moving.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::{Request, header};
use reeve_harness::{Cluster, Engine, Kind, Ui, eventually, secret};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::narration::{act, confirm, heading};
use crate::policy::{EXEMPTION, EXEMPTION_NAME, NAMESPACE, POLICY, in_seconds};
use crate::tour::PLUGIN;

const STRICTER: &str = "restricted-pods";
/// Each team's namespace, its user and its Deployments.
const TEAMS: [(&str, &str, &[&str]); 4] = [
    ("shop-front", "ann@example.com", &["web", "cart", "checkout", "catalog", "images"]),
    ("search", "bo@example.com", &["indexer", "query", "suggest"]),
    ("payments", "cy@example.com", &["gateway", "refunds"]),
    ("analytics", "deploy-bot", &["collector"]),
];

pub(crate) struct PageScene<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) engine: &'a Engine,
}

impl PageScene<'_> {
    pub(crate) async fn run(&self) -> Result<Ui> {
        heading("The web page gets something to show in each view");
        self.audit_some_teams().await?;
        self.try_a_stricter_policy().await?;
        self.hold_deletions().await?;
        self.try_other_labels().await?;
        act("reeve ui");
        Ui::start(self.engine, &[]).await
    }

    /// Asks for pods in dry runs, at a rate that rises and falls. Returns only if the API server can't be reached.
    pub(crate) async fn keep_busy(&self) -> Result<()> {
        let began = Instant::now();
        loop {
            self.ask_for_pod(fastrand::usize(..TEAMS.len()), fastrand::u8(..100)).await?;
            let per_second = 5.0 + 3.0 * (began.elapsed().as_secs_f64() / 15.0).sin();
            sleep(Duration::from_secs_f64(2.0 * fastrand::f64() / per_second)).await;
        }
    }

    async fn audit_some_teams(&self) -> Result<()> {
        act(format!("create four teams' Deployments, and audit them with a stricter copy of {POLICY}"));
        let began = Instant::now();
        for (namespace, _, apps) in TEAMS {
            let labelled = json!({"metadata": {"labels": {"pod-security": "baseline"}}});
            self.cluster.objects(Kind::NAMESPACE).create(namespace, labelled).await?;
            for app in apps {
                let pod = json!({"containers": [{"name": app, "image": format!("registry.example/{app}:1")}]});
                let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod});
                let spec = json!({"selector": {"matchLabels": {"app": app}}, "template": template});
                self.cluster.objects(Kind::DEPLOYMENT).within(namespace).create(app, json!({"spec": spec})).await?;
            }
        }
        self.derive_config(POLICY, STRICTER, json!({"mode": "audit", "config": {"level": "restricted"}}))?;
        self.engine.drop_plugin(STRICTER, &fs::read(self.engine.plugin_path(POLICY))?)?;
        self.engine.until_active(STRICTER).await?;

        let three_days = json!({"spec": {"notAfter": in_seconds(73 * 3600)}});
        self.cluster.objects(EXEMPTION).patch(EXEMPTION_NAME, three_days).await?;
        let is_relied_on =
            async || Ok(self.cluster.objects(EXEMPTION).get(EXEMPTION_NAME).await?["status"]["objects"] == 1);
        eventually("the exemption to be relied on", is_relied_on).await?;
        confirm(began, format!("{STRICTER} audits them, and {NAMESPACE} is exempt for three more days"));
        Ok(())
    }

    async fn try_a_stricter_policy(&self) -> Result<()> {
        act(format!("send the teams' requests, and put a candidate of {POLICY} on trial"));
        let began = Instant::now();
        for team in 0..TEAMS.len() {
            for care in [0, 10, 50] {
                self.ask_for_pod(team, care).await?;
            }
        }
        self.derive_config(POLICY, &format!("{POLICY}.candidate"), json!({"config": {"level": "restricted"}}))?;
        self.until_on_trial(POLICY, |_| true).await?;
        confirm(began, "it runs in shadow");
        Ok(())
    }

    async fn hold_deletions(&self) -> Result<()> {
        act("copy a Secret into the teams' namespaces, and then require a consent that its source does not give");
        let began = Instant::now();
        let data = json!({"data": {"ca.crt": secret::encode("a certificate")}});
        self.cluster.secrets("default").create("company-ca", data).await?;
        let source = json!({"valueFrom": {"secretKeyRef": {"name": "company-ca", "namespace": "default"}}});
        self.cluster.cluster_secrets().create("ca", json!({"matchNamespace": [".*"], "data": source})).await?;
        let namespaces = self.cluster.objects(Kind::NAMESPACE);
        eventually("a copy in each namespace", async || {
            Ok(self.cluster.secrets_named("ca").await?.len() == namespaces.list().await?.len())
        })
        .await?;

        self.derive_config(PLUGIN, PLUGIN, json!({"config": {"requireSourceConsent": true}}))?;
        let held = eventually("the deletions to be held", async || {
            let status = self.engine.plugin_status(PLUGIN).await?;
            let held = status.details.get("held").filter(|held| held["undecided"] == 0);
            Ok(held.and_then(|held| held["deletions"].as_u64()))
        });
        confirm(began, format!("the deletion guard holds {} deletions", held.await?));
        Ok(())
    }

    async fn try_other_labels(&self) -> Result<()> {
        act(format!("put a candidate of {PLUGIN} on trial, which needs no consent and passes on other labels"));
        let began = Instant::now();
        let labels = json!({"owner": "platform", "app.kubernetes.io/part-of": "registry"});
        self.cluster.cluster_secrets().patch("registry", json!({"metadata": {"labels": labels}})).await?;
        let config = json!({"config": {"requireSourceConsent": false, "blockedLabels": ["owner"]}});
        self.derive_config(PLUGIN, &format!("{PLUGIN}.candidate"), config)?;
        self.until_on_trial(PLUGIN, |shadow| shadow["actions"]["update"].as_u64() > Some(0)).await?;
        confirm(began, "it has planned its writes");
        Ok(())
    }

    /// Writes the config of `to` as that of `from` with a merge patch.
    fn derive_config(&self, from: &str, to: &str, changes: Value) -> Result<()> {
        let text = fs::read(self.engine.plugin_path(from).with_extension("yaml"))?;
        let mut config: Value = reeve_formats::settings(from, &text)?;
        json_patch::merge(&mut config, &changes);
        self.engine.write(format!("plugins/{to}.yaml"), reeve_formats::to_yaml(&config))
    }

    async fn until_on_trial(&self, plugin: &str, holds: impl Fn(&Value) -> bool) -> Result<()> {
        let name = format!("{plugin}.candidate");
        eventually(&format!("{name} to run in shadow"), async || {
            let status: Value = serde_json::from_str(&self.engine.get("/status").await?)?;
            let mut candidates = status["candidates"].as_array().into_iter().flatten();
            let is_so = candidates.any(|it| it["name"] == name && it["state"] == "shadow" && holds(&it["shadow"]));
            ensure!(is_so, "the candidates are {}", status["candidates"]);
            Ok(())
        })
        .await
    }

    /// Of 100 degrees of `care`, the lowest few break the baseline, and most meet the restricted level.
    async fn ask_for_pod(&self, team: usize, care: u8) -> Result<()> {
        let (namespace, user, apps) = TEAMS[team];
        let context = match care {
            0..3 => json!({"privileged": true}),
            3..15 => json!({}),
            _ => json!({
                "runAsNonRoot": true,
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            }),
        };
        let app = apps[fastrand::usize(..apps.len())];
        let container = json!({"name": app, "image": format!("registry.example/{app}:2"), "securityContext": context});
        let pod = json!({"metadata": {"name": format!("{app}-canary")}, "spec": {"containers": [container]}});
        let request = Request::post(format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"))
            .header(header::CONTENT_TYPE, "application/json")
            .header("Impersonate-User", user)
            .header("Impersonate-Group", "system:masters")
            .body(serde_json::to_vec(&pod)?)?;
        match self.cluster.client().request_text(request).await {
            // A refusal is what the page is to show.
            Ok(_) | Err(kube::Error::Api(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
