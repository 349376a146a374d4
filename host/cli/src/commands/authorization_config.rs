use std::{net::ToSocketAddrs, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use reeve_serve::{tls, webhooks::authorizer};

use super::Misuse;
use crate::{
    settings::{ConfigFile, Settings},
    sources,
    terminal::{note, print},
    webhooks,
};

#[derive(clap::Args)]
pub(crate) struct AuthorizationConfig {
    /// Where to write the kubeconfig by which the API server reaches Reeve; the configuration names this path
    #[arg(long, value_name = "FILE", default_value = "reeve-authorizer.kubeconfig")]
    write_kubeconfig: PathBuf,
    /// A user who is never sent to Reeve; it may be given several times [default: Reeve's own, asked of the cluster]
    #[arg(long = "exempt-user", value_name = "USER")]
    exempt_users: Vec<String>,
    /// The certificate that the API server shows Reeve, as a path on its machine
    #[arg(long, value_name = "FILE", requires = "client_key")]
    client_cert: Option<String>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<String>,
    /// The URL at which the API server reaches Reeve [default: that of --webhook-listen]
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// As for `reeve run`
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<String>,
    /// As for `reeve run`
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// As for `reeve run`; the authority that Reeve makes is kept there
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// As for `reeve run`
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The authority that the API server is to trust; with it, --tls-cert is not needed
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
}

impl AuthorizationConfig {
    pub(crate) async fn run(mut self) -> Result<ExitCode> {
        let Self { webhook_url, webhook_listen, kubeconfig, state, tls_cert, tls_ca, .. } = self;
        let flags = Settings { webhook_url, webhook_listen, kubeconfig, state, tls_cert, ..Settings::default() };
        let settings = self.file.under(flags)?;
        let listen = settings.webhook_listen.as_ref().and_then(|listen| listen.to_socket_addrs().ok()?.next());
        let address = webhooks::address(&settings, listen)?;
        if self.exempt_users.is_empty() {
            let unknown = "can't find out who Reeve is in the cluster, and it must be exempt; give --exempt-user";
            let cluster =
                sources::open(&settings, None, None).await?.cluster().ok_or_else(|| Misuse(unknown.into()))?;
            let user = cluster.identity().await.context(unknown)?.username;
            note(format!("{user} is taken to be Reeve's own user, and is exempt; if it is not, give --exempt-user"));
            self.exempt_users.push(user);
        }

        let authority = match tls_ca {
            Some(file) => tls::read_authority(&file)?,
            None => crate::certificate::authority(&settings)?,
        };
        let client = self.client_cert.as_deref().zip(self.client_key.as_deref());
        let path = std::path::absolute(&self.write_kubeconfig)?;
        let kubeconfig = authorizer::kubeconfig(&webhooks::url(&address), &authority, client);
        reeve_formats::write_atomically(&path, kubeconfig.as_bytes(), 0o644)
            .with_context(|| format!("can't write {}", path.display()))?;
        note(format!("wrote {}, which the API server must find at that path", path.display()));
        print(&authorizer::configuration(&path.to_string_lossy(), &self.exempt_users))?;
        Ok(ExitCode::SUCCESS)
    }
}
