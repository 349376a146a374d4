//! Each view with something to show, where tenants have put markup into every name and message that they can.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reeve_harness::{Cluster, Engine, Kind, Webhook, copier, judge, reports};
use serde_json::{Value, json};

use super::fixture::{Page, VIEWS, card};
use crate::binary;

const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles");
const EXEMPTION: Kind = Kind::new("reeve.dev/v1", "Exemption", "exemptions");

// If one of these were parsed, there would be an element with the class `parsed`.
const NAME: &str = "<img class=parsed src=x onerror=alert(1)>";
const USER: &str = "<b class=parsed>mallory";
const POLICY: &str = "<i class=parsed>owners";
const RULE: &str = "\"><svg class=parsed onload=alert(2)>";
const MESSAGE: &str = "<script class=parsed>alert(3)</script> &amp; it has no owner";
const VALUE: &str = "<a class=parsed href=javascript:alert(4)>";

const KEYS: [&str; 3] = [NAME, "b", "c"];
const ROW: &str = "tr.row";
const OPEN_ROW: &str = "tbody.open";

struct Story {
    page: Page,
    engine: Engine,
    cluster: Cluster,
    webhook: Webhook,
}

#[tokio::test]
async fn each_view_shows_a_real_engine_and_markup_stays_text() -> Result<()> {
    let story = Story::start().await?;
    let chapters = async {
        story.violations().await?;
        story.decisions().await?;
        story.a_refresh_keeps_the_focus_and_the_selection().await?;
        story.why().await?;
        story.a_candidate_policy().await?;
        story.planned_writes_and_held_deletions().await?;
        story.overview().await?;
        story.keyboard().await?;
        story.narrow_and_dark().await?;
        story.ten_thousand_violations().await?;
        story.page.ensure_quiet(&[]).await?;
        story.the_browser_refuses_markup().await
    };
    chapters.await.map_err(|error| story.engine.explain(error))
}

/// The config of a `judge` that reports these results on a resource in some namespaces.
fn judging(group: &str, resource: &str, namespaces: &str, results: Value) -> Value {
    let admits = json!([{"group": group, "resources": [resource], "operations": ["CREATE"]}]);
    let config = json!({"admits": admits, "results": results});
    judge::with(judge::obedient(), json!({"match": {"namespaces": [namespaces]}, "config": config}))
}

fn gate(results: Value) -> String {
    judging("rbac.authorization.k8s.io", "roles", "shop", results).to_string()
}

fn failure(policy: &str, rule: &str, message: &str) -> Value {
    json!({"policy": policy, "rule": rule, "outcome": "fail", "action": "deny", "message": message, "severity": "high"})
}

impl Story {
    async fn start() -> Result<Self> {
        let (cluster, mut engine) = (Cluster::start_bare().await?, binary::bare_engine());
        cluster.create_namespace("shop").await?;
        for name in [NAME, "plain", "old"] {
            cluster.objects(ROLE).within("shop").create(name, json!({})).await?;
        }
        for key in KEYS {
            cluster.etcd().await?.put(format!("/in/{key}"), VALUE, None).await?;
        }
        engine.connect_to(&cluster);
        let address = Webhook::enable(&mut engine)?;
        engine.flags.push("--reports".into());
        engine.write("plugins/gate.yaml", gate(json!([failure(POLICY, RULE, MESSAGE)])))?;
        engine.drop_plugin("gate", &judge::module('1'))?;
        engine.write("plugins/copier.yaml", copier::config("copier"))?;
        engine.drop_plugin("copier", &copier::module('1'))?;
        engine.start().await?;

        let page = Page::of(&engine).await?;
        page.browser.open(&page.ui.url).await?;
        page.until_view("overview").await?;
        Ok(Self { webhook: Webhook::of(&engine, &address)?, page, engine, cluster })
    }

