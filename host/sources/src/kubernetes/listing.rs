//! Lists a collection once, for a command, which may have rights in only one namespace and none to watch.

use reeve_contract::Detail;
use reeve_core::{Collection, Failure, Object};

use super::{Kubernetes, object, ownership_key::is_key_name, reserved::refuse_reading};

impl Kubernetes {
    /// None if the cluster has no such kind. A kind that is in no namespace ignores `namespace`. It selects by the
    /// collection's labels, and leaves the rest of its `selection` to the caller.
    pub async fn list_once(
        &self,
        collection: &Collection,
        namespace: Option<&str>,
    ) -> Result<Option<Vec<Object>>, Failure> {
        let Collection { kind, version, detail, selection, .. } = collection;
        refuse_reading(kind)?;
        let Some(resource) = self.discovery.resolve(kind, version.as_deref()).await? else { return Ok(None) };
        let path = match namespace.filter(|_| resource.namespaced) {
            Some(namespace) => resource.parent_path(&kind.at(namespace, ""))?,
            None => resource.collection_path(),
        };
        let read = if *detail == Detail::Metadata { object::head } else { object::whole };
        let mut objects = Vec::new();
        let take = |json: &[u8]| read(json, &resource).map(|object| objects.push(object));
        self.api.list(&path, &selection.labels.to_string(), *detail, take).await?;
        objects.retain(|object| !(resource.is_secret() && is_key_name(object.name().name())));
        Ok(Some(objects))
    }
}
