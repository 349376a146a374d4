//! The settings of `reeve run`: each is a flag, a variable and a key of `reeve.yaml`.

mod check;
mod defaults;
mod error;
mod layers;
mod setup;

use std::{collections::BTreeMap, num::NonZeroU16, path::PathBuf, time::Duration};

use clap::{Args, builder::BoolishValueParser};
use reeve_decision_log::LoggedDecisions;
use reeve_formats::FormatVersion;
use reeve_registry::{Host, Trust};
use reeve_sandbox::Size;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IntoDeserializer},
};

pub(crate) use self::layers::read_secret;
pub use self::{
    defaults::user_cache,
    error::SettingsError,
    layers::{ConfigFile, FILE_NAME},
};
use crate::logging::{LogFormat, LogLevel};

#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The version of the file's format. It defaults to 1.
    #[arg(skip)]
    #[serde(rename = "version")]
    pub _version: FormatVersion,
    /// The plugin directory [default: plugins]
    #[arg(long, env = "REEVE_PLUGINS", value_name = "DIR")]
    pub plugins: Option<PathBuf>,
    /// Fallback plugin directories, searched in order for files that the plugin directory lacks
    #[arg(long, env = "REEVE_BASE_PLUGINS", value_name = "DIR,DIR", value_delimiter = ',')]
    #[serde(alias = "base-plugins")]
    pub base_plugins: Option<Vec<PathBuf>>,
    /// Install the CRD of Plugin objects, and serve those objects beside the plugin directory
    #[arg(long, env = "REEVE_PLUGIN_OBJECTS", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(alias = "plugin-objects")]
    pub plugin_objects: Option<bool>,
    /// Keep reports in the cluster on what the policies say of its objects
    #[arg(long, env = "REEVE_REPORTS", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub reports: Option<bool>,
    /// A ClusterRole that owns the reports, so that deleting it deletes them [default: none]
    #[arg(long, env = "REEVE_REPORTS_OWNER", value_name = "NAME")]
    #[serde(alias = "reports-owner")]
    pub reports_owner: Option<String>,
    /// Manifests that plugins read as the source `files` [default: policies]
    #[arg(long, env = "REEVE_POLICIES", value_name = "DIR")]
    pub policies: Option<PathBuf>,
    /// Where last good versions and compiled code are kept [default: .reeve]
    #[arg(long, env = "REEVE_STATE", value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Where /healthz, /readyz, /metrics and /status are served [default: 127.0.0.1:9440]
    #[arg(long, env = "REEVE_ADMIN_LISTEN", value_name = "ADDR")]
    #[serde(alias = "admin-listen")]
    pub admin_listen: Option<String>,
    /// A port on loopback for commands that come through the API server, as `reeve status --kubeconfig` does [default: none]
    #[arg(long, env = "REEVE_REMOTE_PORT", value_name = "PORT")]
    #[serde(alias = "remote-port")]
    pub remote_port: Option<NonZeroU16>,
    /// This installation's name in ownership marks [default: reeve]
    #[arg(long, env = "REEVE_INSTALLATION", value_name = "NAME")]
    pub installation: Option<String>,
    /// Where the key that signs ownership marks is kept [default: kube-system]
    #[arg(long, env = "REEVE_KEY_NAMESPACE", value_name = "NS")]
    #[serde(alias = "key-namespace")]
    pub key_namespace: Option<String>,
    /// The largest plugin file [default: 64MiB]
    #[arg(long, env = "REEVE_MAX_PLUGIN_SIZE", value_name = "SIZE", value_parser = by_name::<Size>)]
    #[serde(alias = "max-plugin-size")]
    pub max_plugin_size: Option<Size>,
    /// The processor time that compiling one plugin may take [default: 5m]
    #[arg(long, env = "REEVE_MAX_COMPILE_TIME", value_name = "TIME", value_parser = humantime::parse_duration)]
    #[serde(alias = "max-compile-time", with = "humantime_serde")]
    pub max_compile_time: Option<Duration>,
    /// The memory that all compiles together may take [default: 1GiB]
    #[arg(long, env = "REEVE_MAX_COMPILE_MEMORY", value_name = "SIZE", value_parser = by_name::<Size>)]
    #[serde(alias = "max-compile-memory")]
    pub max_compile_memory: Option<Size>,
    /// The most that recorded calls take in the state directory; 0 records none [default: 32MiB]
    #[arg(long, env = "REEVE_MAX_RECORDINGS", value_name = "SIZE", value_parser = by_name::<Size>)]
    #[serde(alias = "max-recordings")]
    pub max_recordings: Option<Size>,
    /// The most memory that the history of requests takes, which backtests use; 0 keeps none [default: 8MiB]
    #[arg(long, env = "REEVE_MAX_REQUEST_HISTORY", value_name = "SIZE", value_parser = by_name::<Size>)]
    #[serde(alias = "max-request-history")]
    pub max_request_history: Option<Size>,
    /// A label of namespaces that names their tenant, and that no tenant can set [default: tenants are users]
    #[arg(long, env = "REEVE_TENANT_LABEL", value_name = "KEY")]
    #[serde(alias = "tenant-label")]
    pub tenant_label: Option<String>,
    /// The lowest level that is logged [default: info]
    #[arg(long, env = "REEVE_LOG_LEVEL", value_name = "LEVEL")]
    #[serde(alias = "log-level")]
    pub log_level: Option<LogLevel>,
    /// How the log is written [default: text]
    #[arg(long, env = "REEVE_LOG_FORMAT", value_name = "FORMAT")]
    #[serde(alias = "log-format")]
    pub log_format: Option<LogFormat>,
    /// An OpenTelemetry collector that takes traces over HTTP [default: none]
    #[arg(long, env = "REEVE_OTLP_ENDPOINT", value_name = "URL")]
    #[serde(alias = "otlp-endpoint")]
    pub otlp_endpoint: Option<String>,

    /// The keys that must have signed the modules under each prefix, in JSON or YAML [default: none]
    #[arg(long, env = "REEVE_TRUST", value_name = "RULES", help_heading = "Registries")]
    pub trust: Option<Trust>,
    /// Docker config files, or folders of them such as mounted pull Secrets, to try before Docker's own
    #[arg(long, env = "REEVE_REGISTRY_CREDENTIALS", value_name = "PATH,PATH", help_heading = "Registries")]
    #[arg(value_delimiter = ',')]
    #[serde(alias = "registry-credentials")]
    pub registry_credentials: Option<Vec<PathBuf>>,
    /// Authorities that sign registries' certificates, beside the system's
    #[arg(long, env = "REEVE_REGISTRY_CA", value_name = "FILE", help_heading = "Registries")]
    #[serde(alias = "registry-ca")]
    pub registry_ca: Option<PathBuf>,
    /// Registries to reach without TLS, beside those on loopback
    #[arg(long, env = "REEVE_PLAIN_HTTP_REGISTRIES", value_name = "HOST:PORT,…", help_heading = "Registries")]
    #[arg(value_delimiter = ',')]
    #[serde(alias = "plain-http-registries")]
    pub plain_http_registries: Option<Vec<Host>>,
    /// How long finding a module, downloading it or pushing it may take [default: 2m]
    #[arg(long, env = "REEVE_REGISTRY_TIMEOUT", value_name = "TIME", help_heading = "Registries", value_parser = humantime::parse_duration)]
    #[serde(alias = "registry-timeout", with = "humantime_serde")]
    pub registry_timeout: Option<Duration>,

    /// Write only while holding a lease, so that several replicas can run
    #[arg(long, env = "REEVE_LEADER_ELECT", help_heading = "Replicas", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(alias = "leader-elect")]
    pub leader_elect: Option<bool>,
    /// How long the other replicas wait before they replace an unresponsive leader [default: 12s]
    #[arg(long, env = "REEVE_LEASE_DURATION", value_name = "TIME", help_heading = "Replicas", value_parser = humantime::parse_duration)]
    #[serde(alias = "lease-duration", with = "humantime_serde")]
    pub lease_duration: Option<Duration>,
    /// Where the Lease and the saved state are [default: the pod's namespace, else the context's]
    #[arg(long, env = "REEVE_LEASE_NAMESPACE", value_name = "NS", help_heading = "Replicas")]
    #[serde(alias = "lease-namespace")]
    pub lease_namespace: Option<String>,
    /// How long to keep serving, while not ready, after SIGTERM [default: 0s]
    #[arg(long, env = "REEVE_SHUTDOWN_DELAY", value_name = "TIME", help_heading = "Replicas", value_parser = humantime::parse_duration)]
    #[serde(alias = "shutdown-delay", with = "humantime_serde")]
    pub shutdown_delay: Option<Duration>,
    /// Keep the last good versions in the cluster too, so that they outlive every pod
    #[arg(long, env = "REEVE_CLUSTER_STATE", help_heading = "Replicas", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(alias = "cluster-state")]
    pub cluster_state: Option<bool>,
    /// The most that the state in the cluster may hold, before compression [default: 256MiB]
    #[arg(long, env = "REEVE_MAX_CLUSTER_STATE", value_name = "SIZE", help_heading = "Replicas", value_parser = by_name::<Size>)]
    #[serde(alias = "max-cluster-state")]
    pub max_cluster_state: Option<Size>,
    /// A ServiceAccount that owns the state in the cluster, so that deleting it deletes the state [default: none]
    #[arg(long, env = "REEVE_STATE_OWNER", value_name = "NAME", help_heading = "Replicas")]
    #[serde(alias = "state-owner")]
    pub state_owner: Option<String>,

    /// Start a private etcd, kube-apiserver and kube-controller-manager on loopback, and use those
    #[arg(long, env = "REEVE_LOCAL", help_heading = "Sources")]
    #[arg(value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub local: Option<bool>,
    /// The cluster [default: KUBECONFIG, ~/.kube/config, the pod's service account, or none]
    #[arg(long, env = "REEVE_KUBECONFIG", value_name = "FILE", help_heading = "Sources")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "REEVE_CONTEXT", value_name = "NAME", help_heading = "Sources")]
    pub context: Option<String>,
    /// The etcd cluster; separate several members' URLs with commas
    #[arg(long, env = "REEVE_ETCD", value_name = "URL", help_heading = "Sources")]
    pub etcd: Option<String>,
    /// The authority that signed etcd's certificate [default: the system's]
    #[arg(long, env = "REEVE_ETCD_CA", value_name = "FILE", help_heading = "Sources")]
    #[serde(alias = "etcd-ca")]
    pub etcd_ca: Option<PathBuf>,
    /// A client certificate for etcd
    #[arg(long, env = "REEVE_ETCD_CERT", value_name = "FILE", help_heading = "Sources")]
    #[serde(alias = "etcd-cert")]
    pub etcd_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, env = "REEVE_ETCD_KEY", value_name = "FILE", help_heading = "Sources")]
    #[serde(alias = "etcd-key")]
    pub etcd_key: Option<PathBuf>,
    /// The etcd user; the password comes from REEVE_ETCD_PASSWORD or a file
    #[arg(long, env = "REEVE_ETCD_USER", value_name = "NAME", help_heading = "Sources")]
    #[serde(alias = "etcd-user")]
    pub etcd_user: Option<String>,
    /// A file that holds that user's password
    #[arg(long, env = "REEVE_ETCD_PASSWORD_FILE", value_name = "FILE", help_heading = "Sources")]
    #[serde(alias = "etcd-password-file")]
    pub etcd_password_file: Option<PathBuf>,
    /// The prefix of Reeve's own etcd keys [default: /reeve/]
    #[arg(long, env = "REEVE_ETCD_ROOT", value_name = "PREFIX", help_heading = "Sources")]
    #[serde(alias = "etcd-root")]
    pub etcd_root: Option<String>,
    /// How long a source may be unreachable before its objects are unavailable [default: 30s]
    #[arg(long, env = "REEVE_STALE_AFTER", value_name = "TIME", help_heading = "Sources", value_parser = humantime::parse_duration)]
    #[serde(alias = "stale-after", with = "humantime_serde")]
    pub stale_after: Option<Duration>,

    /// Where /authorize, /validate and /mutate are served [default: nowhere; with --local, a free port]
    #[arg(long, env = "REEVE_WEBHOOK_LISTEN", value_name = "ADDR", help_heading = "Webhooks")]
    #[serde(alias = "webhook-listen")]
    pub webhook_listen: Option<String>,
    /// Their certificate, reloaded when it changes [default: one made in the state directory]
    #[arg(long, env = "REEVE_TLS_CERT", value_name = "FILE", help_heading = "Webhooks")]
    #[serde(alias = "tls-cert")]
    pub tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, env = "REEVE_TLS_KEY", value_name = "FILE", help_heading = "Webhooks")]
    #[serde(alias = "tls-key")]
    pub tls_key: Option<PathBuf>,
    /// Serve only clients whose certificates this authority signed
    #[arg(long, env = "REEVE_TLS_CLIENT_CA", value_name = "FILE", help_heading = "Webhooks")]
    #[serde(alias = "tls-client-ca")]
    pub tls_client_ca: Option<PathBuf>,
    /// The bearer tokens that authenticate the API server, one per line, reloaded when they change [default: one made in the state directory]
    #[arg(long, env = "REEVE_WEBHOOK_TOKEN_FILE", value_name = "FILE", help_heading = "Webhooks")]
    #[serde(alias = "webhook-token-file")]
    pub webhook_token_file: Option<PathBuf>,
    /// Answer clients that show no token, so that anyone who reaches the webhooks can ask who may do what
    #[arg(long, env = "REEVE_WEBHOOK_ALLOW_ANONYMOUS", help_heading = "Webhooks", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(alias = "webhook-allow-anonymous")]
    pub webhook_allow_anonymous: Option<bool>,
    /// What the API server should trust [default: ca.crt beside --tls-cert, or else that file]
    #[arg(long, env = "REEVE_TLS_CA", value_name = "FILE", help_heading = "Webhooks")]
    #[serde(alias = "tls-ca")]
    pub tls_ca: Option<PathBuf>,
    /// Keep the cluster's admission webhook configurations in step with the plugins
    #[arg(long, env = "REEVE_MANAGE_WEBHOOKS", help_heading = "Webhooks", value_parser = BoolishValueParser::new())]
    #[serde(alias = "manage-webhooks")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub manage_webhooks: Option<bool>,
    /// The URL at which the API server reaches Reeve [default: that of --webhook-listen]
    #[arg(long, env = "REEVE_WEBHOOK_URL", value_name = "URL", help_heading = "Webhooks")]
    #[serde(alias = "webhook-url")]
    pub webhook_url: Option<String>,
    /// The Service through which the API server reaches Reeve, in place of --webhook-url
    #[arg(long, env = "REEVE_WEBHOOK_SERVICE", value_name = "NS/NAME[:PORT]", help_heading = "Webhooks")]
    #[serde(alias = "webhook-service")]
    pub webhook_service: Option<String>,
    /// A ClusterRole that owns the webhook configurations, so that deleting it deletes them [default: none]
    #[arg(long, env = "REEVE_WEBHOOK_OWNER", value_name = "NAME", help_heading = "Webhooks")]
    #[serde(alias = "webhook-owner")]
    pub webhook_owner: Option<String>,
    /// Namespaces whose writes are never sent for admission, besides kube-system and Reeve's own
    #[arg(long, env = "REEVE_EXEMPT_NAMESPACES", value_name = "A,B", help_heading = "Webhooks", value_delimiter = ',')]
    #[serde(alias = "exempt-namespaces")]
    pub exempt_namespaces: Option<Vec<String>>,
    /// If false, writes in kube-system are sent for admission, and so are refused while Reeve is down [default: true]
    #[arg(long, env = "REEVE_EXEMPT_KUBE_SYSTEM", help_heading = "Webhooks", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(alias = "exempt-kube-system")]
    pub exempt_kube_system: Option<bool>,
    /// Namespaces of the network plugin, which may start while Reeve is down [default: found in the cluster]
    #[arg(
        long,
        env = "REEVE_NETWORK_NAMESPACES",
        value_name = "A,B",
        help_heading = "Webhooks",
        value_delimiter = ','
    )]
    #[serde(alias = "network-namespaces")]
    pub network_namespaces: Option<Vec<String>>,
    /// The timeout for a handshake, a first request and a body; a connection may idle ten times as long [default: 10s]
    #[arg(long, env = "REEVE_REQUEST_TIMEOUT", value_name = "TIME", help_heading = "Webhooks", value_parser = humantime::parse_duration)]
    #[serde(alias = "request-timeout", with = "humantime_serde")]
    pub request_timeout: Option<Duration>,
    /// The file to append the decision log to [default: stdout]
    #[arg(long, env = "REEVE_DECISION_LOG", value_name = "FILE", help_heading = "Webhooks")]
    #[serde(alias = "decision-log")]
    pub decision_log: Option<PathBuf>,
    /// Which decisions go into it: none, denials or all [default: denials]
    #[arg(long, env = "REEVE_LOG_DECISIONS", value_name = "WHICH", help_heading = "Webhooks", value_parser = by_name::<LoggedDecisions>)]
    #[serde(alias = "log-decisions")]
    pub log_decisions: Option<LoggedDecisions>,

    /// Where the object API is served; it needs etcd [default: nowhere]
    #[arg(long, env = "REEVE_API_LISTEN", value_name = "ADDR", help_heading = "Object API")]
    #[serde(alias = "api-listen")]
    pub api_listen: Option<String>,
    /// Serve it over TLS, with the webhooks' --tls flags or a certificate made for it [default: off loopback, or if those are given]
    #[arg(long, env = "REEVE_API_TLS", value_name = "BOOL", help_heading = "Object API", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(alias = "api-tls")]
    pub api_tls: Option<bool>,
    /// More DNS names and IP addresses for the certificate that is made for it
    #[arg(long, env = "REEVE_API_NAMES", value_name = "NAMES", help_heading = "Object API", value_delimiter = ',')]
    #[serde(alias = "api-names")]
    pub api_names: Option<Vec<String>>,
    /// How much of etcd's history a compaction keeps, for lists to page and watches to resume [default: 1h]
    #[arg(long, env = "REEVE_API_HISTORY", value_name = "TIME", help_heading = "Object API", value_parser = humantime::parse_duration)]
    #[serde(alias = "api-history", with = "humantime_serde")]
    pub api_history: Option<Duration>,
    /// Compact etcd, which drops the history of every key in it [default: if it has no keys but Reeve's]
    #[arg(long, env = "REEVE_API_COMPACT", value_name = "BOOL", help_heading = "Object API", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(alias = "api-compact")]
    pub api_compact: Option<bool>,
    /// The most requests in flight, of which one user may have half; more must wait [default: 256]
    #[arg(long, env = "REEVE_MAX_REQUESTS", value_name = "COUNT", help_heading = "Object API")]
    #[serde(alias = "max-requests")]
    pub max_requests: Option<NonZeroU16>,
    /// The prefix of its etcd keys [default: /sky_registry/]
    #[arg(long, env = "REEVE_API_ROOT", value_name = "PREFIX", help_heading = "Object API")]
    #[serde(alias = "api-root")]
    pub api_root: Option<String>,
    /// The first user, whose password is REEVE_ADMIN_PASSWORD, or else random and in STATE/admin-password [default: admin]
    #[arg(long, env = "REEVE_API_ADMIN", value_name = "NAME", help_heading = "Object API")]
    #[serde(alias = "api-admin")]
    pub api_admin: Option<String>,
    /// A file with the secret that signs tokens [default: REEVE_JWT_SECRET, or else one made and kept in etcd]
    #[arg(long, env = "REEVE_JWT_SECRET_FILE", value_name = "FILE", help_heading = "Object API")]
    #[serde(alias = "jwt-secret-file")]
    pub jwt_secret_file: Option<PathBuf>,
    /// How long a login lasts [default: 30d]
    #[arg(long, env = "REEVE_TOKEN_LIFETIME", value_name = "TIME", help_heading = "Object API", value_parser = humantime::parse_duration)]
    #[serde(alias = "token-lifetime", with = "humantime_serde")]
    pub token_lifetime: Option<Duration>,
    /// How long an invite lasts [default: 7d]
    #[arg(long, env = "REEVE_INVITE_LIFETIME", value_name = "TIME", help_heading = "Object API", value_parser = humantime::parse_duration)]
    #[serde(alias = "invite-lifetime", with = "humantime_serde")]
    pub invite_lifetime: Option<Duration>,
    /// Let an update win even if the object has changed since its resource_version
    #[arg(long, env = "REEVE_ALLOW_STALE_WRITES", value_name = "BOOL", help_heading = "Object API", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(alias = "allow-stale-writes")]
    pub allow_stale_writes: Option<bool>,

    #[arg(skip)]
    pub sources: BTreeMap<String, SourceSettings>,
    #[arg(skip)]
    #[serde(alias = "secret-fields")]
    pub secret_fields: Vec<SecretFieldSettings>,
}

/// A source beyond `kubernetes`, `etcd` and `files`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SourceSettings {
    Kubernetes { kubeconfig: Option<PathBuf>, context: Option<String> },
    Etcd(EtcdSettings),
    Files { directory: PathBuf },
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct EtcdSettings {
    pub url: String,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretFieldSettings {
    source: Option<String>,
    kind: String,
    paths: Vec<String>,
}

/// Reads a flag's value as the file's would be read.
fn by_name<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.into_deserializer())
}
