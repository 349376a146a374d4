//! One `Assign`, `AssignImage`, `AssignMetadata` or `ModifySet`.

use reeve_sdk::{Fault, Field, ValueExt};
use serde_json::Value;

use super::{
    Request,
    image::ImageParts,
    location::{self, Step},
    walk::{PathTests, Walk},
};
use crate::matching::{ApplyTo, Match, OPERATIONS, Target, type_of};

pub(crate) struct Mutator {
    kind: String,
    name: String,
    /// None for an `AssignMetadata`, since every kind has metadata.
    apply_to: Option<ApplyTo>,
    matcher: Match,
    steps: Vec<Step>,
    tests: PathTests,
    change: Change,
}

enum Change {
    Assign(Value),
    /// Assigns this field of the object's metadata.
    FromMetadata(&'static str),
    ExternalData,
    Image(ImageParts),
    Merge(Vec<Value>),
    Prune(Vec<Value>),
}

/// What a mutator takes a value to be.
#[derive(PartialEq)]
enum Shape<'a> {
    Map,
    ListKeyedBy(&'a str),
    Set,
    String,
}

impl Mutator {
    pub(crate) fn parse(object: &Value) -> Result<Self, Fault> {
        let (kind, spec) = (object["kind"].text(), Field::new("spec", &object["spec"]));
        let parameters = spec.get("parameters");
        let is_for_metadata = kind == "AssignMetadata";
        let fields = ["match", "location", "parameters", "applyTo"];
        spec.expect_only(if is_for_metadata { &fields[..3] } else { &fields })?;

        let steps = location::parse(&spec.get("location"))?;
        let change = Change::parse(kind, &parameters)?;
        let (apply_to, tests) = if is_for_metadata {
            check_metadata_location(&spec, &steps, &change)?;
            (None, PathTests::must_not_exist(steps.len() - 1))
        } else {
            check_location(&spec, &steps, &change)?;
            let apply_to = ApplyTo::parse(&spec.get("applyTo"), &["operations"])?;
            (Some(apply_to), PathTests::parse(&parameters.get("pathTests"), &steps)?)
        };
        Ok(Self {
            kind: kind.into(),
            name: object.at("metadata.name").text().into(),
            apply_to,
            matcher: Match::parse(&spec.get("match"))?,
            steps,
            tests,
            change,
        })
    }

    pub(crate) fn kind(&self) -> &str {
        &self.kind
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Such a mutator fails on each object that it would change.
    pub(crate) fn unsupported(&self) -> Option<Fault> {
        let fault = || Fault::new("Unsupported", "is not supported").at("spec.parameters.assign.externalData");
        matches!(self.change, Change::ExternalData).then(fault)
    }

    /// Pairs of a group and a kind, either of which may be `*`.
    pub(crate) fn kinds(&self) -> Vec<(&str, &str)> {
        self.apply_to.as_ref().map_or_else(|| self.matcher.kinds(), ApplyTo::kinds)
    }

    pub(crate) fn operations(&self) -> Vec<&str> {
        self.apply_to.as_ref().map_or_else(|| OPERATIONS.into(), ApplyTo::operations)
    }

    pub(super) fn needs_namespace(&self) -> bool {
        self.matcher.needs_namespace()
    }

    /// The part of matching that no mutation can change.
    pub(super) fn is_for(&self, object: &Value, request: &Request) -> bool {
        let applies = |apply_to: &ApplyTo| match request.operation {
            "" => apply_to.has(type_of(object)),
            operation => apply_to.has_for(type_of(object), operation),
        };
        self.apply_to.as_ref().is_none_or(applies) && !request.exempt.contains(&self.name)
    }

    /// Returns whether the object changed. After an error, it may have changed in part.
    pub(super) fn apply(&self, object: &mut Value, request: &Request) -> Result<bool, Fault> {
        let &Request { namespace, namespace_object, source, .. } = request;
        let is_match = self.matcher.matches(&Target { object, namespace, namespace_object, source });
        if !is_match.unwrap_or_else(|_| self.matcher.may_select(namespace)) {
            return Ok(false);
        }
        let from_metadata = match self.change {
            // A manifest may leave its namespace to the request.
            Change::FromMetadata("namespace") if !namespace.is_empty() => namespace.to_owned(),
            Change::FromMetadata(field) => object["metadata"][field].text().to_owned(),
            _ => String::new(),
        };
        let edit = |old: Option<&Value>| self.change.edit(old, &from_metadata);
        let mut walk = Walk { steps: &self.steps, tests: &self.tests, edit: &edit, has_changed: false };
        let fault = |cause| self.unsupported().unwrap_or_else(|| Fault::new("Mismatch", cause).at("spec.location"));
        walk.visit(object, 0).map_err(fault)?;
        Ok(walk.has_changed)
    }

    /// Whether the two take one field of one kind to be of different types. One of them must then be wrong.
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        if !self.apply_to.as_ref().zip(other.apply_to.as_ref()).is_some_and(|(ours, theirs)| ours.overlaps(theirs)) {
            return false;
        }
        for (position, steps) in self.steps.iter().zip(&other.steps).enumerate() {
            if matches!(steps, (Step::Field(ours), Step::Field(theirs)) if ours != theirs) {
                return false;
            }
            match (self.shape_at(position), other.shape_at(position)) {
                (Some(ours), Some(theirs)) if ours == theirs => {}
                (ours, theirs) => return ours.is_some() && theirs.is_some(),
            }
        }
        false
    }

