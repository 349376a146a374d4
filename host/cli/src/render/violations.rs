//! An audit's report, for a terminal.

use std::collections::BTreeSet;

use reeve_engine::Mode;
use reeve_queries::{Report, Verdict, Violation};

use crate::terminal::table;

/// How many of the kinds that no policy looked at are named.
const KINDS_SHOWN: usize = 8;

/// Empty if there is no violation.
pub(crate) fn as_table(report: &Report) -> String {
    if report.violations().next().is_none() {
        return String::new();
    }
    table(["KIND", "NAMESPACE", "NAME", "PLUGIN", "VIOLATION"], report.violations().map(row))
}

fn row(violation: &Violation) -> [String; 5] {
    let Violation { kind, namespace, name, file, .. } = violation;
    let location = file.as_ref().map(|file| format!("{file}: ")).unwrap_or_default();
    [kind.clone(), namespace.clone(), name.clone(), policy(violation), location + &explanation(violation)]
}

/// With why the cluster would accept the object all the same.
pub(super) fn policy(violation: &Violation) -> String {
    let name = violation.qualified_policy();
    match (&violation.exemption, violation.verdict) {
        (Some(exemption), _) => format!("{name} (exempt by {exemption})"),
        (None, Verdict::Warn) => format!("{name} (warning)"),
        _ if violation.enforced => name,
        _ if violation.unchecked => format!("{name} (not checked)"),
        _ => format!("{name} (not enforced)"),
    }
}

pub(super) fn explanation(violation: &Violation) -> String {
    let template = if violation.pod_template { "in its pods: " } else { "" };
    let is_failure = violation.verdict == Verdict::Failed && violation.mode.is_some();
    format!("{template}{}{}", if is_failure { "the plugin failed: " } else { "" }, violation.reason)
}

/// What was run, and on how much, so that a check of nothing doesn't look like a pass.
pub(crate) fn summary(report: &Report) -> Vec<String> {
    let plugins = report.plugins.iter().map(|(name, mode)| match mode {
        Mode::Enforce => name.to_string(),
        mode => format!("{name} ({mode})"),
    });
    let mut lines = vec![format!("plugins run: {}", Vec::from_iter(plugins).join(", "))];

    let (judged, unjudged): (Vec<_>, Vec<_>) = report.objects.iter().partition(|object| object.is_judged);
    let mut kinds = Vec::from_iter(BTreeSet::from_iter(unjudged.iter().map(|object| object.target.kind.qualified())));
    if kinds.len() > KINDS_SHOWN {
        kinds.splice(KINDS_SHOWN.., ["…".to_owned()]);
    }
    let kinds = if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };
    lines.push(format!("objects that no policy looked at: {}{kinds}", unjudged.len()));
    if report.left_out > 0 {
        lines.push(format!("objects of other namespaces, left out: {}", report.left_out));
    }

    let (unchecked, rows): (Vec<_>, Vec<_>) = report.violations().partition(|row| row.unchecked);
    let count = |is_counted: fn(&Violation) -> bool| rows.iter().filter(|it| is_counted(it)).count();
    let counts = [
        ("not enforced", count(|it| matches!(it.verdict, Verdict::Deny | Verdict::Failed) && !it.enforced)),
        ("warnings", count(|it| it.verdict == Verdict::Warn)),
        ("exempt", count(|it| it.verdict == Verdict::Exempt)),
    ];
    let others = counts.into_iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("; {what}: {count}"));
    let violations = count(|it| matches!(it.verdict, Verdict::Deny | Verdict::Failed));
    lines.push(format!("objects checked: {}; violations: {violations}{}", judged.len(), String::from_iter(others)));
    if !unchecked.is_empty() {
        let name = |row: &&Violation| {
            if row.file.is_some() || row.name.is_empty() { row.kind.clone() } else { row.name.clone() }
        };
        let names = Vec::from_iter(BTreeSet::from_iter(unchecked.iter().map(name))).join(",");
        lines.push(format!("the check is incomplete; to accept that, add --allow-unchecked {names}"));
    }
    lines
}
