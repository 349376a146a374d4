//! Finds a Rust toolchain with the Wasm target and builds plugins with it
