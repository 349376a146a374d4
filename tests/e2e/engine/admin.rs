//! `/healthz`, `/readyz`, `/metrics`, and `reeve status`.

use reeve_harness::{Engine, eventually, plugin::digest};
use serde_json::Value;

use super::{
    copier,
    fixture::{Fixture, SUBJECT, exits_with, until_refused},
};
use crate::{binary::bare_engine, printed::assert_says};

async fn assert_alive_and_not_ready(engine: &Engine, reason: &str) {
    until_refused(engine, SUBJECT, &[reason]).await;
    assert_says(&engine.get("/readyz").await.unwrap_err().to_string(), &["503", "subject: ", reason]);
    engine.get("/healthz").await.unwrap();
    assert_says(&engine.get("/metrics").await.unwrap(), &["reeve_ready 0"]);
    assert_says(
        &exits_with(1, engine, &["status", "--admin-listen", engine.admin_address()]).await,
        &["not ready", reason],
    );
}

#[tokio::test]
async fn the_engine_is_not_ready_while_no_version_of_a_required_plugin_serves() {
    let mut fixture = Fixture::new().await;
    fixture.set_config(SUBJECT, &(copier::config(SUBJECT) + "required: true\n"));
    fixture.set_module(SUBJECT, b"garbage");
    fixture.engine.spawn().unwrap();
    assert_alive_and_not_ready(&fixture.engine, "not WebAssembly").await;

    fixture.set_module(SUBJECT, &copier::module('1'));
    eventually("readiness", async || fixture.engine.get("/readyz").await.map(Some)).await.unwrap();
    fixture.set_module(SUBJECT, b"");
    until_refused(&fixture.engine, SUBJECT, &["empty"]).await;
    fixture.engine.get("/readyz").await.unwrap();
}

#[tokio::test]
async fn a_typo_elsewhere_in_its_config_does_not_make_a_required_plugin_optional() {
    let mut engine = bare_engine();
    engine.write("plugins/subject.yaml", "required: true\nmdoe: enforce\n").unwrap();
    engine.drop_plugin(SUBJECT, &copier::module('1')).unwrap();
    engine.spawn().unwrap();
    assert_alive_and_not_ready(&engine, "did you mean `mode`").await;
}

#[tokio::test]
async fn a_plugin_whose_source_is_not_configured_is_idle_and_the_engine_ready() {
    let mut engine = bare_engine();
    engine.write("plugins/subject.yaml", copier::config(SUBJECT)).unwrap();
    engine.write("plugins/stray.yaml", "mode: off").unwrap();
    engine.drop_plugin(SUBJECT, &copier::module('1')).unwrap();
    engine.start().await.unwrap();
    assert_eq!(engine.plugin_status(SUBJECT).await.unwrap().state, "idle");
    let status = exits_with(0, &engine, &["status", "--admin-listen", engine.admin_address()]).await;
    assert_says(&status, &["etcd:Key is absent", "stray.yaml is not used"]);
}

#[tokio::test]
async fn status_and_metrics_tell_what_the_plugins_have_done() {
    let fixture = Fixture::serving(&[SUBJECT]).await;
    fixture.set_module(SUBJECT, b"garbage");
    until_refused(&fixture.engine, SUBJECT, &["not WebAssembly"]).await;
    fixture.until_settled(SUBJECT, 1).await;
    let metrics = [
        "reeve_ready 1",
        r#"reeve_plugin_state{plugin="subject",state="active"} 1"#,
        r#"reeve_plugin_units{plugin="subject"} 1"#,
        r#"reeve_plugin_calls_total{plugin="subject",hook="observe",result="ok"} 1"#,
        r#"reeve_plugin_loads_total{plugin="subject",result="served"} 1"#,
        r#"reeve_plugin_loads_total{plugin="subject",result="refused"} 1"#,
        r#"reeve_writes_total{plugin="subject",source="etcd",operation="apply",result="done"} 1"#,
    ];
    assert_says(&fixture.engine.get("/metrics").await.unwrap(), &metrics);

    let (status, digest) = (["status", "--admin-listen", fixture.engine.admin_address()], digest(&copier::module('1')));
    let table = exits_with(0, &fixture.engine, &status).await;
    let row = table.lines().find(|line| line.starts_with("subject ")).unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace()),
        [SUBJECT, "active", "1", &digest[..19], "1", "0", "0", "enforce"]
    );
    assert_says(&table, &["is ready", "Key /in/", "not WebAssembly"]);

    let json = exits_with(0, &fixture.engine, &[&status[..], &["--output", "json"]].concat()).await;
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!((&json["leader"], &json["plugins"][0]["digest"]), (&true.into(), &digest.into()));
}
