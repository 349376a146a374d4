//! What two versions made of one request, and where that differs.

use std::collections::{BTreeMap, BTreeSet};

use reeve_contract::MASK;
use reeve_core::{Field, pointer};
use reeve_engine::{Decision, Finding, FindingVerdict, Mode, VerdictKind};
use serde_json::Value;

use crate::Verdict;

const MAX_FIELDS: usize = 20;
const MAX_VALUE_BYTES: usize = 200;

/// One version's answer, under its mode and the exemptions.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// Each policy that objects, with its gravest verdict and the reasons for that. The plugin's own name is empty.
    objections: BTreeMap<String, (Verdict, Vec<String>)>,
    /// None if its patches leave the object as it was.
    pub patched: Option<Value>,
}

/// One policy's part in a change.
#[derive(Debug, PartialEq)]
pub(crate) struct Difference {
    pub policy: String,
    pub verdicts: [Verdict; 2],
    pub reasons: [String; 2],
    pub fields: Vec<Field>,
}

impl Outcome {
    pub(crate) fn add(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            let verdict = match finding.verdict {
                FindingVerdict::Error if finding.enforced => Verdict::Failed,
                _ if finding.enforced => Verdict::Deny,
                _ if finding.warns => Verdict::Warn,
                FindingVerdict::Deny | FindingVerdict::Warn => Verdict::Audit,
                FindingVerdict::Pass | FindingVerdict::Exempt | FindingVerdict::Error => continue,
            };
            let (gravest, reasons) = self.objections.entry(finding.policy).or_default();
            if verdict > *gravest {
                (*gravest, *reasons) = (verdict, Vec::new());
            }
            let reason = finding.detail.unwrap_or(finding.message);
            if verdict == *gravest && !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.objections.values().map(|(verdict, _)| *verdict).max().unwrap_or(self.unless_objected())
    }

    fn unless_objected(&self) -> Verdict {
        if self.patched.is_some() { Verdict::Mutate } else { Verdict::Allow }
    }

    fn of_policy(&self, policy: &str) -> (Verdict, String) {
        let objection = self.objections.get(policy);
        objection.map(|(verdict, reasons)| (*verdict, reasons.join("; "))).unwrap_or_default()
    }
}

/// A write that both refuse has not changed, whichever policy refuses it. `object` gives it as it was before any patch.
/// With `hides_values`, the fields have no values.
pub(crate) fn of_write(outcomes: &[Outcome; 2], object: impl FnOnce() -> Value, hides_values: bool) -> Vec<Difference> {
    let [before, after] = outcomes;
    let (verdicts, mut differences) = ([before.verdict(), after.verdict()], Vec::new());
    let is_refused = verdicts.iter().any(|verdict| verdict.refuses());
    if is_refused && verdicts[0] == verdicts[1] {
        return differences;
    }
    for policy in BTreeSet::from_iter(before.objections.keys().chain(after.objections.keys())) {
        let [(one, its_reason), (other, others_reason)] = [before.of_policy(policy), after.of_policy(policy)];
        if one != other && (!is_refused || one.refuses() || other.refuses()) {
            let verdicts = if is_refused { verdicts } else { [one, other] };
            let reasons = [its_reason, others_reason];
            differences.push(Difference { policy: policy.clone(), verdicts, reasons, fields: Vec::new() });
        }
    }
    if !is_refused && before.patched != after.patched {
        let (object, mut fields) = (object(), Vec::new());
        let [one, other] = [before, after].map(|outcome| outcome.patched.as_ref().unwrap_or(&object));
        find_fields(Some(one), Some(other), "", &mut fields);
        if hides_values {
            let values = fields.iter_mut().flat_map(|field| [&mut field.before, &mut field.after]).flatten();
            values.for_each(|value| *value = format!("{MASK:?}"));
        }
        let verdicts = [before.unless_objected(), after.unless_objected()];
        differences.push(Difference { policy: String::new(), verdicts, reasons: Default::default(), fields });
    }
    differences
}

/// `was_allowed` is what the API server decided, if that is known.
pub(crate) fn of_question(decisions: &[Decision; 2], was_allowed: Option<bool>) -> Option<Difference> {
    let [(before, its_reason), (after, others_reason)] = decisions.each_ref().map(answer);
    // Where the serving version left it to the other authorizers, the log has their answer.
    let says_what_happened = matches!(before, Verdict::NoOpinion | Verdict::Audit)
        && matches!((after, was_allowed), (Verdict::Allow, Some(true)) | (Verdict::Deny, Some(false)));
    (before != after && !says_what_happened).then(|| Difference {
        policy: String::new(),
        verdicts: [before, after],
        reasons: [its_reason, others_reason],
        fields: Vec::new(),
    })
}

