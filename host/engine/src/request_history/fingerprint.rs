//! Tells repeats: requests that differ only in generated names, UIDs and times.

use reeve_contract::{Question, Review};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::PastRequest;
use crate::{MirroredRequest, Phase, activity::is_generated};

/// The API server ends a generated name with five of these.
const GENERATED_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const GENERATED_LENGTH: usize = 5;
/// Of the volume that the API server adds to each pod.
const TOKEN_VOLUME: &str = "kube-api-access-";
/// A CronJob ends a Job's name with the minutes since 1970.
const MINUTE_DIGITS: usize = 8;
/// The API server keeps these in `metadata`, and changes them with each write.
const BOOKKEEPING: [&str; 3] = ["generation", "managedFields", "resourceVersion"];
/// What the authenticator says of a token, and of the pod that has it.
const OF_THE_TOKEN: [&str; 2] = ["authentication.kubernetes.io/credential-id", "authentication.kubernetes.io/pod-name"];

/// It is the same on every replica. It is taken after masking, so it says nothing of a secret value.
pub(super) fn of(past: &PastRequest) -> String {
    let essence = match &past.request {
        MirroredRequest::Question(question) => of_question(question),
        MirroredRequest::Review(phase, review, resource) => {
            json!([*phase == Phase::Mutate, resource.version, of_review(review), past.masked])
        }
    };
    hex::encode(&Sha256::digest(essence.to_string())[..16])
}

fn of_question(question: &Question) -> Value {
    let Question { domain, subject, verb, group, resource, subresource, namespace, name, path, extra } = question;
    // A question does not say whether a name was generated. Those of pods mostly are.
    let name = if resource == "pods" { without_generated_ending(name) } else { name };
    let extra = extra.as_deref().map(of_extra);
    json!([domain, subject.user, subject.groups, verb, group, resource, subresource, namespace, name, path, extra])
}

fn of_review(review: &Review) -> Value {
    let Review { domain, subject, operation, target, subresource, object, old_object, extra } = review;
    let mut bodies = [object, old_object].map(|body| body.as_deref().map_or(Value::Null, parse));
    let generated_from = |body: &Value| {
        body["metadata"]["generateName"]
            .as_str()
            .is_some_and(|start| !start.is_empty() && is_generated(&target.name, start))
    };
    let name = if bodies.iter().any(generated_from) { String::new() } else { without_minute(&target.name) };
    for body in &mut bodies {
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| field != "name" && !BOOKKEEPING.contains(&field.as_str()));
        }
        blank_generated(body);
    }
    let (kind, extra) = (target.kind.qualified(), extra.as_deref().map(of_extra));
    json!([domain, subject.user, subject.groups, operation, kind, target.namespace, name, subresource, bodies, extra])
}

fn of_extra(json: &str) -> Value {
    let mut extra = parse(json);
    if let Some(fields) = extra.as_object_mut() {
        fields.remove("requestUid");
    }
    if let Some(of_user) = extra.get_mut("extra").and_then(Value::as_object_mut) {
        of_user.retain(|key, _| !OF_THE_TOKEN.contains(&key.as_str()));
    }
    blank_generated(&mut extra);
    extra
}

/// What is nested too deeply to parse counts as its text.
fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

fn blank_generated(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (field, value) in fields {
                match value {
                    // A Job's name is in its pods' `generateName`, owner and labels.
                    Value::String(text) if field.ends_with("name") || field == "generateName" => {
                        *text = without_minute(if text.starts_with(TOKEN_VOLUME) { TOKEN_VOLUME } else { text });
                    }
                    _ => blank_generated(value),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(blank_generated),
        Value::String(text) if has_shape(text, "ffffffff-ffff-ffff-ffff-ffffffffffff") => *text = "UID".into(),
        Value::String(text) if is_time(text) => *text = "TIME".into(),
        _ => {}
    }
}

fn is_time(text: &str) -> bool {
    let Some((start, rest)) = text.split_at_checked("2000-01-01T00:00:00".len()) else { return false };
    has_shape(start, "ffff-ff-ffTff:ff:ff") && rest.bytes().all(|c| c.is_ascii_digit() || b".Z+-:".contains(&c))
}

/// In the shape, `f` is any hexadecimal digit.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(c, wanted): (u8, u8)| if wanted == b'f' { c.is_ascii_hexdigit() } else { c == wanted };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

fn without_minute(name: &str) -> String {
    let is_minute = |word: &str| word.len() == MINUTE_DIGITS && word.bytes().all(|c| c.is_ascii_digit());
    Vec::from_iter(name.split('-').map(|word| if is_minute(word) { "MINUTE" } else { word })).join("-")
}

/// The name up to its last hyphen, if what follows looks generated.
pub(super) fn without_generated_ending(name: &str) -> &str {
    let (start, ending) = name.split_at(name.rfind('-').map_or(0, |hyphen| hyphen + 1));
    let is_generated = ending.len() == GENERATED_LENGTH && ending.bytes().all(|c| GENERATED_ALPHABET.contains(&c));
    if is_generated && !start.is_empty() { start } else { name }
}
