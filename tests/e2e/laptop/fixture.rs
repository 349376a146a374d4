//! Two engines that pass for the pods of an installation, and a laptop with a kubeconfig for each user.
//!
//! The API server is real. The stand-in kubelet forwards to the engines' ports, and a test delivers ConfigMaps itself.

use std::fs;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use reeve_harness::{Cluster, Engine, Kind, Objects, Webhook, copier, judge, kubelet::Kubelet};
use reeve_local::{Options, free_port};
use reeve_sources::{Kubernetes, KubernetesConfig};
use serde_json::{Value, json};

use crate::{
    authority::{Authority, Pair},
    binary::{self, bare_engine},
    printed::Printed,
};

/// That of the engines' kubeconfig, and of the users'.
pub(super) const NAMESPACE: &str = "default";
pub(super) const API_AUDIENCE: &str = "https://127.0.0.1";
pub(super) const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles");

pub(super) struct Replica {
    pub engine: Engine,
    pub webhook: Webhook,
    pub port: u16,
}

pub(super) struct Fixture {
    /// The pod `reeve-a`, which comes first in a list.
    pub follower: Replica,
    /// The pod `reeve-b`.
    pub leader: Replica,
    /// It has no engine, only the kubeconfigs `admin`, `viewer`, `operator` and `nobody`.
    pub laptop: Engine,
    pub admin: Kubernetes,
    pub cluster: Cluster,
    _kubelet: Kubelet,
}

impl Fixture {
    pub(super) async fn start() -> Result<Self> {
        Self::start_with("", &judge::obedient()).await
    }

    /// With more flags for the engines, and this config for their plugin `judge`.
    pub(super) async fn start_with(flags: &str, judge: &Value) -> Result<Self> {
        let (laptop, authority) = (bare_engine(), Authority::new("users"));
        laptop.write("ca.crt", authority.pem())?;
        let api_server_flags = vec![format!("--client-ca-file={}", laptop.directory().join("ca.crt").display())];
        let cluster = Cluster::start_with(Options { controller_manager: false, api_server_flags }).await?;
        let config = KubernetesConfig { kubeconfig: Some(cluster.plane.kubeconfig().into()), context: None };
        let admin = Kubernetes::connect(config).await?.context("there is no cluster")?;
        let leader = replica(&cluster, flags, judge).await?;
        leader.engine.until("it to lead", async || Ok(leader.engine.status().await?.leader)).await?;
        let (follower, _kubelet) = (replica(&cluster, flags, judge).await?, Kubelet::start(&cluster).await?);
        let fixture = Self { follower, leader, laptop, admin, cluster, _kubelet };
        fixture.add_roles().await?;
        fixture.add_users(&authority).await?;
        Ok(fixture)
    }

    pub(super) fn objects(&self, kind: Kind) -> Objects {
        self.cluster.objects(kind).within(NAMESPACE)
    }

    pub(super) fn engines(&self) -> [&Engine; 2] {
        [&self.leader.engine, &self.follower.engine]
    }

    /// Runs a command, whose arguments hold no spaces, on the laptop. It must exit with this code.
    pub(super) async fn run(&self, user: &str, command: &str, code: i32) -> Printed {
        Printed::by(&self.laptop, &Vec::from_iter(command.split(' ').chain(["--kubeconfig", user])), code).await
    }

