//! One review. Its objects are parsed once, when a rule first needs them.

use std::{cell::OnceCell, time::SystemTime};

use reeve_cel::Input;
pub(crate) use reeve_sdk::MASK;
use reeve_sdk::{Kind, Review, ReviewExtra, ValueExt};
use serde_json::Value;

use crate::error::{Error, Result};

pub(crate) struct Request<'a> {
    pub review: &'a Review,
    pub extra: &'a ReviewExtra,
    /// What the clock reads for it, if not the present.
    pub time: Option<SystemTime>,
    object: OnceCell<Result<Value>>,
    old_object: OnceCell<Result<Value>>,
    cel_input: OnceCell<Result<Input>>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(review: &'a Review, extra: &'a ReviewExtra) -> Self {
        Self {
            review,
            extra,
            time: None,
            object: OnceCell::new(),
            old_object: OnceCell::new(),
            cel_input: OnceCell::new(),
        }
    }

    #[must_use]
    pub(crate) fn at(self, time: SystemTime) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Null on a delete.
    pub(crate) fn object(&self) -> Result<&Value> {
        parsed(&self.object, &self.review.object)
    }

    /// Null on a create.
    pub(crate) fn old_object(&self) -> Result<&Value> {
        parsed(&self.old_object, &self.review.old_object)
    }

    /// What the request is about: the object, or on a delete the old one.
    pub(crate) fn resource(&self) -> Result<&Value> {
        if self.review.object.is_some() { self.object() } else { self.old_object() }
    }

    /// What CEL expressions see.
    pub(crate) fn cel_input(&self) -> Result<&Input> {
        let parse =
            || Input::of(self.review).map_err(|error| Error::invalid(error).context("the object can't be read"));
        self.cel_input.get_or_init(parse).as_ref().map_err(Clone::clone)
    }

    /// A Job's template can't be updated, and a Deployment replaces a ReplicaSet that differs from its own template,
    /// without end. Their pods are still mutated.
    pub(crate) fn has_fixed_template(&self) -> bool {
        let is_deployment = |owner: &Value| owner["kind"] == "Deployment" && owner["controller"] == true;
        match &*self.review.target.kind.name {
            "Job" => self.review.operation == "UPDATE",
            "ReplicaSet" => self.object().is_ok_and(|it| it.at("metadata.ownerReferences").items().any(is_deployment)),
            _ => false,
        }
    }

    /// Fails if it is about a Secret whose values are masked.
    pub(crate) fn check_revealed(&self) -> Result<()> {
        let kind = &self.review.target.kind;
        if kind.is(&Kind::SECRET) { check_revealed(kind, [self.object()?, self.old_object()?]) } else { Ok(()) }
    }

    /// The namespace that the object is in. It is empty for a Namespace.
    pub(crate) fn namespace(&self) -> &'a str {
        let target = &self.review.target;
        if target.kind.is(&Kind::NAMESPACE) { "" } else { &target.namespace }
    }
}

fn parsed<'c>(cell: &'c OnceCell<Result<Value>>, json: &Option<String>) -> Result<&'c Value> {
    let parse = || {
        let parsed = json.as_deref().map_or(Ok(Value::Null), serde_json::from_str);
        parsed.map_err(|error| Error::invalid(error).context("the object can't be read"))
    };
    cell.get_or_init(parse).as_ref().map_err(Clone::clone)
}

/// A rule would otherwise take the mask for the value, and might write it into another Secret.
pub(crate) fn check_revealed<'a>(kind: &Kind, objects: impl IntoIterator<Item = &'a Value>) -> Result<()> {
    let is_masked = |secret: &Value| secret["data"].entries().any(|(_, value)| value == MASK);
    if kind.is(&Kind::SECRET) && objects.into_iter().any(is_masked) {
        return Err(Error::Read("the Secret's values are masked, since the plugin may not `reveal` them".into()));
    }
    Ok(())
}
