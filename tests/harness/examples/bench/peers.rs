//! Has the program in `tests/peers` time Cedar and regorus on the roles and requests that Reeve gets.

use std::ops::Range;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use reeve_contract::Question;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::roles;

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/Cargo.toml");

/// The program, which ends when this is dropped.
pub(crate) struct Peers {
    ranges: ChildStdin,
    times: Lines<BufReader<ChildStdout>>,
    _program: Child,
    _workload: NamedTempFile,
}

impl Peers {
    /// The first call builds the program, in a folder beside `reeve`.
    pub(crate) fn start(reeve: &Path, roles: usize, requests: &[(Question, bool)]) -> Result<Self> {
        let request = |(Question { subject, verb, group, resource, namespace, .. }, allowed): &(Question, bool)| {
            let user = &subject.user;
            json!({"user": user, "verb": verb, "group": group, "resource": resource, "namespace": namespace, "allowed": allowed})
        };
        let workload = json!({
            "roles": Value::from_iter((0..roles).map(roles::role)),
            "bindings": Value::from_iter((0..roles).map(|index| roles::binding(index, &roles::user(index)))),
            "requests": Value::from_iter(requests.iter().map(request)),
        });
        let file = NamedTempFile::with_prefix("reeve-workload-")?;
        std::fs::write(&file, workload.to_string())?;

        let mut cargo = Command::new("cargo");
        cargo.args(["run", "--release", "--locked", "--example", "peers", "--manifest-path", MANIFEST]);
        cargo.arg("--target-dir").arg(reeve.with_file_name("peers")).arg("--").arg(file.path());
        cargo.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut program = cargo.spawn().context("cannot run cargo")?;
        let (ranges, times) = program.stdin.take().zip(program.stdout.take()).context("the peers have no pipes")?;
        Ok(Self { ranges, times: BufReader::new(times).lines(), _program: program, _workload: file })
    }

    /// The nanoseconds that Cedar and regorus take for these requests.
    pub(crate) async fn time(&mut self, requests: Range<usize>) -> Result<[u128; 2]> {
        self.ranges.write_all(format!("[{}, {}]\n", requests.start, requests.end).as_bytes()).await?;
        Ok(serde_json::from_str(&self.times.next_line().await?.context("the peers failed")?)?)
    }
}
