//! Metrics, JSON logs and traces, and the dashboard and alerts that rest on them.

use std::{collections::BTreeSet, fs, sync::Arc};

use anyhow::Result;
use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use prost::Message;
use reeve_harness::{copier, eventually};
use reeve_local::Etcd;
use serde_json::Value;
use tokio::{net::TcpListener, sync::Mutex};

use super::chart_folder;
use crate::binary;

const SECRET: &str = "correct-horse-battery";

/// Returns its URL, and the spans that it has been sent.
async fn collector() -> Result<(String, Arc<Mutex<Vec<Span>>>)> {
    let (listener, spans) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Mutex::new(Vec::new())));
    let (url, sink) = (format!("http://{}", listener.local_addr()?), spans.clone());
    let take = async move |body: Bytes| {
        let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        sink.lock().await.extend(resources.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/v1/traces", post(take))).into_future());
    Ok((url, spans))
}

#[tokio::test]
async fn an_event_is_traced_to_its_write_logged_as_json_and_counted() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (etcd, (url, spans)) = (Etcd::start(directory.path()).await?, collector().await?);
    let mut client = etcd_client::Client::connect([etcd.url()], None).await?;
    let mut engine = binary::engine()?;
    etcd.url().clone_into(&mut engine.etcd_url);
    engine.flags = vec!["--log-format=json".into(), format!("--otlp-endpoint={url}")];
    engine.variables.insert("OTEL_BSP_SCHEDULE_DELAY".into(), "50".into());
    let rule = "source: etcd, kinds: [Key], verbs: [read, reveal], prefixes: [/in/]";
    engine.write("plugins/copier.yaml", copier::config_for("out", ", secret: true, mischievous: true", rule))?;
    engine.drop_plugin("copier", &copier::module('1'))?;
    engine.start().await?;
    client.put("/in/a \"quoted\" key", SECRET, None).await?;

    let trace = eventually("a write's trace", async || {
        let spans = spans.lock().await;
        let parent = |span: &&Span| spans.iter().find(|other| other.span_id == span.parent_span_id);
        let trace = Vec::from_iter(std::iter::successors(spans.iter().find(|it| it.name == "write"), parent).cloned());
        Ok(Some(trace).filter(|trace| trace.last().is_some_and(|root| root.parent_span_id.is_empty())))
    });
    let trace = trace.await?;
    assert_eq!(Vec::from_iter(trace.iter().map(|span| &span.name)), ["write", "reconcile", "event"]);
    for (span, words) in trace.iter().zip(["/out/a", "copier", "Key"]) {
        assert!(format!("{:?}", span.attributes).contains(words), "{span:?}");
    }

    client.put("/in/b", "trap", None).await?;
    let trapped = r#"plugin="copier",hook="reconcile",cause="trap""#;
    eventually("a trap", async || Ok(engine.metric("reeve_plugin_traps_total", trapped).await? > 0.0)).await?;
    let metrics = engine.get("/metrics").await?;
    for line in [
        r#"reeve_writes_total{plugin="copier",source="etcd",operation="apply",result="done"} 1"#,
        r#"reeve_source_stale_seconds{source="etcd"} 0.0"#,
        r#"reeve_source_objects{source="etcd"} 3"#,
        "reeve_leader 1",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in:\n{metrics}");
    }
    // Those about objects and reports are checked where there are some.
    let names = metrics_named_in(&["files/alerts.yaml", "files/dashboard.json"])?;
    for name in
        names.into_iter().filter(|name| !name.starts_with("reeve_object_") && !name.starts_with("reeve_reports_"))
    {
        // These have no series until something is dropped, judged or exempt.
        let is_unused = ["reeve_plugin_dropped_series", "reeve_verdicts", "reeve_refusals", "reeve_exemption_"];
        let is_unused = is_unused.iter().any(|start| name.starts_with(start));
        let (start, name) = if is_unused { ("# TYPE ", name.trim_end_matches("_total")) } else { ("", &*name) };
        let is_there = |line: &str| line.trim_start_matches(start).split(['{', ' ']).next() == Some(name);
        assert!(metrics.lines().any(is_there), "the chart uses {name}, which is not in:\n{metrics}");
    }

    let lines: Vec<Value> = engine.log().lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let is_the_write = |line: &&Value| line["message"].as_str().is_some_and(|it| it.ends_with("/out/a \"quoted\" key"));
    let write = lines.iter().find(is_the_write).unwrap();
    assert!(write["level"] == "INFO" && write["plugin"] == "copier" && write["timestamp"].is_string(), "{write}");
    assert!(![engine.log(), metrics, format!("{:?}", spans.lock().await)].concat().contains(SECRET));

    drop(etcd);
    eventually("staleness", async || Ok(engine.metric("reeve_source_stale_seconds", "etcd").await? > 0.0)).await?;
    // Or the series would grow with every name that was ever dropped in.
    fs::remove_file(engine.plugin_path("copier"))?;
    eventually("its series to go", async || Ok(!engine.get("/metrics").await?.contains("copier"))).await
}

fn metrics_named_in(files: &[&str]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for file in files {
        let text = fs::read_to_string(chart_folder().join(file))?;
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        names.extend(words.filter(|word| word.starts_with("reeve_")).map(str::to_owned));
    }
    assert!(names.len() > 10, "{names:?}");
    Ok(names)
}
