//! Modes and `match` behind a real API server: what it sends to Reeve, and what it shows of the replies.

use std::{cell::Cell, fs};

use anyhow::{Result, ensure};
use reeve_console::client::request_history;
use reeve_engine::{MirroredRequest, PastRequest, Phase};
use reeve_harness::{Cluster, Kind, copier, eventually};
use reeve_local::Options;
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, install_judge},
    judge::{entitled, that, with},
    registration::{MUTATING, VALIDATING, until_status},
};

const AUDIT_POLICY: &str = r#"{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "namespaces": ["team-a"]}]}"#;
const AUDIT_LOG: &str = "audit.log";

struct Scoped {
    replica: Fixture,
    cluster: Cluster,
}

/// The creation of a ConfigMap.
#[derive(Clone, Copy, Debug)]
struct Write {
    namespace: &'static str,
    user: &'static str,
    group: &'static str,
    tier: &'static str,
}

const USUAL: Write = Write { namespace: "team-a", user: "ann", group: "staff", tier: "web" };

#[derive(Debug)]
struct Reply {
    code: u16,
    warnings: Vec<String>,
    body: Value,
}

impl Reply {
    fn says(&self, words: &str) -> bool {
        self.body["message"].as_str().is_some_and(|message| message.contains(words))
    }
}

fn scoped(config: Value, mode: &str, scope: Value) -> Value {
    with(config, json!({"mode": mode, "match": scope, "config": {"admits": [{"resources": ["configmaps"]}]}}))
}

fn in_prod() -> Value {
    json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}})
}

impl Scoped {
    async fn start() -> Self {
        let mut replica = Fixture::new(&[], &["--manage-webhooks"]);
        replica.engine.write("audit-policy.json", AUDIT_POLICY).unwrap();
        let flag = |name, file| format!("--{name}={}", replica.engine.directory().join(file).display());
        let api_server_flags = vec![flag("audit-policy-file", "audit-policy.json"), flag("audit-log-path", AUDIT_LOG)];
        let cluster = Cluster::start_with(Options { controller_manager: false, api_server_flags }).await.unwrap();
        for name in ["team-a", "team-legacy", "team-a-test", "shop"] {
            let labelled = json!({"metadata": {"labels": {"env": "prod"}}});
            cluster.objects(Kind::NAMESPACE).create(name, labelled).await.unwrap();
        }
        cluster.create_namespace("team-dev").await.unwrap();
        replica.engine.connect_to(&cluster);
        replica.start().await;
        Self { replica, cluster }
    }

