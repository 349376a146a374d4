//! Two replicas behind one address, with only the rights that `reeve rbac` prints.

use std::fs;

use anyhow::{Result, ensure};
use reeve_harness::{
    Cluster, Engine, Kind, Relay, Webhook, eventually, judge,
    registry::{Access, Registry},
};
use serde_json::{Value, json};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};

use super::fixture::{Fixture, manifest};
use crate::{
    binary,
    printed::{Printed, assert_says},
};

const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
const SETTINGS: &str = "pluginObjects: true\nleaderElect: true\nleaseNamespace: reeve\nmanageWebhooks: true\n\
                        exemptNamespaces: [kube-system]\nstaleAfter: 8s\nclusterState: true\nstateOwner: reeve\n";
const PODS: &str = "module: builtin:pod-security\nlimits: {decisionTime: 10s}";
/// The replicas' own Leases are among these, and their namespace is not exempt.
const ADMITS: &str = "{group: '*', resources: [configmaps, leases], operations: [CREATE]}";
const STALLED: &str = r#""type":"Stalled""#;
const BOTH: &str = r#""serving":"2/2""#;

struct Story {
    admin: Fixture,
    replicas: [Engine; 2],
    /// Between the second replica and the API server.
    relay: Relay,
    /// Of their webhooks.
    addresses: [String; 2],
}

/// Stands for a Service: each connection goes to the next replica that listens.
async fn balance(listener: TcpListener, mut addresses: [String; 2]) -> Result<()> {
    loop {
        let (mut client, _) = listener.accept().await?;
        addresses.reverse();
        for address in &addresses {
            if let Ok(mut replica) = TcpStream::connect(address).await {
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut replica).await });
                break;
            }
        }
    }
}

async fn until_problem(engine: &Engine, words: &str) {
    engine.until(words, async || Ok(engine.get("/status").await?.contains(words))).await.unwrap();
}

impl Story {
    /// Neither replica is started, and their account has no rights. They have no plugin directory.
    async fn new() -> Result<Self> {
        let admin = Fixture::new(Cluster::start_bare().await?);
        admin.cluster.create_namespace("reeve").await?;
        for (namespace, name) in [("reeve", "reeve"), ("default", "default")] {
            admin.cluster.objects(Kind::SERVICE_ACCOUNT).within(namespace).create(name, json!({})).await?;
        }
        let mut kubeconfig: Value = reeve_formats::settings("", &fs::read(admin.cluster.plane.kubeconfig())?)?;
        kubeconfig["users"][0]["user"]["token"] =
            admin.kubectl(0, "create token -n reeve reeve").await.stdout.trim().into();

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let settings = format!("{SETTINGS}kubeconfig: kubeconfig\nwebhookUrl: https://{}\n", listener.local_addr()?);
        let mut replicas = [binary::engine()?, binary::engine()?];
        let server = kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
        let relay = Relay::to(&server).await?;
        for (replica, server) in replicas.iter().zip([&server, &relay.url]) {
            kubeconfig["clusters"][0]["cluster"]["server"] = json!(server);
            replica.write("kubeconfig", kubeconfig.to_string())?;
            replica.write("reeve.yaml", &settings)?;
        }
        let addresses = replicas.each_mut().map(|replica| Webhook::enable(replica).unwrap());
        tokio::spawn(balance(listener, addresses.clone()));
        Ok(Self { admin, replicas, relay, addresses })
    }

    /// Why a pod is refused, or nothing if it is not.
    async fn refusal(&self, is_privileged: bool) -> String {
        let container = json!({"name": "main", "image": "none", "securityContext": {"privileged": is_privileged}});
        let pod = json!({"metadata": {"generateName": "pod-"}, "spec": {"containers": [container]}});
        let created = self.admin.cluster.objects(Kind::POD).within("default").create("", pod).await;
        created.err().map(|error| format!("{error:#}")).unwrap_or_default()
    }

