//! The scene in which a policy is rolled out, and real kubectl is allowed, warned and refused.

use std::process::Output;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, eventually};
use reeve_local::find_program;
use serde_json::json;
use tokio::process::Command;

use crate::narration::{act, confirm, heading, quote};

pub(crate) const POLICY: &str = "pod-security";
pub(crate) const LABEL: &str = "pod-security=baseline";
pub(crate) const NAMESPACE: &str = "billing";
const POLICY_FILE: &str = "plugins/pod-security.yaml";
pub(crate) const EXEMPTION: Kind = Kind::new("reeve.dev/v1", "Exemption", "exemptions");
pub(crate) const EXEMPTION_NAME: &str = "legacy-billing";
const VIOLATION: &str = "violates the baseline";

/// The arguments with which kubectl asks for a privileged pod. A dry run goes through admission, and leaves nothing.
pub(crate) fn privileged_run(namespace: &str) -> String {
    format!("-n {namespace} run root-shell --image=busybox --privileged --dry-run=server")
}

pub(crate) struct PolicyScene<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) engine: &'a Engine,
}

/// What kubectl printed, and whether it succeeded.
struct Said {
    text: String,
    is_allowed: bool,
}

impl PolicyScene<'_> {
    pub(crate) async fn run(&self) -> Result<()> {
        self.audit().await?;
        self.warn().await?;
        self.enforce().await?;
        self.expire().await
    }

    async fn audit(&self) -> Result<()> {
        heading("A policy is rolled out in one namespace. In `audit`, it only reports");
        act(format!("create the namespace {NAMESPACE} with the label {LABEL}, and a Deployment on the host's network"));
        let labelled = json!({"metadata": {"labels": {"pod-security": "baseline"}}});
        self.cluster.objects(Kind::NAMESPACE).create(NAMESPACE, labelled).await?;
        let pod = json!({"hostNetwork": true, "containers": [{"name": "ledger", "image": "ledger:1"}]});
        let template = json!({"metadata": {"labels": {"app": "ledger"}}, "spec": pod});
        let ledger = json!({"spec": {"selector": {"matchLabels": {"app": "ledger"}}, "template": template}});
        self.cluster.objects(Kind::DEPLOYMENT).within(NAMESPACE).create("ledger", ledger).await?;

        act(format!("write {POLICY_FILE} with `mode: audit` and a `match` for that label, and add the module"));
        let began = Instant::now();
        self.engine.write(
            POLICY_FILE,
            "mode: audit\nmatch:\n  namespaceSelector: {matchLabels: {pod-security: baseline}}\n",
        )?;
        self.engine.install(POLICY).await?;
        let columns = "jsonpath={range.results[*]}{.result}:{.resources[0].kind}/{.resources[0].name}:{.message}{end}";
        let report = format!("-n {NAMESPACE} get reports.openreports.io reeve -o {columns}");
        let said = self.until(&report, |said| said.text.contains(VIOLATION)).await?;
        confirm(began, "the namespace's Report lists what would break:");
        quote(&said.text);
        Ok(())
    }

    async fn warn(&self) -> Result<()> {
        heading("In `warn`, kubectl is allowed, and told");
        let (run, began) = (privileged_run(NAMESPACE), self.change_mode("audit", "warn")?);
        act(format!("kubectl {run}"));
        let said = self.until(&run, |said| said.is_allowed && said.text.contains("Warning")).await?;
        confirm(began, "the change is in force, with no restart:");
        quote(&said.text);
        Ok(())
    }

    async fn enforce(&self) -> Result<()> {
        heading("In `enforce`, only what is exempt gets through");
        act(format!("create the Exemption {EXEMPTION_NAME} for the Deployment ledger, until tomorrow"));
        let scope = json!({"namespaces": [NAMESPACE], "kinds": ["Deployment.apps"], "names": ["ledger"]});
        let spec = json!({"policies": [POLICY], "match": scope, "notAfter": in_seconds(24 * 3600)});
        self.cluster.objects(EXEMPTION).create(EXEMPTION_NAME, json!({"spec": spec})).await?;
        self.until("get exemptions", |said| said.text.contains("Active")).await?;

        let (run, began) = (privileged_run(NAMESPACE), self.change_mode("warn", "enforce")?);
        act(format!("kubectl {run}"));
        let said = self.until(&run, |said| !said.is_allowed && said.text.contains(VIOLATION)).await?;
        confirm(began, "the API server refuses it:");
        quote(&said.text);

        let (run, began) = (privileged_run("sandbox"), Instant::now());
        act(format!("kubectl {run}"));
        let said = self.kubectl(&run).await?;
        ensure!(said.is_allowed, "{}", said.text);
        confirm(began, "a namespace without the label is left alone");

        let (update, began) = (new_image(2), Instant::now());
        act(format!("kubectl {update}"));
        let said = self.kubectl(&update).await?;
        ensure!(said.is_allowed, "{}", said.text);
        let pods = self.cluster.objects(Kind::POD).within(NAMESPACE);
        let has_new_pod =
            async || Ok(pods.list().await?.iter().any(|it| it["spec"]["containers"][0]["image"] == "ledger:2"));
        eventually("the Deployment's new pod", has_new_pod).await?;
        confirm(began, "the exemption covers the Deployment, and the pod that Kubernetes makes for it");
        Ok(())
    }

    async fn expire(&self) -> Result<()> {
        heading("The exemption expires by itself");
        act("set its notAfter to two seconds from now, and wait");
        let began = Instant::now();
        self.cluster.objects(EXEMPTION).patch(EXEMPTION_NAME, json!({"spec": {"notAfter": in_seconds(2)}})).await?;
        let said = self.until("get exemptions", |said| said.text.contains("Expired")).await?;
        confirm(began, "kubectl get exemptions:");
        quote(&said.text);

        let (update, began) = (new_image(3), Instant::now());
        act(format!("kubectl {update}"));
        let said = self.kubectl(&update).await?;
        ensure!(!said.is_allowed && said.text.contains(VIOLATION), "{}", said.text);
        let listed = String::from_utf8(self.engine.cli(&["denials", "-n", NAMESPACE]).await?.stdout)?;
        ensure!(listed.contains("UPDATE Deployment.apps/ledger"), "{listed}");
        confirm(began, format!("it is refused now. reeve denials -n {NAMESPACE}:"));
        quote(&listed);
        Ok(())
    }

    /// Returns when it did so.
    fn change_mode(&self, from: &str, to: &str) -> Result<Instant> {
        act(format!("in {POLICY_FILE}, set mode: {to}"));
        self.engine.edit_config(POLICY, &format!("mode: {from}"), &format!("mode: {to}")).map(|()| Instant::now())
    }

    async fn until(&self, arguments: &str, holds: impl Fn(&Said) -> bool) -> Result<Said> {
        eventually(&format!("the answer to kubectl {arguments}"), async || {
            let said = self.kubectl(arguments).await?;
            ensure!(holds(&said), "it said: {}", said.text);
            Ok(Some(said))
        })
        .await
    }

    async fn kubectl(&self, arguments: &str) -> Result<Said> {
        let mut kubectl = Command::new(find_program("kubectl")?);
        // Its own home, so that it leaves no cache in the reader's, and none of their proxy settings.
        kubectl.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        kubectl.env("HOME", self.engine.directory()).env("KUBECONFIG", self.cluster.plane.kubeconfig());
        kubectl.args(arguments.split(' ')).kill_on_drop(true);
        let Output { status, stdout, stderr } = kubectl.output().await.context("cannot run kubectl")?;
        Ok(Said { text: String::from_utf8_lossy(&[stderr, stdout].concat()).into(), is_allowed: status.success() })
    }
}

fn new_image(version: u32) -> String {
    format!("-n {NAMESPACE} set image deployment/ledger ledger=ledger:{version}")
}

pub(crate) fn in_seconds(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(seconds)).to_string()
}
