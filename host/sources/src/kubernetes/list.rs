//! Lists a collection, one page at a time.

use reeve_contract::Detail;
use reeve_core::Failure;
use serde::Deserialize;

use super::{
    api::{Api, JSON, Request, parse},
    discovery::encode,
    error::ApiError,
    object_stream::ObjectStream,
};
use crate::failure::REQUEST_TIMEOUT;

const PAGE_SIZE: usize = 500;
// Plain JSON comes second, for aggregated APIs that cannot cut an object down.
pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A list without its items, or any object of a watch, bookmarks included.
#[derive(Deserialize)]
pub(super) struct Envelope {
    pub metadata: ListMeta,
}

#[derive(Deserialize)]
pub(super) struct ListMeta {
    #[serde(rename = "resourceVersion", default)]
    pub version: String,
    #[serde(rename = "continue", default)]
    next_page: String,
}

impl Api {
    /// Passes the JSON of each object to `take`, and returns the list's resourceVersion. An empty label selector
    /// matches every object.
    pub(super) async fn list(
        &self,
        path: &str,
        selector: &str,
        detail: Detail,
        mut take: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<String, ApiError> {
        let mut pages = Pages::new(self.clone(), format!("{path}?labelSelector={}", encode(selector)), detail);
        while let Some(json) = pages.next().await? {
            take(&json)?;
        }
        Ok(pages.reached.map(|last| last.version).unwrap_or_default())
    }
}

/// The objects of a list. Each page is asked for once the one before it has been read.
pub(super) struct Pages {
    api: Api,
    /// With a query.
    path: String,
    detail: Detail,
    items: Option<ObjectStream>,
    /// Of the last page that was read to its end.
    reached: Option<ListMeta>,
}

impl Pages {
    pub(super) fn new(api: Api, path: String, detail: Detail) -> Self {
        Self { api, path, detail, items: None, reached: None }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        loop {
            if let Some(items) = &mut self.items {
                if let Some(json) = items.next().await? {
                    return Ok(Some(json));
                }
                self.reached = Some(parse::<Envelope>(items.envelope())?.metadata);
                self.items = None;
            }
            let page = match &self.reached {
                Some(last) if last.next_page.is_empty() => return Ok(None),
                Some(last) => last.next_page.as_str(),
                None => "",
            };
            let accept = if self.detail == Detail::Metadata { METADATA_LIST } else { JSON };
            let path = format!("{}&limit={PAGE_SIZE}&continue={}", self.path, encode(page));
            let body = self.api.open(Request::get(path).accepting(accept)).await?;
            self.items = Some(ObjectStream::of_list(body, REQUEST_TIMEOUT));
        }
    }
}