    /// Asks, as the API server would, whether a user may create a Role. The gate refuses each one.
    async fn ask(&self, user: &str, name: &str) -> Result<()> {
        let group = "rbac.authorization.k8s.io";
        let metadata = json!({"name": name, "namespace": "shop"});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
            "kind": {"group": group, "version": "v1", "kind": "Role"},
            "resource": {"group": group, "version": "v1", "resource": "roles"},
            "namespace": "shop",
            "name": name,
            "operation": "CREATE",
            "userInfo": {"username": user},
            "object": {"apiVersion": format!("{group}/v1"), "kind": "Role", "metadata": metadata},
        }});
        let reply = self.webhook.post("/validate", &review).await?;
        ensure!(reply["response"]["allowed"] == false, "{reply}");
        Ok(())
    }

    /// Waits until an element shows all of these, and checks that none was taken for markup.
    async fn see(&self, selector: &str, parts: &[&str]) -> Result<()> {
        self.page.browser.until_shown(selector, parts).await?;
        ensure!(self.page.browser.texts(".parsed").await?.is_empty(), "markup was parsed beside {parts:?}");
        Ok(())
    }

    async fn until_rows(&self, table: &str, count: usize) -> Result<()> {
        self.page.browser.until(&format!("document.querySelectorAll('table.{table} {ROW}').length === {count}")).await
    }

    async fn violations(&self) -> Result<()> {
        let Page { browser, .. } = &self.page;
        let soon = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_hours(73)).to_string();
        let scope = json!({"namespaces": ["shop"], "names": ["old"]});
        let spec = json!({"policies": ["gate"], "match": scope, "notAfter": soon});
        self.cluster.wait_for_kind(EXEMPTION).await?;
        self.cluster.objects(EXEMPTION).create("legacy", json!({"spec": spec})).await?;

        browser.click("nav a", "Violations").await?;
        self.see(".notice", &["The exemption legacy expires in 3 days", "1 object relies on it", "kubectl"]).await?;
        self.see(ROW, &["old", "exempt"]).await?;
        self.see(&card("By namespace"), &["shop", "3"]).await?;
        self.see(&card("By policy"), &[POLICY, "3"]).await?;
        self.engine.until("the audit to end", async || reports::ensure_current(&self.engine).await.map(drop)).await?;
        self.page.browser.until("!document.body.innerText.includes('under way')").await?;

        browser.click("input[type=search]", "").await?;
        browser.type_text("<IMG").await?;
        self.until_rows("violations", 1).await?;
        browser.click(ROW, NAME).await?;
        self.see(OPEN_ROW, &[NAME, POLICY, RULE, MESSAGE, "high"]).await?;

        // The address alone brings back the search and the open row.
        browser.reload().await?;
        self.see(OPEN_ROW, &[NAME, MESSAGE]).await?;
        self.until_rows("violations", 1).await?;
        browser.until("document.querySelector('input').value === '<IMG' && !location.href.includes('token')").await?;

        browser.click("tbody.open button.copy", "Copy").await?;
        let clipboard = async || Ok(Some(browser.clipboard().await?).filter(|text| !text.is_empty()));
        let copied = self.engine.until("the command to be copied", clipboard).await?;
        ensure!(copied.starts_with("kubectl edit") && copied.contains(&format!("{NAME}'")), "{copied}");
        ensure!(browser.texts("tbody.open .command code").await? == [copied]);

        self.page.go("violations?q=nothing-has-this").await?;
        self.see(".empty", &["Nothing matches", "3 violations"]).await?;
        browser.click("a", "Clear the filters").await?;
        self.until_rows("violations", 3).await
    }

    async fn decisions(&self) -> Result<()> {
        self.page.go("decisions").await?;
        self.see(".empty", &["Nothing has been refused"]).await?;
        self.ask(USER, NAME).await?;
        self.page.browser.click(ROW, NAME).await?;
        self.see("tbody.open section", &["Who asked", USER]).await?;
        self.see("tbody.open section", &["For what", "CREATE", "Role", "shop", NAME]).await?;
        self.see("tbody.open section", &["Which rule answered", POLICY, RULE, "enforce"]).await?;
        self.see(OPEN_ROW, &["refused", MESSAGE]).await
    }

    /// A row arrives above the open one, and then a repeat moves the open one back to the top.
    async fn a_refresh_keeps_the_focus_and_the_selection(&self) -> Result<()> {
        let Page { browser, .. } = &self.page;
        browser.evaluate("getSelection().selectAllChildren(document.querySelector('blockquote'))").await?;
        self.ask("ann", "second").await?;
        self.see("tbody:first-of-type", &["second", "ann"]).await?;
        self.ask(USER, NAME).await?;
        self.see("tbody.open:first-of-type", &["×2"]).await?;
        self.page.until_focus("tbody.open .opener").await?;
        let selected = browser.evaluate("getSelection().toString()").await?;
        ensure!(selected.as_str().is_some_and(|text| text.contains(MESSAGE)), "the selection is {selected}");
        Ok(())
    }

    async fn why(&self) -> Result<()> {
        let Page { browser, .. } = &self.page;
        browser.click("tbody.open a", "More about this object").await?;
        self.see(&card("Recent refusals and warnings"), &[NAME, USER]).await?;

        self.page.go("why").await?;
        self.see("li", &[&format!("/copier/{NAME}")]).await?;
        browser.press(&["/"]).await?;
        browser.type_text("key").await?;
        browser.press(&["Tab", "Tab"]).await?;
        browser.type_text(&format!("/copier/{NAME}")).await?;
        browser.press(&["Enter"]).await?;
        self.see("h2", &[NAME, "is owned by copier"]).await?;
        self.see(".reads .box", &[&format!("/in/{NAME}")]).await?;
        self.see(".unit", &["copier", NAME]).await?;
        self.see(".writes .box[aria-current]", &[&format!("/copier/{NAME}"), "apply"]).await?;

        browser.click(".reads a", "/in/").await?;
        self.see(".reads .box[aria-current]", &[&format!("/in/{NAME}")]).await?;
        browser.evaluate("history.back()").await?;
        self.see(".writes .box[aria-current]", &[&format!("/copier/{NAME}")]).await
    }

    async fn a_candidate_policy(&self) -> Result<()> {
        let Page { browser, .. } = &self.page;
        self.page.go("changes?plugin=gate").await?;
        self.see(".version", &["No candidate", "gate.candidate.yaml"]).await?;
        self.engine.write("plugins/gate.candidate.yaml", gate(json!([])))?;
        self.see(".version.candidate", &["Candidate", "shadow"]).await?;
        self.see(&card("Versions"), &["Serving", "enforce", "reeve plugin promote gate"]).await?;
        ensure!(browser.texts(".version mark").await?.len() == 1, "only the config differs");

        self.see(&card("Backtest"), &["past requests would change", USER, "ann", "deny", "allow"]).await?;
        self.ask("bob", NAME).await?;
        self.see(&card("Shadow differences"), &["1 of 1 live request", "bob", NAME, "deny", "allow"]).await?;
        browser.click("button", "Run again").await?;
        self.see("table.groups", &["bob"]).await?;
        browser.click("table.groups tr.row", USER).await?;
        self.see(OPEN_ROW, &[NAME, MESSAGE]).await
    }

    async fn planned_writes_and_held_deletions(&self) -> Result<()> {
        let Page { browser, .. } = &self.page;
        browser.click(".tabs a", "copier").await?;
        self.engine.drop_plugin("copier.candidate", &copier::module('2'))?;
        self.see(&card("Planned writes"), &["0 to create, 3 to update, 0 to delete", NAME]).await?;
        self.see(".diff del", &[&format!("1:{VALUE}")]).await?;
        self.see(".diff ins", &[&format!("2:{VALUE}")]).await?;

        self.engine.edit_config("copier", "to: /copier/", "to: /copier/moved-")?;
        self.see(&card("Held deletions"), &["would delete 3", NAME, "reeve plugin release copier --id"]).await?;
        self.until_rows("history", 2).await?;
        browser.press(&["j", "j", "Enter"]).await?;
        self.see(OPEN_ROW, &["reeve plugin rollback copier"]).await
    }

    async fn overview(&self) -> Result<()> {
        let Page { browser, .. } = &self.page;
        self.page.go("overview").await?;
        self.see(".health", &["things need attention", "2 of 2 plugins running"]).await?;
        self.see(".attention li:first-child", &["copier would delete 3", "reeve plugin release"]).await?;
        self.see(ROW, &["gate.candidate", "shadow"]).await?;

        // The judge crashes for this user.
        self.ask("trap", "third").await?;
        self.page.go("overview?open=gate").await?;
        self.see(OPEN_ROW, &["enforce", "1 of 1", "Median latency", "admit"]).await?;
        for plot in ["calls", "latency", "failures"] {
            let line = format!("document.querySelector('{OPEN_ROW} {ROW} .plot.{plot} .line')");
            browser.until(&format!("{line}?.getTotalLength() > 0")).await?;
        }
        Ok(())
    }

    async fn keyboard(&self) -> Result<()> {
        let (page, browser) = (&self.page, &self.page.browser);
        page.go("overview").await?;
        browser.reload().await?;
        page.until_view("overview").await?;
        browser.press(&["Tab"]).await?;
        self.see(":focus", &["Skip to the content"]).await?;
        browser.press(&["Tab", "Tab", "Tab", "Enter"]).await?;
        page.until_view("violations").await?;
        page.until_focus("h1").await?;

        browser.press(&["/"]).await?;
        browser.type_text("shop 3").await?;
        page.until_address("violations?q=shop+3").await?;
        browser.press(&["Escape", "3"]).await?;
        page.until_view("decisions").await?;
        browser.press(&["j", "ArrowDown", "j", "k", "Enter"]).await?;
        page.until_focus("tbody.open:nth-of-type(2) .opener[aria-expanded=true]").await?;
        browser.press(&["Tab", "Escape"]).await?;
        page.until_focus("tbody:nth-of-type(2) .opener[aria-expanded=false]").await?;

        browser.press(&["?"]).await?;
        self.see("dialog[open]", &["Keyboard shortcuts"]).await?;
        browser.press(&["Escape"]).await?;
        page.until_focus(".opener").await?;
        browser.press(&["p"]).await?;
        self.see(".liveness", &["Paused"]).await?;
        browser.press(&["p"]).await?;
        self.see(".liveness", &["Live"]).await
    }

    async fn narrow_and_dark(&self) -> Result<()> {
        let (page, browser) = (&self.page, &self.page.browser);
        let red_of = |property| format!("getComputedStyle(document.querySelector('.card')).{property}.match(/\\d+/)");
        let is_dark = format!("{} < 64 && {} > 192", red_of("backgroundColor"), red_of("color"));
        let is_light = format!("{} > 192 && {} < 64", red_of("backgroundColor"), red_of("color"));
        browser.until(&is_light).await?;
        browser.prefer("dark").await?;
        browser.resize(360, 740).await?;

        let too_wide = "[...document.querySelectorAll('body *:not(thead *, option)')]
            .filter((it) => it.getBoundingClientRect().right > document.documentElement.clientWidth)
            .map((it) => it.outerHTML.slice(0, 80))";
        let more = ["changes?plugin=gate", "overview?open=gate", "why?kind=key&name=/in/b"];
        for address in VIEWS.into_iter().chain(more) {
            page.go(address).await?;
            browser.until(&is_dark).await?;
            assert_eq!(browser.evaluate(too_wide).await?, json!([]), "{address}");
            assert_eq!(browser.unnamed().await?, [Value::Null; 0], "{address}");
        }

        browser.click("button[name=theme]", "").await?;
        browser.reload().await?;
        browser.until(&is_light).await?;
        browser.resize(1280, 900).await
    }

    /// 40 policies fail on each of 250 ConfigMaps.
    async fn ten_thousand_violations(&self) -> Result<()> {
        let (page, browser) = (&self.page, &self.page.browser);
        for team in 0..5 {
            let namespace = format!("team-{team}");
            self.cluster.create_namespace(&namespace).await?;
            let maps = &self.cluster.objects(Kind::CONFIG_MAP).within(&namespace);
            let create = |index| async move { maps.create(&format!("map-{index:02}"), json!({})).await.map(drop) };
            stream::iter(0..50).map(create).buffer_unordered(10).try_collect::<()>().await?;
        }
        let results = Value::from_iter((0..40).map(|index| failure(&format!("rule-{index:02}"), "", "it is wrong")));
        let config = judge::with(judging("", "configmaps", "team-*", results), json!({"mode": "audit"}));
        self.engine.write("plugins/many.yaml", config.to_string())?;
        self.engine.drop_plugin("many", &judge::module('1'))?;

        page.go("violations?kind=ConfigMap").await?;
        self.see(".pager", &["1–50 of 10,000"]).await?;
        // The page stays quick because it holds one page of them.
        self.until_rows("violations", 50).await?;
        browser.until("document.querySelectorAll('*').length < 2000").await?;

        browser.click(".bar", "team-3").await?;
        self.see(".pager", &["1–50 of 2,000"]).await?;
        browser.click("footer button", "Next").await?;
        self.see(".pager", &["51–100 of 2,000"]).await?;
        page.until_address("violations?kind=ConfigMap&namespace=team-3&offset=50").await?;
        browser.press(&["/"]).await?;
        browser.type_text("map-49 rule-39").await?;
        self.until_rows("violations", 1).await?;
        self.see(ROW, &["map-49", "team-3", "many/rule-39"]).await?;

        // The next field is the list of namespaces.
        browser.press(&["Tab", "ArrowDown"]).await?;
        self.see(ROW, &["map-49", "team-4", "many/rule-39"]).await
    }

    /// Even a mistake in the page could parse no markup, and the console would tell of it.
    async fn the_browser_refuses_markup(&self) -> Result<()> {
        let attempt = self.page.browser.evaluate("document.createElement('p').innerHTML = '<b>'").await;
        ensure!(attempt.is_err_and(|error| error.to_string().contains("TrustedHTML")));
        self.engine.until("the console to say so", async || Ok(self.page.ensure_quiet(&[]).await.is_err())).await
    }
}
