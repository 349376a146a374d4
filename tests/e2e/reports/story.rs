//! One installation's reports through a day of changes. It runs as an account that has what `reeve rbac` prints.

use std::fs;

use anyhow::{Context, Result, ensure};
use reeve_harness::{
    Cluster, Engine, Kind, Objects, Shell, judge,
    reports::{self, CLUSTER_REPORT, REPORT, ensure_current, results},
    upstream_data,
};
use serde_json::{Map, Value, json};

use super::fixture::{EXEMPTION, INGRESS, configure, contents, deployment, ingress, install_policies, pod, text};
use crate::{binary, printed::Printed};

const CRDS: [&str; 2] = ["clusterreports.openreports.io", "reports.openreports.io"];
const WITHHELD: &str = "The message is left out, since the policy read a Secret or another namespace. \
                        `reeve audit` shows it to those who may read them.";

struct Story {
    cluster: Cluster,
    engine: Engine,
    shell: Shell,
}

#[tokio::test(flavor = "multi_thread")]
async fn reports_follow_objects_policies_and_what_the_policies_read() -> Result<()> {
    let mut story = Story { cluster: Cluster::start().await?, engine: binary::engine()?, shell: binary::shell()? };
    let outcome = async {
        story.start().await?;
        story.a_violation_is_listed_once_on_its_workload().await?;
        story.a_change_of_what_was_read_or_of_the_policy_is_followed().await?;
        story.an_exempted_violation_is_skipped().await?;
        story.no_report_tells_of_another_namespace().await?;
        story.a_missing_right_is_named_and_secrets_stay_out_of_namespaces().await?;
        story.a_looping_policy_is_backed_off_and_then_judges_the_rest().await?;
        story.a_large_report_is_split_and_joined_again().await?;
        story.a_restart_writes_only_what_someone_else_changed().await?;
        story.the_real_crds_take_every_field().await
    };
    outcome.await.map_err(|error| story.engine.explain(error))
}

fn line(result: &Value) -> String {
    let [kind, name] = ["kind", "name"].map(|field| text(&result["resources"][0][field]));
    format!("{kind}/{name} {} {}: {}", text(&result["policy"]), text(&result["result"]), text(&result["message"]))
}

impl Story {
    fn within(&self, namespace: &str, kind: Kind) -> Objects {
        self.cluster.objects(kind).within(namespace)
    }

    async fn kubectl(&self, arguments: &str, code: i32) -> Result<Printed> {
        Ok(Printed::of(self.shell.kubectl(arguments)?.output().await?, code, arguments))
    }

    async fn grant_rights(&self) -> Result<()> {
        let rights = Printed::by(&self.engine, &["rbac", "--reports", "--service-account=default/reeve"], 0).await;
        self.shell.write("rights.yaml", rights.stdout)?;
        self.kubectl("apply -f rights.yaml", 0).await.map(drop)
    }

    /// Waits until the namespace's one report lists just these, and returns it.
    async fn until_listed(&self, namespace: &str, expected: &[&str]) -> Result<Value> {
        let look = async || {
            let mut all = self.within(namespace, REPORT).list().await?;
            let lines = Vec::from_iter(all.iter().flat_map(results).map(line));
            ensure!(all.len() == 1 && lines == expected, "{} reports have {lines:#?}", all.len());
            Ok(all.pop())
        };
        self.engine.until(&format!("the report of {namespace} to list {expected:#?}"), look).await
    }

    async fn set_checklist(&self, namespace: &str, data: Value) -> Result<()> {
        self.within(namespace, Kind::CONFIG_MAP).apply("checklist", json!({"data": data})).await.map(drop)
    }

    async fn start(&mut self) -> Result<()> {
        self.shell.connect_to(&self.cluster);
        install_policies(&self.engine)?;
        self.engine.write("reeve.yaml", "reportsOwner: reeve")?;
        self.grant_rights().await?;
        self.within("default", Kind::SERVICE_ACCOUNT).create("reeve", json!({})).await?;
        let mut kubeconfig: Value = reeve_formats::settings("kubeconfig", &fs::read(self.cluster.plane.kubeconfig())?)?;
        kubeconfig["users"][0]["user"] = json!({"token": self.kubectl("create token reeve", 0).await?.stdout.trim()});
        self.engine.write("kubeconfig", kubeconfig.to_string())?;
        self.engine.flags = vec!["--reports".into(), "--kubeconfig=kubeconfig".into()];
        self.engine.start().await
    }

