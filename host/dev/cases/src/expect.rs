//! What a step should end in. What it did end in is put in the same terms.

use std::{collections::BTreeMap, fmt, time::Duration};

use reeve_contract::{
    Answer, Assessment, Edge, Gate, HealthState, OWNER_ANNOTATION, ObjectRef, Origin, PLUGIN_LABEL, PolicyAction,
    PolicyOutcome, PolicyResult, Ruling, Strength, Verdict,
};
use reeve_core::{Operation, Write};
use reeve_formats::Data;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, IntoDeserializer, value::MapAccessDeserializer},
};
use serde_json::{Map, Value};

use crate::{Bytes, is_default};

/// A key that is left out is not checked, but for `error` and `problems`. A bare word is a `verdict`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Expect {
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Option<ExpectedVerdict>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Option<Vec<String>>,
    /// Each is `OUTCOME POLICY`, alone or over its message.
    #[serde(skip_serializing_if = "is_default")]
    pub results: Option<Vec<Data>>,
    #[serde(skip_serializing_if = "is_default")]
    pub patch: Option<Vec<Data>>,
    /// Some fields of the admitted object, once it is patched.
    #[serde(skip_serializing_if = "is_default")]
    pub object: Option<Data>,
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Data>,
    /// Each is `FIRST > THEN`, alone or over its reason.
    #[serde(skip_serializing_if = "is_default")]
    pub edges: Option<Vec<Data>>,
    /// Each is `VERB OBJECT`, alone or over its body.
    #[serde(skip_serializing_if = "is_default")]
    pub actions: Option<Vec<Data>>,
    /// Some fields of some objects once the step is over, or null for one that must not exist.
    #[serde(skip_serializing_if = "is_default")]
    pub objects: Option<Data>,
    #[serde(skip_serializing_if = "is_default")]
    pub children: Option<BTreeMap<String, Bytes>>,
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<Bytes>,
    #[serde(skip_serializing_if = "is_default")]
    pub complete: Option<bool>,
    #[serde(with = "humantime_serde", skip_serializing_if = "is_default")]
    pub revisit_after: Option<Duration>,
    /// The observations, units and writes that are failing, as `reeve status` would list them.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: Option<Vec<String>>,
    /// Why the call failed, or the settings were refused.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExpectedVerdict {
    Allow,
    Deny,
    NoOpinion,
    Ready,
    Progressing,
    Failed,
}

impl Expect {
    pub fn error(error: &str) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }

    pub fn verdict(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Allow(reason) => Self::with_reason(ExpectedVerdict::Allow, reason),
            Verdict::Deny(reason) => Self::with_reason(ExpectedVerdict::Deny, reason),
            Verdict::NoOpinion(reason) => Self::with_reason(ExpectedVerdict::NoOpinion, reason),
        }
    }

    pub fn ruling(ruling: &Ruling) -> Self {
        let verdict = ruling.refusal().map_or(Self::with_reason(ExpectedVerdict::Allow, ""), |why| {
            Self::with_reason(ExpectedVerdict::Deny, &why)
        });
        Self {
            warnings: Some(ruling.all_warnings()),
            // Recordings of the first release have no such key.
            results: (!ruling.results.is_empty()).then(|| results(ruling)),
            patch: Some(ruling.patch.iter().cloned().map(Data).collect()),
            ..verdict
        }
    }

    pub fn answer(Answer { actions, children, summary, revisit_after, complete }: &Answer) -> Self {
        Self {
            actions: Some(actions.iter().map(|action| headed(format!("{action:?}"), action.body.clone())).collect()),
            children: Some(children.iter().map(|child| (child.key.clone(), Bytes(child.payload.clone()))).collect()),
            summary: Some(Bytes(summary.clone())),
            complete: Some(*complete),
            revisit_after: *revisit_after,
            ..Self::default()
        }
    }

    pub fn assessment(assessment: Option<&Assessment>) -> Self {
        let Some(Assessment { state, reason, revisit_after, .. }) = assessment else {
            return Self::with_reason(ExpectedVerdict::NoOpinion, "");
        };
        let verdict = match state {
            HealthState::Ready => ExpectedVerdict::Ready,
            HealthState::Progressing => ExpectedVerdict::Progressing,
            HealthState::Failed => ExpectedVerdict::Failed,
        };
        Self { revisit_after: *revisit_after, ..Self::with_reason(verdict, reason) }
    }

    pub(crate) fn edges(edges: Vec<Edge>, members: &[&ObjectRef]) -> Self {
        let spell = |Edge { first, then, gate, strength, reason }| {
            let first = match &first {
                Origin::Member(position) => members[*position],
                Origin::Outside(outside) => outside,
            };
            let gate = (gate != Gate::Exists).then(|| format!(" ({gate:?})").to_lowercase());
            let strength = (strength != Strength::Soft).then(|| format!(" ({strength:?})").to_lowercase());
            (format!("{first} > {}{}", members[then], String::from_iter(gate.into_iter().chain(strength))), reason)
        };
        let edges: BTreeMap<_, _> = edges.into_iter().rev().map(spell).collect();
        Self { edges: Some(edges.into_iter().map(|(edge, why)| headed(edge, why.into())).collect()), ..Self::default() }
    }

    pub(crate) fn with_reason(verdict: ExpectedVerdict, reason: &str) -> Self {
        Self { verdict: Some(verdict), reason: Some(reason.into()), ..Self::default() }
    }

    /// As a map, even if it is only a verdict.
    pub(crate) fn fields(&self) -> Map<String, Value> {
        match Self::serialize(self, serde_json::value::Serializer) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }
}

