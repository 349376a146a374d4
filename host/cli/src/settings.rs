//! The settings of `reeve run`. A flag beats a variable, and a variable beats `reeve.yaml`.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use reeve_contract::Kind;
use reeve_core::SecretFields;
use reeve_sandbox::Size;
use serde::{Deserialize, de::IntoDeserializer};

use crate::{commands::Misuse, logging::LogLevel};

pub(crate) const FILE_NAME: &str = "reeve.yaml";

#[derive(Args)]
pub(crate) struct ConfigFile {
    /// The settings file [default: reeve.yaml, if it is there]
    #[arg(long, env = "REEVE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Settings {
    /// The plugin directory [default: plugins]
    #[arg(long, env = "REEVE_PLUGINS", value_name = "DIR")]
    pub plugins: Option<PathBuf>,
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
    /// This installation's name in ownership marks [default: reeve]
    #[arg(long, env = "REEVE_INSTALLATION", value_name = "NAME")]
    pub installation: Option<String>,
    /// The largest plugin file [default: 64MiB]
    #[arg(long, env = "REEVE_MAX_PLUGIN_SIZE", value_name = "SIZE", value_parser = size)]
    #[serde(alias = "max-plugin-size")]
    pub max_plugin_size: Option<Size>,
    /// The least that is logged [default: info]
    #[arg(long, env = "REEVE_LOG_LEVEL", value_name = "LEVEL")]
    #[serde(alias = "log-level")]
    pub log_level: Option<LogLevel>,

    /// Start a private etcd, kube-apiserver and kube-controller-manager on loopback, and use those
    #[arg(long, env = "REEVE_LOCAL", help_heading = "Sources", conflicts_with_all = ["kubeconfig", "context", "etcd"])]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub local: bool,
    /// The cluster [default: KUBECONFIG, ~/.kube/config, the pod's service account, or none]
    #[arg(long, env = "REEVE_KUBECONFIG", value_name = "FILE", help_heading = "Sources")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "REEVE_CONTEXT", value_name = "NAME", help_heading = "Sources")]
    pub context: Option<String>,
    /// The etcd cluster; several members' URLs are parted by commas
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
    /// How long a source may be out of reach before its objects are unavailable [default: 30s]
    #[arg(long, env = "REEVE_STALE_AFTER", value_name = "TIME", help_heading = "Sources", value_parser = humantime::parse_duration)]
    #[serde(alias = "stale-after", with = "humantime_serde")]
    pub stale_after: Option<Duration>,

    #[arg(skip)]
    pub sources: BTreeMap<String, SourceSettings>,
    #[arg(skip)]
    #[serde(alias = "secret-fields")]
    pub secret_fields: Vec<Marks>,
}