    async fn a_violation_is_listed_once_on_its_workload(&self) -> Result<()> {
        self.cluster.create_namespace("shop").await?;
        self.set_checklist("shop", json!({"app": "deny no app", "team": "deny no team"})).await?;
        let web = self.within("shop", Kind::DEPLOYMENT).create("web", deployment("web", 3, json!({}))).await?;
        // The Deployment, its ReplicaSet and its pods.
        self.engine.until("five objects", async || Ok(ensure_current(&self.engine).await?["objects"] == 5)).await?;

        let report = self.until_listed("shop", &["Deployment/web team fail: no team"]).await?;
        assert_eq!(report["summary"], json!({"pass": 1, "fail": 1, "warn": 0, "error": 0, "skip": 0}));
        assert_eq!(report["results"][0]["resources"][0]["uid"], web["metadata"]["uid"]);
        assert_eq!(report["results"][0]["properties"], json!({"plugin": "checklist", "mode": "audit"}));
        assert_eq!(reports::of(&self.cluster, "reeve").await?.len(), 1);
        let owner = &report["metadata"]["ownerReferences"][0];
        assert_eq!([&owner["kind"], &owner["name"]], ["ClusterRole", "reeve"]);
        let address = format!("--admin-listen={}", self.engine.admin_address());
        Printed::by(&self.engine, &["status", &address], 0).await.says(&["REPORTS…CURRENT…OBJECTS…PENDING"]);
        assert_eq!(self.engine.metric("reeve_reports_objects", "").await?, 5.0);

        self.kubectl("create rolebinding ann -n shop --clusterrole view --user ann", 0).await?;
        let as_ann = async || {
            let output = self.shell.kubectl("get reports -n shop --as ann")?.output().await?;
            Ok(output.status.success().then_some(output))
        };
        let table = Printed::of(self.engine.until("the `view` role to show it", as_ann).await?, 0, "get").rows();
        assert!(
            table[0] == "NAME PASS FAIL WARN ERROR SKIP AGE" && table[1].starts_with("reeve 1 1 0 0 0 "),
            "{table:?}"
        );
        self.kubectl("auth can-i list reports -n default --as ann", 1).await?;
        self.kubectl("create clusterrolebinding bob --clusterrole view --user bob", 0).await?;
        self.kubectl("auth can-i list clusterreports -A --as bob", 1).await.map(drop)
    }

