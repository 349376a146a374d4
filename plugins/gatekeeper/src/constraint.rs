//! A constraint: an object of the kind that a template defines.

use reeve_sdk::{Fault, Field, PolicyAction, ValueExt};
use serde_json::Value;

use crate::{matching::Match, schema, template::Template};

pub(crate) const VALIDATION_POINT: &str = "validation.gatekeeper.sh";
pub(crate) const AUDIT_POINT: &str = "audit.gatekeeper.sh";
/// Gatekeeper has the API server enforce these. Here the webhook does.
const POLICY_POINT: &str = "vap.k8s.io";
const POINTS: [&str; 5] = ["*", VALIDATION_POINT, AUDIT_POINT, "gator.gatekeeper.sh", POLICY_POINT];

pub(crate) struct Constraint {
    pub kind: String,
    pub name: String,
    pub matcher: Match,
    /// Pairs of an enforcement point and an action.
    actions: Vec<(String, PolicyAction)>,
    parameters: Value,
}

impl Constraint {
    pub(crate) fn parse(object: &Value) -> Result<Self, Fault> {
        let spec = Field::new("spec", &object["spec"]);
        spec.expect_only(&["match", "parameters", "enforcementAction", "scopedEnforcementActions"])?;
        Ok(Self {
            kind: object["kind"].text().into(),
            name: object.at("metadata.name").text().into(),
            matcher: Match::parse(&spec.get("match"))?,
            actions: actions(&spec)?,
            parameters: object.at("spec.parameters").clone(),
        })
    }

    /// The name of its template.
    pub(crate) fn template(&self) -> String {
        self.kind.to_lowercase()
    }

    /// Whether the template of that name defines its kind, as far as one can tell.
    pub(crate) fn is_of(&self, template: &Template) -> bool {
        template.code.is_none() || template.kind == self.kind
    }

    /// The strictest of its actions at an enforcement point.
    pub(crate) fn action(&self, point: &str) -> Option<PolicyAction> {
        let is_here =
            |named: &str| named == "*" || named == point || named == POLICY_POINT && point == VALIDATION_POINT;
        self.actions.iter().filter(|(named, _)| is_here(named)).map(|&(_, action)| action).min()
    }

    /// Its parameters with the schema's defaults, or why it can't run. They are null if it has none.
    pub(crate) fn parameters(&self, template: &Template) -> Result<Value, Fault> {
        if let Some(fault) = &template.fault {
            return Err(Fault::new("BrokenTemplate", format_args!("the template {}: {fault}", self.template())));
        }
        let mut parameters = self.parameters.clone();
        schema::apply_defaults(&mut parameters, &template.schema);
        if !parameters.is_null() {
            schema::validate(&Field::new("spec.parameters", &parameters), &template.schema)?;
        }
        Ok(parameters)
    }

    /// What is wrong with it beside this template, and whether it runs all the same.
    pub(crate) fn problem(&self, template: Option<&Template>) -> Option<(Fault, bool)> {
        let Some(template) = template.filter(|template| self.is_of(template)) else {
            let cause = format_args!("no ConstraintTemplate defines {}, so it is not in force", self.kind);
            return Some((Fault::new("NoTemplate", cause), false));
        };
        match self.parameters(template) {
            Ok(parameters) => {
                let unknown = schema::unknown_field(&Field::new("spec.parameters", &parameters), &template.schema);
                unknown.map(|fault| (fault, true))
            }
            Err(fault) => Some((fault, false)),
        }
    }
}

pub(crate) fn action_named(name: &str) -> Option<PolicyAction> {
    match name {
        "deny" => Some(PolicyAction::Deny),
        "warn" => Some(PolicyAction::Warn),
        "dryrun" => Some(PolicyAction::Audit),
        _ => None,
    }
}

fn actions(spec: &Field) -> Result<Vec<(String, PolicyAction)>, Fault> {
    let (field, scoped) = (spec.get("enforcementAction"), spec.get("scopedEnforcementActions"));
    let name = field.text()?.unwrap_or("deny");
    if name != "scoped" {
        let action = action_named(name).ok_or_else(|| field.invalid("must be deny, warn, dryrun or scoped"))?;
        return Ok(vec![("*".into(), action)]);
    }
    let mut actions = Vec::new();
    for entry in scoped.items()? {
        entry.expect_only(&["action", "enforcementPoints"])?;
        let action = action_named(entry.get("action").required_text()?);
        let action = action.ok_or_else(|| entry.get("action").invalid("must be deny, warn or dryrun"))?;
        for point in entry.get("enforcementPoints").items()? {
            let name = point.get("name").required_text()?;
            if !POINTS.contains(&name) {
                return Err(point.get("name").invalid(format_args!("must be one of {}", POINTS.join(", "))));
            }
            actions.push((name.into(), action));
        }
    }
    if actions.is_empty() {
        return Err(scoped.invalid("must name an action and an enforcement point, since enforcementAction is scoped"));
    }
    Ok(actions)
}
