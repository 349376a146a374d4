//! A decision as an AdmissionReview's response: its status, patch, warnings and audit annotations.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use reeve_contract::names::is_label_key;
use reeve_engine::{Decision, Finding, FindingVerdict, VerdictKind};
use serde_json::{Value, json};

/// The annotation that lists what was wrong with a request, and did not refuse it.
const VIOLATIONS: &str = "violations";
/// The API server cuts every warning of a request short once they pass 4,096 characters together, and drops the rest.
const MAX_WARNING_BYTES: usize = 4000;
const MAX_VIOLATIONS: usize = 32;
const MAX_MESSAGE_BYTES: usize = 1024;
/// As for a ValidatingAdmissionPolicy.
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

pub(super) fn response(uid: &str, decision: &Decision) -> Value {
    let refuses = decision.verdict().refuses();
    let mut response = json!({"uid": uid, "allowed": !refuses});
    if refuses {
        response["status"] = status(decision);
    } else if !decision.patch.is_empty() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = STANDARD.encode(json!(decision.patch).to_string()).into();
    }
    if !decision.warnings.is_empty() {
        response["warnings"] = decision.warnings.iter().map(|warning| one_line(warning)).collect();
    }
    let annotations = audit_annotations(&decision.findings);
    if !annotations.is_empty() {
        response["auditAnnotations"] = json!(annotations);
    }
    response
}

/// The first refusing policy that chooses a code or a reason has its way.
fn status(decision: &Decision) -> Value {
    // A client may try a failure again; a denial would only be denied again.
    let (gravest, usual_code) = match decision.verdict() {
        VerdictKind::Deny => (FindingVerdict::Deny, 403),
        _ => (FindingVerdict::Error, 500),
    };
    let mut refusing = decision.findings.iter().filter(|finding| finding.enforced && finding.verdict == gravest);
    let chosen = refusing.find(|finding| finding.code.is_some() || !finding.reason.is_empty());
    let (code, reason) = chosen.map_or((None, ""), |finding| (finding.code, &*finding.reason));
    let of_reason = REASONS.iter().find(|(_, known)| *known == reason).map(|(code, _)| *code);
    let code = code.or(of_reason).unwrap_or(usual_code);
    let of_code = REASONS.iter().find(|(known, _)| *known == code).map_or("", |(_, reason)| reason);
    json!({"code": code, "reason": if reason.is_empty() { of_code } else { reason }, "message": decision.reason()})
}

/// Clients go by the reason, and fall back on the code. So the two must agree where a policy gives only one.
const REASONS: [(u16, &str); 10] = [
    (400, "BadRequest"),
    (401, "Unauthorized"),
    (403, "Forbidden"),
    (404, "NotFound"),
    (409, "Conflict"),
    (413, "RequestEntityTooLarge"),
    (422, "Invalid"),
    (429, "TooManyRequests"),
    (500, "InternalError"),
    (503, "ServiceUnavailable"),
];

/// The API server drops a warning that has a control character, such as a line break.
fn one_line(warning: &str) -> String {
    cut(warning, MAX_WARNING_BYTES).replace(char::is_control, " ")
}

/// The API server puts the webhook's name before each key.
fn audit_annotations(findings: &[Finding]) -> BTreeMap<String, String> {
    let mut values = BTreeMap::<_, Vec<&str>>::new();
    for finding in findings {
        for (key, value) in &finding.audit_annotations {
            let known = values.entry(annotation_key(finding, key)).or_default();
            known.extend(Some(&**value).filter(|value| !known.contains(value)));
        }
    }
    let joined = values.into_iter().map(|(key, values)| (key, cut(&values.join(", "), MAX_ANNOTATION_BYTES).into()));
    let mut annotations = BTreeMap::from_iter(joined);

    // A plugin's own warning is advice, and no violation of a policy.
    let is_advice = |finding: &Finding| finding.verdict == FindingVerdict::Warn && finding.policy.is_empty();
    let wrong = findings.iter().filter(|finding| finding.verdict != FindingVerdict::Pass && !is_advice(finding));
    let passed_over = wrong.filter(|finding| !finding.enforced);
    let violations = Vec::from_iter(passed_over.take(MAX_VIOLATIONS).map(violation));
    if !violations.is_empty() {
        annotations.insert(VIOLATIONS.into(), json!(violations).to_string());
    }
    annotations
}

/// A key must fit a label's name, so it says whose it is only as far as there is room.
fn annotation_key(Finding { plugin, policy, .. }: &Finding, key: &str) -> String {
    let of_policy = (!policy.is_empty()).then(|| format!("{plugin}.{policy}.{key}"));
    let mut longest_first = of_policy.into_iter().chain([format!("{plugin}.{key}")]);
    longest_first.find(|key| !key.contains('/') && is_label_key(key)).unwrap_or_else(|| key.to_owned())
}

fn violation(finding: &Finding) -> Value {
    let Finding { plugin, policy, rule, mode, verdict, message, exemption, .. } = finding;
    let mut violation = json!({"plugin": plugin, "mode": mode, "verdict": verdict});
    let exemption = exemption.as_deref().unwrap_or_default();
    for (key, text) in [("policy", &**policy), ("rule", rule), ("message", message), ("exemption", exemption)] {
        if !text.is_empty() {
            violation[key] = cut(text, MAX_MESSAGE_BYTES).into();
        }
    }
    violation
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotating(policy: &str, key: &str, value: &str) -> Finding {
        let audit_annotations = [(key.into(), value.into())].into();
        Finding { plugin: "p".into(), policy: policy.into(), audit_annotations, ..Finding::default() }
    }

    #[test]
    fn every_annotation_has_a_key_that_the_api_server_takes_and_none_is_lost() {
        let long = "a".repeat(60);
        let findings = [
            annotating("", "k", "1"),
            annotating("a", "k", "2"),
            annotating(&long, "k", "3"),
            annotating("ns/a", "k", "3"),
            annotating("a", &format!("{long}kkk"), "4"),
        ];
        let expected = json!({"p.k": "1, 3", "p.a.k": "2", format!("{long}kkk"): "4"});
        assert_eq!(json!(audit_annotations(&findings)), expected);
    }

    #[test]
    fn the_list_of_violations_is_bounded_and_stays_json() {
        let finding = Finding { verdict: FindingVerdict::Deny, message: "é\"".repeat(5000), ..Finding::default() };
        let listed: Vec<Value> = serde_json::from_str(&audit_annotations(&vec![finding; 100])[VIOLATIONS]).unwrap();
        assert_eq!(listed.len(), MAX_VIOLATIONS);
        assert!(listed[0]["message"].as_str().unwrap().len() <= MAX_MESSAGE_BYTES);
    }
}
