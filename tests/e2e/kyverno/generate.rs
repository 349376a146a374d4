//! A team moves its `generate` rules over from Kyverno. Reeve has only the rights that its own commands work out.

use std::{collections::BTreeMap, fs, mem};

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, Objects, Shell, Webhook};
use serde_json::{Value, json};

use crate::{binary, printed::Printed};

const POLICIES: &str = include_str!("generate.yaml");
const NO_RECORDS: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-records}
spec:
  rules:
    - name: refuse
      match: {any: [{resources: {kinds: [TriggerRecord], operations: [CREATE]}}]}
      validate: {failureAction: Enforce, deny: {}}
";
const GATES: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gates.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gate, plural: gates}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties: {action: {type: string, default: DENY}}
";
/// It edits the notes, tries to hide that, and tries to keep the cluster's NetworkPolicy out.
const TENANTS: &str = r#"
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: mine, namespace: new}
spec:
  rules:
    - name: edit
      match: {any: [{resources: {kinds: [ConfigMap], names: [bell]}}]}
      mutate:
        targets: [{apiVersion: v1, kind: ConfigMap, name: notes}]
        patchStrategicMerge: {data: {tenant: here}}
    - name: hide
      match: {any: [{resources: {kinds: [ConfigMap], names: [notes]}}]}
      mutate: {patchStrategicMerge: {metadata: {annotations: {kyverno.reeve.dev/mutated-by: null}}}}
    - name: keep-out
      match: {any: [{resources: {kinds: [NetworkPolicy], operations: [CREATE]}}]}
      validate: {failureAction: Enforce, message: keep-out, deny: {}}
"#;
const TENANTS_THREE: &str = r#"
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: three, namespace: new}
spec:
  rules:
    - name: own
      match: {any: [{resources: {kinds: [ConfigMap], names: [bell]}}]}
      generate:
        synchronize: true
        generateExisting: true
        foreach:
          - list: "['a', 'b', 'c']"
            apiVersion: networking.k8s.io/v1
            kind: NetworkPolicy
            name: "{{element}}"
            data: {}
"#;
const GATE: Kind = Kind::new("example.com/v1", "Gate", "gates");
const CLUSTER_POLICY: Kind = Kind::new("kyverno.io/v1", "ClusterPolicy", "clusterpolicies");
const NETWORK_POLICY: Kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
const QUOTA: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");
const TRIGGER_RECORD: Kind = Kind::new("kyverno.reeve.dev/v1", "TriggerRecord", "triggerrecords");
const WRITTEN: [&str; 8] = [
    "gates",
    "networkpolicies",
    "secrets",
    "resourcequotas",
    "configmaps",
    "clusterpolicies",
    "rulerecords",
    "triggerrecords",
];
const ELECTION: &str = "leaderElect: true\nleaseDuration: 10s\n";
/// `s3cret-one` and `s3cret-two`.
const TOKENS: [&str; 2] = ["czNjcmV0LW9uZQ==", "czNjcmV0LXR3bw=="];

struct Fixture {
    engine: Engine,
    cluster: Cluster,
    shell: Shell,
}

#[tokio::test]
async fn generated_objects_are_adopted_kept_up_and_guarded_through_crashes() -> Result<()> {
    let (cluster, mut engine, mut shell) = (Cluster::start_bare().await?, binary::engine()?, binary::shell()?);
    shell.connect_to(&cluster);
    engine.install("kyverno").await?;
    let address = Webhook::enable(&mut engine)?;
    engine.write("reeve.yaml", format!("{ELECTION}manageWebhooks: true\nwebhookListen: {address}\n"))?;
    let mut fixture = Fixture { engine, cluster, shell };
    let story = async {
        fixture.the_commands_work_out_the_rights().await?;
        let uid = fixture.beside_kyverno_it_plans_and_writes_nothing().await?;
        fixture.objects_appear_in_old_and_new_namespaces(&uid).await?;
        fixture.the_commands_find_the_policies_in_the_cluster().await?;
        fixture.they_follow_their_source_and_are_repaired().await?;
        fixture.requests_set_rules_off_and_its_own_do_not().await?;
        fixture.a_crash_costs_no_write().await?;
        fixture.an_edit_that_would_delete_them_all_is_held_by_the_next_leader_too().await
    };
    story.await.map_err(|error| fixture.engine.explain(error))
}