fn answer(decision: &Decision) -> (Verdict, String) {
    let Some(opinion) = decision.opinions.first() else { return (Verdict::NoOpinion, String::new()) };
    let verdict = match (opinion.verdict, opinion.counts) {
        (VerdictKind::Allow, true) => Verdict::Allow,
        (VerdictKind::Deny, true) => Verdict::Deny,
        (VerdictKind::Failed, true) => Verdict::Failed,
        (VerdictKind::Deny, false) if opinion.mode != Mode::Enforce => Verdict::Audit,
        _ => Verdict::NoOpinion,
    };
    (verdict, opinion.reason.clone())
}

fn find_fields(before: Option<&Value>, after: Option<&Value>, path: &str, found: &mut Vec<Field>) {
    match (before, after) {
        _ if before == after || found.len() >= MAX_FIELDS => {}
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
                find_fields(before.get(key), after.get(key), &pointer(path, key), found);
            }
        }
        (Some(Value::Array(before)), Some(Value::Array(after))) => {
            for position in 0..before.len().max(after.len()) {
                find_fields(before.get(position), after.get(position), &format!("{path}/{position}"), found);
            }
        }
        _ => {
            let [before, after] = [before, after].map(|value| Some(cut(&value?.to_string(), MAX_VALUE_BYTES)));
            found.push(Field { path: cut(path, MAX_VALUE_BYTES), before, after });
        }
    }
}

pub(crate) fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Verdict::*, *};

    fn outcome(objections: &[(&str, Verdict)], patched: Option<Value>) -> Outcome {
        let finding = |&(policy, verdict): &(&str, Verdict)| Finding {
            policy: policy.into(),
            verdict: match verdict {
                Failed => FindingVerdict::Error,
                Allow => FindingVerdict::Exempt,
                _ => FindingVerdict::Deny,
            },
            enforced: verdict.refuses(),
            warns: verdict == Warn,
            message: format!("{policy} says {verdict}"),
            ..Finding::default()
        };
        let mut outcome = Outcome { patched, ..Outcome::default() };
        outcome.add(objections.iter().map(finding).collect());
        outcome
    }

    fn changes(before: &[(&str, Verdict)], after: &[(&str, Verdict)]) -> String {
        let differences = of_write(&[outcome(before, None), outcome(after, None)], || Value::Null, false);
        let line = |Difference { policy, verdicts: [before, after], .. }| format!("{policy} {before}>{after}");
        Vec::from_iter(differences.into_iter().map(line)).join(", ")
    }

    #[test]
    fn a_write_changes_where_its_refusal_does_or_else_where_any_policys_verdict_does() {
        assert_eq!(changes(&[], &[("a", Allow)]), "");
        assert_eq!(changes(&[("a", Warn)], &[("a", Warn)]), "");
        assert_eq!(changes(&[("a", Deny)], &[("b", Deny), ("c", Warn)]), "");
        assert_eq!(changes(&[], &[("a", Deny), ("b", Deny), ("c", Warn)]), "a allow>deny, b allow>deny");
        assert_eq!(changes(&[("a", Deny), ("b", Warn)], &[("b", Warn)]), "a deny>warn");
        assert_eq!(changes(&[("a", Deny)], &[("a", Failed)]), "a deny>failed");
        assert_eq!(changes(&[("a", Warn)], &[("a", Warn), ("b", Audit)]), "b allow>audit");
    }

    #[test]
    fn a_policys_reason_is_that_of_its_gravest_verdict_and_is_said_once() {
        let after = outcome(&[("a", Warn), ("a", Deny), ("a", Deny), ("a", Audit)], None);
        assert_eq!(of_write(&[Outcome::default(), after], || Value::Null, false)[0].reasons, ["", "a says deny"]);
    }

    #[test]
    fn patches_differ_by_the_objects_that_they_leave() {
        let object = || json!({"a": {"x/y": 1}, "list": [1]});
        let fields = |before, after, hides| {
            let differences = of_write(&[outcome(&[], before), outcome(&[], after)], object, hides);
            json!(Vec::from_iter(differences.iter().map(|it| json!([it.verdicts, it.fields]))))
        };
        let patched = json!({"a": {"x/y": 2}, "list": [1, "b"]});
        assert_eq!(fields(Some(patched.clone()), Some(patched.clone()), false), json!([]));
        let added = json!([{"path": "/a/x~1y", "before": "1", "after": "2"}, {"path": "/list/1", "before": null, "after": "\"b\""}]);
        assert_eq!(fields(None, Some(patched.clone()), false), json!([[["allow", "mutate"], added]]));
        let hidden = fields(Some(patched.clone()), None, true);
        assert_eq!((&hidden[0][0], &hidden[0][1][1]["before"]), (&json!(["mutate", "allow"]), &json!("\"***\"")));

        let refused = of_write(&[outcome(&[], Some(patched)), outcome(&[("", Deny)], None)], object, false);
        assert_eq!(Vec::from_iter(refused.iter().map(|it| (it.verdicts, it.fields.len()))), [([Mutate, Deny], 0)]);
    }
}