    async fn a_replica_that_cannot_list_the_objects_is_not_ready(&mut self) -> Result<()> {
        let [first, second] = &mut self.replicas;
        let apply_rights = async |own: Printed| {
            self.admin.shell.write("own.yaml", own.stdout).unwrap();
            self.admin.kubectl(0, "apply -f own.yaml").await;
        };
        let rights = Printed::by(first, &["rbac"], 0).await;
        fs::create_dir(first.directory().join("none"))?;
        first.write("without.yaml", SETTINGS.replace("pluginObjects: true", ""))?;
        apply_rights(Printed::by(first, &["rbac", "--config", "without.yaml", "--plugins", "none"], 0).await).await;
        first.spawn()?;
        until_problem(first, "can't list the Plugin objects").await;
        assert!(!first.status().await?.ready);
        apply_rights(rights).await;
        first.until("it to be ready", async || Ok(first.status().await?.ready)).await?;
        for file in [".reeve/tls/ca.crt", ".reeve/tls/ca.key"] {
            second.write(file, fs::read(first.directory().join(file))?)?;
        }
        second.start().await
    }

    async fn ready_means_that_this_generation_is_enforced(&self) -> Result<()> {
        let admin = &self.admin;
        admin.apply("pods", PODS).await;
        let first = admin.wait("pods").await;
        assert_says(&self.refusal(true).await, &["pods: violates the baseline"]);
        assert_eq!(self.refusal(false).await, "");
        admin.kubectl(0, "get plugins").await.says(&["NAME…MODE…VERSION…STATE…SERVING…AGE", "pods…enforce…active…2/2"]);

        admin.apply("pods", &format!("{PODS}\nconfig: {{level: restricted}}")).await;
        let second = admin.wait("pods").await;
        for (position, replica) in self.replicas.iter().enumerate() {
            let (own, shown) = (replica.plugin_status("pods").await?, &second["replicas"][position]);
            assert_eq!((&shown["digest"], &shown["configHash"]), (&json!(own.digest), &own.details["configHash"]));
            assert_ne!(shown["configHash"], first["replicas"][position]["configHash"]);
        }
        assert_says(&self.refusal(false).await, &["violates the restricted"]);

        admin.apply("pods", &format!("{PODS}\nmode: warn")).await;
        assert_eq!(admin.wait("pods").await["mode"], "warn");
        assert_eq!(self.refusal(true).await, "");
        admin.apply("pods", &format!("{PODS}\nmatch: {{excludeNamespaces: [default]}}")).await;
        assert_eq!(admin.wait("pods").await["mode"], "enforce");
        assert_eq!(self.refusal(true).await, "");

        admin.apply("pods", &format!("{PODS}\ncandidate: {{config: {{level: restricted}}}}")).await;
        assert_eq!(admin.wait("pods").await["candidate"]["state"], "shadow");
        assert_eq!(self.refusal(false).await, "");
        Ok(())
    }

    async fn a_mistake_is_named_and_the_last_good_version_serves(&self) -> Result<()> {
        let admin = &self.admin;
        let rule = "grant:\n  objects:\n    - kinds: [Secret]\n      verbs: [read]\n     ";
        for (mistake, words) in [
            ("requierd: true".to_owned(), "Plugin pods: spec: requierd: unknown key; did you mean `required`?"),
            (format!("{rule} namespace: [a]"), "Plugin pods: spec: grant.objects[0].namespace: unknown key"),
            (
                format!("{rule} namespaces:\n      # - a"),
                "Plugin pods: spec: grant.objects[0].namespaces: it has no value",
            ),
            ("match:\n  namespaces:".to_owned(), "Plugin pods: spec: match.namespaces: it has no value"),
            ("grant:\n  domains:".to_owned(), "Plugin pods: spec: grant.domains: it has no value"),
        ] {
            admin.apply("pods", &format!("{PODS}\n{mistake}")).await;
            admin.until_status("pods", &[words, STALLED, "the last good version keeps serving"]).await;
        }
        assert_says(&self.refusal(true).await, &["violates the baseline"]);
        let events = admin.cluster.objects(Kind::EVENT).within("default");
        eventually("an Event", async || Ok(json!(events.list().await?).to_string().contains("requierd"))).await?;

        admin.apply("pods", &format!("{PODS}\nrequierd: true\nmode: off")).await;
        assert_eq!(admin.wait("pods").await["mode"], "off");
        assert_eq!(self.refusal(true).await, "");
        admin.apply("pods", PODS).await;
        admin.wait("pods").await;

        admin
            .shell
            .write("names.yaml", [manifest("a.candidate", PODS), manifest(&"a".repeat(64), PODS)].join("---\n"))?;
        admin.kubectl(1, "apply -f names.yaml").await.says(&["can't end in .candidate", "at most 63 characters"]);
        Ok(())
    }

