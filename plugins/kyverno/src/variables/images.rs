//! The variable `images`.

use std::{borrow::Cow, collections::BTreeMap, fmt::Display};

use reeve_jmespath::ImageInfo;
use reeve_sdk::{Fault, Field, ValueExt};
use serde_json::{Map, Value, json};

use super::{Query, Scope};
use crate::{
    error::{Error, Result},
    kinds,
};

/// A rule's `imageExtractors`, by kind.
#[derive(Debug, Default)]
pub(crate) struct ImageExtractors(BTreeMap<String, Vec<Extractor>>);

#[derive(Debug)]
struct Extractor {
    /// The key under `images`.
    name: String,
    /// Leads to each object that has an image. `*` is every item or value.
    path: Vec<String>,
    /// The field that names an image. Without it, an image is named by its JSON pointer.
    key: Option<String>,
    value: String,
    query: Option<Query>,
}

impl ImageExtractors {
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        let mut kinds = BTreeMap::new();
        for (kind, extractors) in field.entries()? {
            kinds.insert(kind.into(), extractors.items()?.iter().map(Extractor::compile).collect::<Result<_, _>>()?);
        }
        Ok(Self(kinds))
    }

    pub(super) fn has_kind_of(&self, object: &Value) -> bool {
        self.0.contains_key(object["kind"].text())
    }

    /// Adds the images that these extractors find.
    pub(super) fn extract(&self, object: &Value, scope: &Scope, images: &mut Map<String, Value>) -> Result<()> {
        self.0.get(object["kind"].text()).into_iter().flatten().try_for_each(|it| it.extract(object, scope, images))
    }
}

/// The images of a pod, or of a pod controller's template.
pub(super) fn of_containers(object: &Value, scope: &Scope) -> Result<Map<String, Value>> {
    let Some(pod) = kinds::path_to_pod(object["kind"].text()) else { return Ok(Map::new()) };
    let mut images = Map::new();
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        let path = pod.iter().copied().chain(["spec", list, "*"]).map(String::from).collect();
        let extractor =
            Extractor { name: list.into(), path, key: Some("name".into()), value: "image".into(), query: None };
        extractor.extract(object, scope, &mut images)?;
    }
    Ok(images)
}

impl Extractor {
    fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["path", "name", "key", "value", "jmesPath"])?;
        let steps = field.get("path").required_text()?.split('/').map(str::trim);
        let mut path: Vec<String> = steps.filter(|step| !step.is_empty()).map(String::from).collect();
        let value = field.get("value").text()?.map(String::from).or_else(|| path.pop());
        Ok(Self {
            name: field.get("name").text()?.unwrap_or("custom").into(),
            value: value.ok_or_else(|| field.get("path").invalid("names no field"))?,
            path,
            key: field.get("key").text()?.map(String::from),
            query: Query::optional(&field.get("jmesPath"))?,
        })
    }

    fn extract(&self, object: &Value, scope: &Scope, images: &mut Map<String, Value>) -> Result<()> {
        let mut holders = vec![(String::new(), object)];
        for step in &self.path {
            holders = holders.iter().flat_map(|(pointer, value)| children(pointer, value, step)).collect();
        }
        for (pointer, holder) in holders {
            let image = &holder[&self.value];
            if image.text().trim().is_empty() {
                continue;
            }
            let pointer = format!("{pointer}/{}", self.value);
            let invalid = |cause: &dyn Display| Error::invalid(format_args!("the image at {pointer}: {cause}"));
            let image = self.query.as_ref().map_or(Ok(Cow::Borrowed(image)), |it| it.search(image, scope))?;
            let mut info = json!(ImageInfo::parse(image.text()).map_err(|error| invalid(&error))?);
            info["jsonPointer"] = pointer.as_str().into();
            let key = self.key.as_ref().map_or(Some(&*pointer), |key| holder[key].as_str());
            let slot =
                &mut images.entry(&self.name).or_insert(Value::Null)[key.ok_or_else(|| invalid(&"it has no name"))?];
            // One image would otherwise hide another from the policy.
            if !slot.is_null() && slot["reference"] != info["reference"] {
                return Err(invalid(&"another image has the same name"));
            }
            *slot = info;
        }
        Ok(())
    }
}

fn children<'a>(pointer: &str, value: &'a Value, step: &str) -> Vec<(String, &'a Value)> {
    if step != "*" {
        return Vec::from_iter(value.get(step).map(|child| (format!("{pointer}/{step}"), child)));
    }
    let items = value.items().enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item));
    items.chain(value.entries().map(|(key, child)| (format!("{pointer}/{key}"), child))).collect()
}
