//! Turns the webhook settings into a listener, its certificate, and what the API server must be told.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    sync::Arc,
};

use reeve_contract::Kind;
use reeve_decision_log::DecisionLog;
use reeve_engine::Engine;
use reeve_http::{Requests, Server};
use reeve_sources::{Kubernetes, ownership_key_name};
use reeve_webhooks::{
    Callers, Options, authorizer,
    registration::{Address, Registration, Statuses},
    token,
};
use tokio::task::JoinSet;
use tracing::{info, warn};

use crate::{
    certificate::Certificate,
    election::pod_namespace,
    error::Error,
    plugin_objects,
    settings::{Settings, SettingsError},
};

pub(crate) struct Webhooks {
    listener: TcpListener,
    address: Address,
    certificate: Certificate,
    callers: Arc<Callers>,
    /// A token that `callers` accepts. None if it accepts anyone.
    token: Option<String>,
}

impl Webhooks {
    /// None if webhooks are off. This runs early in start-up, so that a bad setting fails quickly.
    pub(crate) fn bind(settings: &Settings) -> Result<Option<Self>, Error> {
        let Some(listen) = settings.webhook_listen.as_deref().or(settings.is_local().then_some("127.0.0.1:0")) else {
            if settings.manages_webhooks() {
                return Err(SettingsError::Combination("--manage-webhooks needs --webhook-listen").into());
            }
            if (settings.tls_cert.is_some() || settings.tls_client_ca.is_some()) && settings.api_listen.is_none() {
                return Err(SettingsError::Combination("the --tls flags need --webhook-listen or --api-listen").into());
            }
            return Ok(None);
        };
        let listener = TcpListener::bind(listen).map_err(Error::listen(listen, "--webhook-listen"))?;
        let address = address(settings, Some(listener.local_addr()?))?;
        let url: http::Uri =
            address.url().parse().map_err(|error| SettingsError::invalid("--webhook-service", error))?;
        let certificate = Certificate::load(settings, "tls", &[url.host().unwrap_or_default().into()])?;
        let (callers, token) = callers(settings)?;
        Ok(Some(Self { listener, address, certificate, callers, token }))
    }

    /// Writes the files that make a private API server ask this listener, and returns its flag for them.
    pub(crate) fn authorization_flag(&self, directory: &Path) -> Result<String, Error> {
        let [kubeconfig, configuration] =
            ["authorizer.kubeconfig", "authorization.yaml"].map(|file| directory.join(file));
        let (kubeconfig, configuration) = (std::path::absolute(kubeconfig)?, std::path::absolute(configuration)?);
        let (url, authority) = (self.address.url(), self.certificate.tls.authority());
        // Reeve's own user there is in system:masters, so it needs no exemption.
        let texts = [
            (&kubeconfig, authorizer::kubeconfig(&url, &authority, self.token.as_deref(), None)),
            (&configuration, authorizer::configuration(&kubeconfig.to_string_lossy(), &[], &BTreeSet::new())),
        ];
        for (file, text) in texts {
            reeve_formats::write_atomically(file, text.as_bytes(), 0o600)
                .map_err(|error| Error::Write(file.clone(), error))?;
        }
        Ok(format!("--authorization-config={}", configuration.display()))
    }

    /// The cluster's webhook configurations are kept in step until the result is dropped.
    pub(crate) fn serve(
        self,
        settings: &Settings,
        engine: &Arc<Engine>,
        log: Arc<DecisionLog>,
        cluster: Option<Arc<Kubernetes>>,
        requests: Requests,
        statuses: Statuses,
    ) -> Result<JoinSet<()>, Error> {
        let Self { listener, address, certificate, callers, .. } = self;
        let (tls, has_peers, mut tasks) = (certificate.tls.clone(), settings.elects_leader(), JoinSet::new());
        tasks.spawn(certificate.keep());
        let replica_leases = cluster.as_ref().and_then(|cluster| plugin_objects::replica_leases(settings, cluster));
        if settings.manages_webhooks() {
            let registration = Registration {
                cluster: cluster
                    .clone()
                    .ok_or(SettingsError::Combination("--manage-webhooks needs a cluster; give --kubeconfig"))?,
                installation: settings.installation().to_owned(),
                exempt_namespaces: exempt_namespaces(settings, &address),
                network_namespaces: settings.network_namespaces(),
                owner: settings.webhook_owner.clone(),
                tls: tls.clone(),
                callers: callers.clone(),
                engine: engine.clone(),
                address,
                has_peers,
                replica_leases: replica_leases.clone(),
                statuses,
            };
            tasks.spawn(registration.run());
        }
        info!("webhooks are at https://{}", listener.local_addr()?);
        let server = Server { tls: Some(tls), timeout: settings.request_timeout(), requests };
        let ownership_key = Kind::SECRET.at(settings.key_namespace(), ownership_key_name(settings.installation()));
        let serves_plugin_objects = settings.serves_plugin_objects();
        let options =
            Options { server, callers, has_peers, ownership_key, serves_plugin_objects, replica_leases, cluster };
        reeve_webhooks::start(listener, engine.clone(), log, options)?;
        Ok(tasks)
    }
}

