//! Conditions and Events, as Kubernetes' own controllers write them.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::{Action, Context, Kind, Metadata};

/// An Event's message may be no longer.
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    name: String,
    holds: bool,
    reason: String,
    message: String,
}

impl Condition {
    /// The reason is one CamelCase word, for programs. The message is for people.
    pub fn new(name: impl Into<String>, holds: bool, reason: impl Into<String>, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { name: name.into(), holds, reason: reason.into(), message }
    }

    pub fn holds(&self) -> bool {
        self.holds
    }

    /// Whether the status already says just this.
    pub fn is_in(&self, status: &Value) -> bool {
        self.find(status).is_some_and(|old| old["reason"] == self.reason && old["message"] == self.message)
    }

    /// The status's `conditions` with this one set. Its time moves only when it flips, so the same
    /// condition gives the same list and nothing is written.
    pub fn merged_into(&self, status: &Value, cx: &Context) -> Value {
        let since = self.find(status).and_then(|old| old["lastTransitionTime"].as_str());
        let ours = json!({
            "type": self.name,
            "status": self.status(),
            "reason": self.reason,
            "message": self.message,
            "lastTransitionTime": since.map_or_else(|| timestamp(cx), str::to_owned),
        });
        let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
        match conditions.iter_mut().find(|old| old["type"] == self.name) {
            Some(old) => *old = ours,
            None => conditions.push(ours),
        }
        conditions.into()
    }

    /// Creates an Event that announces this condition: a warning unless it holds. Ask for it only
    /// while the condition [is not in](Condition::is_in) the status. It needs `create` on Events.
    pub fn event(&self, api_version: &str, kind: &Kind, about: &Metadata, cx: &Context) -> Action {
        // The same news of the same version has the same name, so a retry makes no second Event.
        let mut hasher = DefaultHasher::new();
        (&about.uid, &about.resource_version, self).hash(&mut hasher);
        let stem = about.name[..about.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let namespace = if about.namespace.is_empty() { "default" } else { &about.namespace };
        let object = json!({
            "apiVersion": api_version, "kind": kind.name, "namespace": about.namespace, "name": about.name, "uid": about.uid,
        });
        let now = timestamp(cx);
        let body = json!({
            "involvedObject": object,
            "type": if self.holds { "Normal" } else { "Warning" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "reeve"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        Action::create(
            Kind::EVENT.in_source(kind.source.clone()).at(namespace, format!("{stem}.{:016x}", hasher.finish())),
            body,
        )
    }

    fn status(&self) -> &'static str {
        if self.holds { "True" } else { "False" }
    }

    fn find<'a>(&self, status: &'a Value) -> Option<&'a Value> {
        status["conditions"].as_array()?.iter().find(|old| old["type"] == self.name && old["status"] == self.status())
    }
}

fn timestamp(cx: &Context) -> String {
    humantime::format_rfc3339_seconds(cx.now()).to_string()
}
