//! The exemptions, and which of them are about to expire.

use std::time::{Duration, SystemTime};

use reeve_core::Reference;
use reeve_engine::{ExemptionState, ExemptionStatus};
use serde_json::{Value, json};

use crate::commands::{Command, Commands};

/// As for the alert `ReeveExemptionExpiring`.
const NOTICE: Duration = Duration::from_hours(7 * 24);

pub(super) fn is_expiring(exemption: &ExemptionStatus, now: SystemTime) -> bool {
    let end = exemption.not_after.as_deref().and_then(|text| humantime::parse_rfc3339(text).ok());
    exemption.state == ExemptionState::Active && end.is_some_and(|end| end < now + NOTICE)
}

/// Those that need attention come first, and then those that end soonest.
pub(super) fn list(all: &[ExemptionStatus], commands: &Commands, now: SystemTime) -> Vec<Value> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| {
        let rank = [ExemptionState::Invalid, ExemptionState::Active].iter().position(|state| *state == it.state);
        // These times sort as text.
        (rank.unwrap_or(usize::MAX), it.not_after.is_none(), &it.not_after)
    });
    let shown = |exemption: &ExemptionStatus| {
        let (mut shown, is_expiring) = (json!(exemption), is_expiring(exemption, now));
        let needs_action = is_expiring || exemption.state != ExemptionState::Active;
        shown["expiring"] = is_expiring.into();
        shown["commands"] = json!(if needs_action { self::commands(exemption, commands) } else { Vec::new() });
        shown
    };
    all.into_iter().map(shown).collect()
}

pub(super) fn commands(
    ExemptionStatus { name, source, state, .. }: &ExemptionStatus,
    commands: &Commands,
) -> Vec<Command> {
    let (source, kind) = (source.clone(), "exemptions.reeve.dev".into());
    let object = Reference { source, kind, namespace: String::new(), name: name.clone() };
    let command = match state {
        ExemptionState::Active => commands.edit("Edit or extend it", &object),
        ExemptionState::Invalid => commands.edit("Fix it", &object),
        ExemptionState::Expired => commands.delete("Delete it", &object),
    };
    Vec::from_iter(command.or_else(|| commands.find_policy_file(name)))
}
