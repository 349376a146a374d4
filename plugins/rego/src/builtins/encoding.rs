use std::{collections::BTreeMap, slice};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use regorus::Value;
use serde::{Deserialize, de::IgnoredAny};
use serde_saphyr::DuplicateKeyPolicy;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Builtin, array_of, delegate, marshal, text};
use crate::{
    bytes, evaluation,
    json::{self, Json},
};

const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
const URL_SAFE: GeneralPurpose =
    GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT.with_decode_padding_mode(DecodePaddingMode::Indifferent));

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "base64.encode" => builtin!(|value| Some(STANDARD.encode(bytes::of(text(value)?)).into())),
        "base64url.encode" => builtin!(|value| Some(URL_SAFE.encode(bytes::of(text(value)?)).into())),
        "base64url.encode_no_pad" => {
            builtin!(|value| Some(URL_SAFE.encode(bytes::of(text(value)?)).trim_end_matches('=').into()))
        }
        "hex.encode" => builtin!(|value| Some(hex::encode(bytes::of(text(value)?)).into())),
        "base64.decode" => builtin!(|value| Some(bytes::to_string(&decode(&STANDARD, text(value)?)?))),
        "base64url.decode" => builtin!(|value| Some(bytes::to_string(&decode(&URL_SAFE, text(value)?)?))),
        "hex.decode" => builtin!(|value| Some(bytes::to_string(&hex::decode(text(value)?).ok()?))),
        "base64.is_valid" => builtin!(|value| Some(text(value).and_then(|it| decode(&STANDARD, it)).is_some().into())),
        "json.is_valid" => builtin!(|value| Some(text(value).is_some_and(is_json).into())),
        "json.unmarshal" => builtin!(|value| from_json(text(value)?)),
        "yaml.is_valid" => builtin!(|value| Some(text(value).and_then(from_yaml).is_some().into())),
        "yaml.unmarshal" => builtin!(|value| from_yaml(text(value)?)),
        "json.marshal" => builtin!(|value| marshal::compact(value).map(Value::from)),
        "json.marshal_with_options" => {
            builtin!(|value, options| marshal::with_options(value, options).map(Value::from))
        }
        "urlquery.encode" => {
            builtin!(|value| Some(bytes::of(text(value)?).iter().map(escape).collect::<String>().into()))
        }
        "urlquery.encode_object" => builtin!(|value| {
            let query = delegate("urlquery.encode_object", slice::from_ref(value))?;
            Some(text(&query)?.replace('*', "%2A").replace("%7E", "~").into())
        }),
        "urlquery.decode" => builtin!(|value| unescape(text(value)?)),
        "urlquery.decode_object" => builtin!(|value| decode_query(text(value)?)),
        "crypto.sha1" => builtin!(|value| Some(hex::encode(Sha1::digest(bytes::of(text(value)?))).into())),
        "crypto.sha256" => builtin!(|value| Some(hex::encode(Sha256::digest(bytes::of(text(value)?))).into())),
        "io.jwt.decode" => builtin!(|token| decode_token(text(token)?)),
        _ => return None,
    })
}

fn decode(engine: &GeneralPurpose, text: &str) -> Option<Vec<u8>> {
    engine.decode(text.replace(['\r', '\n'], "")).ok()
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn from_json(text: &str) -> Option<Value> {
    match json::from_json(&bytes::lossy(text)) {
        Ok(value) => Some(value),
        // A policy that is undefined for such a text would let it pass.
        Err(_) if is_json(text) => {
            evaluation::unsupported("JSON with 128 levels, a lone surrogate or a number above 1e308")
        }
        Err(_) => None,
    }
}

/// Reads the first document as YAML 1.1, in which `yes` is true and `010` is 8.
fn from_yaml(text: &str) -> Option<Value> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true, duplicate_keys: DuplicateKeyPolicy::LastWins };
    let documents: Vec<serde_json::Value> = match serde_saphyr::from_multiple_with_options(text, options) {
        Err(error) if matches!(error.without_snippet(), serde_saphyr::Error::Budget { .. }) => {
            return evaluation::unsupported("YAML that is this deep or this large");
        }
        documents => documents.ok()?,
    };
    documents.first().map_or(Some(Value::Null), |first| Some(Json::deserialize(first).ok()?.0))
}

fn escape(&byte: &u8) -> String {
    match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    }
}

fn unescape(text: &str) -> Option<Value> {
    let text = text.replace('+', " ");
    let mut parts = text.split('%');
    let mut decoded = bytes::of(parts.next()?).into_owned();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        decoded.extend(hex::decode(code).ok()?.iter().chain(&*bytes::of(rest)));
    }
    Some(bytes::to_string(&decoded))
}

fn decode_query(query: &str) -> Option<Value> {
    let mut fields = BTreeMap::<_, Vec<_>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        fields.entry(unescape(key)?).or_default().push(unescape(value)?);
    }
    (!query.contains(';')).then(|| json::object(fields.into_iter().map(|(key, values)| (key, values.into()))))
}

/// The header, the claims and the signature, which is not checked.
fn decode_token(token: &str) -> Option<Value> {
    let parts = token.split('.').map(|part| decode(&URL_SAFE, part));
    let [header, claims, signature] = &parts.collect::<Option<Vec<_>>>()?[..] else { return None };
    let object = |bytes: &[u8]| from_json(&String::from_utf8_lossy(bytes)).filter(|it| matches!(it, Value::Object(_)));
    Some(array_of([object(header)?, object(claims)?, hex::encode(signature).into()]))
}
