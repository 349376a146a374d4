//! A constraint's `totalViolations` and `violations`, which are taken from Reeve's reports.

use std::collections::BTreeMap;

use reeve_sdk::{ReadError, ValueExt, prelude::*};

/// Gatekeeper's defaults.
const MAX_LISTED: usize = 20;
const MAX_MESSAGE_BYTES: usize = 256;
/// Has an entry for each report.
const REPORTS: &str = "reports";

/// Those of one constraint, as one plugin found them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Violations {
    plugin: String,
    pub total: usize,
    pub listed: Vec<Value>,
}

fn key(kind: &str, name: &str) -> String {
    format!("violations/{kind}/{name}")
}

pub(crate) fn observe(report: &Value) -> serde_json::Result<Observation> {
    if report["source"] != "reeve" {
        return Ok(Observation::default());
    }
    let mut found = BTreeMap::<_, Violations>::new();
    for result in report["results"].items().filter(|result| matches!(result["result"].text(), "fail" | "warn")) {
        let (plugin, object) = (result.at("properties.plugin").text(), &result["resources"][0]);
        let violations = found.entry((key(result["rule"].text(), result["policy"].text()), plugin));
        let violations = violations.or_insert_with(|| Violations { plugin: plugin.into(), ..Violations::default() });
        violations.total += 1;
        if violations.listed.len() < MAX_LISTED {
            violations.listed.push(listed(object, result["message"].text()));
        }
    }
    let observation = Observation::default().entry(REPORTS, &())?;
    found.iter().try_fold(observation, |observation, ((key, _), violations)| observation.entry(key, violations))
}

fn listed(object: &Value, message: &str) -> Value {
    let [group, version, kind] = crate::matching::type_of(object);
    let message = match message.len() {
        0..=MAX_MESSAGE_BYTES => message.into(),
        _ => [&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES - 3)], "..."].concat(),
    };
    let mut listed =
        json!({"group": group, "version": version, "kind": kind, "name": object["name"], "message": message});
    if !object["namespace"].text().is_empty() {
        listed["namespace"] = object["namespace"].clone();
    }
    listed
}

/// None if Reeve keeps no reports.
pub(crate) fn of(cx: &Context, constraint: &ObjectRef) -> Result<Option<Violations>, ReadError> {
    let mut by_plugin = BTreeMap::<_, Violations>::new();
    for part in cx.lookup::<Violations>(&key(&constraint.kind.name, &constraint.name))? {
        let all = by_plugin.entry(part.plugin).or_default();
        all.total += part.total;
        all.listed.extend(part.listed.into_iter().take(MAX_LISTED - all.listed.len()));
    }
    // This plugin may run under two names, in two modes, and each copy reports the same objects.
    match by_plugin.into_values().max_by_key(|violations| violations.total) {
        Some(violations) => Ok(Some(violations)),
        None => Ok((!cx.lookup::<()>(REPORTS)?.is_empty()).then(Violations::default)),
    }
}
