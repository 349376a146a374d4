//! A control plane whose API server writes an audit log, and requests that can be found in it again.

use std::{fs, path::PathBuf};

use anyhow::Result;
use reeve_local::Options;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Cluster, eventually};

pub struct AuditedCluster {
    /// It has no controller manager.
    pub cluster: Cluster,
    directory: TempDir,
}

impl AuditedCluster {
    /// It logs at the level `RequestResponse` all that these rules of an audit policy leave, but for the requests of
    /// the API server and of the engine.
    pub async fn start(first_rules: &[Value]) -> Result<Self> {
        let directory = TempDir::with_prefix("reeve-audit-")?;
        let rest =
            [json!({"level": "None", "users": ["system:apiserver", "reeve"]}), json!({"level": "RequestResponse"})];
        let policy =
            json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": ([first_rules, &rest].concat())});
        let [policy_file, log] = ["policy.json", "audit.log"].map(|name| directory.path().join(name));
        fs::write(&policy_file, policy.to_string())?;
        let api_server_flags = vec![
            format!("--audit-policy-file={}", policy_file.display()),
            format!("--audit-log-path={}", log.display()),
        ];
        Ok(Self {
            cluster: Cluster::start_with(Options { controller_manager: false, api_server_flags }).await?,
            directory,
        })
    }

    pub fn log_path(&self) -> PathBuf {
        self.directory.path().join("audit.log")
    }

    /// The log, once it has the last event of each of these requests. That comes a moment after the response.
    pub async fn log_with(&self, ids: &[&str]) -> Result<String> {
        eventually("the requests to be in the audit log", async || {
            let log = String::from_utf8_lossy(&fs::read(self.log_path())?).into_owned();
            let has = |id: &&str| log.contains(&format!(r#""auditID":"{id}","stage":"ResponseComplete""#));
            Ok((log.ends_with('\n') && ids.iter().all(has)).then_some(log))
        })
        .await
    }

    /// Sends `METHOD PATH` as a user of the group `system:masters`, with this id in the log. A patch is a merge patch,
    /// and the method `APPLY` a server-side apply. Returns the message if it is refused.
    pub async fn send(&self, id: &str, user: &str, request_line: &str, body: &Value) -> Result<Option<String>> {
        let (method, path) = request_line.split_once(' ').unwrap_or_default();
        let (method, content_type) = match method {
            "PATCH" => ("PATCH", "application/merge-patch+json"),
            "APPLY" => ("PATCH", "application/apply-patch+yaml"),
            method => (method, "application/json"),
        };
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", content_type);
        let request = request
            .header("Audit-ID", id)
            .header("Impersonate-User", user)
            .header("Impersonate-Group", "system:masters");
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        match self.cluster.client().request_text(request.body(body)?).await {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) => Ok(Some(status.message)),
            Err(error) => Err(error.into()),
        }
    }
}
