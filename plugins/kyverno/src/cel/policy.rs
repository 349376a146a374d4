//! A ValidatingPolicy, a MutatingPolicy or a GeneratingPolicy, compiled. One with a fault is still read as far as it
//! can be, so that the requests which it matches fail as its failure policy says.

use reeve_cel::{Conditions, Variables, compile_variables};
use reeve_cel_policy::fields::{self, in_spec};
use reeve_sdk::{AdmissionPhase, Admits, Fault, Field, PolicyAction, matching::Target};
use serde_json::Value;

use super::{
    autogen::Controllers,
    constraints::Constraints,
    generation::Generations,
    library::ENVIRONMENT,
    mutation::Mutations,
    settings::{Generation, PolicyType, Settings},
    usage::{Survey, Usage},
    validation::Validations,
};
use crate::{
    context::Need,
    error::unsupported,
    index::{Filed, Origin},
    kinds::{self, Family},
    request::Request,
};

pub(crate) struct CelPolicy {
    pub origin: Origin,
    pub of_type: PolicyType,
    pub(super) confinement: Option<String>,
    pub(super) settings: Settings,
    pub(super) constraints: Constraints,
    pub(super) controllers: Option<(Controllers, Constraints)>,
    /// The existing objects that it mutates.
    pub(super) targets: Constraints,
    has_own_targets: bool,
    pub(super) variables: Variables,
    pub(super) conditions: Conditions,
    pub(super) body: Result<Body, Fault>,
    pub(super) usage: Usage,
}

pub(super) enum Body {
    Validating(Validations),
    Mutating(Mutations),
    Generating(Generations),
}

impl CelPolicy {
    pub(crate) fn compile(filed: &Filed) -> Self {
        let written = &filed.manifest["spec"];
        let spec = Field::new("spec", written);
        let kind = filed.origin.kind();
        let of_type = PolicyType::of(&kind.name);
        let settings = Settings::read(written);
        let confinement = filed.origin.confinement().map(String::from);

        // In another mode than Kubernetes, a policy is for payloads that are no requests.
        let is_for_requests = matches!(written["evaluation"]["mode"].as_str(), None | Some("" | "Kubernetes"));
        let constraints = if is_for_requests {
            Constraints::parse(&spec.get("matchConstraints"))
        } else {
            Ok(Constraints::default())
        };
        let has_own_targets = settings.mutates_existing && has_own_targets(&written["targetMatchConstraints"]);
        let targets = targets(written, &settings, has_own_targets);
        let controllers = Controllers::of(written).filter(|_| is_for_requests && of_type != PolicyType::Generating);
        let controllers = controllers.and_then(|controllers| {
            let constraints = Constraints::parse(&Field::new("", &controllers.constraints())).ok()?;
            Some((controllers, constraints))
        });

        let compile = || {
            if kinds::own(&kind).is_some_and(|own| own.family == Family::ImageValidating) {
                return Err(unsupported(&Field::new("kind", &Value::Null), &kind.name));
            }
            Settings::check(of_type, &spec)?;
            [&constraints, &targets]
                .into_iter()
                .try_for_each(|parsed| parsed.as_ref().map(drop).map_err(Fault::clone))?;
            expressions(of_type, &spec, confinement.is_some())
        };
        let (variables, conditions, body, usage) = match compile() {
            Ok((variables, conditions, body, usage)) => (variables, conditions, Ok(body), usage),
            Err(fault) => {
                let (conditions, usage) = conditions_alone(&spec, confinement.is_some()).unwrap_or_default();
                (Variables::default(), conditions, Err(fault), usage)
            }
        };
        Self {
            origin: filed.origin.clone(),
            of_type,
            confinement,
            settings,
            constraints: constraints.unwrap_or_default(),
            controllers,
            targets: targets.unwrap_or_default(),
            has_own_targets,
            variables,
            conditions,
            body,
            usage,
        }
    }

    pub(crate) fn fault(&self) -> Option<&Fault> {
        self.body.as_ref().err()
    }

    /// The requests that it validates or mutates.
    pub(crate) fn admits(&self) -> Vec<Admits> {
        let controllers = self.controllers.iter().flat_map(|(_, constraints)| constraints.admits());
        let rules = self.constraints.admits().into_iter().chain(controllers);
        let Settings { admission, background, is_reinvoked, .. } = self.settings;
        let validating = |rule: Admits| rule.only_in(AdmissionPhase::Validate);
        let mutating = |rule: Admits| if is_reinvoked { rule } else { rule.once() }.only_in(AdmissionPhase::Mutate);
        match self.of_type {
            PolicyType::Validating if admission => rules.map(validating).collect(),
            PolicyType::Validating if background => rules.map(validating).map(Admits::audit_only).collect(),
            PolicyType::Mutating if admission && !self.has_own_targets => rules.map(mutating).collect(),
            _ => Vec::new(),
        }
    }

    /// What it may read, beside Namespaces and CustomResourceDefinitions.
    pub(crate) fn needs(&self) -> Vec<Need> {
        self.usage.reads.clone()
    }

    /// Whether it may look at the values of a Secret that a request shows.
    pub(crate) fn reveals_secrets(&self) -> bool {
        let names_secrets =
            |rule: &Admits| matches!(&*rule.group, "" | "*") && rule.resources.iter().any(|it| it == "secrets");
        (self.usage.names_data || self.usage.writes_trigger) && self.triggers().iter().any(names_secrets)
    }

