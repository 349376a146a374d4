//! `reeve plugin history` and `rollback` in a directory, and a version that is taken out of service.

use std::fs;

use anyhow::{Result, ensure};
use reeve_harness::{PluginStatus, plugin::digest};
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, exits_with},
    judge, reviews,
};
use crate::printed::{assert_says, until_logged};

/// The judge does as its user's name says.
const THREE_TENANTS: [(&str, &str); 3] = [("trap-ann", "shop"), ("trap-bob", "billing"), ("trap-cy", "search")];

impl Fixture {
    async fn admits(&self, user: &str, namespace: &str) -> bool {
        let mut review = reviews::creation(user, "ConfigMap", "");
        review["request"]["namespace"] = namespace.into();
        self.validate(&review).await["allowed"] == true
    }

    async fn fail_three_tenants(&self) {
        for (user, namespace) in THREE_TENANTS {
            assert!(!self.admits(user, namespace).await);
        }
    }

    async fn promote(&self, version: char, config: &str) -> Result<()> {
        self.engine.write("plugins/a.candidate.yaml", config)?;
        self.engine.drop_plugin("a.candidate", &judge::module(version))?;
        exits_with(0, &self.engine, "plugin promote a").await;
        Ok(())
    }

    /// Waits until this revision serves, in place of that one if there is one.
    async fn until_revision(&self, revision: u64, out_of_service: Option<u64>) -> Result<PluginStatus> {
        let serves = async || {
            let status = self.engine.plugin_status("a").await?;
            let out = status.details["outOfService"]["revision"].as_u64();
            let is_settled = status.state == "active" && status.error.is_some() == out.is_some();
            ensure!(is_settled && status.details["revision"] == revision && out == out_of_service, "{status:?}");
            Ok(Some(status))
        };
        self.engine.until(&format!("revision {revision}"), serves).await
    }

    fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.engine.directory().join("plugins").join(name)).unwrap()
    }
}

fn marked(config: Value, mark: &str) -> String {
    judge::with(config, json!({"config": {"mark": mark}})).to_string()
}

#[tokio::test]
async fn a_version_that_fails_several_tenants_is_taken_out_of_service_and_a_rollback_makes_that_last() -> Result<()> {
    let mut fixture = Fixture::new(&[("a", judge::obedient())], &[]);
    exits_with(2, &fixture.engine, "plugin history a").await.says(&[".reeve has no history of a"]);

    // The release stored only a last good version.
    let header = json!({"version": 1, "digest": digest(&judge::module('1')), "sidecar": judge::obedient()});
    fixture.engine.write(".reeve/plugins/a.last-good", [format!("{header}\n").into(), judge::module('1')].concat())?;
    let listed = exits_with(0, &fixture.engine, "plugin history a -o json").await.json();
    assert_eq!((&listed["revisions"][0]["revision"], &listed["revisions"][0]["current"]), (&json!(1), &json!(true)));
    fixture.start().await;
    exits_with(1, &fixture.engine, "plugin rollback a").await.says(&["no earlier good revision"]);

    // Requests that fail both versions are no evidence.
    fixture.promote('2', &judge::obedient().to_string()).await?;
    fixture.until_revision(2, None).await?;
    fixture.fail_three_tenants().await;
    until_logged(&fixture.engine, &["revision 1 does no better"]).await;
    fixture.until_revision(2, None).await?;

    // Nor are denials, or the failures of one tenant with any number of namespaces and service accounts.
    let lenient = format!("# It lets everything through.\n{}\n", judge::that("pass"));
    fixture.promote('1', &lenient).await?;
    fixture.until_revision(3, None).await?;
    fixture.promote('2', &marked(judge::obedient(), "b")).await?;
    fixture.until_revision(4, None).await?;
    for number in 0..5 {
        let namespace = format!("wild-{number}");
        for user in [&format!("deny-{number}"), &format!("system:serviceaccount:{namespace}:trap"), "trap-ann"] {
            assert!(!fixture.admits(user, &namespace).await);
        }
    }
    fixture.fail_three_tenants().await;
    let error = fixture.until_revision(3, Some(4)).await?.error.unwrap();
    assert_says(&error, &["revision 4 is taken out of service", "for 3 tenants", "reeve plugin rollback a"]);
    assert!(!error.contains("trap-") && fixture.admits("trap-ann", "shop").await);
    assert_eq!(fixture.engine.metric("reeve_plugin_out_of_service", r#"plugin="a""#).await?, 1.0);

    fixture.engine.kill();
    fixture.start().await;
    assert!(fixture.admits("trap-ann", "shop").await);
    fixture.until_revision(3, Some(4)).await?;
    let history = exits_with(0, &fixture.engine, "plugin history a").await;
    history.in_order(&["3…enforce…config,module…current", "4…2b…out of service", "Revision 4 failed calls for 3"]);

    // The rollback leaves a candidate alone, and needs no engine.
    fixture.engine.kill();
    fixture.engine.drop_plugin("a.candidate", &judge::module('2'))?;
    exits_with(0, &fixture.engine, "plugin rollback a").await.says(&["Rolled a back to revision 3"]);
    assert_eq!((fixture.file("a.wasm"), fixture.file("a.yaml")), (judge::module('1'), lenient.clone().into()));
    assert_eq!(exits_with(0, &fixture.engine, "plugin rollback a -o json").await.json()["changed"], false);
    // This is what a kill before its last step leaves. The engine's unit tests cover each step.
    let record = json!({"version": 2, "digests": [digest(lenient.as_bytes())], "revision": 3});
    fixture.engine.write("plugins/a.promotion", record.to_string())?;
    exits_with(0, &fixture.engine, "plugin rollback a").await.says(&["Rolled a back to revision 3"]);
    assert!(!fixture.engine.directory().join("plugins/a.promotion").exists());
    assert_eq!(fixture.file("a.wasm.previous"), judge::module('2'));
    fs::remove_file(fixture.engine.plugin_path("a.candidate"))?;
    fixture.start().await;
    fixture.until_revision(5, None).await?;
    assert_eq!(exits_with(0, &fixture.engine, "plugin history a --revision 5").await.stdout, lenient);
    exits_with(2, &fixture.engine, "plugin rollback a --to 9").await.says(&["a has no revision 9"]);
    assert_eq!(exits_with(0, &fixture.engine, "plugin rollback a --to 1 -o json").await.json()["revision"], 1);
    fixture.until_revision(6, None).await?;

    // Once it is off, nothing tries the next version. That fails Reeve's own samples, which need no second tenant.
    fixture.engine.write("plugins/a.yaml", "mode: off")?;
    fixture.engine.until("it to stop", async || Ok(fixture.engine.plugin_status("a").await?.state == "off")).await?;
    fixture.engine.write("plugins/a.yaml", judge::that("trap").to_string())?;
    fixture.until_revision(7, None).await?;
    assert!(!fixture.admits("system:serviceaccount:shop:web", "shop").await);
    assert_says(&fixture.until_revision(6, Some(7)).await?.error.unwrap(), &["Reeve's own sample"]);

    // Any edit gives it another try, which starts with the trial that it had missed.
    fixture.engine.write("plugins/a.yaml", format!("{} # again", judge::that("trap")))?;
    let is_tried = async || {
        let error = fixture.engine.plugin_status("a").await?.error;
        Ok(error.is_some_and(|error| error.contains("which the serving version answers")))
    };
    fixture.engine.until("a trial", is_tried).await
}
