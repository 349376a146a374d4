//! A cluster with its controllers, an engine with no plugins yet, and an administrator's shell.

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, Shell, Webhook, plugin};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    binary,
    printed::{Printed, fits},
};

pub(super) const EXEMPTION: Kind = Kind::new("reeve.dev/v1", "Exemption", "exemptions");
const REPORT: Kind = Kind::new("openreports.io/v1alpha1", "Report", "reports");

/// A Deployment, a ReplicaSet or a StatefulSet whose pod uses the host's network.
pub(super) fn workload(app: &str) -> Value {
    let pod = json!({"hostNetwork": true, "containers": [{"name": "app", "image": "app"}]});
    let labels = json!({"app": app});
    json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
}

pub(super) struct Fixture {
    pub engine: Engine,
    pub cluster: Cluster,
    pub webhook: Webhook,
    shell: Shell,
    module: Vec<u8>,
}

impl Fixture {
    pub(super) async fn start() -> Result<Self> {
        let module = plugin::released("pod-security")?;
        let (cluster, mut engine, mut shell) = (Cluster::start().await?, binary::bare_engine(), binary::shell()?);
        shell.connect_to(&cluster);
        engine.connect_to(&cluster);
        let address = Webhook::enable(&mut engine)?;
        engine.flags.extend(["--manage-webhooks".into(), "--reports".into()]);
        engine.write("policies/none.yaml", "# None yet.")?;
        engine.start().await?;
        cluster.wait_for_kind(EXEMPTION).await?;
        Ok(Self { webhook: Webhook::of(&engine, &address)?, engine, cluster, shell, module })
    }

    /// The policy is for the namespaces that have its label.
    pub(super) async fn set_mode(&self, mode: &str) -> Result<()> {
        let scope = json!({"namespaceSelector": {"matchLabels": {"pod-security": "baseline"}}});
        let config = json!({"mode": mode, "match": scope, "limits": {"decisionTime": "5s"}});
        self.engine.write("plugins/pod-security.yaml", config.to_string())?;
        self.engine.drop_plugin("pod-security", &self.module)?;
        let is_in_mode = async || Ok(self.engine.plugin_status("pod-security").await?.details["mode"] == mode);
        self.engine.until(mode, is_in_mode).await?;
        self.engine.until_serving("pod-security", &self.module).await
    }

    pub(super) async fn kubectl(&self, arguments: &str, code: i32) -> Printed {
        Printed::of(self.shell.kubectl(arguments).unwrap().output().await.unwrap(), code, arguments)
    }

    /// Writes a manifest where kubectl runs, and returns the file's name.
    pub(super) fn file_of(&self, manifest: &Value) -> Result<&'static str> {
        self.shell.write("manifest.json", manifest.to_string()).map(|()| "manifest.json")
    }

    pub(super) async fn until_kubectl(&self, arguments: &str, says: &str) -> Result<()> {
        let says_it = async || {
            let said = String::from_utf8(self.shell.kubectl(arguments)?.output().await?.stderr)?;
            ensure!(said.contains(says), "it said: {said}");
            Ok(())
        };
        self.engine.until(&format!("kubectl to say {says:?}"), says_it).await
    }

    pub(super) fn command(&self, arguments: &str) -> Command {
        let mut command = self.shell.reeve(arguments);
        command.env("REEVE_STATE", self.engine.directory().join(".reeve"));
        command.env("REEVE_ADMIN_LISTEN", self.engine.admin_address());
        command
    }

    pub(super) async fn reeve(&self, arguments: &str, code: i32) -> Printed {
        Printed::of(self.command(arguments).output().await.unwrap(), code, arguments)
    }

    pub(super) async fn until_why(&self, object: &str, pattern: &str) -> Result<()> {
        let says_it = async || {
            let said = String::from_utf8(self.command(&format!("why {object}")).output().await?.stdout)?;
            ensure!(said.lines().any(|line| fits(line, pattern)), "it said: {said}");
            Ok(())
        };
        self.engine.until(&format!("`reeve why {object}` to say {pattern:?}"), says_it).await
    }

    pub(super) async fn counted(&self, mode: &str, verdict: &str) -> Result<f64> {
        let labels = format!(r#"plugin="pod-security",policy="",mode="{mode}",hook="admit",verdict="{verdict}""#);
        self.engine.metric("reeve_verdicts_total", &labels).await
    }

    /// Returns its status.
    pub(super) async fn until_exemption(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let status = async || {
            let status = self.cluster.objects(EXEMPTION).get(name).await?["status"].take();
            ensure!(holds(&status), "it is {status}");
            Ok(Some(status))
        };
        self.engine.until(&format!("the status of {name}"), status).await
    }

    /// Each is the name of an object in `billing` and its result.
    pub(super) async fn until_reported(&self, expected: &[&str]) -> Result<()> {
        let is_so = async || {
            let report = self.cluster.objects(REPORT).within("billing").get("reeve").await?;
            let results = report["results"].as_array().into_iter().flatten();
            let row = |it: &Value| format!("{} {}", it["resources"][0]["name"], it["result"]).replace('"', "");
            let mut rows = Vec::from_iter(results.map(row));
            rows.sort();
            ensure!(rows == expected, "it has {rows:?}");
            Ok(())
        };
        self.engine.until(&format!("the report to have {expected:?}"), is_so).await
    }

    pub(super) async fn until_pods(&self, namespace: &str, prefix: &str, count: usize) -> Result<Vec<Value>> {
        let pods = async || {
            let mut pods = self.cluster.objects(Kind::POD).within(namespace).list().await?;
            pods.retain(|pod| pod["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(prefix)));
            ensure!(pods.len() == count, "there are {}", pods.len());
            Ok(Some(pods))
        };
        self.engine.until(&format!("{count} pods named {prefix}*"), pods).await
    }
}