    async fn missing_grants_and_rights_are_named_until_they_are_given(&self) -> Result<()> {
        let admin = &self.admin;
        admin.apply("copies", "module: builtin:secret-replication # kept\ngrant: {}").await;
        admin.until_status("copies", &["needs-grant", "it needs a grant to", "reeve plugin grant -f"]).await;
        admin.reeve(1, "rbac -f copies").await.says(&["copies/plugin.yaml:1…it needs a grant"]);
        admin.reeve(0, "plugin grant -f copies/plugin.yaml").await.says(&["copies asks to:", "Granted in"]);
        assert_says(&fs::read_to_string(admin.shell.path("copies/plugin.yaml"))?, &["# kept", "crds:"]);

        admin.kubectl(0, "apply -f copies").await;
        let lacking = admin.until_status("copies", &["needs-rbac", "missingRights"]).await["missingRights"].to_string();
        assert_says(&lacking, &["create, delete, get, list, patch, watch secrets", "named reeve-ownership-key"]);
        admin.shell.write("copies/rbac.yaml", admin.reeve(0, "rbac -f copies").await.stdout)?;
        admin
            .kubectl(0, "apply -f copies")
            .await
            .says(&["plugin.reeve.dev/copies unchanged", "/reeve-plugin-copies created"]);
        assert_eq!(admin.wait("copies").await["missingRights"], Value::Null);
        admin.cluster.objects(Kind::CRD).get("clustersecrets.clustersecret.io").await?;

        admin.kubectl(0, "delete -f copies").await;
        for replica in &self.replicas {
            replica.until("the plugin to go", async || Ok(replica.status().await?.plugins.len() == 1)).await?;
        }
        Ok(())
    }

