//! Runs one test: it finds the policy, the rule and the resources that each result names, and what came of them.

use std::cell::OnceCell;

use reeve_core::ListedRule;
use reeve_engine::{OfflineEngine, Refusal};
use serde_json::{Map, json};

use super::{
    check::{Found, Miss, check},
    exchange::{Applied, AskError, ask},
    files::{DEFAULT_NAMESPACE, Files, Resource},
    inputs::{Inputs, filed},
    test::{Expectation, ResourceSpec, Verdict},
};
use crate::CompiledPlugin;

const SCORED: &str = "policies.kyverno.io/scored";

/// One resource of one result.
pub(super) struct Case<'a> {
    pub name: String,
    /// None if the test has no resource of that name.
    subject: Option<Subject<'a>>,
}

#[derive(Clone, Copy)]
enum Subject<'a> {
    /// By its position among the test's resources.
    Request(usize),
    Target(&'a Resource),
}

pub(super) struct Runner<'a> {
    plugin: &'a str,
    inputs: &'a Inputs,
    engine: OfflineEngine,
    rules: Vec<ListedRule>,
    /// For each resource, once a result needs it.
    answers: Vec<OnceCell<Result<Vec<Applied>, AskError>>>,
}

impl<'a> Runner<'a> {
    pub(super) async fn start(plugin: &'a CompiledPlugin, inputs: &'a Inputs) -> Result<Self, Refusal> {
        let settings = Map::from_iter([("exceptionNamespaces".to_owned(), json!(["*"]))]);
        let engine = plugin.start(settings, inputs.policy_objects(), inputs.cluster()).await?;
        let rules = engine.rules().await?.into_iter().map(|(_, rule)| rule).collect();
        let answers = inputs.resources.iter().map(|_| OnceCell::new()).collect();
        Ok(Self { plugin: plugin.name(), inputs, engine, rules, answers })
    }

    pub(super) fn check(&self, expectation: &Expectation, case: &Case, files: &mut Files) -> Result<(), Miss> {
        let policy = self.policy(expectation)?;
        let rule = self.check_rule(policy, expectation)?;
        let subject = case.subject.ok_or(Miss::NoResource)?;
        let requests = match subject {
            Subject::Request(at) => at..at + 1,
            Subject::Target(_) => 0..self.answers.len(),
        };
        let mut found: Vec<Found> = Vec::new();
        for at in requests {
            let answer = self.answers[at]
                .get_or_init(|| ask(&self.engine, self.plugin, self.inputs, &self.inputs.resources[at]));
            let all = answer.as_ref().map_err(|error| Miss::CannotRun(error.to_string()))?;
            for applied in all.iter().filter(|it| it.kind == policy.target.kind.name && it.policy == policy.key()) {
                let outcomes = applied.rules.iter().filter(|it| rule.is_empty() || expectation.is_about(&it.rule));
                found.extend(outcomes.map(|outcome| (applied, outcome)));
            }
        }
        if let Subject::Target(wanted) = subject {
            // A rule that fails as a whole has an outcome with no target, and fails for each.
            found.retain(|(_, outcome)| match &outcome.target {
                Some(target) => files.place(target.clone()).is_some_and(|it| it.target == wanted.target),
                None => outcome.result == Verdict::Error,
            });
        }
        check(expectation, policy.object["metadata"]["annotations"][SCORED] != "false", &found, files)
    }