/// In the order of their objects, since the host is free to choose the order among objects. The
/// ownership marks are the host's too, and are left out.
pub(crate) fn actions(mut writes: Vec<Write>) -> Vec<Data> {
    writes.sort_by(|a, b| a.target.cmp(&b.target));
    let spell = |write: &Write| {
        let mut body = write.operation.body().cloned().unwrap_or_default();
        if matches!(write.operation, Operation::Apply { .. } | Operation::Recreate { .. }) {
            remove(&mut body, &["metadata", "annotations", OWNER_ANNOTATION]);
            remove(&mut body, &["metadata", "labels", PLUGIN_LABEL]);
        }
        headed(write.to_string(), body)
    };
    writes.iter().map(spell).collect()
}

/// As `fail POLICY/RULE (warn)`, in the order in which they were reported. The action `deny` is left out.
pub(crate) fn results(ruling: &Ruling) -> Vec<Data> {
    let spell = |PolicyResult { policy, rule, outcome, action, message, create, .. }: &PolicyResult| {
        let mut head = format!("{outcome:?}").to_lowercase();
        for (separator, name) in [(" ", policy), ("/", rule)].into_iter().filter(|(_, name)| !name.is_empty()) {
            head.extend([separator, name]);
        }
        if *outcome != PolicyOutcome::Pass && *action != PolicyAction::Deny {
            head += &format!(" ({action:?})").to_lowercase();
        }
        if let Some(creation) = create {
            return headed(format!("{head} creates {}", creation.target()), creation.body.clone());
        }
        headed(head, Some(message.as_str()).filter(|message| !message.is_empty()).into())
    };
    ruling.results.iter().map(spell).collect()
}

/// Removes a field, and the maps that this leaves empty.
fn remove(value: &mut Value, path: &[&str]) {
    let (Some(map), [key, rest @ ..]) = (value.as_object_mut(), path) else { return };
    let Some(inner) = map.get_mut(*key) else { return };
    remove(inner, rest);
    if rest.is_empty() || inner.as_object().is_some_and(Map::is_empty) {
        map.remove(*key);
    }
}

fn headed(head: String, detail: Value) -> Data {
    Data(if detail.is_null() { head.into() } else { Map::from_iter([(head, detail)]).into() })
}

impl Serialize for Expect {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.verdict {
            Some(verdict) if self.fields().len() == 1 => verdict.serialize(serializer),
            _ => Self::serialize(self, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Expect {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // As a struct, so that a misspelt key is an error even with no value.
        deserializer.deserialize_struct("Expect", &[], WordOrMap)
    }
}

struct WordOrMap;

impl<'de> de::Visitor<'de> for WordOrMap {
    type Value = Expect;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a verdict or a map")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Expect, E> {
        Ok(Expect { verdict: Some(ExpectedVerdict::deserialize(word.into_deserializer())?), ..Expect::default() })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Expect, A::Error> {
        Expect::deserialize(MapAccessDeserializer::new(map))
    }
}
