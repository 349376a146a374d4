//! An entry's `apiCall`. It is answered from the objects that Reeve watches, and no request is sent.

use reeve_sdk::{Fault, Field, Filter};
use serde_json::{Value, json};

use super::{api_path::ApiPath, check_namespace, secrets};
use crate::{
    discovery::Resource,
    error::{Error, Result, unsupported},
    request::check_revealed,
    variables::{Query, Scope},
};

#[derive(Clone, Copy)]
enum Detail {
    Whole,
    /// Of Secrets.
    Metadata,
}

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
        if self.may_need_only_secrets_metadata() {
            let answer = self.answer(scope, Detail::Metadata)?;
            if !secrets::has_unread(&answer) {
                return Ok(answer);
            }
        }
        self.answer(scope, Detail::Whole)
    }

    fn may_need_only_secrets_metadata(&self) -> bool {
        let ApiPath { group, plural, selection, .. } = &self.path;
        let avoids_body = |query: &Query| !query.words().chain(selection.words()).any(secrets::is_unread_field);
        group.is_empty() && plural == "secrets" && self.query.as_ref().is_some_and(avoids_body)
    }

    fn answer(&self, scope: &Scope, detail: Detail) -> Result<Value> {
        match (self.read(scope, detail)?, &self.query) {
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
    fn read(&self, scope: &Scope, detail: Detail) -> Result<Option<Value>> {
        let ApiPath { group, plural, selection, .. } = &self.path;
        let (namespace, name) = (self.path.namespace(scope)?, self.path.name(scope)?);
        // A Namespace counts as within itself.
        let is_namespace = group.is_empty() && plural == "namespaces" && namespace.is_empty();
        check_namespace(name.as_deref().filter(|_| is_namespace).unwrap_or(&namespace), scope)?;
        let resource = scope.reader().resource(group, plural)?;
        let Some(resource) = resource.filter(|resource| resource.is_namespaced || namespace.is_empty()) else {
            return Ok(None);
        };
        let (kind, reader) = (resource.kind(), scope.reader());
        let filter = Filter { namespace: namespace.to_string(), labels: selection.labels(scope)?, ..Filter::default() };
        let mut objects = match (detail, name.as_deref()) {
            (Detail::Whole, Some(name)) => Vec::from_iter(reader.get(&kind.at(namespace, name))?),
            (Detail::Whole, None) => reader.list(&kind, &filter)?,
            (Detail::Metadata, name) => secrets::without_bodies(reader, filter, name)?,
        };
        check_revealed(&kind, &objects)?;
        if name.is_some() { Ok(objects.pop()) } else { self.list(&resource, objects, scope).map(Some) }
    }

    fn list(&self, resource: &Resource, mut objects: Vec<Value>, scope: &Scope) -> Result<Value> {
        let ApiPath { group, version, selection, .. } = &self.path;
        let remaining = selection.narrow(&mut objects, scope)?;
        let mut list = json!({
            "apiVersion": format!("{group}/{}", version.render(scope)?).trim_start_matches('/'),
            "kind": format!("{}List", resource.name),
            "metadata": if remaining > 0 { json!({"remainingItemCount": remaining}) } else { json!({}) },
        });
        list["items"] = objects.into();
        Ok(list)
    }
}
