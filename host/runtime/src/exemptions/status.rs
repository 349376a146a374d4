//! What one replica has to change in the status of one `Exemption` object.
//!
//! Any replica moves `lastUsed` forward, since each sees other requests. The leader writes the rest.

use std::time::{Duration, SystemTime};

use reeve_engine::{ExemptionState, ExemptionStatus};
use serde_json::{Map, Value, json};

/// A busy exemption would otherwise be written with each request.
const LAST_USED_INTERVAL: Duration = Duration::from_mins(1);

pub(super) struct Writer {
    keeps_reports: bool,
    /// The count that this replica last wrote. Another installation has its own count, and the two must not take
    /// turns at writing for ever.
    written_objects: Option<Value>,
}

impl Writer {
    pub(super) fn new(keeps_reports: bool) -> Self {
        Self { keeps_reports, written_objects: None }
    }

    /// The fields of a merge patch of the status.
    pub(super) fn patch(
        &mut self,
        status: &ExemptionStatus,
        object: &Value,
        leads: bool,
        now: SystemTime,
    ) -> Map<String, Value> {
        let (stored, mut wanted) = (&object["status"], Map::new());
        if !leads {
            self.written_objects = None;
        }
        if leads && object["metadata"]["generation"] == json!(status.generation) {
            let state = match status.state {
                ExemptionState::Active => "Active",
                ExemptionState::Expired => "Expired",
                ExemptionState::Invalid => "Invalid",
            };
            wanted.insert("observedGeneration".into(), json!(status.generation));
            wanted.insert("state".into(), state.into());
            wanted.insert("message".into(), json!(status.why_idle()));

            let objects = json!(status.objects);
            let is_known = status.objects.is_some() || !self.keeps_reports;
            if is_known && (self.written_objects.as_ref() != Some(&objects) || stored["objects"].is_null()) {
                wanted.insert("objects".into(), objects);
            }
        }
        let time = |text: Option<&str>| humantime::parse_rfc3339(text?).ok();
        let (before, used) = (time(stored["lastUsed"].as_str()), time(status.last_used.as_deref()));
        if used > before && before.is_none_or(|before| before + LAST_USED_INTERVAL <= now) {
            wanted.insert("lastUsed".into(), json!(status.last_used));
        }
        wanted.retain(|field, value| stored[field] != *value);
        wanted
    }

    pub(super) fn note_written(&mut self, patch: &Map<String, Value>) {
        if let Some(objects) = patch.get("objects") {
            self.written_objects = Some(objects.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At noon, for an object of the first generation.
    fn patch(writer: &mut Writer, leads: bool, known: Value, stored: Value) -> Value {
        let mut status =
            json!({"name": "x", "source": "kubernetes", "generation": 1, "state": "active", "plugins": []});
        status.as_object_mut().unwrap().extend(known.as_object().unwrap().clone());
        let object = json!({"metadata": {"generation": 1}, "status": stored});
        let now = humantime::parse_rfc3339("2027-01-01T12:00:00Z").unwrap();
        let patch = writer.patch(&serde_json::from_value(status).unwrap(), &object, leads, now);
        writer.note_written(&patch);
        patch.into()
    }

    #[test]
    fn the_leader_writes_the_state_of_the_generation_that_it_has_read() {
        let (writer, active) = (&mut Writer::new(true), json!({"observedGeneration": 1, "state": "Active"}));
        assert_eq!(patch(writer, true, json!({}), json!(null)), active);
        assert_eq!(patch(writer, true, json!({}), active.clone()), json!({}));
        assert_eq!(patch(writer, false, json!({}), json!(null)), json!({}));
        assert_eq!(patch(writer, true, json!({"generation": 0}), json!(null)), json!({}));

        let expired = json!({"state": "expired", "notAfter": "2027-01-01T00:00:00Z"});
        let expected = json!({"state": "Expired", "message": "it expired at 2027-01-01T00:00:00Z"});
        assert_eq!(patch(writer, true, expired, active), expected);
    }

    #[test]
    fn the_last_use_moves_only_forward_and_at_most_once_a_minute() {
        for (stored, used, is_written) in [
            (None, "11:59:59", true),
            (Some("11:59:30"), "11:59:59", false),
            (Some("11:59:00"), "11:59:01", true),
            (Some("11:00:00"), "10:00:00", false),
        ] {
            let at = |time: Option<&str>| json!({"lastUsed": time.map(|time| format!("2027-01-01T{time}Z"))});
            let expected = if is_written { at(Some(used)) } else { json!({}) };
            assert_eq!(patch(&mut Writer::new(true), false, at(Some(used)), at(stored)), expected, "{stored:?}");
        }
    }

    #[test]
    fn a_count_waits_for_the_audit_and_is_not_fought_over() {
        let stored = |objects: Value| json!({"observedGeneration": 1, "state": "Active", "objects": objects});
        let (writer, two) = (&mut Writer::new(true), json!({"objects": 2}));
        assert_eq!(patch(writer, true, json!({}), stored(json!(7))), json!({}));
        assert_eq!(patch(writer, true, two.clone(), stored(json!(7))), two);
        assert_eq!(patch(writer, true, two.clone(), stored(json!(7))), json!({}));
        assert_eq!(patch(writer, true, two.clone(), stored(json!(null))), two);

        let without_reports = &mut Writer::new(false);
        assert_eq!(patch(without_reports, true, json!({}), stored(json!(7))), json!({"objects": null}));
        assert_eq!(patch(without_reports, true, json!({}), stored(json!(7))), json!({}));
    }
}
