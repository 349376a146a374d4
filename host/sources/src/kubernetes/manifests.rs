//! What `reeve apply` and `reeve plugin promote` ask of a cluster, on behalf of a person and not of a plugin.

use http::Method;
use reeve_contract::{Code, Detail, Kind, ObjectRef};
use reeve_core::{Failure, Object};
use serde_json::Value;

use super::{
    Kubernetes,
    api::{JSON, Request, parse},
    discovery::Resource,
    error::ApiError,
    list::METADATA,
    managed_fields::{self, MANAGER, MERGE_MANAGER},
    object,
    unchanged::is_unchanged,
    write::MERGE_PATCH,
};

const AUTOSCALER: Kind = Kind::kubernetes("autoscaling", "HorizontalPodAutoscaler");

#[derive(Clone, Copy, Debug, Default)]
pub struct ApplyOptions {
    /// Takes fields from their other managers. Otherwise such a conflict fails as [`Code::Stale`].
    pub force: bool,
    pub dry_run: bool,
}

/// The objects of a kind that have some labels.
pub struct LabelQuery<'a> {
    pub kind: &'a Kind,
    /// Empty for all. A kind that is in no namespace ignores it.
    pub namespace: &'a str,
    pub selector: &'a str,
    pub detail: Detail,
}

pub struct LiveObject {
    pub object: Object,
    pub managed_fields: Vec<Value>,
    /// Whether its status is written through a subresource.
    pub has_status: bool,
}

impl LiveObject {
    fn new(json: &[u8], resource: &Resource) -> Result<Self, Failure> {
        let (object, managed_fields) = (object::whole(json, resource)?, managed_fields::entries(json)?);
        Ok(Self { object, managed_fields, has_status: resource.has_status })
    }

    /// Whether applying this manifest would certainly change nothing.
    pub fn is_unchanged_by(&self, manifest: &Value) -> bool {
        let fields = match managed_fields::ours(&self.managed_fields) {
            Some(entry) if entry["apiVersion"] != manifest["apiVersion"] => return false,
            Some(entry) => &entry["fieldsV1"],
            None => &Value::Null,
        };
        is_unchanged(fields, &self.object.value(), manifest.clone(), self.has_status)
    }
}

impl Kubernetes {
    /// The field manager of [`Kubernetes::apply`].
    pub const MANAGER: &str = MANAGER;
    /// The field manager of [`Kubernetes::create`] and [`Kubernetes::merge_patch`].
    pub const MERGE_MANAGER: &str = MERGE_MANAGER;

    /// The API server's host and port.
    pub fn server(&self) -> String {
        self.api.server()
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.api.default_namespace()
    }

    /// None if the cluster does not serve the kind in this version, or not yet.
    pub async fn is_namespaced(&self, kind: &Kind, version: &str) -> Result<Option<bool>, Failure> {
        Ok(self.discovery.lookup(kind, Some(version)).await?.map(|resource| resource.namespaced))
    }

    /// Like `get`, but a kind that is not served is at once [`Code::Missing`].
    pub async fn inspect(&self, target: &ObjectRef, version: &str) -> Result<Option<LiveObject>, Failure> {
        self.on_served(target, version, async |resource| {
            let reply = self.api.call_if_found(Request::get(resource.object_path(target)?)).await?;
            Ok(reply.map(|json| LiveObject::new(&json, resource)).transpose()?)
        })
        .await
    }

    /// Like [`Kubernetes::inspect`], for the metadata alone.
    pub async fn get_metadata(&self, target: &ObjectRef, version: &str) -> Result<Option<Object>, Failure> {
        self.on_served(target, version, async |resource| {
            let reply = self.api.call_if_found(Request::get(resource.object_path(target)?).accepting(METADATA)).await?;
            Ok(reply.map(|json| object::head(&json, resource)).transpose()?)
        })
        .await
    }

    /// The object just as the server has it, with its managed fields, for [`Kubernetes::update`].
    pub async fn get_for_update(&self, target: &ObjectRef, version: &str) -> Result<Option<Value>, Failure> {
        self.on_served(target, version, async |resource| {
            let reply = self.api.call_if_found(Request::get(resource.object_path(target)?)).await?;
            Ok(reply.map(|json| parse(&json)).transpose()?)
        })
        .await
    }

    /// Replaces an object. It fails as [`Code::Stale`] unless the body's `resourceVersion` is still the object's.
    pub async fn update(&self, target: &ObjectRef, version: &str, body: &Value) -> Result<(), Failure> {
        self.on_served(target, version, async |resource| {
            let path = format!("{}?fieldManager={MANAGER}&fieldValidation=Strict", resource.object_path(target)?);
            self.api.call(Request::with_body(Method::PUT, path, JSON, body)).await.map(drop)
        })
        .await
    }

    /// A server-side apply of a manifest just as it is.
    pub async fn apply(
        &self,
        target: &ObjectRef,
        version: &str,
        json: &str,
        options: ApplyOptions,
    ) -> Result<Object, Failure> {
        self.on_served(target, version, async |resource| {
            let request = apply_request(resource.object_path(target)?, json, options);
            Ok(object::whole(&self.api.call(request).await?, resource)?)
        })
        .await
    }