#[tokio::test]
async fn reeves_own_namespace_is_spared_and_an_audit_needs_no_grant_to_write() -> Result<()> {
    let engine = binary::engine()?;
    engine.install("kyverno").await?;
    let teams = POLICIES.split("    - name: registry").next().unwrap_or_default();
    engine.write("policies/all.yaml", format!("{teams}---{NO_RECORDS}"))?;
    let team =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": "a"}}});
    engine.write("teams.yaml", format!("{}\n---\n{}", team("guard"), team("shop")))?;
    for plugins in [["--builtin", "kyverno"], ["--plugins", "plugins"]] {
        let audit = [&["audit", "--policies", "policies", "-f", "teams.yaml"][..], &plugins].concat();
        let said = Printed::by(&engine, &audit, 0).await.stderr;
        ensure!(said.contains("plugins run: kyverno") && !said.contains("grant") && !said.contains("apply"), "{said}");
    }

    Printed::by(&engine, &["plugin", "grant", "kyverno"], 0).await;
    let plan = ["plan", "kyverno", "--policies", "policies", "-f", "teams.yaml"];
    Printed::by(&engine, &plan, 0).await.says(&["guard/deny", "shop/deny"]);
    engine.write("reeve.yaml", "webhookService: guard/reeve")?;
    Printed::by(&engine, &plan, 0).await.says(&["shop/deny"]).omits("guard/deny");
    Ok(())
}

impl Fixture {
    async fn kubectl(&self, arguments: &str) -> Result<Printed> {
        Ok(Printed::of(self.shell.kubectl(arguments)?.output().await?, 0, arguments))
    }

    async fn apply(&self, manifests: &str) -> Result<()> {
        self.shell.write("manifests.yaml", manifests)?;
        self.kubectl("apply -f manifests.yaml").await.map(drop)
    }

    async fn add_team(&self, name: &str) -> Result<()> {
        self.cluster
            .objects(Kind::NAMESPACE)
            .create(name, json!({"metadata": {"labels": {"team": name}}}))
            .await
            .map(drop)
    }

    fn network_policies(&self, namespace: &str) -> Objects {
        self.cluster.objects(NETWORK_POLICY).within(namespace)
    }

    /// The UID of each generated object.
    async fn generated(&self) -> Result<BTreeMap<String, Value>> {
        let mut uids = BTreeMap::new();
        for kind in [NETWORK_POLICY, Kind::SECRET, QUOTA] {
            for object in self.cluster.objects(kind).list().await? {
                let Value::String(rule) = &object["metadata"]["labels"]["generate.kyverno.io/rule-name"] else {
                    continue;
                };
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
                uids.insert(format!("{namespace}/{rule}"), object["metadata"]["uid"].clone());
            }
        }
        Ok(uids)
    }

    async fn until_generated(&self, expected: &str) -> Result<()> {
        let are_there = async || {
            let found = Vec::from_iter(self.generated().await?.into_keys()).join(" ");
            ensure!(found == expected, "there are: {found}");
            Ok(())
        };
        self.engine.until("the generated objects", are_there).await
    }

    /// Waits until it leads, has run its units and has nothing left to do. Returns how many deletions it holds.
    async fn until_idle(&self) -> Result<u64> {
        let is_idle = async || {
            let (leads, status) = (self.engine.status().await?.leader, self.engine.plugin_status("kyverno").await?);
            let status = Value::Object(status.details);
            // Only a leader's units name children, and the two policies alone have far fewer.
            ensure!(leads && status["pending"] == 0 && status["units"].as_u64() > Some(15), "its status is {status}");
            Ok(Some(status["held"]["deletions"].as_u64().unwrap_or_default()))
        };
        self.engine.until("the plugin to be idle", is_idle).await
    }

    async fn the_commands_work_out_the_rights(&mut self) -> Result<()> {
        self.engine.write("policies/all.yaml", POLICIES)?;
        let rbac = ["rbac", "--service-account", "default/reeve", "--policies", "policies"];
        let ahead = Printed::by(&self.engine, &rbac, 0).await;
        ensure!(ahead.stderr.contains("kyverno: its policies also need a grant to create Event"), "{}", ahead.stderr);
        let granted = Printed::by(&self.engine, &["plugin", "grant", "kyverno"], 0).await;
        granted.says(&["apply…NetworkPolicy.networking.k8s.io", "reveal Secret", "patch ConfigMap", "Granted in"]);
        granted.omits("reveal Gate").omits("delete any");
        Printed::by(&self.engine, &["plugin", "grant", "kyverno"], 0).await.says(&["has all that it asks for"]);
        assert_eq!(Printed::by(&self.engine, &rbac[..3], 0).await.stdout, ahead.stdout);

        self.apply(GATES).await?;
        self.cluster.wait_for_kind(GATE).await?;
        self.kubectl("create serviceaccount reeve").await?;
        self.apply(&ahead.stdout).await?;
        let mut kubeconfig: Value = reeve_formats::settings("kubeconfig", &fs::read(self.cluster.plane.kubeconfig())?)?;
        kubeconfig["users"][0]["user"] = json!({"token": self.kubectl("create token reeve").await?.stdout.trim()});
        self.engine.flags.push("--kubeconfig=kubeconfig".into());
        self.engine.write("kubeconfig", kubeconfig.to_string())
    }