    /// None where any value will do.
    fn shape_at(&self, position: usize) -> Option<Shape<'_>> {
        match (self.steps.get(position + 1), &self.change) {
            (Some(Step::Field(_)), _) => Some(Shape::Map),
            (Some(Step::Items { key, .. }), _) => Some(Shape::ListKeyedBy(key)),
            (None, Change::Image(_)) => Some(Shape::String),
            (None, Change::Merge(_) | Change::Prune(_)) => Some(Shape::Set),
            (None, _) => None,
        }
    }
}

impl Change {
    fn parse(kind: &str, parameters: &Field) -> Result<Self, Fault> {
        match kind {
            "AssignImage" => {
                parameters.expect_only(&["assignDomain", "assignPath", "assignTag", "pathTests"])?;
                ImageParts::parse(parameters).map(Self::Image)
            }
            "ModifySet" => {
                parameters.expect_only(&["operation", "values", "pathTests"])?;
                parameters.get("values").expect_only(&["fromList"])?;
                let values = parameters.at("values.fromList").items()?.iter().map(Field::value).cloned().collect();
                match parameters.get("operation").text()? {
                    None | Some("merge") => Ok(Self::Merge(values)),
                    Some("prune") => Ok(Self::Prune(values)),
                    Some(_) => Err(parameters.get("operation").invalid("must be merge or prune")),
                }
            }
            _ => {
                parameters.expect_only(if kind == "Assign" { &["assign", "pathTests"] } else { &["assign"] })?;
                Self::parse_assign(&parameters.get("assign"))
            }
        }
    }

    fn parse_assign(assign: &Field) -> Result<Self, Fault> {
        assign.expect_only(&["value", "fromMetadata", "externalData"])?;
        let mut entries = assign.entries()?;
        entries.retain(|(_, field)| !field.is_absent());
        match entries.as_slice() {
            [("value", value)] => Ok(Self::Assign(value.value().clone())),
            [("externalData", _)] => Ok(Self::ExternalData),
            [(_, from)] => match from.get("field").required_text()? {
                "name" => Ok(Self::FromMetadata("name")),
                "namespace" => Ok(Self::FromMetadata("namespace")),
                _ => Err(from.get("field").invalid("must be name or namespace")),
            },
            _ => Err(assign.invalid("must have one of value, fromMetadata and externalData")),
        }
    }

    fn edit(&self, old: Option<&Value>, from_metadata: &str) -> Result<Option<Value>, &'static str> {
        let list = || old.map(|old| old.as_array().cloned().ok_or("the value there is not a list")).transpose();
        match self {
            Self::Assign(value) => Ok(Some(value.clone())),
            Self::FromMetadata(_) => Ok(Some(from_metadata.into())),
            Self::ExternalData => Err("the value is from an external provider"),
            Self::Image(parts) => {
                let image = old.map_or(Some(""), Value::as_str).ok_or("the value there is not a string")?;
                Ok(Some(parts.assign_to(image).into()))
            }
            Self::Merge(values) => {
                let Some(mut list) = list()? else { return Ok(Some(values.clone().into())) };
                for value in values {
                    if !list.contains(value) {
                        list.push(value.clone());
                    }
                }
                Ok(Some(list.into()))
            }
            Self::Prune(values) => {
                Ok(list()?.map(|list| list.into_iter().filter(|item| !values.contains(item)).collect()))
            }
        }
    }
}

fn check_metadata_location(spec: &Field, steps: &[Step], change: &Change) -> Result<(), Fault> {
    let is_allowed = matches!(steps, [Step::Field(root), Step::Field(map), Step::Field(_)]
        if root == "metadata" && (map == "labels" || map == "annotations"));
    if !is_allowed {
        return Err(spec.get("location").invalid("must be metadata.labels.KEY or metadata.annotations.KEY"));
    }
    if matches!(change, Change::Assign(value) if !value.is_string()) {
        return Err(spec.at("parameters.assign.value").invalid("must be a string"));
    }
    Ok(())
}

fn check_location(spec: &Field, steps: &[Step], change: &Change) -> Result<(), Fault> {
    let location = spec.get("location");
    match (steps, change) {
        ([Step::Field(root), ..], _) if root == "metadata" => {
            Err(location.invalid("is in metadata, which only an AssignMetadata may change"))
        }
        ([.., Step::Items { key, .. }, Step::Field(name)], _) if key == name => {
            Err(location.invalid("ends in the key of its list, which may not change"))
        }
        ([.., Step::Items { value: None, .. }], _) => Err(location.invalid("may not end in a *")),
        ([.., Step::Items { key, value: Some(id) }], Change::Assign(item)) if item.get(key) != Some(id) => {
            Err(spec.at("parameters.assign.value").invalid(format_args!("must be a map whose {key} is {id}")))
        }
        ([.., Step::Items { .. }], Change::Assign(_)) => Ok(()),
        ([.., Step::Items { .. }], _) => Err(location.invalid("may end in a list's item only to assign it a value")),
        _ => Ok(()),
    }
}
