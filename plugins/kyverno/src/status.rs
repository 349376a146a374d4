//! Writes the status of each policy in the cluster, in Kyverno's form.

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::{
    Access, Action, Answer, Context, Fault, Result, Right, UNGRANTED_KEY, ValueExt, Work,
    status::{Condition, clip},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    autogen, background,
    cel::CelPolicy,
    error::UNSUPPORTED,
    extension::Demands,
    index::{self, Filed, Origin},
    kinds::{self, Family},
    policy::is_given,
};

/// A policy as it was last written, which need not be the version in force.
#[derive(Serialize, Deserialize)]
pub(crate) struct Written {
    origin: Origin,
    generation: Value,
    pub problem: Option<String>,
    /// Its last good version takes its place, if it has one. What is only unsupported is in force.
    pub is_refused: bool,
}

/// Why a policy is not ready: a word for programs, and a message.
type Trouble = (&'static str, String);

impl Written {
    pub(crate) fn new(origin: &Origin, object: &Value, faults: &[Fault]) -> Self {
        Self {
            origin: origin.clone(),
            generation: object.at("metadata.generation").clone(),
            problem: (!faults.is_empty()).then(|| Vec::from_iter(faults.iter().map(Fault::to_string)).join("; ")),
            is_refused: faults.iter().any(|fault| fault.reason != UNSUPPORTED),
        }
    }

    pub(crate) fn unit_key(&self) -> String {
        self.origin.index_key("status")
    }

    fn trouble(&self, object: &Value, in_force: Option<&Filed>) -> Option<Trouble> {
        if in_force.is_some_and(|filed| filed.origin != self.origin) {
            return Some(("Hidden", "a file of the same name takes its place".into()));
        }
        let problem = self.problem.as_ref()?;
        Some(match in_force {
            _ if !self.is_refused => (UNSUPPORTED, problem.clone()),
            Some(filed) if *filed != Filed::new(&self.origin.reference(), object) => {
                ("Invalid", format!("the last good version stays in force: {problem}"))
            }
            _ => ("Invalid", problem.clone()),
        })
    }
}

pub(crate) fn reconcile(cx: &Context, work: &Work) -> Result<Answer> {
    let written: Written = work.unit.parse()?;
    let target = written.origin.reference();
    let Some(object) = cx.get::<Value>(&target)? else { return Ok(Answer::complete()) };
    let in_force = index::find(cx, &written.origin)?;
    let demands = Demands::find(cx, &written.origin)?.unwrap_or_else(|| Demands::new(&written.origin));

    let ungranted = ungranted(cx, &written.origin, &demands)?;
    let troubles = Vec::from_iter(written.trouble(&object, in_force.as_ref()).into_iter().chain(ungranted));
    let (reason, message) = match (troubles.first(), Vec::from_iter(demands.unknown_kinds(cx)?)) {
        (Some((reason, _)), _) => (*reason, Vec::from_iter(troubles.iter().map(|it| it.1.as_str())).join("; ")),
        (None, unknown) if unknown.is_empty() => ("Succeeded", "Ready".into()),
        (None, unknown) => ("Succeeded", format!("Ready, but the cluster has no kind {}", unknown.join(" or "))),
    };
    let ready = Condition::new("Ready", troubles.is_empty(), reason, &*message);
    let conditions = |old: &Value| {
        let mut conditions = ready.merged_into(old, cx);
        let own = conditions.as_array_mut().into_iter().flatten().find(|condition| condition["type"] == "Ready");
        own.into_iter().for_each(|condition| condition["observedGeneration"] = written.generation.clone());
        conditions
    };

    let (old, family) = (&object["status"], kinds::own(&target.kind).map(|own| own.family));
    let mut status = match target.kind.group == kinds::GROUP {
        true => json!({"conditions": conditions(old)}),
        false => json!({"conditionStatus": {
            "ready": ready.holds(), "message": clip(&message), "conditions": conditions(&old["conditionStatus"]),
        }}),
    };
    match (family, &in_force) {
        (Some(Family::Rules), Some(filed)) => {
            let generated = Vec::from_iter(autogen::rules(&filed.manifest).into_iter().map(|it| it.rule));
            status["autogen"] = json!({"rules": (!generated.is_empty()).then_some(generated)});
            status["rulecount"] = rule_count(&filed.manifest);
        }
        (Some(Family::Cel), Some(filed)) => {
            status["autogen"] = replacing(&old["autogen"], CelPolicy::compile(filed).autogen());
        }
        _ => {}
    }
    Ok(Answer::complete().action(Action::patch(target, json!({"status": status}))))
}

fn ungranted(cx: &Context, origin: &Origin, demands: &Demands) -> Result<Option<Trouble>> {
    let needed = [demands.accesses(cx)?, background::Needs::of_policy(cx, origin)?].concat();
    if needed.is_empty() {
        return Ok(None);
    }
    let mut missing = BTreeMap::<String, BTreeSet<Right>>::new();
    for lacking in cx.lookup::<Access>(UNGRANTED_KEY)? {
        let asked = needed.iter().filter(|it| it.kind() == lacking.kind()).flat_map(|it| &it.verbs);
        for verb in asked.filter(|verb| lacking.verbs.contains(verb)) {
            missing.entry(lacking.kind.clone()).or_default().insert(*verb);
        }
    }
    let spell = |(kind, verbs): (&String, &BTreeSet<Right>)| {
        format!("to {} {kind}", Vec::from_iter(verbs.iter().map(Right::to_string)).join(", "))
    };
    let grants = Vec::from_iter(missing.iter().map(spell)).join(" and ");
    Ok((!missing.is_empty()).then(|| ("NotGranted", format!("the plugin needs a grant {grants}"))))
}

/// The merge patch that turns one value into the other.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let Value::Object(entries) = &mut new {
        for (key, old) in old.entries() {
            let entry = entries.entry(key).or_insert(Value::Null);
            *entry = replacing(old, entry.take());
        }
    }
    new
}

fn rule_count(policy: &Value) -> Value {
    let count = |key: &str| policy.at("spec.rules").items().filter(|rule| is_given(&rule[key])).count();
    json!({
        "validate": count("validate"),
        "mutate": count("mutate"),
        "generate": count("generate"),
        "verifyimages": count("verifyImages"),
    })
}
