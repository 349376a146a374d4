//! An entry's `configMap`.

use reeve_sdk::{Fault, Field, Kind};
use serde_json::Value;

use super::check_namespace;
use crate::{
    error::{Error, Result},
    variables::{Scope, Text},
};

#[derive(Debug)]
pub(super) struct ConfigMap {
    name: Text,
    namespace: Text,
}

impl ConfigMap {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["name", "namespace"])?;
        field.get("name").required_text()?;
        Ok(Self { name: Text::compile(&field.get("name"))?, namespace: Text::compile(&field.get("namespace"))? })
    }

    pub(super) fn load(&self, scope: &Scope) -> Result<Value> {
        let namespace = self.namespace.render(scope)?;
        let namespace = if namespace.is_empty() { scope.namespace().unwrap_or("default") } else { &namespace };
        check_namespace(namespace, scope)?;
        let target = Kind::CONFIG_MAP.at(namespace, self.name.render(scope)?);
        let mut object =
            scope.reader().get(&target)?.ok_or_else(|| Error::Unresolved(format!("{target} not found")))?;
        let part = |key| (key, object.get_mut(key).map(Value::take).unwrap_or_default());
        Ok(["data", "metadata"].into_iter().map(part).collect())
    }
}
