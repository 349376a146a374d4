//! A plugin that calls WASI, as a language runtime would.
//!
//! A unit's key says what to try and its payload is the input; the summary says what happened.
#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "the bindings speak the canonical ABI")]

mod preview1;

use exports::reeve::plugin::{describe, reconcile};
use wasi::sockets::probe;

// `probe` is in no release of WASI: the host must meet an import from its type, not from a list.
wit_bindgen::generate!({
    path: "../../../wit",
    inline: "
        package reeve:wasi-user;

        world wasi-user {
            include reeve:plugin/base@1.0.0;
            export reeve:plugin/reconcile@1.0.0;
            import wasi:sockets/probe@0.2.99;
        }

        package wasi:sockets@0.2.99 {
            interface probe {
                enum error-code { unknown, access-denied }
                resource network;
                instance-network: func() -> network;
                connect: func(network: borrow<network>) -> result<u32, error-code>;
                port: func() -> u16;
            }
        }
    ",
    world: "reeve:wasi-user/wasi-user",
    generate_all,
});

struct WasiUser;
export!(WasiUser);

impl describe::Guest for WasiUser {
    fn describe(_: String) -> Result<String, String> {
        Ok(format!(r#"{{"version":"{}"}}"#, preview1::time(preview1::WALL_CLOCK)))
    }
}

impl reconcile::Guest for WasiUser {
    fn reconcile(work: reconcile::Work) -> Result<reconcile::Answer, String> {
        let summary = attempt(&work.unit.key, &work.unit.payload)?.into_bytes();
        Ok(reconcile::Answer { actions: vec![], children: vec![], summary, revisit_after_ms: None, complete: true })
    }
}

fn attempt(what: &str, input: &[u8]) -> Result<String, String> {
    let number = || String::from_utf8_lossy(input).parse::<usize>().map_err(|error| error.to_string());
    Ok(match what {
        "stdout" => format!("{:?}", preview1::write_in_pieces(preview1::STDOUT, input)),
        "stderr" => format!("{:?}", preview1::write_in_pieces(preview1::STDERR, input)),
        "stdin" => format!("{:?}", preview1::read_stdin()),
        "time" => preview1::time(preview1::WALL_CLOCK).to_string(),
        "random" => format!("{:?}", [preview1::random(), preview1::random()]),
        "sleep" => {
            let before = preview1::time(preview1::MONOTONIC_CLOCK);
            let events = preview1::sleep(3600 * 1_000_000_000);
            format!("{events:?} after {} ns", preview1::time(preview1::MONOTONIC_CLOCK) - before)
        }
        "open" => format!("{:?}", preview1::open(input)),
        "environment" => format!("{:?}", preview1::count_variables_and_arguments()),
        "exit" => preview1::exit(),
        "connect" => format!("{:?}", probe::connect(&probe::instance_network())),
        "port" => probe::port().to_string(),
        "hoard" => (0..number()?).map(|_| probe::instance_network()).collect::<Vec<_>>().len().to_string(),
        _ => return Err(format!("cannot attempt {what}")),
    })
}
