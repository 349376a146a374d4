//! An audit's report in SARIF 2.1.0, which code hosts show beside a pull request's lines.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reeve_formats::Escaped;
use reeve_queries::{AuditedObject, Location, Report, Verdict, Violation};
use serde_json::{Value, json};

use super::violations::explanation;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn log(report: &Report) -> Value {
    let rules = BTreeSet::from_iter(report.violations().map(rule_id));
    let rules = rules.iter().map(|id| json!({"id": id, "shortDescription": {"text": message_text(id)}}));
    let results = report.objects.iter().flat_map(|object| object.violations.iter().map(move |it| result(object, it)));
    let problems = report.problems.iter().map(|it| json!({"level": "warning", "message": {"text": message_text(it)}}));
    let gaps = report.gaps.iter().filter(|gap| gap.unchecked).map(|Violation { kind, name, reason, .. }| {
        json!({"level": "error", "message": {"text": message_text(&format!("{}: {reason}", format!("{kind} {name}").trim_end()))}})
    });
    let is_complete = !report.gaps.iter().any(|gap| gap.unchecked);
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Reeve", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules)}},
            "invocations": [{"executionSuccessful": is_complete, "toolConfigurationNotifications": Vec::from_iter(gaps.chain(problems))}],
            "results": Vec::from_iter(results),
        }],
    })
}

fn rule_id(violation: &Violation) -> String {
    let separator = if violation.rule.is_empty() { "" } else { "/" };
    Escaped(&format!("{}{separator}{}", violation.qualified_policy(), violation.rule)).to_string()
}

fn result(object: &AuditedObject, violation: &Violation) -> Value {
    let Violation { kind, namespace, name, verdict, enforced, mode, .. } = violation;
    let subject = if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") };
    let mut location = json!({"logicalLocations": [{"kind": "resource", "name": Escaped(&subject).to_string()}]});
    if let Some(Location { file, line }) = &object.location {
        location["physicalLocation"] = json!({"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line}});
    }
    let level = match verdict {
        _ if *enforced || violation.unchecked => "error",
        Verdict::Exempt => "note",
        _ => "warning",
    };
    let mut result = json!({
        "ruleId": rule_id(violation),
        "level": level,
        "message": {"text": message_text(&format!("{subject}: {}", explanation(violation)))},
        "locations": [location],
        "properties": {"verdict": verdict, "enforced": enforced, "mode": mode},
    });
    if let Some(exemption) = &violation.exemption {
        let justification = format!("the Exemption {}", Escaped(exemption));
        result["suppressions"] = json!([{"kind": "external", "justification": justification}]);
    }
    result
}

/// A relative path stays relative, so that a code host finds it in the repository.
fn uri(file: &str) -> String {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(file.trim_start_matches("./"), ENCODED))
}

/// In a message, `{0}` is a placeholder and `[text](target)` is a link.
fn message_text(text: &str) -> String {
    let text = Escaped(text).to_string().replace('{', "{{").replace('}', "}}");
    if text.contains("](") { text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_makes_no_link_or_placeholder_and_a_path_is_a_uri() {
        assert_eq!(message_text("ports[0] {0}\n"), r"ports[0] {{0}}\n");
        assert_eq!(message_text(r"\[here](1)"), r"\\\[here\](1)");
        assert_eq!([uri("./a b/c:#.yaml"), uri("/é.yaml")], ["a%20b/c%3A%23.yaml", "file:///%C3%A9.yaml"]);
    }
}
