//! Finds a cluster and its credentials, where kubectl would.

use std::{env, path::PathBuf};

use kube::{
    Config,
    config::{self, KubeConfigOptions, Kubeconfig},
};

use super::{api::Api, error::explain};

#[derive(Clone, Debug, Default)]
pub struct KubernetesConfig {
    /// If none: the files of `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// If none, the kubeconfig's current context.
    pub context: Option<String>,
}

/// No message quotes a kubeconfig's content, which holds credentials.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("cannot use the kubeconfig {files}: {cause}")]
    File { files: String, cause: String },
    #[error("cannot use the pod's service account: {0}")]
    InCluster(String),
    #[error("the context `{0}` was asked for, but there is no kubeconfig")]
    NoKubeconfig(String),
}

impl KubernetesConfig {
    pub(super) async fn api(self) -> Result<Option<Api>, KubeconfigError> {
        let files = self.kubeconfig.map_or_else(default_files, |file| vec![file]);
        if !files.is_empty() {
            return from_files(&files, self.context).await.map(Some);
        }
        if let Some(context) = self.context {
            return Err(KubeconfigError::NoKubeconfig(context));
        }
        if env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            return Ok(None);
        }
        let config = Config::incluster().map_err(|error| KubeconfigError::InCluster(error.to_string()))?;
        build(config).map(Some).map_err(KubeconfigError::InCluster)
    }
}

fn default_files() -> Vec<PathBuf> {
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = env::split_paths(&variable).filter(|file| !file.as_os_str().is_empty()).collect();
    if listed.is_empty() {
        return env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .filter(|file| file.exists())
            .collect();
    }
    // kubectl skips the listed files that do not exist. If that is all of them, reading one says so.
    let existing: Vec<_> = listed.iter().filter(|file| file.exists()).cloned().collect();
    if existing.is_empty() { listed } else { existing }
}

async fn from_files(files: &[PathBuf], context: Option<String>) -> Result<Api, KubeconfigError> {
    let blame = |files: &[PathBuf], cause| {
        let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        KubeconfigError::File { files: files.join(", "), cause }
    };
    let mut merged = Kubeconfig::default();
    for file in files {
        let next = Kubeconfig::read_from(file).and_then(|next| merged.merge(next));
        merged = next.map_err(|error| blame(std::slice::from_ref(file), describe(error)))?;
    }
    let names_proxy = merged.clusters.iter().flat_map(|named| &named.cluster).any(|it| it.proxy_url.is_some());
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(merged, &options).await;
    let mut config = config.map_err(|error| blame(files, describe(error)))?;
    // Proxies are not built in, and an `HTTPS_PROXY` that is meant for the internet should not stop a start.
    if !names_proxy {
        config.proxy_url = None;
    }
    build(config).map_err(|cause| blame(files, cause))
}

fn build(config: Config) -> Result<Api, String> {
    if config.proxy_url.is_some() {
        return Err("`proxy-url` is not supported".into());
    }
    Api::connect(config).map_err(|error| explain(&error))
}

fn describe(error: config::KubeconfigError) -> String {
    use config::KubeconfigError::*;
    match error {
        ReadConfig(error, _) => error.to_string(),
        Parse(error) => match error.location() {
            Some(location) => format!("it is malformed at line {}", location.line()),
            None => "it is malformed".into(),
        },
        CurrentContextNotSet => "it has no current context; name one".into(),
        LoadContext(name) => format!("it has no context `{name}`"),
        ParseCertificates(_) => "its certificate authority is not PEM".into(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: 'http://127.0.0.1:1'}}]
users: [{name: a, user: {token: hunter2}}]
";

    async fn load(content: &str, context: Option<&str>) -> Result<(), String> {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("my.kubeconfig");
        std::fs::write(&file, content).unwrap();
        let config = KubernetesConfig { kubeconfig: Some(file), context: context.map(str::to_owned) };
        config.api().await.map(|api| assert!(api.is_some())).map_err(|error| format!("{error} {error:?}"))
    }

    #[tokio::test]
    async fn a_kubeconfig_loads_with_no_server_running() {
        assert_eq!(load(VALID, None).await, Ok(()));
    }

    #[tokio::test]
    async fn an_error_names_the_file_and_quotes_none_of_it() {
        let exec = "exec: {apiVersion: client.authentication.k8s.io/v1, command: echo, args: [hunter2]}";
        for (content, context, cause) in [
            (VALID.replace("hunter2", "[hunter2]"), None, "malformed at line 4"),
            (VALID.replace("token: hunter2", exec), None, "credential plugin"),
            (VALID.into(), Some("b"), "no context `b`"),
            (String::new(), None, "no current context"),
        ] {
            let error = load(&content, context).await.unwrap_err();
            assert!(error.contains("my.kubeconfig") && error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
