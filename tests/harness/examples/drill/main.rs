//! Runs the fault drills on a `reeve` binary. Progress goes to stderr and the table to stdout.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use reeve_harness::drill::{Drill, Form};
use reeve_harness::machine::Machine;
use reeve_harness::report::Report;
use reeve_harness::unless_interrupted;

/// Makes faults on real servers, and checks what a reeve binary does about them
#[derive(Parser)]
struct Arguments {
    /// The drills to run [default: all]
    names: Vec<Drill>,
    /// Run the small form that the tests run, with no targets for time or memory
    #[arg(long)]
    short: bool,
    /// Print JSON, in place of a table
    #[arg(long)]
    json: bool,
    /// The reeve binary to drill
    #[arg(long, value_name = "FILE")]
    reeve: PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { names, short, json, reeve } = Arguments::parse();
    let (form, mut figures, mut failed) = (if short { Form::Short } else { Form::Full }, Vec::new(), Vec::new());
    for drill in if names.is_empty() { Drill::value_variants() } else { &names } {
        eprintln!("Drill: {drill:?}");
        match unless_interrupted(drill.run(&reeve, form)).await {
            Ok(outcome) => figures.extend(outcome.context("interrupted")?),
            Err(error) => {
                eprintln!("{drill:?} failed: {error:#}");
                failed.push(drill);
            }
        }
    }
    let missed = figures.iter().filter(|figure| figure.is_missed()).count();
    let report = Report { benchmark: "drill", machine: Machine::alone()?, figures };
    println!("{}", if json { serde_json::to_string(&report)? } else { report.to_string() });
    ensure!(failed.is_empty(), "these drills failed: {failed:?}");
    ensure!(missed == 0, "{missed} of the targets were missed");
    Ok(())
}
