//! The parts of a cloud's load balancers, and of the programs behind the Services that the API server calls.
//!
//! A backend listens at its Service's cluster IP, which is on loopback. As real ones do, it puts its
//! certificate into the `caBundle` of its callers once it is up.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use reeve_contract::Kind;
use serde_json::{Value, json};

use super::backend::Backend;
use super::pods::is_ready;
use super::view::{API_SERVICE, POD, SERVICE, View, WEBHOOKS};
use super::{items, text};

pub(super) struct Services {
    reviews: Arc<Mutex<Vec<Value>>>,
    /// By the `service` of a client configuration, without its path. None if it could not start.
    backends: HashMap<Address, Option<Backend>>,
    /// By UID, the client configuration of each CRD's converter, or null.
    converters: HashMap<String, Value>,
}

/// A Service's namespace, name and port.
type Address = (String, String, u16);

impl Services {
    pub(super) fn new(reviews: Arc<Mutex<Vec<Value>>>) -> Self {
        Self { reviews, backends: HashMap::new(), converters: HashMap::new() }
    }

    pub(super) async fn pass(&mut self, view: &View) {
        self.backends.retain(|(namespace, name, _), _| serving(view, namespace, name).is_some());
        for service in view.all(&SERVICE).filter(|service| service["spec"]["type"] == "LoadBalancer") {
            if service["status"]["loadBalancer"]["ingress"].is_null() {
                let balancer = json!({"ingress": [{"ip": service["spec"]["clusterIP"]}]});
                view.patch(&SERVICE, service, json!({"status": {"loadBalancer": balancer}})).await;
            }
        }
        for kind in &WEBHOOKS {
            for configuration in view.all(kind) {
                self.serve_webhooks(view, kind, configuration).await;
            }
        }
        for api in view.all(&API_SERVICE) {
            self.serve_api(view, api).await;
        }
        for head in view.all(&Kind::CRD) {
            self.serve_converter(view, head).await;
        }
    }

    async fn serve_webhooks(&mut self, view: &View, kind: &Kind, configuration: &Value) {
        let mut webhooks: Vec<_> = items(&configuration["webhooks"]).cloned().collect();
        for client in webhooks.iter_mut().map(|webhook| &mut webhook["clientConfig"]) {
            if let Some(bundle) = self.serve(view, client) {
                client["caBundle"] = bundle.into();
            }
        }
        if webhooks.iter().ne(items(&configuration["webhooks"])) {
            view.patch(kind, configuration, json!({"webhooks": webhooks})).await;
        }
    }

    async fn serve_api(&mut self, view: &View, api: &Value) {
        let spec = &api["spec"];
        let Some(bundle) = self.serve(view, spec) else { return };
        if spec["insecureSkipTLSVerify"] != true && spec["caBundle"] != bundle {
            view.patch(&API_SERVICE, api, json!({"spec": {"caBundle": bundle}})).await;
        }
        // The API server wants Endpoints of any other type, and those may not be on loopback.
        let service = view.get(&SERVICE, text(&spec["service"]["namespace"]), text(&spec["service"]["name"]));
        if let Some(service) = service.filter(|service| service["spec"]["type"] == "ClusterIP") {
            let spec = json!({"type": "ExternalName", "externalName": service["spec"]["clusterIP"]});
            view.patch(&SERVICE, service, json!({"spec": spec})).await;
        }
    }

    /// A CRD is read whole only once, and again to patch it.
    async fn serve_converter(&mut self, view: &View, head: &Value) {
        let (uid, name) = (text(&head["metadata"]["uid"]), text(&head["metadata"]["name"]));
        if !self.converters.contains_key(uid) {
            let Some(mut crd) = view.fetch(&Kind::CRD, name).await else { return };
            self.converters.insert(uid.to_owned(), crd["spec"]["conversion"]["webhook"]["clientConfig"].take());
        }
        let mut client = self.converters[uid].clone();
        if let Some(bundle) = self.serve(view, &client).filter(|bundle| client["caBundle"] != **bundle) {
            client["caBundle"] = bundle.into();
            if view
                .patch(&Kind::CRD, head, json!({"spec": {"conversion": {"webhook": {"clientConfig": client}}}}))
                .await
            {
                self.converters.insert(uid.to_owned(), client);
            }
        }
    }

    /// Gives the `caBundle` for a client configuration, if its backend is up.
    fn serve(&mut self, view: &View, client: &Value) -> Option<String> {
        let (namespace, name) = (client["service"]["namespace"].as_str()?, client["service"]["name"].as_str()?);
        let (ip, port) = (serving(view, namespace, name)?, client["service"]["port"].as_u64()?.try_into().ok()?);
        let backend = self.backends.entry((namespace.into(), name.into(), port)).or_insert_with(|| {
            let started = Backend::start((ip, port).into(), format!("{name}.{namespace}.svc"), self.reviews.clone());
            // A port under 1024 takes root, or the sysctl net.ipv4.ip_unprivileged_port_start.
            started.inspect_err(|error| eprintln!("The stand-in cannot listen at {ip}:{port}: {error:#}")).ok()
        });
        Some(backend.as_ref()?.bundle.clone())
    }
}

/// The Service's address, if that is on loopback and a pod behind it is ready.
fn serving(view: &View, namespace: &str, name: &str) -> Option<Ipv4Addr> {
    let spec = &view.get(&SERVICE, namespace, name)?["spec"];
    let selector = spec["selector"].as_object()?;
    let is_behind = |pod: &&Value| {
        pod["metadata"]["namespace"] == namespace
            && selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
    };
    view.all(&POD).filter(is_behind).find(|pod| is_ready(pod))?;
    spec["externalName"].as_str().or(spec["clusterIP"].as_str())?.parse().ok().filter(Ipv4Addr::is_loopback)
}