/// Returns the clients that are served, and a token for them if they need one.
fn callers(settings: &Settings) -> Result<(Arc<Callers>, Option<String>), Error> {
    if settings.tls_client_ca.is_some() {
        return Ok((Callers::anyone(), None));
    }
    if settings.webhook_allow_anonymous == Some(true) {
        warn!("anyone who reaches the webhooks can ask who may do what (--webhook-allow-anonymous)");
        return Ok((Callers::anyone(), None));
    }
    let (file, tokens) = match settings.webhook_token_file.clone() {
        Some(file) => (file.clone(), token::read(&file).map_err(SettingsError::Token)?),
        None => {
            let file = settings.own_webhook_token_file();
            // Only a private API server learns this temporary token. Admission needs no token.
            let tokens = token::read_or_make(&file).or_else(|problem| {
                warn!("{problem}. Until that is fixed, no other API server can ask Reeve to authorize");
                token::random().map(|token| vec![token])
            })?;
            (file, tokens)
        }
    };
    Ok((Callers::with_tokens(&tokens, file)?, tokens.into_iter().next()))
}

/// How the API server reaches the listener, which is `bound` or will be.
pub fn address(settings: &Settings, bound: Option<SocketAddr>) -> Result<Address, SettingsError> {
    match (&settings.webhook_url, &settings.webhook_service, bound) {
        (Some(_), Some(_), _) => Err(SettingsError::Combination("give --webhook-url or --webhook-service, not both")),
        (Some(url), None, _) => {
            // The API server refuses a webhook's URL that has a user, a query or a fragment.
            let is_usable = url.parse::<http::Uri>().is_ok_and(|url| url.scheme_str() == Some("https"))
                && !url.contains(['@', '?', '#']);
            let url = is_usable.then(|| Address::Url(url.trim_end_matches('/').to_owned()));
            url.ok_or_else(|| {
                SettingsError::invalid("--webhook-url", "expected a URL such as https://reeve.example.com:9443")
            })
        }
        (None, Some(service), _) => {
            let (service, port) = service.split_once(':').unwrap_or((service, "443"));
            let (namespace, name) = service.split_once('/').unwrap_or_default();
            let port = port.parse().ok().filter(|_| !namespace.is_empty() && !name.is_empty());
            let service = port.map(|port| Address::Service { namespace: namespace.into(), name: name.into(), port });
            service.ok_or_else(|| {
                SettingsError::invalid("--webhook-service", "expected NAMESPACE/NAME or NAMESPACE/NAME:PORT")
            })
        }
        (None, None, Some(bound)) if !bound.ip().is_unspecified() => Ok(Address::Url(format!("https://{bound}"))),
        (None, None, Some(bound)) if settings.is_local() || !settings.manages_webhooks() => {
            Ok(Address::Url(format!("https://{}:{}", Ipv4Addr::LOCALHOST, bound.port())))
        }
        (None, None, _) => Err(SettingsError::Combination(
            "say how the API server reaches Reeve, with --webhook-url or --webhook-service",
        )),
    }
}

/// Reeve's own namespace is always among them, since its pods could otherwise not be created while it is down.
fn exempt_namespaces(settings: &Settings, address: &Address) -> Vec<String> {
    let own = match address {
        Address::Service { namespace, .. } => Some(namespace.clone()),
        Address::Url(_) => pod_namespace(),
    };
    BTreeSet::from_iter(settings.exempt_namespaces().into_iter().chain(own)).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn naming_exempt_namespaces_adds_to_kube_system_and_reeves_own() {
        for (file, own, expected) in [
            ("{}", "ops", "kube-system ops"),
            ("{}", "kube-system", "kube-system"),
            ("exemptNamespaces: [shop]", "ops", "kube-system ops shop"),
            ("exemptNamespaces: ['', ops]", "ops", "kube-system ops"),
            ("exemptNamespaces: []", "ops", "kube-system ops"),
            ("{exemptNamespaces: [shop], exemptKubeSystem: false}", "ops", "ops shop"),
            ("exemptKubeSystem: false", "kube-system", "kube-system"),
        ] {
            let settings: Settings = reeve_formats::settings("reeve.yaml", file.as_bytes()).unwrap();
            let address = Address::Service { namespace: own.into(), name: "reeve".into(), port: 443 };
            assert_eq!(exempt_namespaces(&settings, &address).join(" "), expected, "{file}");
        }
    }
}