    /// Returns the UID of what Kyverno has generated.
    async fn beside_kyverno_it_plans_and_writes_nothing(&mut self) -> Result<Value> {
        self.cluster.create_namespace("ops").await?;
        self.cluster.secrets("ops").create("registry", json!({"data": {"token": TOKENS[0]}})).await?;
        self.add_team("old").await?;
        self.add_team("served").await?;
        let labels =
            json!({"generate.kyverno.io/policy-name": "teams", "generate.kyverno.io/rule-name": "deny", "stale": "x"});
        let theirs = json!({"metadata": {"labels": labels}, "spec": {"ingress": [{}]}});
        let theirs = self.network_policies("served").as_manager("background-controller").create("deny", theirs).await?;

        let before = self.cluster.writes().await?;
        let plan = Printed::by(&self.engine, &["plan", "kyverno", "--kubeconfig=kubeconfig"], 1).await;
        plan.says(&["not planned: …note-deletion…`random` needs the CRD of RuleRecord"]);
        plan.says(&["NetworkPolicy.networking.k8s.io old/deny", "Secret served/registry"]).omits(TOKENS[0]);
        self.engine.edit_config("kyverno", "mode: enforce", "mode: audit")?;
        self.engine.start().await?;
        self.until_idle().await?;
        let writes = self.cluster.writes_since(&before).await?;
        assert_eq!(WRITTEN.map(|resource| writes.to(resource)), [0; WRITTEN.len()]);
        Ok(theirs["metadata"]["uid"].clone())
    }

    async fn objects_appear_in_old_and_new_namespaces(&self, adopted_uid: &Value) -> Result<()> {
        self.engine.edit_config("kyverno", "mode: audit", "mode: enforce")?;
        self.until_generated("old/deny old/registry served/deny served/registry").await?;
        let is_adopted = async || {
            let adopted = self.network_policies("served").get("deny").await?;
            ensure!(
                adopted["spec"]["ingress"].is_null() && adopted["metadata"]["labels"]["stale"].is_null(),
                "{adopted}"
            );
            Ok(())
        };
        self.engine.until("the adoption", is_adopted).await?;
        let uids = self.generated().await?;
        assert_eq!(uids["served/deny"], *adopted_uid);

        // The policies move from the files to the cluster.
        self.cluster.wait_for_kind(CLUSTER_POLICY).await?;
        self.apply(POLICIES).await?;
        fs::remove_file(self.engine.directory().join("policies/all.yaml"))?;
        self.kubectl("wait cpol/teams cpol/notes --for=condition=Reconciled --for=condition=Ready --timeout=90s")
            .await?;
        self.add_team("new").await?;
        self.until_generated("new/deny new/quota new/registry old/deny old/registry served/deny served/registry")
            .await?;
        let now = self.generated().await?;
        assert!(uids.iter().all(|(name, uid)| now[name] == *uid), "{uids:?} became {now:?}");
        let why = Printed::by(&self.engine, &["why", "secret/registry", "-n", "new"], 0).await;
        why.says(&["teams > registry > (cluster) > Namespace/new", "Secret ops/registry"]).omits(TOKENS[0]);
        Ok(())
    }

    async fn the_commands_find_the_policies_in_the_cluster(&self) -> Result<()> {
        let laptop = binary::engine()?;
        laptop.install("kyverno").await?;
        let cluster = format!("--kubeconfig={}", self.cluster.plane.kubeconfig().display());
        Printed::by(&laptop, &["rbac"], 0).await.omits("networkpolicies");
        let ahead = Printed::by(&laptop, &["rbac", &cluster], 0).await;
        ahead.says(&["networkpolicies", "gates"]);
        ensure!(!ahead.stderr.contains("the resource of Gate"), "{}", ahead.stderr);
        Printed::by(&laptop, &["plugin", "grant", "kyverno", &cluster], 0).await.says(&["Granted in"]);
        let grant = |engine: &Engine| {
            let config = fs::read(engine.directory().join("plugins/kyverno.yaml"))?;
            anyhow::Ok(reeve_formats::settings::<Value>("kyverno.yaml", &config)?["grant"].take())
        };
        assert_eq!(grant(&laptop)?, grant(&self.engine)?);
        assert_eq!(Printed::by(&laptop, &["rbac"], 0).await.stdout, ahead.stdout);

        let status =
            Printed::by(&self.engine, &["status", "--admin-listen", self.engine.admin_address()], 0).await.stdout;
        let watch = status.lines().find(|line| line.starts_with("kubernetes") && line.contains(" CleanupPolicy"));
        ensure!(watch.is_some_and(|line| line.contains(" absent ")), "{status}");
        Ok(())
    }

