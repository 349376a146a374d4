//! Where the server keeps a kind. Only the kind's own group is asked, since one broken aggregated
//! API fails the discovery of a whole cluster.

use std::{collections::HashMap, sync::Arc};

use http::StatusCode;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use reeve_contract::{Kind, ObjectRef};
use reeve_core::Failure;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::api::{Api, Request, SERVER, parse};
use crate::failure::{REQUEST_TIMEOUT, refused, unavailable, with_timeout};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One kind in one version, as the server serves it.
#[derive(Debug)]
pub(super) struct Resource {
    pub api_version: String,
    pub kind: String,
    pub has_status: bool,
    pub namespaced: bool,
    base: String,
    pub plural: String,
}

impl Resource {
    pub(super) fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == Kind::SECRET.name
    }

    /// All the objects, in every namespace.
    pub(super) fn collection_path(&self) -> String {
        format!("{}/{}", self.base, encode(&self.plural))
    }

    pub(super) fn namespace_path(&self, namespace: &str) -> String {
        format!("{}/namespaces/{}/{}", self.base, encode(namespace), encode(&self.plural))
    }

    /// The objects of one namespace, or with an empty one, all of them.
    pub(super) fn list_path(&self, namespace: &str) -> String {
        if namespace.is_empty() { self.collection_path() } else { self.namespace_path(namespace) }
    }

    /// Where the target would be created.
    pub(super) fn parent_path(&self, target: &ObjectRef) -> Result<String, Failure> {
        match (self.namespaced, target.namespace.as_str()) {
            (false, "") => Ok(self.collection_path()),
            (false, _) => Err(refused(format!("a {} cannot be in a namespace", self.kind))),
            (true, "") => Err(refused(format!("a {} needs a namespace", self.kind))),
            (true, namespace) => {
                Ok(format!("{}/namespaces/{}/{}", self.base, segment("namespace", namespace)?, encode(&self.plural)))
            }
        }
    }

    pub(super) fn object_path(&self, target: &ObjectRef) -> Result<String, Failure> {
        Ok(format!("{}/{}", self.parent_path(target)?, segment("name", &target.name)?))
    }
}

pub(super) fn encode(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

/// The query that selects one object of a list or a watch.
pub(super) fn by_name(name: &str) -> String {
    let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    format!("fieldSelector={}", encode(&format!("metadata.name={name}")))
}

/// The server decodes a path before it routes it, so encoding alone would not keep these in their place.
pub(super) fn segment<'a>(what: &str, text: &'a str) -> Result<PercentEncode<'a>, Failure> {
    if matches!(text, "" | "." | "..") || text.contains('/') {
        return Err(refused(format!("{text:?} is not a valid {what}")));
    }
    Ok(encode(text))
}

type Cache = HashMap<(Kind, Option<String>), Arc<OnceCell<Arc<Resource>>>>;

pub(super) struct Discovery {
    api: Api,
    /// A cell for each kind, so that a burst of writes discovers it once and other kinds do not wait.
    found: Mutex<Cache>,
}

impl Discovery {
    pub(super) fn new(api: Api) -> Self {
        Self { api, found: Mutex::default() }
    }

    /// None only if a ready server has no such kind. One that is starting does not yet list its CRDs.
    pub(super) async fn resolve(&self, kind: &Kind, version: Option<&str>) -> Result<Option<Arc<Resource>>, Failure> {
        if let Some(resource) = self.lookup(kind, version).await? {
            return Ok(Some(resource));
        }
        let ready = self.api.call(Request::get("/readyz".into())).await;
        ready.map_err(|error| unavailable(format!("{SERVER} is not ready: {error}")))?;
        self.lookup(kind, version).await
    }

    /// Like [`Discovery::resolve`], but it does not check that the server is ready. So None does not prove that the
    /// kind is absent.
    pub(super) async fn lookup(&self, kind: &Kind, version: Option<&str>) -> Result<Option<Arc<Resource>>, Failure> {
        let cell = self.found.lock().entry((kind.clone(), version.map(str::to_owned))).or_default().clone();
        // A miss travels as an error, so that the cell stays empty.
        let fetch = || async { self.fetch(kind, version).await.map_err(Some)?.map(Arc::new).ok_or(None) };
        match with_timeout(REQUEST_TIMEOUT, SERVER, cell.get_or_try_init(fetch)).await? {
            Ok(resource) => Ok(Some(resource.clone())),
            Err(failure) => {
                self.invalidate(kind, version);
                failure.map_or(Ok(None), Err)
            }
        }
    }

