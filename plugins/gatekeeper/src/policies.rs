//! The policies in force, as an instance holds them between requests.

use std::{collections::BTreeMap, mem, rc::Rc};

use reeve_rego::Json;
use reeve_sdk::{Fault, Policy, isolate, patch, prelude::*};

use crate::{
    config::{self, Config},
    constraint::Constraint,
    expansion::{ExpansionTemplate, ExpansionTemplates},
    index::{self, Filed, Origin},
    inventory::{self, Inventory},
    mutation::{Mutator, Mutators},
    program::Program,
    request::Request,
    template::{Code, Template},
};

#[derive(Default)]
pub(crate) struct Policies {
    /// By the template's name.
    programs: BTreeMap<String, Rc<Compiled>>,
    constraints: Vec<Bound>,
    /// The positions of the constraints that name a kind, in any group. Those for every kind are under `*`.
    by_kind: BTreeMap<String, Vec<usize>>,
    pub config: Config,
    pub mutators: Mutators,
    pub expansions: ExpansionTemplates,
    pub inventory: Inventory,
}

pub(crate) struct Compiled {
    code: Code,
    pub program: Program,
    pub reads_namespace: bool,
    pub reads_data: bool,
}

/// A constraint with what it has of its template.
pub(crate) struct Bound {
    pub constraint: Constraint,
    pub operations: Vec<String>,
    pub ignores_failure: bool,
    pub check: Result<Check, Fault>,
}

pub(crate) struct Check {
    pub template: Rc<Compiled>,
    pub rego_parameters: reeve_rego::Value,
    /// CEL is given the whole constraint.
    pub cel_parameters: reeve_cel::Value,
}

impl Policies {
    /// Compiles only the templates that have changed.
    pub(crate) fn update(&mut self, cx: &Context) -> Result<()> {
        let templates = index::TEMPLATES.in_force(cx)?;
        let templates = BTreeMap::from_iter(templates.iter().map(|filed| (&filed.origin.name, &filed.policy)));
        let previous = mem::take(&mut self.programs);
        (self.constraints, self.by_kind) = Default::default();
        for filed in index::CONSTRAINTS.in_force(cx)? {
            let constraint = Constraint::parse(&filed.policy)?;
            let Some(template) = templates.get(&constraint.template()).filter(|it| constraint.is_of(it)) else {
                continue;
            };
            for (_, kind) in constraint.matcher.kinds() {
                self.by_kind.entry(kind.into()).or_default().push(self.constraints.len());
            }
            let check = self.check(&constraint, template, &previous);
            let ignores_failure = template.code.as_ref().is_some_and(Code::ignores_failure);
            self.constraints.push(Bound {
                constraint,
                operations: template.operations.clone(),
                ignores_failure,
                check,
            });
        }
        self.config = index::CONFIGS.all(cx)?.into_iter().map(|filed| filed.policy).collect();
        self.mutators = parse_all(&index::MUTATORS.in_force(cx)?, Mutator::parse)?;
        self.expansions = parse_all(&index::EXPANSIONS.in_force(cx)?, ExpansionTemplate::parse)?;
        let references = self.programs.values().flat_map(|compiled| compiled.program.references());
        self.inventory.prepare(cx, inventory::kinds(&self.config, &index::kinds(cx)?), references);
        Ok(())
    }

    fn check(
        &mut self,
        constraint: &Constraint,
        template: &Template,
        previous: &BTreeMap<String, Rc<Compiled>>,
    ) -> Result<Check, Fault> {
        let (name, parameters) = (constraint.template(), constraint.parameters(template)?);
        let code = template.code.as_ref().ok_or_else(|| Fault::new("Invalid", "its template has no code"))?;
        let compiled = match self.programs.get(&name).or(previous.get(&name).filter(|old| old.code == *code)) {
            Some(compiled) => compiled.clone(),
            None => {
                let program = isolate(Policy::new(&name), || Program::compile(code));
                let program = program.map_err(|failure| Fault::new("Invalid", failure))??;
                let (reads_namespace, reads_data) = (code.mentions("namespaceObject"), code.reads_data());
                Rc::new(Compiled { code: code.clone(), program, reads_namespace, reads_data })
            }
        };
        self.programs.insert(name, compiled.clone());
        let spec = if parameters.is_null() { json!({}) } else { json!({"parameters": parameters}) };
        let whole = json!({"kind": constraint.kind, "metadata": {"name": constraint.name}, "spec": spec});
        let rego_parameters = match Json::deserialize(&parameters) {
            Ok(Json(reeve_rego::Value::Null)) | Err(_) => reeve_rego::Value::new_object(),
            Ok(Json(parameters)) => parameters,
        };
        Ok(Check { template: compiled, rego_parameters, cel_parameters: (&whole).into() })
    }

    /// The constraints that may match an object of this kind, in the order of their own kinds and names.
    pub(crate) fn for_kind(&self, kind: &str) -> impl Iterator<Item = &Bound> {
        let mut positions = Vec::from_iter([kind, "*"].iter().filter_map(|kind| self.by_kind.get(*kind)).flatten());
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|&position| &self.constraints[position])
    }

    /// The patch that the mutators make.
    pub(crate) fn mutate(&self, request: &Request) -> Result<Vec<Value>> {
        if self.mutators.is_empty() || self.config.excludes(config::MUTATION, request.namespace_name()) {
            return Ok(Vec::new());
        }
        let Some(original) = request.review.parse::<Value>()? else { return Ok(Vec::new()) };
        let mut object = original.clone();
        for (mutator, fault) in self.mutators.mutate(&mut object, &request.for_mutators(&self.mutators)?).failed {
            request.cx.report(Policy::new(mutator.name()).rule(mutator.kind()).error(fault.to_string()));
        }
        Ok(patch::diff(&original, &object))
    }
}

fn parse_all<T, All: FromIterator<T>>(
    filed: &[Filed<Value>],
    parse: fn(&Value) -> Result<T, Fault>,
) -> Result<All, Fault> {
    filed.iter().map(|filed| parse(&filed.policy)).collect()
}

/// The mutators and expansion templates that are left out because of others.
pub(crate) fn conflicts(mutators: &[Filed<Value>], expansions: &[Filed<Value>]) -> Result<Vec<(Origin, Fault)>, Fault> {
    let origin = |all: &[Filed<Value>], kind: &str, name: &str| {
        all.iter().find(|filed| filed.policy["kind"] == kind && filed.origin.name == name).map(|it| it.origin.clone())
    };
    let (parsed_mutators, parsed_expansions): (Mutators, ExpansionTemplates) =
        (parse_all(mutators, Mutator::parse)?, parse_all(expansions, ExpansionTemplate::parse)?);
    let conflicts = parsed_mutators.conflicts().map(|(it, fault)| (origin(mutators, it.kind(), it.name()), fault));
    let cycles =
        parsed_expansions.cycles().map(|(it, fault)| (origin(expansions, "ExpansionTemplate", it.name()), fault));
    Ok(conflicts.chain(cycles).filter_map(|(origin, fault)| Some((origin?, fault))).collect())
}
