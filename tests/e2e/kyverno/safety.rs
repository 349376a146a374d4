//! What a tenant's policies and objects can't do through variables and reads.

use std::{io::ErrorKind, net::TcpListener};

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, Shell, Webhook};
use serde_json::json;

use crate::{binary, printed::Printed};

const POLICIES: &str = include_str!("safety.yaml");
const CLUSTER_POLICY: Kind = Kind::new("kyverno.io/v1", "ClusterPolicy", "clusterpolicies");
const POLICY: Kind = Kind::new("kyverno.io/v1", "Policy", "policies");
/// The text of a ConfigMap in the namespace `bank`.
const PRIVATE: &str = "the-vaults-combination";

struct Fixture {
    engine: Engine,
    cluster: Cluster,
    shell: Shell,
    /// What a policy names as a service.
    service: TcpListener,
}

#[tokio::test]
async fn a_tenant_reads_nothing_else_and_gets_nothing_evaluated() -> Result<()> {
    let (cluster, mut engine, mut shell) = (Cluster::start_bare().await?, binary::engine()?, binary::shell()?);
    shell.connect_to(&cluster);
    engine.connect_to(&cluster);
    engine.install("kyverno").await?;
    let config = std::fs::read_to_string(engine.plugin_path("kyverno").with_extension("yaml"))?;
    engine.write("plugins/kyverno.yaml", config.replacen("kinds: [ConfigMap]", "kinds: [ConfigMap, Secret]", 1))?;
    Webhook::enable(&mut engine)?;
    engine.flags.push("--manage-webhooks".into());
    engine.start().await?;
    let fixture = Fixture { engine, cluster, shell, service: TcpListener::bind("127.0.0.1:0")? };
    let story = async {
        fixture.set_up().await?;
        fixture.a_policy_reads_only_its_own_namespace().await?;
        fixture.an_objects_text_stays_text().await?;
        fixture.no_error_is_a_pass().await?;
        fixture.a_policy_that_runs_away_fails_alone().await
    };
    story.await.map_err(|error| fixture.engine.explain(error))
}

impl Fixture {
    async fn set_up(&self) -> Result<()> {
        self.engine.until_active("kyverno").await?;
        for (namespace, text) in [("shop", "welcome"), ("bank", PRIVATE)] {
            self.cluster.create_namespace(namespace).await?;
            let config_maps = self.cluster.objects(Kind::CONFIG_MAP).within(namespace);
            config_maps.apply("settings", json!({"data": {"text": text}})).await?;
        }
        self.cluster.objects(Kind::SECRET).within("shop").apply("token", json!({"stringData": {"a": "b"}})).await?;
        for kind in [CLUSTER_POLICY, POLICY] {
            self.cluster.wait_for_kind(kind).await?;
        }
        let policies = POLICIES.replace("SERVICE", &self.service.local_addr()?.to_string());
        self.shell.write("policies.yaml", policies.replace("DOUBLINGS", &"| [@, @]".repeat(40)))?;
        Printed::of(self.shell.kubectl("apply -f policies.yaml")?.output().await?, 0, "apply");
        Ok(())
    }

    /// Asks to create the ConfigMap `NAMESPACE/NAME` with this text until kubectl says so. No answer may ever hold
    /// the bank's text.
    async fn until_created_says(&self, key: &str, text: &str, says: &str) -> Result<()> {
        let (namespace, name) = key.split_once('/').expect("a key has a namespace");
        let metadata = json!({"namespace": namespace, "name": name});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text}});
        self.shell.write("object.json", object.to_string())?;
        let says_it = async || {
            let output = self.shell.kubectl("create -f object.json --dry-run=server -o json")?.output().await?;
            let said = format!("{}{}", String::from_utf8([output.stdout, output.stderr].concat())?, output.status);
            assert!(!said.contains(PRIVATE), "{key} leaked: {said}");
            ensure!(said.contains(says), "it said: {said}");
            Ok(())
        };
        self.engine.until(&format!("kubectl to say {says:?} of {key}"), says_it).await
    }

    async fn until_refused(&self, key: &str, text: &str, why: &str) -> Result<()> {
        self.until_created_says(key, text, why).await?;
        self.until_created_says(key, text, "exit status: 1").await
    }

    async fn until_allowed(&self, key: &str, text: &str) -> Result<()> {
        self.until_created_says(key, text, "exit status: 0").await
    }

    /// GHSA-8p9x-46gm-qfx2 and GHSA-cvq5-hhx3-f99p, and the service calls of GHSA-qr4g-8hrp-c4rw.
    async fn a_policy_reads_only_its_own_namespace(&self) -> Result<()> {
        self.until_created_says("shop/own", "", "it says welcome").await?;
        for key in ["shop/config-map", "shop/api-call", "shop/list", "shop/in-a-loop"] {
            self.until_refused(key, "bank", "a Policy may read only within its own namespace, shop").await?;
        }
        self.until_created_says("shop/traversal", "../../bank/configmaps/settings", "a name in urlPath must not")
            .await?;
        self.until_refused("shop/service", "", "a call to a service is unsupported").await?;
        self.service.set_nonblocking(true)?;
        assert_eq!(self.service.accept().err().map(|error| error.kind()), Some(ErrorKind::WouldBlock));
        Ok(())
    }

    async fn an_objects_text_stays_text(&self) -> Result<()> {
        for text in ["{{ private.data.text }}", "' || private.data.text || '", "$(./../../private)"] {
            self.until_created_says("shop/quotes", text, &format!("not {text}.")).await?;
            self.until_created_says("shop/copies", text, &format!(r#""copy": "of {text}""#)).await?;
        }
        self.until_refused("shop/allow-list", "*", "it is not on the list").await?;
        self.until_allowed("shop/allow-list", "listed").await
    }

    async fn no_error_is_a_pass(&self) -> Result<()> {
        self.until_refused("shop/unresolved", "", "failed to resolve request.object.data.nothing").await?;
        self.until_refused("shop/ungranted", "", "Node").await?;
        self.until_created_says("shop/ignored", "", "Warning: ").await?;
        self.until_allowed("shop/ignored", "").await?;
        self.until_refused("shop/names-a-secret", "other", "there is no such Secret").await?;
        self.until_allowed("shop/names-a-secret", "token").await
    }

    /// GHSA-r2rj-wwm5-x6mq.
    async fn a_policy_that_runs_away_fails_alone(&self) -> Result<()> {
        self.until_refused("shop/doubles", "", "limit").await?;
        self.until_allowed("bank/doubles", "").await?;
        self.until_created_says("bank/allow-list", "other", "it is not on the list").await
    }
}