    pub(super) fn invalidate(&self, kind: &Kind, version: Option<&str>) {
        self.found.lock().remove(&(kind.clone(), version.map(str::to_owned)));
    }

    async fn fetch(&self, kind: &Kind, version: Option<&str>) -> Result<Option<Resource>, Failure> {
        let group_path = match &*kind.group {
            "" => "/api".to_owned(),
            group => format!("/apis/{}", segment("group", group)?),
        };
        let versions = match version {
            Some(version) => vec![version.to_owned()],
            None if kind.group.is_empty() => vec!["v1".to_owned()],
            None => preferred_first(&self.document(group_path.clone()).await?),
        };
        for version in versions {
            let base = format!("{group_path}/{}", segment("version", &version)?);
            if let Some(resource) = find(&self.document(base.clone()).await?, kind, base) {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Null if the server has no such group or version.
    async fn document(&self, path: String) -> Result<Value, Failure> {
        match self.api.call(Request::get(path)).await {
            Ok(json) => parse(&json),
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(Value::Null),
            Err(error) => Err(error.into()),
        }
    }
}

pub(super) fn preferred_first(group: &Value) -> Vec<String> {
    let mut versions: Vec<_> = group["versions"].as_array().into_iter().flatten().collect();
    versions.sort_by_key(|entry| entry["version"] != group["preferredVersion"]["version"]);
    versions.iter().filter_map(|entry| entry["version"].as_str().map(str::to_owned)).collect()
}

fn find(list: &Value, kind: &Kind, base: String) -> Option<Resource> {
    let resources = list["resources"].as_array()?;
    // A subresource, such as `pods/status`, lists its parent's kind.
    let is_wanted =
        |entry: &&Value| entry["kind"] == *kind.name && !entry["name"].as_str().unwrap_or("/").contains('/');
    let entry = resources.iter().find(is_wanted)?;
    let plural = entry["name"].as_str()?.to_owned();
    let status = format!("{plural}/status");
    Some(Resource {
        api_version: list["groupVersion"].as_str()?.to_owned(),
        kind: kind.name.to_string(),
        has_status: resources.iter().any(|entry| entry["name"] == status),
        namespaced: entry["namespaced"] == true,
        base,
        plural,
    })
}

#[cfg(test)]
mod tests {
    use axum::{Json, Router, routing::get};
    use reeve_contract::Code;
    use serde_json::json;

    use super::*;

    const WIDGET: Kind = Kind::kubernetes("example.dev", "Widget");

    fn discovery(server: Router) -> Discovery {
        Discovery::new(Api::new(kube::Client::new(server, "")))
    }

    #[tokio::test]
    async fn a_kind_is_absent_only_from_a_server_that_is_ready() {
        let with_readiness = |code: StatusCode| discovery(Router::new().route("/readyz", get(code)));
        assert!(with_readiness(StatusCode::OK).resolve(&WIDGET, None).await.unwrap().is_none());
        let failure = with_readiness(StatusCode::INTERNAL_SERVER_ERROR).resolve(&WIDGET, None).await.unwrap_err();
        assert_eq!(failure.code, Code::Unavailable);
    }

    #[tokio::test]
    async fn a_group_that_fails_is_not_an_absent_one() {
        for code in [StatusCode::FORBIDDEN, StatusCode::SERVICE_UNAVAILABLE] {
            let server = Router::new().route("/readyz", get("ok")).route("/apis/example.dev", get(code));
            assert!(discovery(server).resolve(&WIDGET, None).await.is_err());
        }
    }

    #[tokio::test]
    async fn the_most_preferred_version_that_has_the_kind_is_chosen() {
        let versions = ["v1", "v2", "v3"].map(|version| json!({"version": version}));
        let group = json!({"versions": versions, "preferredVersion": versions[2]});
        let mut server = Router::new().route("/apis/example.dev", get(Json(group)));
        for (version, kinds) in [("v1", ["Gadget", "Other"]), ("v2", ["Gadget", "Widget"]), ("v3", ["Gadget", "Other"])]
        {
            let resources = kinds.map(|kind| json!({"kind": kind, "name": kind.to_lowercase()}));
            let list = json!({"groupVersion": format!("example.dev/{version}"), "resources": resources});
            server = server.route(&format!("/apis/example.dev/{version}"), get(Json(list)));
        }
        let discovery = discovery(server);
        for (kind, expected) in [("Widget", "example.dev/v2"), ("Gadget", "example.dev/v3")] {
            let found = discovery.resolve(&Kind::kubernetes("example.dev", kind), None).await;
            assert_eq!(found.unwrap().unwrap().api_version, expected);
        }
    }
}
