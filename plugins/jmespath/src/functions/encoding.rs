//! Conversions and hashes.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use md5::Md5;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Arguments, Entry};
use crate::{
    Error, Result, as_text,
    data::{Data, owned},
};

pub(super) const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

pub(super) const FUNCTIONS: &[Entry] = &[
    ("base64_decode", 1, |call| owned(from_base64(call.text(0)?)?)),
    ("base64_encode", 1, |call| owned(BASE64.encode(call.text(0)?))),
    ("md5", 1, |call| owned(hex::encode(Md5::digest(call.text(0)?)))),
    ("parse_json", 1, |call| owned(serde_json::from_str::<Value>(call.text(0)?).map_err(Error::invalid)?)),
    ("parse_yaml", 1, |call| owned(from_yaml(call.text(0)?)?)),
    ("sha1", 1, |call| owned(hex::encode(Sha1::digest(call.text(0)?)))),
    ("sha256", 1, |call| owned(hex::encode(Sha256::digest(call.text(0)?)))),
    ("to_boolean", 1, to_boolean),
    ("to_number", 1, to_number),
    ("to_string", 1, |call| owned(as_text(&call.values[0].clone().into_cow()))),
];

fn from_base64(text: &str) -> Result<String> {
    let bytes = BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|_| Error::invalid("the text is not base64"))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Reads the first document as YAML 1.1, in which `yes` is true and `010` is 8.
fn from_yaml(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true, duplicate_keys: DuplicateKeyPolicy::LastWins };
    let documents = serde_saphyr::from_multiple_with_options::<Value>(text, options);
    // The parser's message quotes the text.
    Ok(documents.map_err(|_| Error::invalid("the text is not YAML"))?.into_iter().next().unwrap_or_default())
}

fn to_boolean<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let flag = call.text(0)?.to_ascii_lowercase().parse::<bool>();
    owned(flag.map_err(|_| Error::invalid("the argument must be 'true' or 'false'"))?)
}

fn to_number<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let argument = &call.values[0];
    let number = argument.as_f64().or_else(|| argument.as_str()?.parse().ok());
    Ok(number.and_then(|number| Data::number(number).ok()).unwrap_or(Data::NULL))
}
