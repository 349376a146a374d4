//! Runs Kyverno's policies.

mod cel;
mod conditions;
mod context;
mod discovery;
mod error;
mod existing;
mod foreach;
mod generate;
mod index;
mod kinds;
mod mutate;
mod outcome;
mod pattern;
mod request;
mod settings;
mod validate;
mod variables;

use reeve_sdk::prelude::*;

#[derive(Deserialize)]
struct Kyverno {}

impl Plugin for Kyverno {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new(env!("CARGO_PKG_VERSION")))
    }
}

reeve_sdk::export!(Kyverno);
