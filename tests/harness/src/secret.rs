//! Secret data as plain text.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// A value as it is written in `data`.
pub fn encode(value: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(value)
}

/// The text that a Secret holds under `key`.
pub fn value(secret: &Value, key: &str) -> Result<String> {
    let encoded = secret["data"][key].as_str().with_context(|| format!("the Secret has no key {key}"))?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
}
