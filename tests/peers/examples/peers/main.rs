//! Times Cedar and regorus on the workload in a JSON file.
//!
//! Each line of stdin is a range of its requests, as `[START, END]`. The reply is a line with the nanoseconds that each
//! peer took. So the caller can have its own turn between theirs.

mod cedar;
mod rego;
mod workload;

use std::time::{Duration, Instant};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cedar::Cedar;
use crate::rego::Regorus;
use crate::workload::{Request, Workload};

/// A policy engine that holds the workload's roles.
trait Peer {
    type Parsed;

    fn parse(request: &Request) -> Result<Self::Parsed>;
    fn allows(&mut self, request: &Self::Parsed) -> Result<bool>;
}

/// From a parsed request to a verdict, as Reeve is timed. Every verdict is checked.
fn nanoseconds<P: Peer>(peer: &mut P, parsed: &[P::Parsed], requests: &[Request]) -> Result<u128> {
    let mut whole = Duration::ZERO;
    for (parsed, request) in parsed.iter().zip(requests) {
        let began = Instant::now();
        let allowed = peer.allows(parsed)?;
        whole += began.elapsed();
        ensure!(allowed == request.allowed, "the wrong verdict on {request:?}");
    }
    Ok(whole.as_nanos())
}

fn main() -> Result<()> {
    let path = env::args().nth(1).context("usage: peers WORKLOAD.json")?;
    let text = fs::read(&path).with_context(|| format!("cannot read {path}"))?;
    let workload: Workload = serde_json::from_slice(&text).with_context(|| format!("cannot parse {path}"))?;
    let (mut cedar, mut regorus) = (Cedar::load(&workload)?, Regorus::load(&workload)?);
    let for_cedar = workload.requests.iter().map(Cedar::parse).collect::<Result<Vec<_>>>()?;
    let for_regorus = workload.requests.iter().map(Regorus::parse).collect::<Result<Vec<_>>>()?;
    for line in io::stdin().lines() {
        let [start, end]: [usize; 2] = serde_json::from_str(&line?)?;
        let requests = workload.requests.get(start..end).context("there are no such requests")?;
        let cedar = nanoseconds(&mut cedar, &for_cedar[start..end], requests).context("Cedar failed")?;
        let regorus = nanoseconds(&mut regorus, &for_regorus[start..end], requests).context("regorus failed")?;
        println!("{}", json!([cedar, regorus]));
    }
    Ok(())
}