    async fn the_directory_has_a_name_first(&self) -> Result<()> {
        for replica in &self.replicas {
            replica.write("plugins/other.yaml", "mode: off")?;
            replica.write("plugins/pods.yaml", "module: builtin:pod-security\nmode: shadow")?;
        }
        self.admin.until_status("pods", &["name-taken", r#""serving":"0/2""#]).await;
        for replica in &self.replicas {
            let status = Printed::by(replica, &["status", "--admin-listen", replica.admin_address()], 0).await;
            status.says(&["Plugin pods is refused, since plugins/pods.yaml has that name"]);
            fs::remove_file(replica.directory().join("plugins/pods.yaml"))?;
        }
        assert_eq!(self.admin.wait("pods").await["mode"], "enforce");

        self.admin.kubectl(0, "label plugin pods reeve.dev/installation=other").await;
        self.admin.until_status("pods", &["NotServed"]).await;
        self.admin.kubectl(0, "label plugin pods reeve.dev/installation=reeve --overwrite").await;
        self.admin.until_status("pods", &[BOTH, r#""reason":"Serving""#]).await;
        Ok(())
    }

    async fn a_module_comes_from_a_registry_which_then_stops(&self) -> Result<()> {
        let (admin, registry) = (&self.admin, Registry::start(Access::Open).await?);
        admin.shell.write("judge.wasm", judge::module('1'))?;
        let pushed = admin.reeve(0, &format!("plugin push judge.wasm {}", registry.reference("team/judge:1"))).await;
        let module = pushed.stdout.trim();
        admin
            .apply(
                "judge",
                &format!("module: {module}\nconfig: {{does: deny, admits: [{ADMITS}]}}\nlimits: {{decisionTime: 10s}}"),
            )
            .await;
        assert_eq!(admin.wait("judge").await["replicas"][1]["module"], module);
        admin.kubectl(1, "create configmap a").await.says(&["judge: as ordered"]);
        Ok(())
    }

    async fn a_rolling_restart_leaves_them_ready(&mut self) -> Result<()> {
        let plugins = self.admin.plugins();
        let stays_ready = async {
            loop {
                for object in plugins.list().await? {
                    ensure!(object["status"]["conditions"][0]["status"] == "True", "{:#}", object["status"]);
                }
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        };
        let restart = async {
            for replica in &mut self.replicas {
                ensure!(replica.terminate().await?.success());
                // As for a new pod.
                fs::remove_dir_all(replica.directory().join(".reeve/plugins"))?;
                replica.start().await?;
                let identity =
                    serde_json::from_str::<Value>(&replica.get("/status").await?)?["election"]["identity"].to_string();
                self.admin.until_status("pods", &[&identity, BOTH]).await;
            }
            Ok(())
        };
        let outcome: Result<()> = tokio::select! {
            flapped = stays_ready => flapped,
            done = restart => done,
        };
        outcome?;
        plugins.delete("judge").await
    }

    async fn a_replica_that_is_cut_off_counts_until_it_withdraws(&self) -> Result<()> {
        let [first, second] = &self.replicas;
        first.until("it to lead", async || Ok(first.status().await?.leader)).await?;
        second.until("the judge to go", async || Ok(second.status().await?.plugins.len() == 1)).await?;
        self.relay.cut();
        self.admin.plugins().patch("pods", json!({"spec": {"onError": "ignore"}})).await?;
        self.admin.until_status("pods", &[r#""serving":"1/2""#, "Reconciling"]).await;
        let before = self.admin.cluster.writes().await?;
        assert_eq!(self.admin.wait("pods").await["serving"], "1/1");
        let written = self.admin.cluster.writes_since(&before).await?;
        assert!(written.to("plugins") <= 2, "it wrote while nothing changed: {written:?}");

        // Until an API server asks it something, this could be an outage, which every replica must ride out.
        assert!(second.status().await?.ready);
        let spec = json!({"user": "ann", "nonResourceAttributes": {"verb": "get", "path": "/"}});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        let client = Webhook::of(second, &self.addresses[1])?;
        let withdraws = async || client.post("/authorize", &review).await.and(Ok(!second.status().await?.ready));
        second.until("it to withdraw", withdraws).await?;
        until_problem(second, "can't write this replica's Lease").await;

        let leases = self.admin.cluster.objects(LEASE).within("reeve");
        eventually("its Lease to go", async || Ok(leases.list().await?.len() == 2)).await
    }

    async fn deleting_the_crd_removes_no_plugin(&mut self) -> Result<()> {
        let [first, second] = &mut self.replicas;
        second.kill();
        fs::remove_dir_all(second.directory().join(".reeve/plugins"))?;
        self.relay.restore();
        self.admin.cluster.objects(Kind::CRD).delete("plugins.reeve.dev").await?;
        until_problem(first, "was deleted with its CRD").await;
        second.start().await?;
        for replica in &self.replicas {
            until_problem(replica, "Plugin pods was deleted with its CRD").await;
            assert_eq!(replica.plugin_status("pods").await?.state, "active");
        }
        assert_says(&self.refusal(true).await, &["violates the baseline"]);

        self.admin.apply("pods", PODS).await;
        assert_eq!(self.admin.wait("pods").await["serving"], "2/2");
        self.admin.kubectl(0, "delete plugin pods").await;
        for replica in &self.replicas {
            replica.until("the plugin to go", async || Ok(replica.status().await?.plugins.is_empty())).await?;
        }
        self.admin.kubectl(0, "explain plugin.spec.grant.objects").await.says(&["Only these namespaces"]);
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_replicas_serve_plugin_objects_and_status_tells_the_truth() -> Result<()> {
    let mut story = Story::new().await?;
    story.a_replica_that_cannot_list_the_objects_is_not_ready().await.unwrap();
    story.ready_means_that_this_generation_is_enforced().await.unwrap();
    story.a_mistake_is_named_and_the_last_good_version_serves().await.unwrap();
    story.missing_grants_and_rights_are_named_until_they_are_given().await.unwrap();
    story.the_directory_has_a_name_first().await.unwrap();
    story.a_module_comes_from_a_registry_which_then_stops().await.unwrap();
    story.a_rolling_restart_leaves_them_ready().await.unwrap();
    story.a_replica_that_is_cut_off_counts_until_it_withdraws().await.unwrap();
    story.deleting_the_crd_removes_no_plugin().await.unwrap();
    Ok(())
}
