//! An entry's `apiCall`. It is answered from the objects that Reeve watches, and no request is sent.

use reeve_sdk::{Fault, Field, Filter, Kind, ValueExt};
use serde_json::{Value, json};

use super::{api_path::ApiPath, check_namespace};
use crate::{
    discovery::Resource,
    error::{Error, Result, unsupported},
    variables::{Query, Scope},
};

/// What a plugin without `reveal` sees in place of a secret value.
const MASK: &str = "***";

#[derive(Debug)]
pub(super) struct ApiCall {
    pub path: ApiPath,
    query: Option<Query>,
    /// Stands for the result if there is no such object. It never hides a read that failed.
    default: Value,
}

impl ApiCall {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["urlPath", "method", "data", "service", "jmesPath", "default"])?;
        if !field.get("service").is_absent() {
            return Err(unsupported(&field.get("service"), "a call to a service"));
        }
        if let Some(method) = field.get("method").text()?.filter(|method| *method != "GET") {
            return Err(unsupported(&field.get("method"), method));
        }
        Ok(Self {
            path: ApiPath::compile(&field.get("urlPath"))?,
            query: Query::optional(&field.get("jmesPath"))?,
            default: field.get("default").value().clone(),
        })
    }

    pub(super) fn load(&self, scope: &Scope) -> Result<Value> {
        match (self.read(scope)?, &self.query) {
            (Some(answer), Some(query)) => Ok(query.search(&answer, scope)?.into_owned()),
            (Some(answer), None) => Ok(answer),
            (None, _) if !self.default.is_null() => Ok(self.default.clone()),
            (None, _) => Err(Error::Unresolved(match self.path.name(scope)? {
                Some(name) => format!("{} {name:?} not found", self.path.plural),
                None => format!("the cluster doesn't serve {} at this path", self.path.plural),
            })),
        }
    }

    /// None where the API server would answer 404.
    fn read(&self, scope: &Scope) -> Result<Option<Value>> {
        let ApiPath { group, plural, .. } = &self.path;
        let (namespace, name) = (self.path.namespace(scope)?, self.path.name(scope)?);
        // A Namespace counts as within itself.
        let is_namespace = group.is_empty() && plural == "namespaces" && namespace.is_empty();
        check_namespace(name.as_deref().filter(|_| is_namespace).unwrap_or(&namespace), scope)?;
        let resource = scope.reader().resource(group, plural)?;
        let Some(resource) = resource.filter(|resource| resource.is_namespaced || namespace.is_empty()) else {
            return Ok(None);
        };
        match name {
            Some(name) => {
                let object = scope.reader().get(&resource.kind().at(namespace, name))?;
                check_revealed(&resource, object.as_slice())?;
                Ok(object)
            }
            None => self.list(&resource, &namespace, scope).map(Some),
        }
    }

    fn list(&self, resource: &Resource, namespace: &str, scope: &Scope) -> Result<Value> {
        let ApiPath { group, version, selection, .. } = &self.path;
        let filter = Filter { namespace: namespace.into(), labels: selection.labels(scope)?, ..Filter::default() };
        let mut objects = scope.reader().list(&resource.kind(), &filter)?;
        let remaining = selection.narrow(&mut objects, scope)?;
        check_revealed(resource, &objects)?;
        let mut list = json!({
            "apiVersion": format!("{group}/{}", version.render(scope)?).trim_start_matches('/'),
            "kind": format!("{}List", resource.name),
            "metadata": if remaining > 0 { json!({"remainingItemCount": remaining}) } else { json!({}) },
        });
        list["items"] = objects.into();
        Ok(list)
    }
}

/// A rule would otherwise take the mask for the value, and might write it into another Secret.
fn check_revealed(resource: &Resource, objects: &[Value]) -> Result<()> {
    let is_masked = |secret: &Value| secret["data"].entries().any(|(_, value)| value == MASK);
    if resource.kind().is(&Kind::SECRET) && objects.iter().any(is_masked) {
        return Err(Error::Read("the Secret's values are masked, since the plugin may not `reveal` them".into()));
    }
    Ok(())
}
