//! One story through every view, with plugins that see a Secret's value and repeat it wherever they can.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use reeve_harness::{Cluster, Engine, Ui, Webhook, copier, judge, secret};
use serde_json::{Value, json};

use super::{list, paste, with};
use crate::{binary, printed::assert_says};

const PASSWORD: &str = "hunter22-of-the-page";
const USER: &str = "<b>ann</b>";

struct Fixture {
    ui: Ui,
    webhook: Webhook,
    engine: Engine,
    cluster: Cluster,
}

#[tokio::test]
async fn each_view_tells_what_the_engine_does_and_none_has_a_secret_value() -> Result<()> {
    let mut fixture = Fixture::start().await?;
    fixture.violations().await?;
    fixture.decisions().await?;
    fixture.why().await?;
    fixture.overview().await?;
    fixture.trying_a_policy().await?;
    fixture.trying_a_reconciler().await?;
    fixture.holding_deletions().await?;
    fixture.restarting().await
}

/// `judge` sees Secrets, refuses or allows as it is told, and also reports a rule of the policy `owners`.
fn judging(does: &str, action: &str) -> String {
    let results =
        json!([{"policy": "owners", "rule": "team", "outcome": "fail", "action": action, "message": "no team"}]);
    let config = judge::entitled(judge::that(does), "Secret", &["reveal"]);
    judge::with(config, json!({"config": {"results": results}})).to_string()
}

/// `copier` copies each password in `shop` to etcd, where no field is secret.
fn copying(to: &str) -> String {
    let settings = ", source: kubernetes, kind: Secret, field: /data/password, secret: true";
    let config = copier::config_for("out", settings, "kinds: [Secret], verbs: [read, reveal], namespaces: [shop]");
    config.replace("to: /out/", &format!("to: {to}")) + "guard: {count: 0}\n"
}

fn db() -> Value {
    json!({"metadata": {"namespace": "shop", "name": "db"}, "data": {"password": secret::encode(PASSWORD)}})
}