    async fn a_change_of_what_was_read_or_of_the_policy_is_followed(&self) -> Result<()> {
        let first = self.within("shop", REPORT).get("reeve").await?["results"][0].take();
        self.set_checklist("shop", json!({"team": "deny no team", "tier": "warn no\u{1b}[2J tier"})).await?;
        let both = ["Deployment/web team fail: no team", r"Deployment/web tier warn: no\u{1b}[2J tier"];
        assert_eq!(self.until_listed("shop", &both).await?["results"][0], first, "its timestamp stays");

        // The old pods still run, since no new one becomes ready.
        let deployments = self.within("shop", Kind::DEPLOYMENT);
        deployments.patch("web", deployment("web", 3, json!({"tier": "front"}))).await?;
        let found_in =
            async || anyhow::Ok(self.until_listed("shop", &both).await?["results"][1]["properties"]["foundIn"].take());
        self.engine.until("the old ReplicaSet to be blamed", async || Ok(found_in().await? == "ReplicaSet")).await?;
        deployments.patch("web", json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}})).await?;
        self.until_listed("shop", &both[..1]).await?;

        configure(
            &self.engine,
            "checklist",
            json!({"match": {"namespaceSelector": {"matchLabels": {"env": "prod"}}}}),
        )?;
        let is_gone = async || Ok(self.within("shop", REPORT).list().await?.is_empty());
        self.engine.until("a report with nothing to say to go", is_gone).await?;
        self.cluster.objects(Kind::NAMESPACE).patch("shop", json!({"metadata": {"labels": {"env": "prod"}}})).await?;
        self.until_listed("shop", &both[..1]).await.map(drop)
    }

    async fn an_exempted_violation_is_skipped(&self) -> Result<()> {
        let scope = json!({"namespaces": ["shop"], "kinds": ["Deployment.apps"], "names": ["web"]});
        let spec = json!({"policies": ["checklist/team"], "match": scope, "reason": "for now"});
        self.cluster.wait_for_kind(EXEMPTION).await?;
        self.cluster.objects(EXEMPTION).create("legacy", json!({"spec": spec})).await?;
        let report = self.until_listed("shop", &["Deployment/web team skip: no team"]).await?;
        assert_eq!(report["results"][0]["properties"]["exemption"], "legacy");
        let relies = async || {
            let status: Value = serde_json::from_str(&self.engine.get("/status").await?)?;
            ensure!(status["exemptions"][0]["objects"] == 1, "{}", status["exemptions"]);
            Ok(())
        };
        self.engine.until("status to count the one workload", relies).await
    }

    async fn no_report_tells_of_another_namespace(&self) -> Result<()> {
        self.cluster.create_namespace("bank").await?;
        self.within("bank", INGRESS).create("vault", ingress("a.example")).await?;
        self.within("bank", INGRESS).create("copy", ingress("a.example")).await?;
        let clash = |name, other| format!("Ingress/{name} hosts fail: the host a.example is taken by …bank/{other}");
        let look = async || {
            let lines = Vec::from_iter(results(&self.within("bank", REPORT).get("reeve").await?).map(line));
            let fits = |(line, pattern): (&String, String)| crate::printed::fits(line, &pattern);
            ensure!(
                lines.len() == 2 && lines.iter().zip([clash("copy", "vault"), clash("vault", "copy")]).all(fits),
                "{lines:?}"
            );
            Ok(())
        };
        self.engine.until("a clash within the namespace to be told in full", look).await?;

        self.within("shop", INGRESS).create("front", ingress("a.example")).await?;
        self.within("bank", INGRESS).delete("copy").await?;
        self.until_listed("bank", &[&format!("Ingress/vault hosts fail: {WITHHELD}")]).await?;
        let front = format!("Ingress/front hosts fail: {WITHHELD}");
        self.until_listed("shop", &["Deployment/web team skip: no team", &front]).await?;

        self.set_checklist("bank", json!({"owner": "deny ask the bank"})).await?;
        configure(&self.engine, "checklist", json!({"config": {"namespace": "bank"}}))?;
        self.until_listed("shop", &[&format!("Deployment/web owner fail: {WITHHELD}"), &front]).await?;
        configure(&self.engine, "checklist", json!({"config": {"namespace": "bank", "selfContained": true}}))?;
        self.until_listed("shop", &["Deployment/web owner fail: ask the bank", &front]).await?;
        configure(&self.engine, "checklist", json!({}))
    }

    async fn a_missing_right_is_named_and_secrets_stay_out_of_namespaces(&self) -> Result<()> {
        self.cluster.secrets("shop").create("payroll", json!({"stringData": {"password": "hunter2-hunter2"}})).await?;
        let rule = json!({"group": "", "version": "v1", "resources": ["secrets"], "operations": ["CREATE"]});
        let quoting = json!({"config": {"does": "quote", "admits": [rule]}, "match": {"namespaces": ["shop"]}});
        configure(&self.engine, "judge", quoting)?;
        self.engine.drop_plugin("judge", &judge::module('1'))?;
        let cluster_results = async || {
            let report = self.cluster.objects(CLUSTER_REPORT).get("reeve").await?;
            anyhow::Ok(Vec::from_iter(results(&report).map(line)).join("\n"))
        };
        let is_named =
            async || Ok(cluster_results().await?.starts_with("/ reeve error: can't list and watch Secret: "));
        self.engine.until("the ClusterReport to name the gap", is_named).await?;
        let status = reports::status(&self.engine).await?;
        assert!(
            status["current"] == false && text(&status["problems"][0]).contains("secrets is forbidden"),
            "{status}"
        );

        self.grant_rights().await?;
        let is_listed = async || Ok(cluster_results().await?.starts_with("Secret/payroll judge fail: "));
        self.engine.until("the Secret to be listed", is_listed).await?;
        self.engine.until("every report", async || ensure_current(&self.engine).await.map(drop)).await?;
        let all = json!(reports::of(&self.cluster, "reeve").await?).to_string();
        assert!(!all.contains("hunter2") && !all.contains("aHVudGVy"), "{all}");
        assert!(!json!(self.cluster.objects(REPORT).list().await?).to_string().contains("payroll"));
        Ok(())
    }

    async fn a_looping_policy_is_backed_off_and_then_judges_the_rest(&self) -> Result<()> {
        self.cluster.create_namespace("wild").await?;
        for name in ["a", "b", "c", "d", "e"] {
            self.within("wild", Kind::SERVICE_ACCOUNT).create(name, json!({})).await?;
        }
        let rule = json!({"group": "", "version": "v1", "resources": ["serviceaccounts"], "operations": ["CREATE"]});
        let config = json!({"config": {"does": "spin", "admits": [rule]}, "match": {"namespaces": ["wild"]}});
        configure(&self.engine, "loops", judge::with(config, json!({"limits": {"decisionTime": "20ms"}})))?;
        self.engine.drop_plugin("loops", &judge::module('1'))?;
        self.grant_rights().await?;
        let has_judged_all = async || {
            let lines = Vec::from_iter(self.within("wild", REPORT).list().await?.iter().flat_map(results).map(line));
            ensure!(lines.len() >= 5 && lines.iter().all(|line| line.contains("decisionTime")), "{lines:#?}");
            Ok(())
        };
        self.engine.until("each object to have its own error", has_judged_all).await?;
        fs::remove_file(self.engine.plugin_path("loops"))?;
        self.engine.until("its report to go", async || Ok(self.within("wild", REPORT).list().await?.is_empty())).await
    }

    async fn a_large_report_is_split_and_joined_again(&self) -> Result<()> {
        const LABELS: usize = 50;
        const PODS: usize = 10;
        self.cluster.create_namespace("large").await?;
        let long = |index| (format!("label-{index}"), json!(format!("deny {}", "x".repeat(1000))));
        self.set_checklist("large", Map::from_iter((0..LABELS).map(long)).into()).await?;
        self.within("large", Kind::SERVICE_ACCOUNT).apply("default", json!({})).await?;
        for index in 0..PODS {
            self.within("large", Kind::POD).create(&format!("pod-{index}"), pod(json!({}))).await?;
        }
        let is_split = async || {
            let all = self.within("large", REPORT).list().await?;
            let names = Vec::from_iter(all.iter().map(|report| text(&report["metadata"]["name"])));
            let listed = all.iter().flat_map(results).count();
            ensure!(names == ["reeve", "reeve.2"] && listed == LABELS * PODS, "{names:?} list {listed}");
            Ok(())
        };
        self.engine.until("two parts", is_split).await?;
        self.set_checklist("large", json!({})).await?;
        self.until_listed("large", &[]).await.map(drop)
    }

    async fn a_restart_writes_only_what_someone_else_changed(&mut self) -> Result<()> {
        let until_current =
            async |engine: &Engine| engine.until("every report", async || ensure_current(engine).await.map(drop)).await;
        let versions = async |cluster: &Cluster| {
            let version = |report: Value| {
                (report["metadata"]["namespace"].clone(), report["metadata"]["resourceVersion"].clone())
            };
            anyhow::Ok(Vec::from_iter(reports::of(cluster, "reeve").await?.into_iter().map(version)))
        };
        until_current(&self.engine).await?;
        let expected = contents(&self.cluster, "reeve").await?;
        let is_mended = async |cluster: &Cluster| Ok(contents(cluster, "reeve").await? == expected);
        self.within("shop", REPORT).patch("reeve", json!({"results": [], "summary": {"fail": 0}})).await?;
        self.within("bank", REPORT).delete("reeve").await?;
        self.engine.until("both reports to be mended", async || is_mended(&self.cluster).await).await?;
        until_current(&self.engine).await?;

        self.engine.terminate().await?;
        let before = versions(&self.cluster).await?;
        let labelled = json!({"metadata": {"labels": {"reeve.dev/installation": "reeve"}}});
        self.within("default", REPORT).create("reeve", labelled).await?;
        self.within("default", REPORT).create("another-tools", json!({"scope": {"kind": "Pod"}})).await?;
        let deletes = self.cluster.writes().await?;
        self.engine.start().await?;
        until_current(&self.engine).await?;
        assert_eq!(versions(&self.cluster).await?, before);
        let writes = self.cluster.writes_since(&deletes).await?;
        assert_eq!(writes.with_verb("reports", "APPLY") + writes.to("clusterreports"), 0);
        let others = self.within("default", REPORT).get("another-tools").await?;
        assert_eq!(others["scope"]["kind"], "Pod", "our CRD keeps the fields that other tools write");
        Ok(())
    }

    async fn the_real_crds_take_every_field(&mut self) -> Result<()> {
        let Some(folder) = upstream_data("openreports") else { return Ok(()) };
        let expected = contents(&self.cluster, "reeve").await?;
        self.engine.terminate().await?;
        self.kubectl(&format!("delete crd {}", CRDS.join(" ")), 0).await?;
        self.shell.link("crds", &folder.canonicalize()?)?;
        self.kubectl("create -f crds/", 0).await?;
        self.engine.start().await?;
        self.engine.until("the same reports", async || Ok(contents(&self.cluster, "reeve").await? == expected)).await?;
        for name in CRDS {
            let generation = self.cluster.objects(Kind::CRD).get(name).await?["metadata"]["generation"].as_u64();
            assert_eq!(generation.context("it has no generation")?, 1, "{name} was changed");
        }
        Ok(())
    }
}
