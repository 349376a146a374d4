//! Runs the target that `REEVE_FUZZ_TARGET` names under libFuzzer, as `./dev fuzz` does.
#![no_main]

use std::{env, sync::LazyLock};

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = env::var("REEVE_FUZZ_TARGET").unwrap_or_default();
    reeve_fuzz::TARGETS.iter().find(|(known, _)| *known == name).expect("REEVE_FUZZ_TARGET names no target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
