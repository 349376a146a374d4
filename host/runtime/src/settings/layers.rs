//! Where settings come from. A flag beats a variable, and a variable beats `reeve.yaml`.

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::{Args, FromArgMatches};
use reeve_formats::{FormatVersion, read_small};

use super::{EtcdSettings, Settings, SettingsError, SourceSettings};

pub const FILE_NAME: &str = "reeve.yaml";

#[derive(Args)]
pub struct ConfigFile {
    /// The settings file [default: reeve.yaml, if it is there]
    #[arg(long, env = "REEVE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    /// None if no file is read.
    pub fn path(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(FILE_NAME)).filter(|usual| usual.exists()))
    }

    /// Merges the settings. A command's flags override the variables, which override the file.
    pub fn under(&self, mut flags: Settings) -> Result<Settings, SettingsError> {
        let variables = Settings::from_variables()?;
        // clap has put the variables among the flags of `run`, and --local must know which is which.
        flags.local.take_if(|flag| Some(*flag) == variables.local);
        flags.kubeconfig.take_if(|flag| Some(&*flag) == variables.kubeconfig.as_ref());
        flags.context.take_if(|flag| Some(&*flag) == variables.context.as_ref());
        flags.etcd.take_if(|flag| Some(&*flag) == variables.etcd.as_ref());
        if flags.is_local() && flags.names_a_server() {
            return Err(SettingsError::Combination("--local can't be given with --kubeconfig, --context or --etcd"));
        }
        let path = self.config.as_deref().unwrap_or(Path::new(FILE_NAME));
        let mut file = match read_small(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.config.is_none() => Settings::default(),
            read => {
                let bytes = read.map_err(|error| SettingsError::Read(path.to_owned(), error))?;
                let file = path.display().to_string();
                FormatVersion::of(&file, &bytes).and_then(|_| reeve_formats::settings(&file, &bytes))?
            }
        };
        let folder = path.parent().unwrap_or(Path::new(""));
        file.paths().for_each(|relative| *relative = folder.join(&*relative));
        let settings = flags.over(variables.over(file));
        settings.check()?;
        Ok(settings)
    }
}

/// Editors and `echo` end a file with a line break that is no part of the secret.
pub(crate) fn read_secret(file: &Path) -> Result<String, SettingsError> {
    let text = read_small(file).and_then(|bytes| reeve_formats::decode(&bytes).map_err(io::Error::other));
    let text = text.map_err(|error| SettingsError::Read(file.to_owned(), error))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

impl Settings {
    /// For the commands that read no `reeve.yaml`.
    pub fn from_variables() -> Result<Self, SettingsError> {
        let no_flags = Self::augment_args(clap::Command::new("reeve")).try_get_matches_from(["reeve"]);
        Ok(no_flags.and_then(|matches| Self::from_arg_matches(&matches))?)
    }

    fn names_a_server(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some() || self.etcd.is_some()
    }

    fn over(self, lower: Self) -> Self {
        let local = self.local.or(lower.local.filter(|_| !self.names_a_server()));
        // Every field is named, so that a new one can't be forgotten. The last ones have no flag.
        macro_rules! first_of {
            ($($field:ident)*) => {
                Self { $($field: self.$field.or(lower.$field),)* local, _version: lower._version, sources: lower.sources, secret_fields: lower.secret_fields }
            };
        }
        first_of! {
            remote_port max_request_history tenant_label
            max_compile_time max_compile_memory
            trust registry_credentials registry_ca plain_http_registries registry_timeout
            plugin_objects reports reports_owner
            plugins policies state admin_listen installation max_plugin_size max_recordings log_level kubeconfig context
            etcd etcd_ca etcd_cert etcd_key etcd_user etcd_password_file etcd_root stale_after
            webhook_listen tls_cert tls_key tls_client_ca tls_ca webhook_url webhook_service exempt_namespaces
            webhook_token_file webhook_allow_anonymous network_namespaces key_namespace exempt_kube_system
            manage_webhooks max_requests request_timeout decision_log log_decisions
            cluster_state max_cluster_state state_owner
            base_plugins log_format otlp_endpoint leader_elect lease_duration lease_namespace shutdown_delay webhook_owner
            api_listen api_tls api_root api_admin jwt_secret_file token_lifetime invite_lifetime allow_stale_writes
            api_names api_history api_compact
        }
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let own = [
            &mut self.plugins,
            &mut self.policies,
            &mut self.state,
            &mut self.kubeconfig,
            &mut self.registry_ca,
            &mut self.etcd_ca,
            &mut self.etcd_cert,
            &mut self.etcd_key,
            &mut self.etcd_password_file,
            &mut self.tls_cert,
            &mut self.tls_key,
            &mut self.tls_client_ca,
            &mut self.tls_ca,
            &mut self.webhook_token_file,
            &mut self.decision_log,
            &mut self.jwt_secret_file,
        ];
        let of_sources = self.sources.values_mut().flat_map(|source| match source {
            SourceSettings::Kubernetes { kubeconfig, .. } => Vec::from_iter(kubeconfig),
            SourceSettings::Etcd(EtcdSettings { ca, cert, key, password_file, .. }) => {
                [ca, cert, key, password_file].into_iter().flatten().collect()
            }
            SourceSettings::Files { directory } => vec![directory],
        });
        let keys = self.trust.iter_mut().flat_map(|trust| trust.files());
        let of_registries = keys.chain(self.registry_credentials.iter_mut().flatten());
        own.into_iter().flatten().chain(of_registries).chain(of_sources).chain(self.base_plugins.iter_mut().flatten())
    }
}
