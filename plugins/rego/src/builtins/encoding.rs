use std::slice;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use regorus::Value;
use serde::Deserialize;
use serde_saphyr::DuplicateKeyPolicy;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Builtin, array_of, delegate, text};
use crate::json::{self, Json};

const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
const URL_SAFE: GeneralPurpose =
    GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT.with_decode_padding_mode(DecodePaddingMode::Indifferent));

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "base64.decode" => builtin!(|value| decode(&STANDARD, text(value)?).map(lossy)),
        "base64url.decode" => builtin!(|value| decode(&URL_SAFE, text(value)?).map(lossy)),
        "base64.is_valid" => builtin!(|value| Some(text(value).and_then(|it| decode(&STANDARD, it)).is_some().into())),
        "json.is_valid" => builtin!(|value| delegate("json.is_valid", slice::from_ref(value)).or(Some(false.into()))),
        "yaml.is_valid" => builtin!(|value| Some(text(value).and_then(from_yaml).is_some().into())),
        "yaml.unmarshal" => builtin!(|value| from_yaml(text(value)?)),
        "json.marshal" => builtin!(|value| Some(escape_html(value.to_json_str_compact().ok()?).into())),
        "json.marshal_with_options" => builtin!(|value, options| {
            let json = delegate("json.marshal_with_options", &[value.clone(), options.clone()])?;
            // The prefix of each line is not part of the JSON.
            let prefix = text(&options["prefix"]).unwrap_or_default();
            let escape = |line: &str| match line.strip_prefix(prefix) {
                Some(rest) => [prefix, &escape_html(rest.into())].concat(),
                None => escape_html(line.into()),
            };
            Some(text(&json)?.split('\n').map(escape).collect::<Vec<_>>().join("\n").into())
        }),
        "urlquery.encode" => builtin!(|value| encode_query("urlquery.encode", value)),
        "urlquery.encode_object" => builtin!(|value| encode_query("urlquery.encode_object", value)),
        "urlquery.decode" => builtin!(|value| decode_query("urlquery.decode", value)),
        "urlquery.decode_object" => builtin!(|value| {
            decode_query("urlquery.decode_object", value).filter(|_| text(value).is_some_and(|it| !it.contains(';')))
        }),
        "crypto.sha1" => builtin!(|value| Some(hex::encode(Sha1::digest(text(value)?)).into())),
        "crypto.sha256" => builtin!(|value| Some(hex::encode(Sha256::digest(text(value)?)).into())),
        "io.jwt.decode" => builtin!(|token| decode_token(text(token)?)),
        _ => return None,
    })
}

fn decode(engine: &GeneralPurpose, text: &str) -> Option<Vec<u8>> {
    engine.decode(text.replace(['\r', '\n'], "")).ok()
}

fn lossy(bytes: Vec<u8>) -> Value {
    String::from_utf8_lossy(&bytes).as_ref().into()
}

/// Reads the first document as YAML 1.1, in which `yes` is true and `010` is 8.
fn from_yaml(text: &str) -> Option<Value> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true, duplicate_keys: DuplicateKeyPolicy::LastWins };
    let documents: Vec<serde_json::Value> = serde_saphyr::from_multiple_with_options(text, options).ok()?;
    documents.first().map_or(Some(Value::Null), |first| Some(Json::deserialize(first).ok()?.0))
}

/// Go escapes what would end a script in HTML. JSON has these characters only in strings.
fn escape_html(json: String) -> String {
    let escape = |json: String, special: char| json.replace(special, &format!("\\u{:04x}", u32::from(special)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json, escape)
}

fn encode_query(function: &str, value: &Value) -> Option<Value> {
    Some(text(&delegate(function, slice::from_ref(value))?)?.replace('*', "%2A").replace("%7E", "~").into())
}

fn decode_query(function: &str, value: &Value) -> Option<Value> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text(value)?.split('%').skip(1).all(is_escape).then(|| delegate(function, slice::from_ref(value)))?
}

/// The header, the claims and the signature, which is not checked.
fn decode_token(token: &str) -> Option<Value> {
    let parts = token.split('.').map(|part| decode(&URL_SAFE, part));
    let [header, claims, signature] = &parts.collect::<Option<Vec<_>>>()?[..] else { return None };
    let object = |bytes| json::from_json(str::from_utf8(bytes).ok()?).ok().filter(|it| matches!(it, Value::Object(_)));
    Some(array_of([object(header)?, object(claims)?, hex::encode(signature).into()]))
}