    fn policy(&self, expectation: &Expectation) -> Result<&'a Resource, Miss> {
        let named = self.inputs.policies.iter().filter(|it| it.is_called(&expectation.policy));
        let named = named.filter(|it| !it.target.kind.name.ends_with("Binding"));
        let is_meant = |policy: &Resource| match expectation.policy_kind() {
            Some(kind) => policy.target.kind.name.trim_start_matches("Namespaced") == kind,
            None => policy.object["spec"]["rules"].is_array(),
        };
        let policy = named.min_by_key(|it| !is_meant(it)).ok_or_else(|| Miss::NoPolicy(expectation.policy.clone()))?;
        if !policy.target.kind.group.ends_with("kyverno.io") {
            return Err(Miss::OtherKind(policy.target.kind.name.to_string()));
        }
        Ok(policy)
    }

    /// The rule's name as its policy has it, which is empty in a kind that has no rules. A rule that Reeve doesn't run
    /// meets no expectation, not even that it is skipped or gives an error.
    fn check_rule<'e>(&self, policy: &Resource, expectation: &'e Expectation) -> Result<&'e str, Miss> {
        let mut name = "";
        if let Some(rules) = policy.object["spec"]["rules"].as_array() {
            let written = &*expectation.rule;
            let names = [Some(written), written.strip_prefix("autogen-"), written.strip_prefix("autogen-cronjob-")];
            let own = names.into_iter().flatten().find(|name| rules.iter().any(|rule| rule["name"] == *name));
            name = own.ok_or_else(|| Miss::NoRule(written.to_owned()))?;
        }
        let policy_name = filed(policy);
        let mut listed = self.rules.iter().filter(|it| it.policy == policy_name).peekable();
        if listed.peek().is_none() {
            return Err(Miss::CannotRun(format!(
                "the plugin doesn't read the kind {}",
                policy.target.kind.qualified()
            )));
        }
        let of_rule = listed.filter(|it| it.rule.is_empty() || it.rule == name);
        let of_exceptions = self.rules.iter().filter(|it| it.policy.kind.name == "PolicyException");
        let problem =
            |it: &ListedRule| Some(format!("{} {}: {}", it.policy.kind.name, it.policy.name, it.problem.as_ref()?));
        of_rule.chain(of_exceptions).find_map(problem).map_or(Ok(name), |problem| Err(Miss::CannotRun(problem)))
    }
}

/// A result that names no resource is about all of them, or all of its kind.
pub(super) fn cases<'a>(expectation: &Expectation, inputs: &'a Inputs) -> Vec<Case<'a>> {
    let requests = inputs.resources.iter().enumerate().map(|(at, it)| (it, Subject::Request(at)));
    let all = Vec::from_iter(inputs.targets.iter().map(|it| (it, Subject::Target(it))).chain(requests));
    let select = |name: &str, kind: &str, is_named: &dyn Fn(&Resource) -> bool| {
        let mut named = Vec::from_iter(all.iter().filter(|(it, _)| is_named(it)));
        // Kyverno pays `kind` no heed, so it only chooses among resources of one name.
        if named.iter().any(|(it, _)| it.target.kind.name == kind) {
            named.retain(|(it, _)| it.target.kind.name == kind);
        }
        // An object that is both a request and a target has its outcomes as a request.
        let is_request = |target: &Resource| inputs.resources.iter().any(|it| it.target == target.target);
        named.retain(|(it, subject)| matches!(subject, Subject::Request(_)) || !is_request(it));
        if named.is_empty() {
            return vec![Case { name: format!("{kind} {name}").trim().to_owned(), subject: None }];
        }
        named.into_iter().map(|(it, subject)| Case { name: it.label(), subject: Some(*subject) }).collect()
    };
    let Expectation { resources, resource_specs, kind, .. } = expectation;
    if resources.is_empty() && resource_specs.is_empty() {
        return select("", kind, &|_| true);
    }
    let by_name = resources.iter().flat_map(|name| select(name, kind, &|it| it.is_called(name)));
    by_name
        .chain(resource_specs.iter().flat_map(|spec| select(&spec.name, &spec.kind, &|it| is_specified(it, spec))))
        .collect()
}

fn is_specified(resource: &Resource, spec: &ResourceSpec) -> bool {
    let namespace = if spec.namespace.is_empty() { DEFAULT_NAMESPACE } else { &spec.namespace };
    (&resource.resource_type.group, &resource.resource_type.version) == (&spec.group, &spec.version)
        && resource.is_called(&format!("{namespace}/{}", spec.name))
}
