use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use regorus::Value;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Builtin, array_of, text};
use crate::json;

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "json.marshal" => builtin!(|value| Some(marshal(value)?.into())),
        "crypto.sha1" => builtin!(|value| Some(hex::encode(Sha1::digest(text(value)?)).into())),
        "crypto.sha256" => builtin!(|value| Some(hex::encode(Sha256::digest(text(value)?)).into())),
        "io.jwt.decode" => builtin!(|token| decode_token(text(token)?)),
        _ => return None,
    })
}

/// Go escapes what would end a script in HTML. JSON has these characters only in strings.
fn marshal(value: &Value) -> Option<String> {
    let escape = |json: String, special: char| json.replace(special, &format!("\\u{:04x}", u32::from(special)));
    Some(['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(value.to_json_str_compact().ok()?, escape))
}

/// The header, the claims and the signature, which is not checked.
fn decode_token(token: &str) -> Option<Value> {
    let parts = token.split('.').map(|part| URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok());
    let [header, claims, signature] = &parts.collect::<Option<Vec<_>>>()?[..] else { return None };
    let object = |bytes| json::from_json(str::from_utf8(bytes).ok()?).ok().filter(|it| matches!(it, Value::Object(_)));
    Some(array_of([object(header)?, object(claims)?, hex::encode(signature).into()]))
}
