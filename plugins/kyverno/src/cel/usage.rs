//! What a policy's expressions read and generate. It must be known when the policy loads, since the plugin reads and
//! writes only the kinds that it has asked for.

use std::collections::BTreeSet;

use reeve_cel::{Conditions, Known, Literals, Origin, Program, Variables};
use reeve_sdk::{Fault, KUBERNETES, Kind};

use crate::{context::Need, error::UNSUPPORTED};

#[derive(Default)]
pub(super) struct Usage {
    pub reads: Vec<Need>,
    /// The kinds that it generates, or that its expression for targets gives.
    pub writes: Vec<Need>,
    /// It may write the object that triggers it, or a copy of that.
    pub writes_trigger: bool,
    pub names_namespace: bool,
    pub names_user: bool,
    pub names_data: bool,
}

/// Finds the [`Usage`] of one policy.
pub(super) struct Survey {
    literals: Literals,
    is_namespaced: bool,
    may_generate: bool,
    usage: Usage,
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(super) fn kind_of(api_version: &str, name: &str) -> Kind {
    Kind { source: KUBERNETES.into(), group: group_of(api_version).to_owned().into(), name: name.to_owned().into() }
}

impl Survey {
    pub(super) fn new(is_namespaced: bool, may_generate: bool) -> Self {
        Self { literals: Literals::default(), is_namespaced, may_generate, usage: Usage::default() }
    }

    /// These come first.
    pub(super) fn add_shared(&mut self, variables: &Variables, conditions: &Conditions) -> Result<(), Fault> {
        for (index, program) in variables.programs().enumerate() {
            let first_call = self.literals.calls.len();
            self.literals.add_variable(program);
            self.check(program, first_call).map_err(|fault| fault.at(format!("spec.variables[{index}].expression")))?;
        }
        for (index, program) in conditions.programs().enumerate() {
            self.add(&format!("spec.matchConditions[{index}].expression"), program)?;
        }
        Ok(())
    }

    pub(super) fn add(&mut self, field: &str, program: &Program) -> Result<Known, Fault> {
        let first_call = self.literals.calls.len();
        let result = self.literals.add(program);
        self.check(program, first_call).map_err(|fault| fault.at(field))?;
        Ok(result)
    }

    /// Adds an expression that gives objects to change.
    pub(super) fn add_targets(&mut self, field: &str, program: &Program) -> Result<(), Fault> {
        let result = self.add(field, program)?;
        self.written(result.origins).map_err(|fault| fault.at(field))
    }

    pub(super) fn finish(self) -> Usage {
        self.usage
    }

    fn check(&mut self, program: &Program, first_call: usize) -> Result<(), Fault> {
        if program.uses("params") {
            return Err(Fault::invalid("", "undeclared reference to 'params'"));
        }
        self.usage.names_namespace |= program.uses("namespaceObject");
        self.usage.names_user |= program.uses("request") && program.source().contains("userInfo");
        self.usage.names_data |=
            [".data", "?data", "'data'", "\"data\""].iter().any(|it| program.source().contains(it));
        for index in first_call..self.literals.calls.len() {
            let (function, arguments) = self.literals.calls[index].clone();
            match function.as_str() {
                "resource.Get" | "resource.List" => {
                    let lacks_namespace = arguments.len() == if function == "resource.Get" { 3 } else { 2 };
                    if !self.is_namespaced && arguments[0].text.is_some() && lacks_namespace {
                        return Err(Fault::invalid("", format_args!("`{function}` must be given a namespace")));
                    }
                    self.usage.reads.extend(self.read_by(index)?);
                }
                "generator.Apply" if self.may_generate => self.written(arguments[1].origins.clone())?,
                "generator.Apply" => return Err(Fault::invalid("", "only a GeneratingPolicy has `generator`")),
                _ => {}
            }
        }
        Ok(())
    }

    /// The kinds that a call may return.
    fn read_by(&self, call: usize) -> Result<Vec<Need>, Fault> {
        let (function, arguments) = &self.literals.calls[call];
        let texts = |arguments: &[Known]| Some((arguments.first()?.text.clone()?, arguments.get(1)?.text.clone()?));
        let converted = |origin: &Origin| match origin {
            Origin::Call(index) if self.literals.calls[*index].0 == "resource.ToGVR" => {
                texts(&self.literals.calls[*index].1)
                    .map(|(api_version, kind)| Need::Kind(kind_of(&api_version, &kind)))
            }
            _ => None,
        };
        let needs = match texts(arguments) {
            _ if !matches!(function.as_str(), "resource.Get" | "resource.List") => None,
            Some((_, plural)) if plural.contains('/') => return Err(unsupported("reading a subresource")),
            Some((api_version, plural)) => Some(vec![Need::Resource { group: group_of(&api_version).into(), plural }]),
            None => arguments[0].origins.iter().map(converted).collect(),
        };
        let computed = || unsupported(&format!("`{function}` of a kind that is not written as literal strings"));
        needs.filter(|needs| !needs.is_empty()).ok_or_else(computed)
    }

    fn written(&mut self, mut origins: BTreeSet<Origin>) -> Result<(), Fault> {
        let computed = || unsupported("writing an object whose apiVersion and kind are not literal strings");
        let mut seen = BTreeSet::new();
        while let Some(origin) = origins.pop_first() {
            match &origin {
                _ if !seen.insert(origin.clone()) => {}
                Origin::Call(index) => self.usage.writes.extend(self.read_by(*index).map_err(|_| computed())?),
                Origin::Map(index) => {
                    let map = &self.literals.maps[*index];
                    // It is a list of objects, or a table from which one is picked.
                    if map.contains_key("items") || !map.contains_key("kind") {
                        origins.extend(map.values().flat_map(|value| value.origins.iter().cloned()));
                    } else {
                        let text = |key| map.get(key).and_then(|value| value.text.as_deref()).ok_or_else(computed);
                        self.usage.writes.push(Need::Kind(kind_of(text("apiVersion")?, text("kind")?)));
                    }
                }
                Origin::Global(name) => self.usage.writes_trigger |= name == "object" || name == "oldObject",
            }
        }
        Ok(())
    }
}

fn unsupported(feature: &str) -> Fault {
    Fault::new(UNSUPPORTED, format_args!("{feature} is unsupported"))
}
