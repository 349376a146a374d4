//! Times Cedar and regorus on the workload in a JSON file, and prints their means as JSON.

mod cedar;
mod rego;
mod workload;

use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::workload::{Request, Workload};

const WARM_UP: usize = 2000;

/// A policy engine that holds the workload's roles.
trait Peer {
    type Parsed;

    fn parse(request: &Request) -> Result<Self::Parsed>;
    fn allows(&mut self, request: &Self::Parsed) -> Result<bool>;
}

/// From a parsed request to a verdict, as Reeve is timed. Every verdict is checked.
fn mean_nanoseconds<P: Peer>(mut peer: P, requests: &[Request]) -> Result<u128> {
    let parsed = requests.iter().map(P::parse).collect::<Result<Vec<_>>>()?;
    for request in parsed.iter().take(WARM_UP) {
        peer.allows(request)?;
    }
    let mut whole = Duration::ZERO;
    for (parsed, request) in parsed.iter().zip(requests) {
        let began = Instant::now();
        let allowed = peer.allows(parsed)?;
        whole += began.elapsed();
        ensure!(allowed == request.allowed, "the wrong verdict on {request:?}");
    }
    whole.as_nanos().checked_div(requests.len() as u128).context("there are no requests")
}

fn main() -> Result<()> {
    let path = env::args().nth(1).context("usage: peers WORKLOAD.json")?;
    let text = fs::read(&path).with_context(|| format!("cannot read {path}"))?;
    let workload: Workload = serde_json::from_slice(&text).with_context(|| format!("cannot parse {path}"))?;
    let cedar = mean_nanoseconds(cedar::Cedar::load(&workload)?, &workload.requests).context("Cedar failed")?;
    let regorus = mean_nanoseconds(rego::Regorus::load(&workload)?, &workload.requests).context("regorus failed")?;
    println!("{}", json!({"cedar_ns": cedar, "regorus_ns": regorus}));
    Ok(())
}