impl Fixture {
    async fn start() -> Result<Self> {
        let (cluster, mut engine) = (Cluster::start_bare().await?, binary::bare_engine());
        cluster.create_namespace("shop").await?;
        cluster.secrets("shop").create("db", db()).await?;
        engine.connect_to(&cluster);
        engine.flags = vec!["--reports".into()];
        let address = Webhook::enable(&mut engine)?;
        engine.write("plugins/judge.yaml", judging("quote", "deny"))?;
        engine.drop_plugin("judge", &judge::module('1'))?;
        engine.write("plugins/copier.yaml", copying("/out/"))?;
        engine.drop_plugin("copier", &copier::module('1'))?;
        for (name, days) in [("later", 30), ("soon", 2)] {
            let end =
                humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_hours(24 * days)).to_string();
            let spec = json!({"policies": ["judge"], "match": {"namespaces": [name]}, "notAfter": end});
            let exemption =
                json!({"apiVersion": "reeve.dev/v1", "kind": "Exemption", "metadata": {"name": name}, "spec": spec});
            engine.write(format!("policies/{name}.yaml"), exemption.to_string())?;
        }
        // It is there before the engine, and finds it.
        let ui = Ui::start(&engine, &[]).await?;
        engine.start().await?;
        Ok(Self { ui, webhook: Webhook::of(&engine, &address)?, engine, cluster })
    }

    /// Waits until a view is so. No answer on the way may hold the password.
    async fn until(&self, view: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let holds = |shown: &Value| {
            let text = shown.to_string();
            assert!(!text.contains(PASSWORD) && !text.contains(&secret::encode(PASSWORD)), "{view} is {text}");
            holds(shown)
        };
        self.ui.until(view, what, holds).await.map_err(|error| self.engine.explain(error))
    }

    async fn create_the_secret(&self) -> Result<()> {
        self.create("Secret", "secrets", db()).await
    }

    async fn create(&self, kind: &str, resource: &str, object: Value) -> Result<()> {
        let request = json!({
            "uid": "1", "operation": "CREATE", "namespace": "shop", "name": "db", "userInfo": {"username": USER},
            "kind": {"group": "", "version": "v1", "kind": kind}, "object": object,
            "resource": {"group": "", "version": "v1", "resource": resource},
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        self.webhook.post("/validate", &review).await.map(drop)
    }

    async fn violations(&self) -> Result<()> {
        let view = "violations?namespace=shop&kind=Secret&q=&limit=";
        let shown = self.until(view, "the audit", |it| it["violations"]["matching"] == 2).await?;
        let row = with(&shown["violations"]["rows"], "policy", "judge/owners");
        let object = json!({"source": "kubernetes", "kind": "Secret", "namespace": "shop", "name": "db"});
        assert_eq!(json!([row["object"], row["rule"], row["result"]]), json!([object, "team", "fail"]));
        assert_says(&row["commands"].to_string(), &["kubectl edit Secret/db --namespace shop --kubeconfig /"]);
        self.until("violations?namespace=shop&q=TEAM+db", "a search", |it| it["violations"]["matching"] == 1).await?;

        let exemptions = list(&shown["exemptions"]).iter().map(|it| [&it["name"], &it["expiring"]]);
        assert_eq!(json!(Vec::from_iter(exemptions)), json!([["soon", true], ["later", false]]));
        let found = paste(&self.engine, &shown["exemptions"][0]["commands"], "Find its file").await?;
        found.says(&["policies/soon.yaml"]).omits("later");
        Ok(())
    }

    async fn decisions(&self) -> Result<()> {
        self.until("decisions", "an empty list", |it| it["rows"] == json!([])).await?;
        self.create_the_secret().await?;
        let first = self.until("decisions?policy=judge/owners", "a refusal", |it| it["matching"] == 1).await?;
        let row = &first["rows"][0];
        let said = ["user", "verb", "kind", "name", "outcome", "rules", "message"].map(|field| &row[field]);
        assert_eq!(json!(said), json!([USER, "CREATE", "Secret", "db", "refused", ["team"], "no team"]));
        paste(&self.engine, &row["commands"], "Ask why").await?.says(&["refused…CREATE Secret/db"]);

        self.create_the_secret().await?;
        let has_repeats = |it: &Value| list(&it["rows"]).iter().all(|row| row["count"] == 2);
        let again = self.until("decisions", "the repeats", has_repeats).await?;
        assert_eq!((&with(&again["rows"], "policy", "judge/owners")["id"], &again["total"]), (&row["id"], &json!(2)));
        assert_says(&with(&again["rows"], "policy", "judge")["message"].to_string(), &["password", "***"]);
        Ok(())
    }

    async fn why(&self) -> Result<()> {
        let copy = json!({"source": "etcd", "kind": "Key", "name": "/out/db"});
        self.until("why", "a suggestion", |it| it["suggestions"] == json!([{"plugin": "copier", "object": copy}]))
            .await?;
        let is_written = |it: &Value| it["units"][0]["writes"][0]["isSubject"] == true;
        let shown = self.until("why?source=etcd&kind=Key&name=/out/db", "its unit", is_written).await?;
        let (unit, read) = (&shown["units"][0], &shown["units"][0]["reads"][0]);
        assert_eq!(
            json!([unit["relation"], unit["plugin"], unit["writes"][0]["object"]]),
            json!(["owns", "copier", copy])
        );
        assert_eq!(
            json!([read["object"]["kind"], read["object"]["name"], read["isSubject"]]),
            json!(["Secret", "db", false])
        );
        let stored = self.cluster.etcd().await?.get("/out/db", None).await?;
        assert_eq!(stored.kvs()[0].value_str()?, format!("1:{}", secret::encode(PASSWORD)), "the plugin saw the value");

        let has_both = |it: &Value| it["units"][0]["relation"] == "works-for" && list(&it["decisions"]).len() == 2;
        self.until("why?kind=secrets&name=db&namespace=shop", "the Secret's unit and refusals", has_both).await?;
        self.until("why?kind=nonsense&name=a", "a hint", |it| it["problem"]["kind"] == "not-found").await.map(drop)
    }

    async fn overview(&self) -> Result<()> {
        let is_plotted = |it: &Value| {
            let series = &with(&it["plugins"], "name", "judge")["series"];
            list(&series["rate"]).iter().zip(list(&series["p99Ms"])).any(|(rate, p99)| *rate != 0.0 && p99.is_f64())
        };
        let shown = self.until("overview", "a point in the plots", |it| is_plotted(it) && it["health"] == "ok").await?;
        let judge = with(&shown["plugins"], "name", "judge");
        assert_eq!(json!([judge["mode"], judge["version"], judge["verdicts"]["refused"]]), json!(["enforce", "1", 4]));
        assert_eq!(judge["replicas"], json!({"serving": 1, "total": 1}));
        assert_eq!(shown["attention"][0]["title"], "The exemption soon is about to expire");

        // Its error quotes the Secret.
        self.engine.write("plugins/judge.candidate.yaml", judging("fail", "deny"))?;
        self.until("changes", "the candidate", |it| it["plugins"][0]["shadow"].is_object()).await?;
        self.create_the_secret().await?;
        let has_failed = |it: &Value| {
            let failures = list(&with(&it["plugins"], "name", "judge.candidate")["series"]["failures"]);
            failures.iter().any(|rate| *rate != 0.0)
        };
        self.until("overview", "a failure in the plots", has_failed).await?;
        let has_differed = |it: &Value| it["plugins"][0]["shadow"]["verdicts"][0]["shadow"]["verdict"] == "failed";
        self.until("changes", "the failure", has_differed).await.map(drop)
    }

    async fn trying_a_policy(&self) -> Result<()> {
        self.create("ConfigMap", "configmaps", json!({"metadata": {"namespace": "shop", "name": "db"}})).await?;
        self.engine.write("plugins/judge.candidate.yaml", judging("abstain", "audit"))?;
        let is_new = |it: &Value| it["plugins"][0]["shadow"]["compared"] == 0;
        self.until("changes", "the next candidate", is_new).await?;
        self.create_the_secret().await?;
        let has_differed = |it: &Value| it["plugins"][0]["shadow"]["verdicts"][0]["shadow"]["verdict"] == "allow";
        let shown = self.until("changes", "a difference", has_differed).await?;
        let plugin = &shown["plugins"][0];
        assert_eq!(
            json!([plugin["serving"]["label"], plugin["candidate"]["label"]]),
            json!(["judge", "judge.candidate"])
        );
        assert_says(&plugin["shadow"]["verdicts"][0].to_string(), &[USER, "deny", "password", "***"]);

        assert_eq!(plugin["canBacktest"], true);
        let first = self.until("backtest?plugin=judge", "the start", |it| it["running"].is_boolean()).await?;
        assert_eq!(json!([first["running"], first["result"]]), json!([true, null]));
        let tested = self.until("backtest?plugin=judge", "the backtest", |it| it["running"] == false).await?;
        let group = with(&tested["result"]["groups"], "policy", "judge");
        let said = ["namespace", "user", "before", "count"].map(|field| &group[field]);
        assert_eq!(json!(said), json!(["shop", USER, "deny", 1]), "{tested}");
        // The history holds a stand-in for the password, and this plugin would have seen the real one.
        assert_eq!(tested["result"]["unjudged"][0]["count"], 4, "{tested}");
        assert_eq!(self.ui.view("backtest?plugin=judge").await?, tested);
        // A candidate runs in shadow whatever its mode, but its backtest is of that mode.
        let mut last = tested["finishedAt"].clone();
        for mode in ["warn", "enforce"] {
            let config = judge::with(serde_json::from_str(&judging("abstain", "audit"))?, json!({"mode": mode}));
            self.engine.write("plugins/judge.candidate.yaml", config.to_string())?;
            let is_new = |it: &Value| it["finishedAt"].is_string() && it["finishedAt"] != last;
            last = self.until("backtest?plugin=judge", "a backtest of that mode", is_new).await?["finishedAt"].take();
        }
        assert_eq!(self.ui.view("backtest?plugin=judge&again=1").await?["running"], true);
        assert_eq!(self.ui.view("backtest?plugin=copier").await?["problem"]["kind"], "not-found");

        paste(&self.engine, &plugin["commands"], "Promote it").await?;
        self.until("changes", "the promotion", |it| it["plugins"][0]["pending"] == false).await?;

        let serves = |number: &'static str| {
            move |it: &Value| it["revisions"][0]["revision"] == number && it["revisions"][0]["serving"] == true
        };
        let revisions = self.until("history?plugin=judge", "the new revision", serves("2")).await?["revisions"].take();
        assert_eq!(json!([revisions[0]["note"], revisions[0]["commands"]]), json!(["Changed: config", []]));
        paste(&self.engine, &revisions[1]["commands"], "Roll back").await?.says(&["back to revision 1"]);
        let after = self.until("history?plugin=judge", "the rollback", serves("3")).await?;
        assert_eq!(after["revisions"][0]["configHash"], revisions[1]["configHash"]);
        Ok(())
    }

    async fn trying_a_reconciler(&self) -> Result<()> {
        self.engine.drop_plugin("copier.candidate", &copier::module('2'))?;
        let has_planned = |it: &Value| it["plugins"][0]["shadow"]["writes"][0]["change"] == "update";
        let shown = self.until("changes", "a planned write", has_planned).await?;
        let write = &shown["plugins"][0]["shadow"]["writes"][0];
        let hidden = json!([{"path": "/value", "before": "\"***\"", "after": "\"***\""}]);
        assert_eq!(json!([write["object"]["name"], write["fields"]]), json!(["/out/db", hidden]));
        Ok(std::fs::remove_file(self.engine.plugin_path("copier.candidate"))?)
    }

    async fn holding_deletions(&self) -> Result<()> {
        self.engine.write("plugins/copier.yaml", copying("/out/new/"))?;
        let shown =
            self.until("changes", "a hold", |it| it["plugins"][0]["held"]["objects"][0]["name"] == "/out/db").await?;
        let is_first = |it: &Value| it["attention"].to_string().contains("copier would delete 1 of its");
        assert_eq!(self.until("overview", "the hold", is_first).await?["health"], "warning");
        let commands = &shown["plugins"][0]["held"]["commands"];
        paste(&self.engine, commands, "Let them be deleted").await?.says(&["Released 1 deletions"]);
        self.until("changes", "the release", |it| it["plugins"][0]["pending"] == false).await.map(drop)
    }

    async fn restarting(&mut self) -> Result<()> {
        self.engine.kill();
        for view in ["overview", "violations", "decisions", "changes", "why"] {
            self.until(view, "the loss", |it| it["problem"]["kind"] == "disconnected").await?;
        }
        self.engine.flags.retain(|flag| flag != "--reports");
        self.engine.start().await?;
        let is_off = |it: &Value| it["violations"]["problem"]["kind"] == "off" && list(&it["exemptions"]).len() == 2;
        let shown = self.until("violations", "the engine without reports", is_off).await?;
        assert_says(&shown["violations"].to_string(), &["--reports", "reeve audit --plugins /"]);
        Ok(())
    }
}