    /// Waits until the installation's status, as JSON, is so.
    pub(super) async fn until_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let status = async || {
            let output = self.laptop.cli(&["status", "--kubeconfig", "admin", "--json"]).await?;
            let status = serde_json::from_slice(&output.stdout).context(String::from_utf8(output.stderr)?)?;
            anyhow::ensure!(holds(&status), "it is {status}");
            Ok(Some(status))
        };
        self.leader.engine.until(what, status).await
    }

    pub(super) async fn add_pod(&self, installation: &str, name: &str, port: u16) -> Result<()> {
        let container = json!({
            "name": "reeve", "image": "reeve", "ports": [{"name": "remote", "containerPort": port}],
            "env": [{"name": "REEVE_PLUGINS", "value": "/plugins"}],
            "volumeMounts": [{"name": "plugins", "mountPath": "/plugins"}],
        });
        let volumes = json!([{"name": "plugins", "configMap": {"name": "plugins"}}]);
        let labels = json!({"app.kubernetes.io/name": "reeve", "app.kubernetes.io/instance": installation});
        let spec = json!({"nodeName": Kubelet::NODE, "containers": [container], "volumes": volumes});
        self.objects(Kind::POD).create(name, json!({"metadata": {"labels": labels}, "spec": spec})).await.map(drop)
    }

    /// The accounts and Roles that `reeve rbac` prints.
    async fn add_roles(&self) -> Result<()> {
        self.laptop.write("settings.yaml", "remotePort: 9441")?;
        let command = ["rbac", "--config", "settings.yaml", "--service-account", "default/reeve"];
        for document in Printed::by(&self.laptop, &command, 0).await.stdout.split("---\n") {
            let manifest: Value = reeve_formats::settings("rbac", document.as_bytes())?;
            let name = manifest["metadata"]["name"].as_str().context("it has no name")?;
            match manifest["kind"].as_str() {
                Some("ServiceAccount") => self.objects(Kind::SERVICE_ACCOUNT).create(name, manifest.clone()).await?,
                Some("Role") => self.objects(ROLE).create(name, manifest.clone()).await?,
                _ => continue,
            };
        }
        self.objects(Kind::SERVICE_ACCOUNT).create("default", json!({})).await.map(drop)
    }

    /// One has a client certificate, one a credential plugin and one a token.
    async fn add_users(&self, authority: &Authority) -> Result<()> {
        let token_of = async |account: &str| {
            self.objects(Kind::SERVICE_ACCOUNT).create(account, json!({})).await?;
            let lifetime = std::time::Duration::from_secs(3600);
            anyhow::Ok(self.admin.request_token(NAMESPACE, account, API_AUDIENCE, lifetime).await?)
        };
        let Pair { certificate, key } = authority.issue("vera");
        let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        let version = "client.authentication.k8s.io/v1";
        let credential =
            json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token_of("olga").await?}});
        let plugin = json!({"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});

        let mut kubeconfig: Value = reeve_formats::settings("kubeconfig", &fs::read(self.cluster.plane.kubeconfig())?)?;
        for (file, user) in [
            ("admin", kubeconfig["users"][0]["user"].clone()),
            ("viewer", json!({"client-certificate-data": certificate, "client-key-data": key})),
            ("operator", json!({"exec": plugin})),
            ("nobody", json!({"token": token_of("nobody").await?})),
        ] {
            kubeconfig["users"][0]["user"] = user;
            self.laptop.write(file, kubeconfig.to_string())?;
        }
        for (role, user) in [("reeve-viewer", "vera"), ("reeve-operator", "system:serviceaccount:default:olga")] {
            let binding =
                json!({"roleRef": {"kind": "Role", "name": role}, "subjects": [{"kind": "User", "name": user}]});
            self.objects(Kind::ROLE_BINDING).create(role, binding).await?;
        }
        Ok(())
    }
}

/// Nothing listens where the API server is told to find its webhooks.
async fn replica(cluster: &Cluster, more_flags: &str, config: &Value) -> Result<Replica> {
    let (mut engine, port) = (binary::engine()?, free_port()?);
    engine.connect_to(cluster);
    let flags = format!(
        "--leader-elect --lease-duration=1m --remote-port={port} --plugin-objects --manage-webhooks \
         --webhook-url=https://127.0.0.1:1 --exempt-namespaces={NAMESPACE} {more_flags}"
    );
    engine.flags = flags.split_whitespace().map(String::from).collect();
    let address = Webhook::enable(&mut engine)?;
    engine.write("plugins/copier.yaml", copier::config("out"))?;
    engine.drop_plugin("copier", &copier::module('1'))?;
    engine.write("plugins/judge.yaml", config.to_string())?;
    engine.drop_plugin("judge", &judge::module('1'))?;
    engine.start().await?;
    Ok(Replica { webhook: Webhook::of(&engine, &address)?, engine, port })
}
