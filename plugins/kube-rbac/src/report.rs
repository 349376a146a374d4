//! Tells the operator what is malformed. Decisions wait for none of this.

use reeve_sdk::{prelude::*, status::Condition};

use crate::{ACCESS_RULE, field::clip};

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// Fails, which puts the faults in `reeve status` and the log until they are mended.
    Malformed(String),
    /// Keeps the Ready condition of an AccessRule in the cluster true to it.
    Readiness { name: String, faults: Option<String> },
}

pub(crate) fn units(target: &ObjectRef, faults: Option<String>) -> Vec<Unit> {
    let unit = |prefix: &str, report: Report| {
        // A name may hold characters that a unit's key may not.
        let title = target.to_string().replace(char::is_control, "?");
        Unit { key: [prefix, clip(&title)].concat(), payload: json!(report).to_string().into() }
    };
    let mut units = Vec::from_iter(faults.clone().map(|faults| unit("", Report::Malformed(faults))));
    if target.kind == ACCESS_RULE {
        units.push(unit("status of ", Report::Readiness { name: target.name.clone(), faults }));
    }
    units
}

pub(crate) fn publish(cx: &Context, report: Report) -> Result<Answer> {
    let (target, ready) = match report {
        Report::Malformed(faults) => return Err(format!("malformed: {faults}").into()),
        Report::Readiness { name, faults } => (ACCESS_RULE.named(name), readiness(faults)),
    };
    let Some(rule) = cx.get::<Value>(&target)? else { return Ok(Answer::complete()) };
    let status = json!({"conditions": ready.merged_into(&rule["status"], cx)});
    Ok(Answer::complete().action(Action::patch(target, json!({"status": status}))))
}

fn readiness(faults: Option<String>) -> Condition {
    match faults {
        None => Condition::new("Ready", true, "Valid", "the rule is read as it is written"),
        Some(faults) => Condition::new("Ready", false, "Malformed", faults),
    }
}