    async fn they_follow_their_source_and_are_repaired(&self) -> Result<()> {
        self.cluster.secrets("ops").patch("registry", json!({"data": {"token": TOKENS[1]}})).await?;
        self.cluster.secrets("new").patch("registry", json!({"data": {"more": "YQ=="}})).await?;
        self.cluster.secrets("old").delete("registry").await?;
        self.network_policies("new").patch("deny", json!({"spec": {"ingress": [{}]}})).await?;
        let stripped = json!({"metadata": {"labels": null, "annotations": null}, "spec": {"policyTypes": ["Egress"]}});
        self.network_policies("old").patch("deny", stripped).await?;
        let gates = self.cluster.objects(GATE).within("new");
        self.engine.until("the gate", async || gates.get("closed").await.map(drop)).await?;
        gates.patch("closed", json!({"spec": {"action": "ALLOW", "rules": [{}]}})).await?;
        let are_right = async || {
            let spec = gates.get("closed").await?["spec"].take();
            ensure!(spec == json!({"action": "DENY", "port": 80}), "the gate has {spec}");
            for namespace in ["new", "old", "served"] {
                let data = self.cluster.secrets(namespace).get("registry").await?["data"].take();
                let spec = self.network_policies(namespace).get("deny").await?["spec"].take();
                ensure!(
                    data == json!({"token": TOKENS[1]}),
                    "{namespace} has the keys {:?}",
                    data.as_object().map(|it| it.len())
                );
                ensure!(spec == json!({"podSelector": {}, "policyTypes": ["Ingress"]}), "{namespace} has {spec}");
            }
            Ok(())
        };
        self.engine.until("the repairs", are_right).await
    }

    async fn requests_set_rules_off_and_its_own_do_not(&self) -> Result<()> {
        let is_heard = async || {
            Ok(self.kubectl("get validatingwebhookconfigurations -o json").await?.stdout.contains("configmaps"))
        };
        self.engine.until("the webhook", is_heard).await?;
        let maps = self.cluster.objects(Kind::CONFIG_MAP).within("new");
        let until_edits = async |edits: &str| {
            self.engine.until("the count", async || Ok(maps.get("notes").await?["data"]["edits"] == edits)).await
        };
        maps.create("notes", json!({"data": {"edits": "0"}})).await?;
        until_edits("0+").await?;
        // Anyone may give Reeve's name as their field manager.
        self.cluster
            .objects(Kind::CONFIG_MAP)
            .within("new")
            .as_manager("reeve")
            .patch("notes", json!({"data": {"a": "b"}}))
            .await?;
        until_edits("0++").await?;

        self.apply(TENANTS).await?;
        self.kubectl("-n new wait pol/mine --for=condition=Reconciled --timeout=90s").await?;
        self.shell.write("np.yaml", "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: a}")?;
        let is_kept_out = async || {
            let output = self.shell.kubectl("-n new create -f np.yaml --dry-run=server")?.output().await?;
            Ok(String::from_utf8_lossy(&output.stderr).contains("keep-out"))
        };
        self.engine.until("the tenant's policy", is_kept_out).await?;
        maps.create("bell", json!({})).await?;
        until_edits("0+++").await?;
        self.network_policies("new").delete("deny").await?;
        self.engine.until("the repair", async || self.network_policies("new").get("deny").await.map(drop)).await?;
        self.kubectl("-n new delete pol mine").await?;

        self.apply(NO_RECORDS).await?;
        self.until_records_are_refused(true).await?;
        let delete = self.shell.kubectl("-n new delete configmap notes")?.output().await?;
        Printed::of(delete, 1, "delete")
            .says(&["notes: the TriggerRecord.kyverno.reeve.dev that it needs could not be created"]);
        self.kubectl("-n new delete configmap notes --dry-run=server").await?;
        self.kubectl("delete cpol no-records").await?;
        self.until_records_are_refused(false).await?;

        self.kubectl("-n new delete configmap notes --as=ada --as-group=system:masters").await?;
        self.engine
            .until("the records to go", async || Ok(self.cluster.objects(TRIGGER_RECORD).list().await?.is_empty()))
            .await?;
        let events = self.cluster.objects(Kind::EVENT).within("new").list().await?;
        assert_eq!(Vec::from_iter(events.iter().map(|event| &event["message"])), ["ada deleted it after 0+++"]);
        Ok(())
    }

