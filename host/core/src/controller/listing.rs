//! The rules of a plugin's policies, each with what keeps it from running.

use std::collections::BTreeMap;

use reeve_contract::ObjectRef;
use serde::Deserialize;

use super::Controller;

/// The index key under which `observe` lists the rules of a policy that has several.
const RULES_KEY: &str = "reeve.dev/rules";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedRule {
    pub policy: ObjectRef,
    /// Empty for the policy as a whole.
    pub rule: String,
    /// None if it runs.
    pub problem: Option<String>,
    /// What its author should know though nothing is wrong with it, such as that no binding names it.
    pub warning: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    rule: String,
    problem: Option<String>,
}

/// What the plugin has said of one policy.
#[derive(Default)]
struct Said {
    rules: Vec<Rule>,
    by_observe: Option<String>,
    by_extend: Vec<String>,
    warnings: Vec<String>,
}

impl Controller {
    /// In the order of the policies' names. A policy that lists no rules stands for itself.
    pub fn list_rules(&mut self) -> Vec<ListedRule> {
        let mut listed = Vec::new();
        for (policy, said) in self.said_of_policies() {
            let mut warning = (!said.warnings.is_empty()).then(|| said.warnings.join("; "));
            for Rule { rule, problem } in said.into_rules() {
                let (rule, problem) = (self.fit_for_status(rule), problem.map(|it| self.fit_for_status(it)));
                listed.push(ListedRule { policy: policy.clone(), rule, problem, warning: warning.take() });
            }
        }
        listed
    }

    fn said_of_policies(&self) -> BTreeMap<ObjectRef, Said> {
        let usable = self.policies.last_good.keys();
        let mut all: BTreeMap<_, _> = usable.map(|policy| (policy.clone(), Said::default())).collect();
        for (address, state) in &self.policies.troubled {
            let problem = state.problem.clone().unwrap_or_else(|| "the plugin can't use it".into());
            all.entry(self.view.reference(address)).or_default().by_observe = Some(problem);
        }
        for (policy, problem) in &self.setup.policy_problems {
            all.entry(policy.clone()).or_default().by_extend.push(problem.clone());
        }
        for (policy, warning) in &self.setup.policy_warnings {
            all.entry(policy.clone()).or_default().warnings.push(warning.clone());
        }
        for (address, value) in self.view.index.filers(RULES_KEY).zip(self.view.index.lookup(RULES_KEY)) {
            let said = all.entry(self.view.reference(address)).or_default();
            match serde_json::from_slice::<Vec<Rule>>(value) {
                Ok(rules) => said.rules.extend(rules),
                Err(error) => said.by_extend.push(format!("the plugin's entry under {RULES_KEY} is invalid: {error}")),
            }
        }
        all
    }
}

impl Said {
    /// The problem from `observe` sums up those of the rules, so it is listed only if no rule has one.
    fn into_rules(self) -> Vec<Rule> {
        let Self { mut rules, by_observe, by_extend, warnings } = self;
        let unexplained = by_observe.filter(|_| rules.iter().all(|rule| rule.problem.is_none()));
        let problems = Vec::from_iter(unexplained.into_iter().chain(by_extend));
        if rules.is_empty() || !problems.is_empty() || !warnings.is_empty() {
            rules.insert(0, Rule { rule: String::new(), problem: (!problems.is_empty()).then(|| problems.join("; ")) });
        }
        rules
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn listed(rules: Value, by_observe: Option<&str>, by_extend: &[&str]) -> Vec<String> {
        let said = Said {
            rules: serde_json::from_value(rules).unwrap(),
            by_observe: by_observe.map(Into::into),
            by_extend: by_extend.iter().map(ToString::to_string).collect(),
            warnings: Vec::new(),
        };
        let line = |Rule { rule, problem }| format!("{rule}: {}", problem.as_deref().unwrap_or("runs"));
        said.into_rules().into_iter().map(line).collect()
    }

    #[test]
    fn each_problem_is_listed_once_and_none_is_lost() {
        assert_eq!(listed(json!([]), None, &[]), [": runs"]);
        assert_eq!(listed(json!([]), Some("broken"), &["no template"]), [": broken; no template"]);
        assert_eq!(listed(json!([{"rule": "a"}]), None, &[]), ["a: runs"]);
        assert_eq!(listed(json!([{"rule": "a"}]), Some("broken"), &[]), [": broken", "a: runs"]);
        let rules = json!([{"rule": "a"}, {"rule": "b", "problem": "unsupported"}]);
        assert_eq!(listed(rules.clone(), Some("b is unsupported"), &[]), ["a: runs", "b: unsupported"]);
        assert_eq!(listed(rules, Some("b is unsupported"), &["no kind"]), [": no kind", "a: runs", "b: unsupported"]);
    }
}
