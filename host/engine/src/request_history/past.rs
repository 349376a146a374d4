//! A request that was made, with stand-ins for its secret values.

use std::time::SystemTime;

use reeve_contract::{Question, Review, Right, Subject};
use reeve_core::{Input, ReplayInput, Resource, Rights, SecretFields, StandIns};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wire;
use crate::MirroredRequest;

/// The starts of the pointers in [`PastRequest::masked`].
const BODIES: [&str; 2] = ["/object", "/oldObject"];
/// What a request takes in memory beyond its texts: itself, its key, and its place in a tree that may be half empty.
const REQUEST_BYTES: usize = size_of::<PastRequest>() + 256;
/// What the allocator adds to a text.
const ALLOCATION_BYTES: usize = 24;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastRequest {
    /// The last of its repeats.
    #[serde(with = "wire::Request")]
    pub request: MirroredRequest,
    #[serde(with = "humantime_serde")]
    pub first_time: SystemTime,
    /// When it was last made.
    #[serde(with = "humantime_serde")]
    pub time: SystemTime,
    /// With its repeats.
    pub count: u64,
    /// JSON pointers, below `/object` and `/oldObject`, to what is no longer as it was sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<String>,
}

impl PastRequest {
    /// It parses nothing for a kind that has no secret fields.
    pub fn new(request: MirroredRequest, time: SystemTime, fields: &SecretFields) -> Self {
        let mut past = Self { request, first_time: time, time, count: 1, masked: Vec::new() };
        past.mask(fields);
        past
    }

    /// Whether a plugin with these rights would be shown a stand-in, and so might decide otherwise than it did.
    /// Without `reveal` it is shown the same mask for a stand-in in one of `fields` as for the real value.
    pub fn needs_masked_value(&self, rights: &Rights, fields: &SecretFields) -> bool {
        let MirroredRequest::Review(_, Review { target, object, old_object, .. }, _) = &self.request else {
            return false;
        };
        let shows_one = |(start, body): (&str, &Option<String>)| {
            let pointers = Vec::from_iter(self.masked.iter().filter_map(|pointer| pointer.strip_prefix(start)));
            let value = || body.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            !pointers.is_empty()
                && (rights.allow(Right::Reveal, target) || !fields.mask_all(target, value(), &pointers))
        };
        BODIES.into_iter().zip([object, old_object]).any(shows_one)
    }

    pub(super) fn has_secret_fields(&self, fields: &SecretFields) -> bool {
        matches!(&self.request, MirroredRequest::Review(_, review, _) if fields.has_any_in(&review.target.kind))
    }

    pub(super) fn mask(&mut self, fields: &SecretFields) {
        let MirroredRequest::Review(_, Review { target, object, old_object, .. }, _) = &mut self.request else {
            return;
        };
        if !fields.has_any_in(&target.kind) {
            return;
        }
        let mut bodies = Vec::new();
        for (start, text) in BODIES.into_iter().zip([object, old_object]) {
            let Some(text) = text else { continue };
            match serde_json::from_str::<Value>(text) {
                Ok(body) => bodies.push((start, text, body)),
                // It is nested too deeply to find its secret fields, so none of it stays.
                Err(_) => {
                    *text = "{}".into();
                    self.masked.push(start.into());
                }
            }
        }
        let met = bodies.iter().map(|(_, _, body)| (target.clone(), body.clone()));
        let mut stand_ins = StandIns::new(&ReplayInput::new(Input::Extend, None), fields.clone(), met);
        for (start, text, original) in bodies {
            let mut body = original.clone();
            stand_ins.in_object(target, &mut body);
            list_differences(&original, &body, start, &mut self.masked);
            *text = body.to_string();
            text.shrink_to_fit();
        }
        self.masked.sort_unstable();
        self.masked.dedup();
    }

    /// Counts a repeat. The later of the two stays as the example.
    pub(super) fn merge(&mut self, mut repeat: Self) {
        if repeat.time >= self.time {
            std::mem::swap(self, &mut repeat);
        }
        self.first_time = self.first_time.min(repeat.first_time);
        self.count = self.count.saturating_add(repeat.count);
    }

    /// What it takes in memory.
    pub(super) fn bytes(&self) -> usize {
        list_bytes(&self.masked)
            + match &self.request {
                MirroredRequest::Question(question) => question_bytes(question),
                MirroredRequest::Review(_, review, resource) => review_bytes(review, resource),
            }
    }
}

/// A key may itself have held a secret, so an object whose keys differ is listed as a whole.
fn list_differences(original: &Value, masked: &Value, at: &str, found: &mut Vec<String>) {
    match (original, masked) {
        (Value::Object(original), Value::Object(masked)) if original.keys().eq(masked.keys()) => {
            for ((key, original), masked) in original.iter().zip(masked.values()).filter(|((_, a), b)| a != b) {
                list_differences(
                    original,
                    masked,
                    &format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")),
                    found,
                );
            }
        }
        (Value::Array(original), Value::Array(masked)) => {
            for (index, (original, masked)) in original.iter().zip(masked).enumerate().filter(|(_, (a, b))| a != b) {
                list_differences(original, masked, &format!("{at}/{index}"), found);
            }
        }
        _ if original != masked => found.push(at.to_owned()),
        _ => {}
    }
}

pub(super) fn question_bytes(question: &Question) -> usize {
    let Question { domain, subject, verb, group, resource, subresource, namespace, name, path, extra } = question;
    let texts = [domain, verb, group, resource, subresource, namespace, name, path].into_iter().chain(extra);
    REQUEST_BYTES + subject_bytes(subject) + texts.map(|text| text_bytes(text)).sum::<usize>()
}

pub(super) fn review_bytes(review: &Review, Resource { group, version, plural }: &Resource) -> usize {
    let Review { domain, subject, operation, target, subresource, object, old_object, extra } = review;
    let names = [domain, operation, &target.namespace, &target.name, subresource, group, version, plural];
    let texts = names.into_iter().chain([object, old_object, extra].into_iter().flatten()).map(String::as_str);
    let kind = [&*target.kind.source, &*target.kind.group, &*target.kind.name];
    REQUEST_BYTES + subject_bytes(subject) + texts.chain(kind).map(text_bytes).sum::<usize>()
}

fn subject_bytes(Subject { user, groups }: &Subject) -> usize {
    text_bytes(user) + list_bytes(groups)
}

fn list_bytes(texts: &[String]) -> usize {
    texts.iter().map(|text| size_of::<String>() + text_bytes(text)).sum()
}

fn text_bytes(text: &str) -> usize {
    if text.is_empty() { 0 } else { ALLOCATION_BYTES + text.len() }
}