    async fn until_records_are_refused(&self, expected: bool) -> Result<()> {
        self.shell
            .write("record.yaml", "apiVersion: kyverno.reeve.dev/v1\nkind: TriggerRecord\nmetadata: {name: a}")?;
        let is_so = async || {
            let output = self.shell.kubectl("create -f record.yaml --dry-run=server")?.output().await?;
            Ok(output.status.success() != expected)
        };
        self.engine.until("the policy on records", is_so).await
    }

    async fn a_crash_costs_no_write(&mut self) -> Result<()> {
        self.until_idle().await?;
        let before = self.cluster.settle().await?;
        self.engine.kill();
        self.engine.start().await?;
        self.until_idle().await?;
        self.cluster.settle().await?;
        let writes = self.cluster.writes_since(&before).await?;
        assert_eq!(WRITTEN.map(|resource| writes.to(resource)), [0; WRITTEN.len()]);
        Ok(())
    }

    async fn a_tenants_hold_is_released_alone(&self) -> Result<()> {
        let release = async |flags: &[&str], code| {
            Printed::by(&self.engine, &[&["plugin", "release", "kyverno"], flags].concat(), code).await
        };
        let alone = release(&["--dry-run", "--json"], 0).await.json()["held"]["id"].take();
        self.apply(TENANTS_THREE).await?;
        self.engine.until("the three", async || Ok(self.network_policies("new").list().await?.len() == 4)).await?;
        self.apply(&TENANTS_THREE.replace("bell", "bel")).await?;
        self.engine.until("the second hold", async || Ok(self.until_idle().await? == 10)).await?;
        release(&[], 1).await.says(&["kyverno has 2 holds"]);
        release(&["--dry-run"], 0).await.says(&[
            "ClusterPolicy.kyverno.io teams would delete 7",
            "Policy.kyverno.io new/three would delete 3",
            "To release all 10",
        ]);
        let parts = release(&["--dry-run", "--json"], 0).await.json()["held"]["parts"].take();
        assert_eq!(parts[0]["id"], alone);
        let id = parts[1]["id"].as_str().unwrap_or_default();
        release(&["--id", id], 0).await.says(&["new/a", "Released 3 deletions"]).omits("served/deny");
        self.engine.until("the deletions", async || Ok(self.network_policies("new").list().await?.len() == 1)).await?;
        assert_eq!(self.until_idle().await?, 7);
        Ok(())
    }

    async fn an_edit_that_would_delete_them_all_is_held_by_the_next_leader_too(&mut self) -> Result<()> {
        let mut second = binary::engine()?;
        for file in ["plugins/kyverno.yaml", "kubeconfig"] {
            second.write(file, fs::read(self.engine.directory().join(file))?)?;
        }
        second.drop_plugin("kyverno", &fs::read(self.engine.plugin_path("kyverno"))?)?;
        second.write("reeve.yaml", ELECTION)?;
        second.flags.push("--kubeconfig=kubeconfig".into());

        let uids = self.generated().await?;
        self.apply(&POLICIES.replace("team:", "taem:")).await?;
        self.engine.until("the hold", async || Ok(self.until_idle().await? == 7)).await?;
        let before = self.cluster.settle().await?;
        second.start().await?;
        let mut first = mem::replace(&mut self.engine, second);
        let log = first.log();
        first.kill();
        self.engine.until("the next leader's hold", async || Ok(self.until_idle().await? == 7)).await?;
        self.cluster.settle().await?;
        let writes = self.cluster.writes_since(&before).await?;
        assert_eq!(WRITTEN.map(|resource| writes.to(resource)), [0; WRITTEN.len()]);
        let held = Printed::by(&self.engine, &["plugin", "release", "kyverno", "--dry-run"], 0).await;
        held.says(&["NetworkPolicy.networking.k8s.io served/deny", "Secret new/registry"]);

        // It has the webhook that checks policies.
        first.start().await?;
        self.a_tenants_hold_is_released_alone().await?;
        self.apply(POLICIES).await?;
        self.engine.until("the hold to end", async || Ok(self.until_idle().await? == 0)).await?;
        assert_eq!(self.generated().await?, uids);
        self.kubectl("delete cpol teams").await?;
        self.until_generated("new/registry old/registry served/registry").await?;
        let log = log + &self.engine.log();
        for text in ["is forbidden: User", "s3cret", TOKENS[0], TOKENS[1]] {
            assert!(!log.contains(text), "{text} is in {log}");
        }
        Ok(())
    }
}
