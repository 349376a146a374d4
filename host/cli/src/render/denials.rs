//! Refusals and warnings, as text.

use reeve_engine::Denial;
use reeve_formats::Escaped;

use crate::terminal;

pub(crate) fn table(all: &[Denial]) -> String {
    terminal::table(
        ["TIME", "OUTCOME", "COUNT", "NAMESPACE", "REQUEST", "USER", "POLICY", "MESSAGE"],
        all.iter().map(cells),
    )
}

/// For a list that grows, whose columns can't be lined up.
pub(crate) fn line(denial: &Denial) -> String {
    let [time, outcome, count, _, request, user, policy, message] = cells(denial);
    let place = if denial.namespace.is_empty() { String::new() } else { format!(" in {}", denial.namespace) };
    let times = if denial.count > 1 { format!(" ({count} times)") } else { String::new() };
    Escaped(&format!("{time} {outcome} {request}{place} by {user}{times}: {policy}: {message}")).to_string()
}

fn cells(denial: &Denial) -> [String; 8] {
    let Denial { time, outcome, count, namespace, verb, kind, subresource, name, user, plugin, policy, .. } = denial;
    let joined = |parts: &[&str]| Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join("/");
    let dry_run = if denial.dry_run { " (dry run)" } else { "" };
    [
        humantime::format_rfc3339_seconds(*time).to_string(),
        outcome.to_string(),
        count.to_string(),
        if namespace.is_empty() { "-".into() } else { namespace.clone() },
        format!("{verb} {}{dry_run}", joined(&[kind, name, subresource])),
        user.clone(),
        joined(&[plugin, policy]),
        denial.message.clone(),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_denial_stays_on_its_line_whatever_its_message_holds() {
        let denial = json!({
            "time": "2027-01-01T10:00:00.5Z", "firstTime": "2027-01-01T09:00:00Z", "count": 3, "outcome": "refused",
            "domain": "kubernetes", "user": "ann", "verb": "CREATE", "kind": "Pod", "subresource": "", "namespace": "a",
            "name": "web", "dryRun": true, "plugin": "p", "policy": "q", "mode": "enforce", "message": "no\n\u{1b}[2J",
        });
        let denial = serde_json::from_value(denial).unwrap();
        let expected =
            r"2027-01-01T10:00:00Z refused CREATE Pod/web (dry run) in a by ann (3 times): p/q: no\n\u{1b}[2J";
        assert_eq!(line(&denial), expected);
        assert_eq!(table(&[denial]).lines().count(), 2);
    }
}
