//! Measures a `reeve` binary on real servers. Progress goes to stderr and results to stdout.

mod fan_out;
mod machine;
mod replicate;
mod report;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use reeve_harness::unless_interrupted;

use crate::report::Report;

/// Measures a reeve binary on real servers
#[derive(Parser)]
struct Arguments {
    /// The benchmark to run [default: all]
    name: Option<Benchmark>,
    /// Print one line of JSON for each benchmark, in place of a table
    #[arg(long)]
    json: bool,
    /// The reeve binary to measure
    #[arg(long, value_name = "FILE")]
    reeve: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// One ClusterSecret to 1,000 namespaces: time, writes, memory and reloading
    Replicate,
}

impl Benchmark {
    async fn run(self, reeve: &Path) -> Result<Report> {
        match self {
            Self::Replicate => replicate::run(reeve).await,
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { name, json, reeve } = Arguments::parse();
    let benchmarks = if name.is_some() { name.as_slice() } else { Benchmark::value_variants() };
    for benchmark in benchmarks {
        let report = unless_interrupted(benchmark.run(&reeve)).await?.context("interrupted")?;
        if json {
            println!("{}", serde_json::to_string(&report)?);
        } else {
            print!("{report}");
        }
    }
    Ok(())
}