    fn install(&self, name: &str, config: Value) {
        install_judge(&self.replica.engine, name, &config);
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.replica.engine.plugin_path(name)).unwrap();
    }

    async fn try_send(&self, Write { namespace, user, group, tier }: Write) -> Result<Reply> {
        let object = json!({"metadata": {"name": "web", "labels": {"tier": tier}}, "data": {"text": "a\nb"}});
        let request = http::Request::post(format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All"))
            .header("impersonate-user", user)
            .header("impersonate-group", group)
            .header("impersonate-group", "system:masters")
            .body(object.to_string().into_bytes().into())?;
        let (head, body) = self.cluster.client().send(request).await?.into_parts();
        let warnings = head.headers.get_all("warning").iter().map(|it| String::from_utf8_lossy(it.as_bytes()).into());
        let body = serde_json::from_slice(&body.collect_bytes().await?)?;
        Ok(Reply { code: head.status.as_u16(), warnings: warnings.collect(), body })
    }

    async fn send(&self, write: Write) -> Reply {
        self.try_send(write).await.unwrap()
    }

    async fn until(&self, write: Write, holds: impl Fn(&Reply) -> bool) -> Reply {
        let attempt = async || {
            let reply = self.try_send(write).await?;
            ensure!(holds(&reply), "{write:?} got {reply:?}");
            Ok(Some(reply))
        };
        self.replica.engine.until("a reply", attempt).await.unwrap()
    }

    /// Sends one write, and returns how often the history of requests has it in this phase.
    async fn times_kept(&self, write: Write, phase: Phase) -> u64 {
        self.send(write).await;
        let history = request_history(&self.replica.engine.directory().join(".reeve")).await.unwrap();
        let is_it = |past: &&PastRequest| matches!(&past.request, MirroredRequest::Review(its, review, _) if *its == phase && review.subject.user == write.user);
        history.requests.iter().filter(is_it).map(|past| past.count).sum()
    }

    /// While Reeve is down, a write fails exactly if the API server sends it to a webhook that fails closed.
    async fn sends_only_what_an_enforced_match_includes(&mut self) {
        let scope = json!({
            "namespaces": ["team-*"],
            "excludeNamespaces": ["team-legacy", "*-test"],
            "objectSelector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["test"]}]},
            "excludeUsers": ["ci:*", "*@ops.example", r#"o"brien"#],
            "excludeGroups": ["admins"],
        });
        self.install("enforced", scoped(that("deny"), "enforce", with(scope, in_prod())));
        self.install("warning", scoped(that("deny"), "warn", json!({})));
        let inside = [USUAL, Write { user: "ann@opsXexample", ..USUAL }, Write { group: "admins-2", ..USUAL }];
        let outside = [
            Write { namespace: "shop", ..USUAL },
            Write { namespace: "team-legacy", ..USUAL },
            Write { namespace: "team-a-test", ..USUAL },
            Write { namespace: "team-dev", ..USUAL },
            Write { tier: "test", ..USUAL },
            Write { user: "ci:runner", ..USUAL },
            Write { user: "ann@ops.example", ..USUAL },
            Write { user: r#"o"brien"#, ..USUAL },
            Write { group: "admins", ..USUAL },
        ];
        let is_warned = |reply: &Reply| reply.warnings == [r#"299 - "warning would refuse this: as ordered""#];
        // Each webhook asks only its own plugins.
        self.until(USUAL, |reply| reply.says("webhook \"validate-") && reply.says("enforced: as ordered")).await;
        self.until(outside[0], |reply| reply.code == 201 && is_warned(reply)).await;
        for write in outside {
            let reply = self.send(write).await;
            assert!(reply.code == 201 && is_warned(&reply), "{write:?}: {reply:?}");
        }

        assert_eq!(self.times_kept(Write { user: "through-both", ..USUAL }, Phase::Validate).await, 1);

        let before = self.cluster.objects(VALIDATING).get("reeve").await.unwrap();
        self.replica.engine.kill();
        for write in inside {
            let reply = self.send(write).await;
            assert!(reply.says("failed calling webhook"), "{write:?}: {reply:?}");
        }
        for write in outside {
            assert_eq!(self.send(write).await.code, 201, "{write:?}");
        }
        self.replica.start().await;
        until_status(&self.replica.engine, "Validating", "synced", r#""warnings":[]"#).await;
        assert_eq!(self.cluster.objects(VALIDATING).get("reeve").await.unwrap(), before);
        self.remove("warning");
    }

    /// The API server may hear of a label before Reeve does, and a label that comes off must not be a way out.
    async fn follows_the_labels_of_namespaces(&self) {
        let namespaces = self.cluster.objects(Kind::NAMESPACE);
        let label = async |name, key: &str, value: Value| {
            namespaces.patch(name, json!({"metadata": {"labels": {key: value}}})).await
        };
        let unless_optout = json!({"matchExpressions": [{"key": "opt-out", "operator": "DoesNotExist"}]});
        self.install("enforced", scoped(that("deny"), "enforce", json!({"namespaceSelector": unless_optout})));
        let in_dev = Write { namespace: "team-dev", ..USUAL };
        self.until(in_dev, |reply| reply.says("as ordered")).await;
        label("team-dev", "opt-out", json!("yes")).await.unwrap();
        self.until(in_dev, |reply| reply.code == 201).await;
        // Reeve must not keep its own exclusion as if someone else had added it.
        self.install("enforced", scoped(that("deny"), "enforce", json!({})));
        self.until(in_dev, |reply| reply.says("as ordered")).await;

        let of_namespaces = json!({"config": {"admits": [{"resources": ["namespaces"]}]}});
        self.install("enforced", with(scoped(that("deny"), "enforce", in_prod()), of_namespaces));
        let is_refused =
            |outcome: Result<Value>| outcome.is_err_and(|error| format!("{error:#}").contains("as ordered"));
        eventually("a refusal", async || Ok(is_refused(label("shop", "env", json!("prod")).await))).await.unwrap();
        assert!(is_refused(label("shop", "env", json!(null)).await));
        label("team-dev", "env", json!("dev")).await.unwrap();
    }

    /// A mode and a `match` that are edited together take effect together.
    async fn leaves_no_gap_when_the_mode_and_the_match_change(&self) {
        let (warning, enforcing) =
            (scoped(that("deny"), "warn", json!({})), scoped(that("deny"), "enforce", in_prod()));
        self.install("enforced", warning.clone());
        self.until(USUAL, |reply| !reply.warnings.is_empty()).await;
        let is_done = Cell::new(false);
        let traffic = async {
            while !is_done.get() {
                let reply = self.send(USUAL).await;
                assert!(reply.says("as ordered") || (reply.code == 201 && !reply.warnings.is_empty()), "{reply:?}");
                let reply = self.send(Write { namespace: "team-dev", ..USUAL }).await;
                assert_eq!(reply.code, 201, "{reply:?}");
            }
        };
        let edits = async {
            for _ in 0..2 {
                self.install("enforced", enforcing.clone());
                self.until(USUAL, |reply| reply.says("webhook \"validate-")).await;
                self.install("enforced", warning.clone());
                self.until(Write { namespace: "team-dev", ..USUAL }, |reply| !reply.warnings.is_empty()).await;
            }
            is_done.set(true);
        };
        tokio::join!(traffic, edits);
    }

    async fn shows_codes_warnings_and_annotations(&self) {
        let results = json!([
            {"policy": "quota", "outcome": "fail", "message": "too much", "code": 422, "auditAnnotations": {"used": "7"}},
            {"policy": "trial", "outcome": "fail", "action": "audit", "message": "untidy"},
        ]);
        self.install(
            "enforced",
            scoped(with(that("warn"), json!({"config": {"results": results}})), "enforce", json!({})),
        );
        let reply =
            self.until(USUAL, |reply| reply.says("\"validate.reeve.dev\"") && reply.says("quota: too much")).await;
        assert_eq!((reply.code, &reply.body["reason"]), (422, &json!("Invalid")));
        assert_eq!(reply.warnings, [r#"299 - "enforced: a b""#]);
        let is_logged = async || {
            let log = fs::read_to_string(self.replica.engine.directory().join(AUDIT_LOG))?;
            let annotations =
                serde_json::from_str::<Value>(log.lines().last().unwrap_or_default())?["annotations"].take();
            let violations = annotations["validate.reeve.dev/violations"].as_str().unwrap_or_default();
            ensure!(annotations["validate.reeve.dev/enforced.quota.used"] == "7", "{annotations}");
            ensure!(violations.contains(r#""policy":"trial""#), "{annotations}");
            Ok(())
        };
        eventually("the audit log", is_logged).await.unwrap();

        self.install("enforced", scoped(that("extra"), "enforce", json!({})));
        let warning = self.until(USUAL, |reply| reply.code == 201).await.warnings.remove(0);
        let warning: String = serde_json::from_str(warning.trim_start_matches("299 - ")).unwrap();
        let extra: Value = serde_json::from_str(warning.trim_start_matches("enforced: ")).unwrap();
        let kind = json!({"group": "", "version": "v1", "kind": "ConfigMap"});
        let resource = json!({"group": "", "version": "v1", "resource": "configmaps"});
        let fields =
            ["kind", "requestKind", "resource", "requestResource", "phase", "dryRun"].map(|field| &extra[field]);
        assert_eq!(json!(fields), json!([kind, kind, resource, resource, "validate", true]));
        assert!(extra["requestUid"].is_string() && extra["options"]["kind"] == "CreateOptions", "{extra}");
        self.remove("enforced");
    }

    async fn writes_nothing_until_it_is_enforced(&self) {
        let engine = &self.replica.engine;
        let mut etcd = self.cluster.etcd().await.unwrap();
        etcd.put("/in/a", "1", None).await.unwrap();
        engine.write("plugins/copies.yaml", format!("mode: warn\n{}", copier::config("copies"))).unwrap();
        engine.drop_plugin("copies", &copier::module('1')).unwrap();
        engine.write("plugins/replication.yaml", "module: builtin:secret-replication\nmode: audit").unwrap();
        let is_planned = |line: &str| line.contains("would ") && line.contains("/copies/a");
        engine.until("a planned write", async || Ok(engine.log().lines().any(is_planned))).await.unwrap();
        engine.until("a load", async || Ok(engine.plugin_status("replication").await?.digest)).await.unwrap();
        assert_eq!(etcd.get("/copies/a", None).await.unwrap().count(), 0);
        assert!(self.cluster.cluster_secrets().list().await.is_err());

        engine.edit_config("copies", "mode: warn", "mode: enforce").unwrap();
        engine.edit_config("replication", "mode: audit", "mode: enforce").unwrap();
        engine.until("a copy", async || Ok(etcd.get("/copies/a", None).await?.count() == 1)).await.unwrap();
        self.cluster.wait_for_kind(Kind::CLUSTER_SECRET).await.unwrap();
    }

    async fn mutates_in_order_within_each_match_and_again_after_a_later_webhook(&mut self) {
        let signing = |mark, mode, scope| {
            scoped(
                entitled(with(that("sign"), json!({"config": {"mark": mark}})), "ConfigMap", &["mutate"]),
                mode,
                scope,
            )
        };
        self.install("m1", signing("1", "enforce", in_prod()));
        self.install("m2", signing("2", "enforce", json!({"namespaces": ["team-*"]})));
        self.install("m3", signing("3", "warn", json!({})));
        let batch = json!({"objectSelector": {"matchLabels": {"tier": "batch"}}, "namespaces": ["default"]});
        self.install("m5", with(signing("5", "enforce", batch), json!({"onError": "ignore"})));
        let (unmatched, lenient) =
            (Write { namespace: "default", ..USUAL }, Write { namespace: "default", tier: "batch", ..USUAL });
        self.until(lenient, |reply| reply.body["data"]["text"] == "a\nb5").await;
        for (namespace, marks) in [("team-a", "12"), ("team-dev", "2"), ("shop", "1"), ("default", "")] {
            self.until_signed(namespace, marks).await;
        }

        // Though they mutate the same resource, a write fails only where one of them asks for that.
        until_status(&self.replica.engine, "Mutating", "synced", r#""warnings":[]"#).await;
        self.replica.engine.kill();
        for namespace in ["team-dev", "shop"] {
            self.until(Write { namespace, ..USUAL }, |reply| reply.says("failed calling webhook \"mutate-")).await;
        }
        for write in [unmatched, lenient] {
            assert_eq!(self.send(write).await.code, 201, "{write:?}");
        }
        self.replica.start().await;
        self.until_signed("team-dev", "2").await;

        // Reeve stands in for the later webhook too, so it signs once for that, and once before and after.
        self.add_a_later_webhook().await;
        self.until_signed("team-dev", "222").await;

        self.cluster.objects(MUTATING).delete("zz-later").await.unwrap();
        let once = json!({"config": {"admits": [{"resources": ["configmaps"], "once": true}]}});
        self.install("m4", with(signing("4", "enforce", json!({})), once));
        let is_apart =
            async || Ok(self.cluster.objects(MUTATING).get("reeve").await?["webhooks"][0]["name"] == "once.reeve.dev");
        eventually("a webhook for the rule", is_apart).await.unwrap();
        self.add_a_later_webhook().await;
        self.until_signed("team-dev", "4222").await;
        let write = Write { namespace: "team-dev", user: "four-times", ..USUAL };
        assert_eq!(self.times_kept(write, Phase::Mutate).await, 1);
    }

    async fn until_signed(&self, namespace: &'static str, marks: &str) {
        self.until(Write { namespace, ..USUAL }, |reply| reply.body["data"]["text"] == format!("a\nb{marks}")).await;
    }

    /// A copy of those that may be called again.
    async fn add_a_later_webhook(&self) {
        let own = self.cluster.objects(MUTATING).get("reeve").await.unwrap();
        let repeatable = own["webhooks"].as_array().unwrap().iter().filter(|it| it["reinvocationPolicy"] == "IfNeeded");
        let later = Vec::from_iter(repeatable.map(|it| with(it.clone(), json!({"reinvocationPolicy": "Never"}))));
        self.cluster.objects(MUTATING).create("zz-later", json!({"webhooks": later})).await.unwrap();
    }
}

#[tokio::test]
async fn modes_and_matches_reach_the_api_server() {
    let mut scoped = Scoped::start().await;
    scoped.sends_only_what_an_enforced_match_includes().await;
    scoped.follows_the_labels_of_namespaces().await;
    scoped.leaves_no_gap_when_the_mode_and_the_match_change().await;
    scoped.shows_codes_warnings_and_annotations().await;
    scoped.writes_nothing_until_it_is_enforced().await;
    scoped.mutates_in_order_within_each_match_and_again_after_a_later_webhook().await;
}
