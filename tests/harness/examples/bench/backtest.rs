//! `reeve backtest` on a 1 GiB audit log in which every request is a pod's creation, so that none can be skipped.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use reeve_harness::{
    AuditedCluster, Kind,
    machine::{self, Machine},
    report::{
        Figure, Report,
        Target::{AtLeast, AtMost},
        Unit::{Count, Mebibytes},
        highest, mebibytes,
    },
};
use reeve_local::Process;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

const LOG_BYTES: usize = 1 << 30;
/// The API server logs this many, and the log repeats them under new ids.
const PODS: usize = 200;
const NAMESPACES: usize = 20;
/// One pod in this many breaks the candidate's level.
const LAX_EVERY: usize = 10;
const ROUNDS: usize = 3;

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    eprintln!("Having an API server log {PODS} pods");
    let (events, directory) = (real_events().await?, TempDir::with_prefix("reeve-backtest-")?);
    eprintln!("Writing 1 GiB of those, plain and compressed");
    let requests = write_logs(&events, directory.path())?;
    fs::create_dir(directory.path().join("plugins"))?;
    for (file, level) in [("pod-security.yaml", "baseline"), ("pod-security.candidate.yaml", "restricted")] {
        let config = json!({"module": "builtin:pod-security", "config": {"level": level}});
        fs::write(directory.path().join("plugins").join(file), config.to_string())?;
    }
    // So that the module is compiled.
    fs::write(directory.path().join("small.log"), &events)?;
    backtest(reeve, directory.path(), "small.log", PODS).await?;

    let (mut figures, mut memory) = (Vec::new(), Vec::new());
    for (id, description, file) in [
        ("rate", "Logged requests judged a second by both versions, from start to exit", "audit.log"),
        ("gzip_rate", "The same from gzip", "audit.log.gz"),
    ] {
        let mut rates = Vec::new();
        for _ in 0..ROUNDS {
            eprintln!("Judging {requests} requests from {file}");
            let (time, peak) = backtest(reeve, directory.path(), file, requests).await?;
            rates.push((requests as f64 / time.as_secs_f64()).round());
            memory.push(mebibytes(peak));
        }
        figures.push(Figure::median(id, description, Count, rates).with_target(AtLeast(10_000.0)));
    }
    figures.push(Figure::new("memory", "Peak resident memory", Mebibytes, highest(&memory)).with_target(AtMost(256.0)));
    Ok(Report { benchmark: "backtest", machine: Machine::alone()?, figures })
}

/// Both stages of each request.
async fn real_events() -> Result<String> {
    let audited = AuditedCluster::start(&[]).await?;
    for namespace in (0..NAMESPACES).map(|number| format!("team-{number}")) {
        audited.cluster.create_namespace(&namespace).await?;
        audited.cluster.objects(Kind::SERVICE_ACCOUNT).within(&namespace).create("default", json!({})).await?;
    }
    let ids = Vec::from_iter((0..PODS).map(|number| format!("pod-{number}")));
    for (number, id) in ids.iter().enumerate() {
        let request = format!("POST /api/v1/namespaces/team-{}/pods", number % NAMESPACES);
        let refusal =
            audited.send(id, &format!("user-{}", number % 7), &request, &pod(id, number % LAX_EVERY == 0)).await?;
        ensure!(refusal.is_none(), "{id} was refused: {refusal:?}");
    }
    let log = audited.log_with(&Vec::from_iter(ids.iter().map(String::as_str))).await?;
    Ok(log.split_inclusive('\n').filter(|line| line.contains(r#""auditID":"pod-"#)).collect())
}

fn pod(name: &str, is_lax: bool) -> Value {
    let security = json!({
        "allowPrivilegeEscalation": is_lax, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({
        "name": "app", "image": "registry.example/app:1", "securityContext": security, "ports": [{"containerPort": 8080}],
        "env": [{"name": "MODE", "value": "fast"}], "resources": {"limits": {"cpu": "1", "memory": "256Mi"}},
    });
    json!({"metadata": {"name": name, "labels": {"app": "shop"}}, "spec": {"containers": [container]}})
}

/// Returns the number of requests.
fn write_logs(events: &str, directory: &Path) -> Result<usize> {
    let mut plain = BufWriter::new(File::create(directory.join("audit.log"))?);
    let mut compressed = GzEncoder::new(File::create(directory.join("audit.log.gz"))?, Compression::default());
    let copies = LOG_BYTES.div_ceil(events.len());
    for copy in 0..copies {
        let text = events.replace(r#""auditID":""#, &format!(r#""auditID":"{copy}-"#));
        plain.write_all(text.as_bytes())?;
        compressed.write_all(text.as_bytes())?;
    }
    plain.flush()?;
    compressed.finish()?;
    Ok(copies * PODS)
}

/// Returns how long it took, and its peak memory. It fails unless the result is right.
async fn backtest(reeve: &Path, directory: &Path, file: &str, requests: usize) -> Result<(Duration, u64)> {
    let mut command = Command::new(reeve.canonicalize()?);
    command.args(["backtest", "pod-security", "--json", "--audit-log", file]);
    command.current_dir(directory).env_clear().env("HOME", directory);
    let (started, mut peak, output) = (Instant::now(), 0, directory.join("output"));
    let process = Process::spawn(command, &output)?;
    while timeout(Duration::from_millis(20), process.exited()).await.is_err() {
        peak = machine::peak_memory_of(&process).unwrap_or(peak);
    }
    let (time, printed) = (started.elapsed(), fs::read_to_string(output)?);
    let report: Value = serde_json::from_str(&printed).with_context(|| format!("it printed: {printed}"))?;
    let (judged, changed) = (&report["judged"], &report["changed"]);
    ensure!(
        *judged == requests && *changed == requests / LAX_EVERY,
        "of {requests}, it judged {judged}, and {changed} changed"
    );
    Ok((time, peak))
}
