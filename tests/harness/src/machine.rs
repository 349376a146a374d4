//! What a benchmark ran on, and how much of its memory a process took.

use std::{env, fmt, fs, thread};

use anyhow::{Context, Result};
use reeve_local::Process;
use serde::Serialize;

use crate::Cluster;

#[derive(Serialize)]
pub struct Machine {
    processor: String,
    cores: usize,
    memory_gib: Option<f64>,
    os: &'static str,
    kubernetes: Option<String>,
    etcd: Option<String>,
}

impl Machine {
    pub async fn hosting(cluster: &Cluster) -> Result<Self> {
        let kubernetes = Some(cluster.client().apiserver_version().await?.git_version);
        Ok(Self {
            kubernetes,
            etcd: Some(cluster.etcd().await?.status().await?.version().to_owned()),
            ..Self::alone()?
        })
    }

    pub fn alone() -> Result<Self> {
        let memory_kib = field("/proc/meminfo", "MemTotal").and_then(|text| text.strip_suffix(" kB")?.parse().ok());
        Ok(Self {
            processor: field("/proc/cpuinfo", "model name").unwrap_or_else(|| env::consts::ARCH.to_owned()),
            cores: thread::available_parallelism()?.get(),
            memory_gib: memory_kib.map(|kib: f64| (kib / (1024.0 * 1024.0)).round()),
            os: env::consts::OS,
            kubernetes: None,
            etcd: None,
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} cores, ", self.processor, self.cores)?;
        if let Some(memory) = self.memory_gib {
            write!(f, "{memory} GiB, ")?;
        }
        f.write_str(self.os)?;
        let mut servers = self.kubernetes.iter().zip(&self.etcd);
        servers.try_for_each(|(kubernetes, etcd)| write!(f, "; shared with Kubernetes {kubernetes} and etcd {etcd}"))
    }
}

/// Resident memory now, in bytes.
pub fn memory_of(process: &Process) -> Result<u64> {
    memory_field(process, "VmRSS")
}

/// The most resident memory since the process started, in bytes.
pub fn peak_memory_of(process: &Process) -> Result<u64> {
    memory_field(process, "VmHWM")
}

fn memory_field(process: &Process, name: &str) -> Result<u64> {
    let file = format!("/proc/{}/status", process.id());
    let text =
        field(&file, name).with_context(|| format!("{file} has no {name}: it needs Linux and a live process"))?;
    Ok(text.trim_end_matches(" kB").parse::<u64>()? * 1024)
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let (_, value) = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}
