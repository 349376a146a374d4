//! The counts of verdicts, and the exemptions, as text.

use reeve_engine::{ExemptionStatus, Status, VerdictCounts};

use crate::terminal::table;

/// Each starts with a blank line, and is left out if it has no rows.
pub(super) fn tables(Status { verdicts, exemptions, .. }: &Status) -> String {
    let mut text = String::new();
    if !verdicts.is_empty() {
        text += "\n";
        let heading = ["POLICY", "HOOK", "MODE", "PASS", "DENY", "WARN", "EXEMPT", "ERROR", "REFUSED"];
        text += &table(heading, verdicts.iter().map(verdict_row));
    }
    if !exemptions.is_empty() {
        text += "\n";
        let heading = ["EXEMPTION", "SOURCE", "STATE", "NOT AFTER", "OBJECTS", "LAST USED"];
        text += &table(heading, exemptions.iter().map(exemption_row));
    }
    text
}

fn verdict_row(counts: &VerdictCounts) -> [String; 9] {
    let VerdictCounts { plugin, policy, hook, mode, pass, deny, warn, exempt, error, refused } = counts;
    let name = if policy.is_empty() { plugin.clone() } else { format!("{plugin}/{policy}") };
    let [pass, deny, warn, exempt, error, refused] = [pass, deny, warn, exempt, error, refused].map(u64::to_string);
    [name, hook.clone(), mode.to_string(), pass, deny, warn, exempt, error, refused]
}

fn exemption_row(exemption: &ExemptionStatus) -> [String; 6] {
    let ExemptionStatus { name, source, state, not_after, objects, last_used, .. } = exemption;
    let known = [not_after.clone(), objects.map(|count| count.to_string()), last_used.clone()];
    let [not_after, objects, last_used] = known.map(|cell| cell.unwrap_or("-".into()));
    [name.clone(), source.clone(), state.to_string(), not_after, objects, last_used]
}
