//! Writes the CRD that each template defines, and the status of the policies in the cluster, in Gatekeeper's form.

use reeve_sdk::{Code, Fault, ValueExt, prelude::*, status};

use crate::{
    constraint::Constraint,
    crds,
    index::{self, Filed, Origin},
    kinds, policies,
    program::UNSUPPORTED,
    violations,
};

/// Takes the place of a pod's name in `status.byPod`.
const ID: &str = "reeve";

/// A policy as it was last written, which need not be the version in force.
#[derive(Serialize, Deserialize)]
pub(crate) struct Subject {
    origin: Origin,
    uid: String,
    generation: Value,
    fault: Option<String>,
    /// Whether an earlier version takes its place, if there is one.
    is_refused: bool,
}

impl Subject {
    pub(crate) fn new(target: &ObjectRef, body: &Value, fault: Option<Fault>) -> Self {
        Self {
            origin: Origin::of(target),
            uid: body.at("metadata.uid").text().into(),
            generation: body.at("metadata.generation").clone(),
            is_refused: fault.as_ref().is_some_and(|fault| fault.reason != UNSUPPORTED),
            fault: fault.as_ref().map(Fault::to_string),
        }
    }

    /// What is wrong with it, given the policy of its name that is in force.
    fn errors(&self, in_force: Option<&Origin>) -> Vec<String> {
        let fault = self.fault.iter().map(|fault| match in_force {
            Some(origin) if self.is_refused && *origin == self.origin => {
                format!("{fault}; the last good version stays in force")
            }
            _ => fault.clone(),
        });
        let is_hidden = in_force.is_some_and(|origin| *origin != self.origin);
        fault.chain(is_hidden.then(|| "a file of the same name takes its place".into())).collect()
    }

    fn by_pod(&self, uid_field: &str, errors: &[String], more: Value) -> Value {
        let mut entry = json!({"id": ID, "observedGeneration": self.generation, uid_field: self.uid});
        more.entries().for_each(|(field, value)| entry[field] = value.clone());
        if !errors.is_empty() {
            // A template's errors must have a code, and other kinds' are dropped if they do.
            let is_template = self.origin.kind().is(&kinds::TEMPLATE);
            let error = |message: &String| match status::clip(message) {
                message if is_template => json!({"code": "ingest_error", "message": message}),
                message => json!({"message": message}),
            };
            entry["errors"] = errors.iter().map(error).collect();
        }
        json!([entry])
    }
}

pub(crate) fn reconcile(cx: &Context, work: &Work) -> Result<Answer> {
    let subject: Subject = work.unit.parse()?;
    let target = subject.origin.reference();
    let mut answer = Answer::complete();
    let status = match &*target.kind.group {
        kinds::CONSTRAINTS => constraint(cx, &subject)?,
        _ if target.kind.is(&kinds::TEMPLATE) => template(cx, &subject, work, &mut answer)?,
        _ => mutator_or_expansion(cx, &subject)?,
    };
    Ok(answer.action(Action::patch(target, json!({"status": status}))))
}

fn template(cx: &Context, subject: &Subject, work: &Work, answer: &mut Answer) -> Result<Value> {
    let filed = index::TEMPLATES.find(cx, &kinds::TEMPLATE, &subject.origin.name)?;
    // A refused version is in the index only if there is no good one. It gets no CRD, so it can get no constraints.
    let filed = filed.filter(|filed| !(subject.is_refused && filed.policy.fault == subject.fault));
    let mut errors = subject.errors(filed.as_ref().map(|filed| &filed.origin));
    let crd = Kind::CRD.named(crds::name_of_constraints(&subject.origin.name));
    if let Some(Filed { policy, .. }) = filed {
        let mut body = crds::of_constraints(&policy);
        // Deleting a CRD deletes its constraints. Kubernetes does that when their template is deleted, and Reeve never.
        let api_version = format!("{}/v1", kinds::TEMPLATE.group);
        let (kind, name) = (kinds::TEMPLATE.name, &subject.origin.name);
        body["metadata"]["ownerReferences"] =
            json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": subject.uid}]);
        answer.push(Action::apply(crd.clone(), body).adopt().retain());
    }
    let refusals = work.last.iter().filter(|outcome| outcome.target == crd && outcome.code == Code::Refused);
    errors.extend(refusals.map(|outcome| format!("the API server refuses its CRD: {}", outcome.message)));
    let by_pod = subject.by_pod("templateUID", &errors, Value::Null);
    Ok(json!({"created": index::is_served(cx, &subject.origin.name)?, "byPod": by_pod}))
}

fn constraint(cx: &Context, subject: &Subject) -> Result<Value> {
    let target = subject.origin.reference();
    let filed = index::CONSTRAINTS.find(cx, &target.kind, &target.name)?;
    let mut errors = subject.errors(filed.as_ref().map(|filed| &filed.origin));
    let mut is_enforced = false;
    let mut action = json!("deny");
    if let Some(Filed { policy, .. }) = filed.filter(|filed| filed.origin == subject.origin) {
        let constraint = Constraint::parse(&policy)?;
        let template = index::TEMPLATES.find(cx, &kinds::TEMPLATE, &constraint.template())?;
        let problem = constraint.problem(template.as_ref().map(|filed| &filed.policy));
        is_enforced = problem.as_ref().is_none_or(|&(_, runs)| runs);
        errors.extend(problem.map(|(fault, _)| fault.to_string()));
        action = policy["spec"].get("enforcementAction").cloned().unwrap_or(action);
    }
    let mut found = violations::of(cx, &target)?;
    found
        .iter_mut()
        .flat_map(|found| &mut found.listed)
        .for_each(|listed| listed["enforcementAction"] = action.clone());
    let mut status = json!({
        "byPod": subject.by_pod("constraintUID", &errors, json!({"enforced": is_enforced})),
        "totalViolations": found.as_ref().map(|found| found.total),
        "violations": found.as_ref().map(|found| &found.listed).filter(|listed| !listed.is_empty()),
    });
    // The audit is continuous, so this is when its result last changed.
    let old = cx.get::<Value>(&target)?.unwrap_or_default();
    let has_changed = ["totalViolations", "violations"].iter().any(|field| old["status"][field] != status[field]);
    if has_changed || old["status"]["auditTimestamp"].is_null() {
        status["auditTimestamp"] = json!(found.map(|_| status::timestamp(cx.now())));
    }
    Ok(status)
}

fn mutator_or_expansion(cx: &Context, subject: &Subject) -> Result<Value> {
    let (mutators, expansions) = (index::MUTATORS.in_force(cx)?, index::EXPANSIONS.in_force(cx)?);
    let is_namesake = |origin: &&Origin| origin.kind().is(&subject.origin.kind()) && origin.name == subject.origin.name;
    let in_force = mutators.iter().chain(&expansions).map(|filed| &filed.origin).find(is_namesake);
    let conflict =
        policies::conflicts(&mutators, &expansions)?.into_iter().find(|(origin, _)| *origin == subject.origin);
    let is_enforced = in_force == Some(&subject.origin) && conflict.is_none();
    let mut errors = subject.errors(in_force);
    errors.extend(conflict.map(|(_, fault)| fault.to_string()));
    let by_pod = if subject.origin.kind().is(&kinds::EXPANSION) {
        subject.by_pod("templateUID", &errors, Value::Null)
    } else {
        subject.by_pod("mutatorUID", &errors, json!({"enforced": is_enforced}))
    };
    Ok(json!({"byPod": by_pod}))
}
