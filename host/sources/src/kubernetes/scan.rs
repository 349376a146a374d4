//! Reads whole objects one at a time, at the reader's pace, so that no list is ever held in memory.

use std::sync::Arc;

use reeve_contract::{Detail, Kind};
use reeve_core::{Failure, Name, Object};

use super::{
    Kubernetes,
    discovery::{Resource, by_name},
    list::Pages,
    object,
    ownership_key::is_key_name,
    reserved::refuse_reading,
};
use crate::failure::unavailable;

pub struct Scan {
    pages: Pages,
    resource: Arc<Resource>,
}

/// An object as the server sent it. Parsing costs far more than receiving, so it is left to the reader's thread.
pub struct Unparsed {
    stub: Object,
    json: Vec<u8>,
    resource: Arc<Resource>,
}

impl Kubernetes {
    /// The objects of one namespace, or of all if it is empty. With a name, it gives only that object. It needs only
    /// the right to list.
    pub async fn scan(&self, kind: &Kind, version: &str, namespace: &str, name: Option<&str>) -> Result<Scan, Failure> {
        refuse_reading(kind)?;
        let absent = || unavailable(format!("the cluster does not serve {} in version {version}", kind.qualified()));
        let resource = self.discovery.resolve(kind, Some(version)).await?.ok_or_else(absent)?;
        let path = format!("{}?{}", resource.list_path(namespace), name.map(by_name).unwrap_or_default());
        Ok(Scan { pages: Pages::new(self.api.clone(), path, Detail::Whole), resource })
    }
}

impl Scan {
    pub async fn next(&mut self) -> Result<Option<Unparsed>, Failure> {
        while let Some(json) = self.pages.next().await? {
            let stub = object::stub(&json)?;
            // Watches leave out the ownership keys too.
            if !(self.resource.is_secret() && is_key_name(stub.name().name())) {
                return Ok(Some(Unparsed { stub, json, resource: self.resource.clone() }));
            }
        }
        Ok(None)
    }
}

impl Unparsed {
    pub fn name(&self) -> &Name {
        self.stub.name()
    }

    pub fn revision(&self) -> u64 {
        self.stub.revision()
    }

    /// The same object that a watch gives.
    pub fn parse(&self) -> Result<Object, Failure> {
        object::whole(&self.json, &self.resource)
    }
}
