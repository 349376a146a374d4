//! An API server that has both kinds of admission policy.

use anyhow::{Context, Result, ensure};
use reeve_harness::Cluster;
use reeve_local::Options;
use serde_json::Value;

pub(super) struct Server(pub Cluster);

#[derive(Debug)]
pub(super) struct Answer {
    pub code: u16,
    /// The object, or a Status.
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Answer {
    /// What follows the names of the policy and the binding, if a policy refused the request.
    pub(super) fn denial(&self) -> Option<&str> {
        Some(self.body["message"].as_str()?.split_once("' denied request: ")?.1)
    }
}

impl Server {
    pub(super) async fn start() -> Result<Self> {
        let flags = [
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            "--disable-admission-plugins=ServiceAccount",
        ];
        let options = Options { controller_manager: false, api_server_flags: flags.map(String::from).into() };
        Ok(Self(Cluster::start_with(options).await?))
    }

    pub(super) async fn create(&self, object: &Value) -> Result<()> {
        let answer = self.post(object, "").await?;
        ensure!(answer.code == 201, "{object}: {}", answer.body);
        Ok(())
    }

    pub(super) async fn dry_run(&self, object: &Value) -> Result<Answer> {
        self.post(object, "&dryRun=All").await
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.0.client().request(http::Request::get(path).body(Vec::new())?).await?)
    }

    async fn post(&self, object: &Value, query: &str) -> Result<Answer> {
        let request = http::Request::post(format!("{}?fieldValidation=Ignore{query}", collection(object)?))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(object)?.into())?;
        let (head, body) = self.0.client().send(request).await?.into_parts();
        let warnings = head.headers.get_all(http::header::WARNING).iter();
        // Reeve puts the plugin's name before a warning.
        let unnamed = |warning| {
            String::from_utf8_lossy(warning).replace("admission-policy failed: ", "").replace("admission-policy: ", "")
        };
        let mut warnings: Vec<_> = warnings.map(|warning| unnamed(warning.as_bytes())).collect();
        warnings.sort();
        Ok(Answer { code: head.status.as_u16(), body: serde_json::from_slice(&body.collect_bytes().await?)?, warnings })
    }
}

fn collection(object: &Value) -> Result<String> {
    let api_version = object["apiVersion"].as_str().context("the object has no apiVersion")?;
    let kind = object["kind"].as_str().context("the object has no kind")?.to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with("ss") => format!("{kind}es"),
        None => format!("{}s", kind.trim_end_matches('s')),
    };
    let is_cluster_scoped =
        ["clusterrole", "admissionpolicy", "definition", "controlconfiguration"].iter().any(|it| kind.contains(it));
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
    let scope =
        if is_cluster_scoped || kind == "namespace" { String::new() } else { format!("/namespaces/{namespace}") };
    Ok(format!("/{}/{api_version}{scope}/{plural}", if api_version == "v1" { "api" } else { "apis" }))
}
