//! What one replica says of each object. Replicas of different releases read each other's reports.

use std::collections::BTreeMap;

use reeve_engine::Mode;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;
/// A report is an annotation, and an object's annotations hold 256 KiB.
const MESSAGE_BUDGET: usize = 128 << 10;
const MAX_MESSAGE_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    version: u32,
    /// It has never been ready, so no Service sends it requests.
    pub is_starting: bool,
    pub objects: BTreeMap<String, ObjectReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ObjectReport {
    pub uid: String,
    pub generation: u64,
    pub plugin: VersionReport,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<VersionReport>,
}

/// `state` and `message` are about the generation. The rest is about whatever serves, which may be older.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VersionReport {
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The refusal may pass without an edit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_retried: bool,
    /// It is refused because it failed calls once it served.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_service: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_hash: Option<String>,
}

/// Of several, an object's status shows the last in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Active,
    Shadow,
    Off,
    #[default]
    Loading,
    /// For a source, for the webhook configuration, or for its last good version to be saved.
    Waiting,
    NeedsRbac,
    Refused,
    NeedsGrant,
    NameTaken,
}

impl State {
    /// Whether it is as the object asks.
    pub(super) fn is_done(self) -> bool {
        self < Self::Loading
    }

    pub(super) fn is_refusal(self) -> bool {
        self >= Self::Refused
    }
}

impl Report {
    /// Cuts messages short, so that it fits however many plugins are refused.
    pub(super) fn new(is_starting: bool, mut objects: BTreeMap<String, ObjectReport>) -> Self {
        let versions = objects.values_mut().flat_map(|it| [&mut it.plugin].into_iter().chain(&mut it.candidate));
        let messages: Vec<_> = versions.filter_map(|version| version.message.as_mut()).collect();
        let limit = (MESSAGE_BUDGET / messages.len().max(1)).min(MAX_MESSAGE_BYTES);
        for message in messages {
            message.truncate(message.floor_char_boundary(limit));
        }
        Self { version: FORMAT_VERSION, is_starting, objects }
    }

    /// A report that can't be read is that of a replica which takes requests, and is known to serve nothing.
    pub(super) fn decode(json: &str) -> Self {
        serde_json::from_str(json).ok().filter(|report: &Self| report.version == FORMAT_VERSION).unwrap_or_default()
    }

    pub(super) fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = concat!(
        r#"{"version":1,"isStarting":true,"objects":{"a":{"uid":"u","generation":2,"plugin":{"state":"needs-grant","#,
        r#""message":"why","isRetried":true,"isOutOfService":true,"mode":"enforce","version":"1.0","module":"builtin:a","#,
        r#""digest":"sha256:00","configHash":"11"},"candidate":{"state":"loading"}}}}"#,
    );

    #[test]
    fn the_stored_form_opens_and_a_newer_one_counts_as_serving_nothing() {
        let report = Report::decode(STORED);
        assert_eq!((report.objects["a"].plugin.state, report.encode()), (State::NeedsGrant, STORED.into()));
        let newer = Report::decode(&STORED.replace(r#""version":1"#, r#""version":2"#));
        assert!(!newer.is_starting && newer.objects.is_empty());
    }

    #[test]
    fn many_long_refusals_fit_in_an_annotation() {
        let mut object = Report::decode(STORED).objects["a"].clone();
        object.plugin.message = Some("é".repeat(10_000));
        let report = Report::new(false, (0..300).map(|name| (name.to_string(), object.clone())).collect());
        assert!(report.encode().len() < 256 << 10);
    }
}