    /// Whether its messages tell only of the object, its namespace and the policy.
    pub(crate) fn is_self_contained(&self) -> bool {
        self.usage.reads.is_empty()
    }

    pub(crate) fn is_in_admission(&self) -> bool {
        self.settings.admission
    }

    pub(crate) fn is_in_background(&self) -> bool {
        self.settings.background
    }

    pub(crate) fn is_reinvoked(&self) -> bool {
        self.settings.is_reinvoked
    }

    pub(crate) fn action(&self) -> PolicyAction {
        self.settings.action
    }

    pub(crate) fn ignores_failure(&self) -> bool {
        self.settings.ignores_failure
    }

    /// For `status.autogen`. It is null if the policy covers no controllers of Pods.
    pub(crate) fn autogen(&self) -> Value {
        self.controllers.as_ref().map_or(Value::Null, |(controllers, _)| controllers.status())
    }

    /// What Kyverno puts before a message in a refusal or a warning.
    pub(crate) fn prefix(&self, is_error: bool) -> String {
        format!("Policy {} {}: ", self.origin.name, if is_error { "error" } else { "failed" })
    }

    /// Rules most requests out with no read.
    pub(crate) fn may_match(&self, request: &Request, target: &Target) -> bool {
        let for_controllers =
            || self.controllers.as_ref().is_some_and(|(_, constraints)| constraints.may_match(target));
        self.may_reach(request) && (self.constraints.may_match(target) || for_controllers())
    }

    pub(super) fn may_reach(&self, request: &Request) -> bool {
        self.confinement.as_ref().is_none_or(|own| own == request.namespace())
    }

    pub(crate) fn generation(&self) -> Generation {
        self.settings.generation
    }

    pub(crate) fn triggers(&self) -> Vec<Admits> {
        self.constraints.admits()
    }

    pub(crate) fn uses_user(&self) -> bool {
        self.usage.names_user
    }

    /// The kinds that it generates, or that its expression for targets gives.
    pub(crate) fn writes(&self) -> Vec<Need> {
        let mut writes = self.usage.writes.clone();
        for Admits { group, resources, .. } in self.triggers().into_iter().filter(|_| self.usage.writes_trigger) {
            writes.extend(resources.into_iter().map(|plural| Need::Resource { group: group.clone(), plural }));
        }
        writes
    }

    pub(crate) fn mutates_existing(&self) -> bool {
        self.of_type == PolicyType::Mutating && self.settings.mutates_existing
    }

    /// It is empty if only an expression gives them.
    pub(crate) fn targets(&self) -> Vec<Admits> {
        self.targets.admits()
    }

    /// If not, each object that it matches is its own target.
    pub(crate) fn has_own_targets(&self) -> bool {
        self.has_own_targets
    }
}

fn has_own_targets(constraints: &Value) -> bool {
    !constraints["resourceRules"][0].is_null() || constraints["expression"].as_str().is_some_and(|it| !it.is_empty())
}

fn targets(spec: &Value, settings: &Settings, has_own_targets: bool) -> Result<Constraints, Fault> {
    let own = &spec["targetMatchConstraints"];
    match (settings.mutates_existing, has_own_targets) {
        (false, _) => Ok(Constraints::default()),
        (true, false) => Constraints::of_existing("spec.matchConstraints", &spec["matchConstraints"]),
        (true, true) if own["resourceRules"][0].is_null() => {
            Field::new("spec.targetMatchConstraints", own).expect_only(&["expression"]).map(|()| Constraints::default())
        }
        (true, true) => Constraints::of_existing("spec.targetMatchConstraints", own),
    }
}

fn expressions(
    of_type: PolicyType,
    spec: &Field,
    is_namespaced: bool,
) -> Result<(Variables, Conditions, Body, Usage), Fault> {
    let variables = compile_variables(&ENVIRONMENT, &fields::named(&spec.get("variables"))?).map_err(in_spec)?;
    let mut survey = Survey::new(is_namespaced, of_type == PolicyType::Generating);
    let conditions = conditions(spec, &variables, &mut survey)?;
    let body = match of_type {
        PolicyType::Validating => Body::Validating(Validations::compile(spec, &variables, &mut survey)?),
        PolicyType::Mutating => Body::Mutating(Mutations::compile(spec, &variables, &mut survey)?),
        PolicyType::Generating => Body::Generating(Generations::compile(spec, &variables, &mut survey)?),
    };
    Ok((variables, conditions, body, survey.finish()))
}

fn conditions(spec: &Field, variables: &Variables, survey: &mut Survey) -> Result<Conditions, Fault> {
    let written = fields::named(&spec.get("matchConditions"))?;
    let conditions = Conditions::compile(&ENVIRONMENT, variables, &written).map_err(in_spec)?;
    survey.add_shared(variables, &conditions)?;
    Ok(conditions)
}

/// The match conditions of a policy with a fault still keep it from other requests.
fn conditions_alone(spec: &Field, is_namespaced: bool) -> Result<(Conditions, Usage), Fault> {
    let mut survey = Survey::new(is_namespaced, false);
    Ok((conditions(spec, &Variables::default(), &mut survey)?, survey.finish()))
}