/// A source beyond `kubernetes`, `etcd` and `files`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum SourceSettings {
    Kubernetes { kubeconfig: Option<PathBuf>, context: Option<String> },
    Etcd(EtcdSettings),
    Files { directory: PathBuf },
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct EtcdSettings {
    pub url: String,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Marks {
    source: Option<String>,
    kind: String,
    paths: Vec<String>,
}

fn size(text: &str) -> Result<Size, serde::de::value::Error> {
    Size::deserialize(text.into_deserializer())
}

impl ConfigFile {
    /// The settings in the file, under those given.
    pub(crate) fn under(&self, given: Settings) -> Result<Settings> {
        let path = self.config.as_deref().unwrap_or(Path::new(FILE_NAME));
        let mut file = match read_small(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && self.config.is_none() => Settings::default(),
            read => {
                let bytes = read.with_context(|| Misuse(format!("can't read {}", path.display())))?;
                reeve_formats::settings(&path.display().to_string(), &bytes).map_err(Misuse::of)?
            }
        };
        let folder = path.parent().unwrap_or(Path::new(""));
        file.paths().for_each(|relative| *relative = folder.join(&*relative));
        let settings = given.over(file);
        settings.check().map_err(Misuse)?;
        Ok(settings)
    }
}

/// Stops just past the size limit of settings, so that a huge file is refused quickly.
pub(crate) fn read_small(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(reeve_formats::MAX_SETTINGS_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Settings {
    fn over(self, file: Self) -> Self {
        let names_a_server = self.kubeconfig.is_some() || self.context.is_some() || self.etcd.is_some();
        macro_rules! first_of {
            ($($field:ident)*) => {
                Self { $($field: self.$field.or(file.$field),)* local: self.local || (file.local && !names_a_server), ..file }
            };
        }
        first_of! {
            plugins policies state admin_listen installation max_plugin_size log_level kubeconfig context
            etcd etcd_ca etcd_cert etcd_key etcd_user etcd_password_file etcd_root stale_after
        }
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Self { plugins, policies, state, kubeconfig, etcd_ca, etcd_cert, etcd_key, etcd_password_file, .. } = self;
        let own = [plugins, policies, state, kubeconfig, etcd_ca, etcd_cert, etcd_key, etcd_password_file];
        let of_sources = self.sources.values_mut().flat_map(|source| match source {
            SourceSettings::Kubernetes { kubeconfig, .. } => Vec::from_iter(kubeconfig),
            SourceSettings::Etcd(EtcdSettings { ca, cert, key, password_file, .. }) => {
                [ca, cert, key, password_file].into_iter().flatten().collect()
            }
            SourceSettings::Files { directory } => vec![directory],
        });
        own.into_iter().flatten().chain(of_sources)
    }

    fn check(&self) -> Result<(), String> {
        let is_name =
            |name: &str| (1..=63).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let rule = "is not a name of up to 63 letters, digits and hyphens";
        if !is_name(self.installation()) {
            return Err(format!("installation: {:?} {rule}", self.installation()));
        }
        if let Some(name) = self.sources.keys().find(|name| !is_name(name)) {
            return Err(format!("sources: {name:?} {rule}"));
        }
        if let Some(name) = self.sources.keys().find(|name| ["kubernetes", "etcd", "files"].contains(&name.as_str())) {
            return Err(format!("sources.{name}: that name is for the source of `kubeconfig`, `etcd` or `policies`"));
        }
        match self.secret_fields.iter().flat_map(|marks| &marks.paths).find(|path| !path.starts_with('/')) {
            Some(path) => Err(format!("secretFields: {path:?} is not a JSON pointer, such as /spec/password")),
            None => Ok(()),
        }
    }

    pub(crate) fn plugins(&self) -> &Path {
        self.plugins.as_deref().unwrap_or(Path::new("plugins"))
    }

    pub(crate) fn state(&self) -> &Path {
        self.state.as_deref().unwrap_or(Path::new(".reeve"))
    }

    pub(crate) fn admin_listen(&self) -> &str {
        self.admin_listen.as_deref().unwrap_or("127.0.0.1:9440")
    }

    pub(crate) fn installation(&self) -> &str {
        self.installation.as_deref().unwrap_or("reeve")
    }

    pub(crate) fn etcd_root(&self) -> &str {
        self.etcd_root.as_deref().unwrap_or("/reeve/")
    }

    pub(crate) fn max_plugin_bytes(&self) -> u64 {
        self.max_plugin_size.map_or(64 << 20, |size| size.0 as u64)
    }

    pub(crate) fn stale_after(&self) -> Duration {
        // Past a year it makes no difference, and adding it to a time could overflow.
        self.stale_after.unwrap_or(Duration::from_secs(30)).min(Duration::from_hours(365 * 24))
    }

    pub(crate) fn secret_fields(&self) -> SecretFields {
        let mut fields = SecretFields::default();
        for Marks { source, kind, paths } in &self.secret_fields {
            let kind = Kind::parse(source.as_deref().unwrap_or("kubernetes"), kind);
            paths.iter().for_each(|path| fields.mark(kind.clone(), path));
        }
        fields
    }
}
