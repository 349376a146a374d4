//! `ExpansionTemplate`s, which show constraints the objects that a workload would make.

#[cfg(test)]
mod tests;

use reeve_sdk::{Fault, Field, ValueExt};
use serde_json::{Value, json};

use crate::{
    matching::{ApplyTo, Source, type_of},
    mutation::{Mutators, Request},
};

pub(crate) struct ExpansionTemplate {
    name: String,
    apply_to: ApplyTo,
    /// The dotted path of the template in the workload.
    source: String,
    /// The group, version and kind of what it makes.
    generated: [String; 3],
    enforcement_action: Option<String>,
}

#[derive(Default)]
pub(crate) struct ExpansionTemplates {
    usable: Vec<ExpansionTemplate>,
    cyclic: Vec<ExpansionTemplate>,
}

pub(crate) struct Expanded<'a> {
    pub template: &'a ExpansionTemplate,
    pub object: Result<Value, Fault>,
}

impl ExpansionTemplate {
    pub(crate) fn parse(object: &Value) -> Result<Self, Fault> {
        let spec = Field::new("spec", &object["spec"]);
        spec.expect_only(&["applyTo", "templateSource", "generatedGVK", "enforcementAction"])?;
        let generated = spec.get("generatedGVK");
        generated.expect_only(&["group", "version", "kind"])?;
        let group = generated.get("group").text()?.unwrap_or_default();
        let type_ = [group, generated.get("version").required_text()?, generated.get("kind").required_text()?];
        let apply_to = ApplyTo::parse(&spec.get("applyTo"), &[])?;
        if apply_to.has(type_) {
            return Err(generated.invalid("is also in applyTo, so the expansion would never end"));
        }
        let enforcement_action = spec.get("enforcementAction").text()?;
        if !matches!(enforcement_action, None | Some("deny" | "warn" | "dryrun")) {
            return Err(spec.get("enforcementAction").invalid("must be deny, warn or dryrun"));
        }
        Ok(Self {
            name: object.at("metadata.name").text().into(),
            apply_to,
            source: spec.get("templateSource").required_text()?.into(),
            generated: type_.map(str::to_owned),
            enforcement_action: enforcement_action.map(str::to_owned),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Pairs of a group and a kind.
    pub(crate) fn kinds(&self) -> Vec<(&str, &str)> {
        self.apply_to.kinds()
    }

    /// It overrides that of each constraint which the generated object violates.
    pub(crate) fn enforcement_action(&self) -> Option<&str> {
        self.enforcement_action.as_deref()
    }

    pub(crate) fn message(&self, violation: &str) -> String {
        format!("[Implied by {}] {violation}", self.name)
    }

    fn feeds(&self, other: &Self) -> bool {
        other.apply_to.has(self.generated.each_ref().map(String::as_str))
    }

    fn generate(&self, workload: &Value, namespace: &str) -> Result<Value, Fault> {
        let mut object = workload.at(&self.source).clone();
        let has_metadata_map = matches!(object["metadata"], Value::Null | Value::Object(_));
        if !object.is_object() || !has_metadata_map {
            return Err(Fault::new("NoTemplate", format_args!("the object has no template at {}", self.source)));
        }
        let [group, version, kind] = &self.generated;
        object["apiVersion"] = if group.is_empty() { version.clone() } else { format!("{group}/{version}") }.into();
        object["kind"] = kind.as_str().into();

        let (metadata, name) = (&mut object["metadata"], workload.at("metadata.name").text());
        metadata["name"] = format!("{name}-{kind}").to_lowercase().into();
        let namespace = if namespace.is_empty() { workload.at("metadata.namespace").text() } else { namespace };
        if !namespace.is_empty() {
            metadata["namespace"] = namespace.into();
        }
        if !name.is_empty() {
            let owner =
                json!({"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": name, "uid": ""});
            let is_another = |other: &&Value| ["apiVersion", "kind", "name"].iter().any(|key| other[key] != owner[key]);
            let others = metadata["ownerReferences"].items().filter(is_another);
            metadata["ownerReferences"] = others.chain([&owner]).cloned().collect();
        }
        Ok(object)
    }
}

impl FromIterator<ExpansionTemplate> for ExpansionTemplates {
    fn from_iter<I: IntoIterator<Item = ExpansionTemplate>>(templates: I) -> Self {
        let all = Vec::from_iter(templates);
        let in_cycles = Vec::from_iter((0..all.len()).map(|start| is_in_a_cycle(&all, start)));
        let mut templates = Self::default();
        for (template, is_in_a_cycle) in all.into_iter().zip(in_cycles) {
            if is_in_a_cycle { &mut templates.cyclic } else { &mut templates.usable }.push(template);
        }
        templates
    }
}

fn is_in_a_cycle(all: &[ExpansionTemplate], start: usize) -> bool {
    let (mut is_reached, mut to_visit) = (vec![false; all.len()], vec![start]);
    while let Some(from) = to_visit.pop() {
        for (to, template) in all.iter().enumerate() {
            if !is_reached[to] && all[from].feeds(template) {
                is_reached[to] = true;
                to_visit.push(to);
            }
        }
    }
    is_reached[start]
}

impl ExpansionTemplates {
    pub(crate) fn needs_expanding(&self, api_version: &str, kind: &str) -> bool {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        self.usable.iter().any(|template| template.apply_to.has([group, version, kind]))
    }

    /// As in Gatekeeper, none of these is applied.
    pub(crate) fn cycles(&self) -> impl Iterator<Item = (&ExpansionTemplate, Fault)> {
        let fault = || Fault::new("Cycle", "leads back to applyTo through other templates").at("spec.generatedGVK");
        self.cyclic.iter().map(move |template| (template, fault()))
    }

    /// Each result has been mutated, and is expanded in its turn.
    pub(crate) fn expand(&self, object: &Value, mutators: &Mutators, request: &Request) -> Vec<Expanded<'_>> {
        let request = Request { source: Source::Generated, operation: "", ..*request };
        let mut expanded = Vec::new();
        for template in self.usable.iter().filter(|template| template.apply_to.has(type_of(object))) {
            let generated = template.generate(object, request.namespace).and_then(|mut generated| {
                match mutators.mutate(&mut generated, &request).failed.pop() {
                    Some((by, why)) => Err(Fault::new(why.reason, format_args!("{} {}: {why}", by.kind(), by.name()))),
                    None => Ok(generated),
                }
            });
            if let Ok(generated) = &generated {
                expanded.extend(self.expand(generated, mutators, &request));
            }
            expanded.push(Expanded { template, object: generated });
        }
        expanded
    }
}