    /// Whether an apply failed on a list that the server would store, but whose items it can't tell apart. Only the
    /// text says so.
    pub fn is_about_list_keys(failure: &Failure) -> bool {
        failure.message.starts_with("failed to create typed patch object")
            && ["duplicate entries for key", "associative list"].iter().any(|text| failure.message.contains(text))
    }

    /// The `managedFields` that a forced apply would leave. This is a dry run.
    pub async fn managers_after_apply(
        &self,
        target: &ObjectRef,
        version: &str,
        manifest: &Value,
    ) -> Result<Vec<Value>, Failure> {
        self.on_served(target, version, async |resource| {
            let options = ApplyOptions { force: true, dry_run: true };
            let request = apply_request(resource.object_path(target)?, &manifest.to_string(), options);
            Ok(managed_fields::entries(&self.api.call(request).await?)?)
        })
        .await
    }

    pub async fn create(
        &self,
        target: &ObjectRef,
        version: &str,
        manifest: &Value,
        dry_run: bool,
    ) -> Result<LiveObject, Failure> {
        self.on_served(target, version, async |resource| {
            let path = format!("{}?{}", resource.parent_path(target)?, write_query(MERGE_MANAGER, dry_run));
            let json = self.api.call(Request::with_body(Method::POST, path, JSON, manifest)).await?;
            Ok(LiveObject::new(&json, resource)?)
        })
        .await
    }

    /// It fails as [`Code::Stale`] if the patch has a `resourceVersion` that is no longer the object's.
    pub async fn merge_patch(
        &self,
        target: &ObjectRef,
        version: &str,
        patch: &Value,
        dry_run: bool,
    ) -> Result<LiveObject, Failure> {
        let patched = self.on_served(target, version, async |resource| {
            let path = format!("{}?{}", resource.object_path(target)?, write_query(MERGE_MANAGER, dry_run));
            let json = self.api.call(Request::with_body(Method::PATCH, path, MERGE_PATCH, patch)).await?;
            Ok(LiveObject::new(&json, resource)?)
        });
        // The server words a result that it can't decode as if an object with no name were invalid.
        patched.await.map_err(|it| Failure::new(it.code, it.message.trim_start_matches(r#" "" is invalid: patch: "#)))
    }

    /// The HorizontalPodAutoscalers of a namespace.
    pub async fn autoscalers(&self, namespace: &str) -> Result<Vec<Object>, Failure> {
        let Some(resource) = self.discovery.resolve(&AUTOSCALER, None).await? else { return Ok(Vec::new()) };
        let mut objects = Vec::new();
        let take = |json: &[u8]| object::whole(json, &resource).map(|object| objects.push(object));
        self.api.list(&resource.namespace_path(namespace), "", Detail::Whole, take).await?;
        Ok(objects)
    }

    /// Lists the matching objects that Reeve has applied. Others are left out, since controllers copy labels to
    /// objects of their own.
    pub async fn applied(
        &self,
        LabelQuery { kind, namespace, selector, detail }: LabelQuery<'_>,
    ) -> Result<Vec<Object>, Failure> {
        let Some(resource) = self.discovery.resolve(kind, None).await? else { return Ok(Vec::new()) };
        let collection = match namespace {
            _ if !resource.namespaced => resource.collection_path(),
            "" => resource.collection_path(),
            namespace => resource.parent_path(&kind.at(namespace, ""))?,
        };
        let read = if detail == Detail::Metadata { object::head } else { object::whole };
        let mut objects = Vec::new();
        let take = |json: &[u8]| {
            if managed_fields::is_applied(&managed_fields::entries(json)?) {
                objects.push(read(json, &resource)?);
            }
            Ok(())
        };
        self.api.list(&collection, selector, detail, take).await?;
        Ok(objects)
    }

    pub(super) async fn on_served<T>(
        &self,
        target: &ObjectRef,
        version: &str,
        request: impl AsyncFnOnce(&Resource) -> Result<T, ApiError>,
    ) -> Result<T, Failure> {
        if let Some(resource) = self.discovery.lookup(&target.kind, Some(version)).await? {
            match request(&resource).await {
                Err(error) if error.is_unknown_path() => self.discovery.invalidate(&target.kind, Some(version)),
                result => return Ok(result?),
            }
        }
        let kind = target.kind.qualified();
        Err(Failure::new(Code::Missing, format!("the cluster has no kind {kind} in version {version}")))
    }
}

fn write_query(manager: &str, dry_run: bool) -> String {
    format!("fieldManager={manager}&fieldValidation=Strict{}", if dry_run { "&dryRun=All" } else { "" })
}

fn apply_request(path: String, json: &str, ApplyOptions { force, dry_run }: ApplyOptions) -> Request {
    Request::apply(format!("{path}?{}&force={force}", write_query(MANAGER, dry_run)), json)
}
