//! `ClusterPolicy` and `Policy`.

mod evaluation;
mod failure_action;
mod rule;

use std::sync::LazyLock;

use reeve_cel::{Conditions, Environment, Named, Variables};
use reeve_sdk::{Fault, Field, ValueExt};

pub(crate) use self::{
    evaluation::{Actions, Applied, Evaluation, Given},
    rule::{Action, Rule, RuleType, is_given},
};
use crate::{
    autogen,
    index::{Filed, Origin},
};

const FIELDS: [&str; 15] = [
    "rules",
    "applyRules",
    "admission",
    "background",
    "emitWarning",
    "failurePolicy",
    "validationFailureAction",
    "validationFailureActionOverrides",
    "webhookConfiguration",
    "webhookTimeoutSeconds",
    "generateExisting",
    "generateExistingOnPolicyUpdate",
    "mutateExistingOnPolicyUpdate",
    "schemaValidation",
    "useServerSideApply",
];

pub(crate) struct Policy {
    pub origin: Origin,
    /// Its name in results and in exceptions.
    pub key: String,
    namespace: Option<String>,
    /// Those that were written, and then those for pod controllers. One whose `match` is malformed is left out.
    pub rules: Vec<Rule>,
    /// The name of each rule that was written, and what is wrong with it.
    pub written: Vec<(String, Option<Fault>)>,
    /// What is wrong outside its rules. Each of them then fails on what it matches.
    pub fault: Option<Fault>,
    pub applies_one: bool,
    pub is_in_admission: bool,
    pub is_in_background: bool,
    pub ignores_failure: bool,
    emits_warnings: bool,
    match_conditions: Option<Conditions>,
    pub conditions_need_user: bool,
}

impl Policy {
    pub(crate) fn compile(filed: &Filed) -> Self {
        let spec = Field::new("spec", &filed.manifest["spec"]);
        let mut faults = Faults(None);
        faults.or_default(spec.expect_only(&FIELDS));
        let webhook = spec.get("webhookConfiguration");
        faults.or_default(webhook.expect_only(&["failurePolicy", "matchConditions", "timeoutSeconds"]));
        let failure_policy = if webhook.get("failurePolicy").is_absent() { &spec } else { &webhook };
        let fields = faults.or_default(spec.get("rules").items());
        let mut policy = Self {
            origin: filed.origin.clone(),
            key: filed.origin.key(),
            namespace: filed.origin.confinement().map(String::from),
            rules: Vec::new(),
            written: Vec::new(),
            applies_one: faults.or_default(is_second(&spec.get("applyRules"), ["All", "One"])),
            is_in_admission: faults.or(flag_or(&spec.get("admission"), true), true),
            is_in_background: faults.or(flag_or(&spec.get("background"), true), true),
            ignores_failure: faults.or_default(is_second(&failure_policy.get("failurePolicy"), ["Fail", "Ignore"])),
            emits_warnings: faults.or_default(spec.get("emitWarning").flag()),
            match_conditions: faults.or_default(match_conditions(&webhook)),
            conditions_need_user: webhook.value().to_string().contains("userInfo"),
            fault: faults.0.or_else(|| fields.is_empty().then(|| spec.get("rules").invalid("is required"))),
        };
        policy.add_rules(filed, &spec, &fields);
        policy
    }

    fn add_rules(&mut self, filed: &Filed, spec: &Field, fields: &[Field]) {
        let generated = autogen::rules(&filed.manifest);
        for field in fields {
            let name = field.value()["name"].text();
            // Older releases of Kyverno stored the generated rules among the others.
            if name.starts_with(autogen::PREFIX) && generated.iter().any(|it| it.rule["name"] == name) {
                continue;
            }
            let rule = Rule::compile(field, spec, false);
            let fault = rule.as_ref().map_or_else(Some, Rule::fault).cloned();
            let is_repeated = self.written.iter().any(|(known, _)| known == name);
            let repeated = || is_repeated.then(|| field.get("name").invalid("another rule has this name"));
            self.written.push((name.into(), fault.or_else(repeated)));
            self.rules.extend(rule);
        }
        // A generated rule has the faults of its source, which are already listed.
        for autogen::Generated { source, rule } in &generated {
            self.rules.extend(Rule::compile(&Field::new(format!("spec.rules[{source}]"), rule), spec, true));
        }
    }

    /// A `Policy` has no effect, and reads nothing, outside it.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.fault.iter().chain(self.written.iter().filter_map(|(_, fault)| fault.as_ref()))
    }

    /// Whether its mutations may be asked for again when another webhook has changed the object.
    pub(crate) fn is_repeatable(&self) -> bool {
        let written = || self.rules.iter().filter(|rule| !rule.is_generated);
        let repeats_badly = |rule: &Rule| matches!(&rule.action, Ok(Action::Mutate(it)) if !it.is_repeatable());
        // The rule that applied would have nothing left to change, so the next one would get its turn.
        let picks_one = self.applies_one && written().filter(|rule| rule.of_type == RuleType::Mutate).count() > 1;
        !picks_one && !written().any(repeats_badly)
    }
}

/// Keeps the first fault, so that the rest of the policy can still be read.
struct Faults(Option<Fault>);

impl Faults {
    fn or<T>(&mut self, read: Result<T, Fault>, default: T) -> T {
        read.unwrap_or_else(|fault| {
            self.0.get_or_insert(fault);
            default
        })
    }

    fn or_default<T: Default>(&mut self, read: Result<T, Fault>) -> T {
        self.or(read, T::default())
    }
}

fn flag_or(field: &Field, default: bool) -> Result<bool, Fault> {
    if field.is_absent() { Ok(default) } else { field.flag() }
}

/// The field is one of two words, of which the first is the default.
fn is_second(field: &Field, [first, second]: [&str; 2]) -> Result<bool, Fault> {
    match field.text()?.unwrap_or(first) {
        word if word == first || word == second => Ok(word == second),
        _ => Err(field.invalid(format_args!("must be {first} or {second}"))),
    }
}

fn match_conditions(webhook: &Field) -> Result<Option<Conditions>, Fault> {
    static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(Environment::admission);
    let named = |item: &Field| {
        item.expect_only(&["name", "expression"])?;
        let text = |key| item.get(key).required_text().map(String::from);
        Ok(Named { name: text("name")?, expression: text("expression")? })
    };
    let written: Vec<_> = webhook.get("matchConditions").items()?.iter().map(named).collect::<Result<_, Fault>>()?;
    if written.is_empty() {
        return Ok(None);
    }
    Conditions::compile(&ENVIRONMENT, &Variables::default(), &written).map(Some).map_err(|fault| {
        let field = format!("spec.webhookConfiguration.{}", fault.field);
        fault.at(field)
    })
}
