//! The value of each setting, with its default applied.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use reeve_cases::RecordingStore;
use reeve_contract::Kind;
use reeve_core::SecretFields;
use reeve_engine::{Archive, Directory, Environment, Leadership, Loader, SamplerOptions, Sources};
use reeve_object_api::store::USERS;
use reeve_sandbox::{CompileLimits, Sandbox, StartError};
use reeve_sources::{DEFAULT_KEY_NAMESPACE, OpenedFactory};

use super::{SecretFieldSettings, Settings};
use crate::{bundled, registries::OciRegistries};

impl Settings {
    /// Whether it judges a cluster's objects, and so keeps the CRD and the status of `Exemption` objects.
    pub(crate) fn uses_exemptions(&self) -> bool {
        self.webhook_listen.is_some() || self.manages_webhooks() || self.keeps_reports()
    }

    pub fn is_local(&self) -> bool {
        self.local == Some(true)
    }

    pub fn keeps_reports(&self) -> bool {
        self.reports == Some(true)
    }

    pub fn serves_plugin_objects(&self) -> bool {
        self.plugin_objects == Some(true)
    }

    /// No plugin directory is named, and the default one is not there.
    pub fn has_only_plugin_objects(&self) -> bool {
        let names_a_directory = self.plugins.is_some() || self.base_plugins.is_some();
        self.serves_plugin_objects() && !names_a_directory && !self.plugins().exists()
    }

    pub fn manages_webhooks(&self) -> bool {
        self.manage_webhooks.unwrap_or(self.is_local())
    }

    /// None if they are to be found in the cluster.
    pub fn network_namespaces(&self) -> Option<BTreeSet<String>> {
        Some(self.network_namespaces.as_ref()?.iter().filter(|name| !name.is_empty()).cloned().collect())
    }

    /// The namespaces whose writes are never sent for admission, besides Reeve's own.
    pub fn exempt_namespaces(&self) -> BTreeSet<String> {
        let system = (self.exempt_kube_system != Some(false)).then(|| "kube-system".to_owned());
        self.exempt_namespaces.iter().flatten().filter(|name| !name.is_empty()).cloned().chain(system).collect()
    }

    pub fn own_webhook_token_file(&self) -> PathBuf {
        self.state().join("tls/webhook.token")
    }

    pub fn elects_leader(&self) -> bool {
        self.leader_elect == Some(true)
    }

    pub fn keeps_cluster_state(&self) -> bool {
        self.cluster_state == Some(true)
    }

    /// Either setting says that Reeve is installed in the cluster, with rights of its own there.
    pub(crate) fn writes_events(&self) -> bool {
        self.serves_plugin_objects() || self.keeps_cluster_state()
    }

    pub fn max_cluster_state_bytes(&self) -> u64 {
        self.max_cluster_state.map_or(256 << 20, |size| size.0 as u64)
    }

    pub fn lease_duration(&self) -> Duration {
        self.lease_duration.unwrap_or(Duration::from_secs(12))
    }

    pub fn stale_after(&self) -> Duration {
        self.stale_after.unwrap_or(Duration::from_secs(30))
    }

    pub fn plugins(&self) -> &Path {
        self.plugins.as_deref().unwrap_or(Path::new("plugins"))
    }

    pub fn state(&self) -> &Path {
        self.state.as_deref().unwrap_or(Path::new(".reeve"))
    }

    pub fn admin_listen(&self) -> &str {
        self.admin_listen.as_deref().unwrap_or("127.0.0.1:9440")
    }

    pub fn installation(&self) -> &str {
        self.installation.as_deref().unwrap_or("reeve")
    }

    pub fn key_namespace(&self) -> &str {
        self.key_namespace.as_deref().unwrap_or(DEFAULT_KEY_NAMESPACE)
    }

    pub fn etcd_root(&self) -> &str {
        self.etcd_root.as_deref().unwrap_or("/reeve/")
    }

    /// It ends in a slash.
    pub fn api_root(&self) -> String {
        format!("{}/", self.api_root.as_deref().unwrap_or("/sky_registry").trim_end_matches('/'))
    }

    /// Reeve's own records, and the password hashes.
    pub fn reserved_keys(&self) -> Vec<String> {
        vec![self.etcd_root().to_owned(), format!("{}{USERS}/", self.api_root())]
    }

    pub fn request_timeout(&self) -> Duration {
        self.request_timeout.unwrap_or(Duration::from_secs(10))
    }

    pub fn max_plugin_bytes(&self) -> u64 {
        self.max_plugin_size.map_or(64 << 20, |size| size.0 as u64)
    }

    pub fn compile_limits(&self) -> CompileLimits {
        let CompileLimits { time, memory } = CompileLimits::default();
        CompileLimits { time: self.max_compile_time.unwrap_or(time), memory: self.max_compile_memory.unwrap_or(memory) }
    }

    pub fn archive(&self) -> Option<Box<dyn Archive>> {
        let max_bytes = self.max_recordings.map_or(32 << 20, |size| size.0);
        (max_bytes > 0).then(|| Box::new(RecordingStore::new(self.state(), max_bytes)) as _)
    }

    pub fn sampler(&self) -> SamplerOptions {
        let max_bytes = self.max_request_history.map_or(8 << 20, |size| size.0);
        SamplerOptions { file: self.state().join("requests.json"), max_bytes }
    }

    /// A plugin directory, over the bases that the settings name.
    pub fn directory(&self, path: &Path) -> Directory {
        Directory::new(path.into(), self.max_plugin_bytes()).over(self.base_plugins.as_deref().unwrap_or_default())
    }

    /// `compiled` is where compiled code is kept, if anywhere.
    pub fn loader(&self, compiled: Option<PathBuf>) -> Result<Loader, StartError> {
        let sandbox = Sandbox::new(compiled)?.with_compile_limits(self.compile_limits());
        let registries = Arc::new(OciRegistries(self.registry_client()));
        Ok(Loader::new(sandbox, self.reserved_keys()).with_modules(bundled::all().collect(), registries))
    }

    pub fn registry_client(&self) -> reeve_registry::Client {
        let docker = env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")));
        reeve_registry::Client::new(reeve_registry::Options {
            credentials: self.registry_credentials.clone().unwrap_or_default(),
            docker_config: docker.map(|folder| folder.join("config.json")),
            ca: self.registry_ca.clone(),
            plain_http: self.plain_http_registries.clone().unwrap_or_default(),
            trust: self.trust.clone().unwrap_or_default(),
            timeout: self.registry_timeout.unwrap_or(Duration::from_mins(2)),
            max_module_bytes: self.max_plugin_bytes(),
        })
    }

    pub fn environment(&self, sources: Sources, compiled: Option<PathBuf>) -> Result<Environment, StartError> {
        let mut secret_fields = SecretFields::default();
        for SecretFieldSettings { source, kind, paths } in &self.secret_fields {
            let kind = Kind::parse(source.as_deref().unwrap_or("kubernetes"), kind);
            paths.iter().for_each(|path| secret_fields.mark(kind.clone(), path));
        }
        Ok(Environment {
            installation: self.installation().to_owned(),
            namespace: self.webhook_service.as_deref().and_then(|it| Some(it.split_once('/')?.0.to_owned())),
            loader: self.loader(compiled)?,
            stale_after: self.stale_after(),
            leadership: Leadership::default(),
            secret_fields,
            sources,
            source_factories: vec![Box::new(OpenedFactory)],
        })
    }
}

/// Where commands keep compiled plugins.
pub fn user_cache() -> Option<PathBuf> {
    Some(reeve_toolchain::cache()?.join("compiled")).filter(|directory| directory.is_absolute())
}
