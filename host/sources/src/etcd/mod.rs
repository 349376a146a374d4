//! An etcd cluster, whose keys are objects of the kind `Key`.

mod config;
mod connection;
mod key;
mod marks;
pub mod registry;
mod watch;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use etcd_client::{KeyValue, Txn, TxnOp};
use futures::stream::BoxStream;
use reeve_contract::{Code, Detail, Kind, ObjectRef};
use reeve_core::{Collection, Event, Failure, Object, Operation, Write};

pub use self::config::{EtcdConfig, EtcdConfigError};
use self::{
    connection::{Connection, EtcdError, first_of_each_get},
    marks::Marks,
};
use crate::{Source, failure::refused, feed::Feed};

pub struct Etcd {
    connection: Connection,
    /// The prefix of Reeve's own keys, which are never shown and never written on request.
    root: String,
}

impl Etcd {
    /// Checks the settings and reads the TLS files. It connects when first used.
    pub fn new(config: EtcdConfig) -> Result<Self, EtcdConfigError> {
        let (endpoints, options) = config.connect_options()?;
        Ok(Self { connection: Connection::new(endpoints, options), root: config.root })
    }

    /// Where the marks of a key are kept, or those of the keys with a prefix.
    fn marks_key(&self, key: &[u8]) -> Vec<u8> {
        [self.root.as_bytes(), b"marks/", key].concat()
    }

    fn check(&self, target: &ObjectRef) -> Result<(), Failure> {
        if !target.namespace.is_empty() {
            Err(refused("an etcd key cannot be in a namespace"))
        } else if target.name.is_empty() {
            Err(refused("an etcd key cannot be empty"))
        } else if target.name.starts_with(&self.root) {
            Err(refused(format!("the keys under {} are Reeve's own", self.root)))
        } else {
            Ok(())
        }
    }

    /// A key with its marks, at one revision. A user who may not read the marks sees none.
    async fn read(&self, key: &str) -> Result<Option<(KeyValue, Marks)>, EtcdError> {
        let gets = [TxnOp::get(key, None), TxnOp::get(self.marks_key(key.as_bytes()), None)];
        let reply = match self.connection.txn(Txn::new().and_then(gets.clone())).await {
            Err(EtcdError::Denied) => self.connection.txn(Txn::new().and_then(&gets[..1])).await?,
            reply => reply?,
        };
        let mut found = first_of_each_get(&reply);
        Ok(found.next().flatten().map(|entry| {
            let marks = Marks::of(&entry, found.next().flatten().as_ref());
            (entry, marks)
        }))
    }
}

#[async_trait]
impl Source for Etcd {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        Feed::stream(|feed| watch::follow(self, collection, feed))
    }

    async fn get(&self, target: &ObjectRef, _version: Option<&str>) -> Result<Option<Object>, Failure> {
        if !target.kind.is(&Kind::KEY) {
            return Ok(None);
        }
        self.check(target)?;
        let found = self.read(&target.name).await?;
        Ok(found.and_then(|(entry, marks)| key::object(&entry, &marks, Detail::Whole)))
    }

    async fn write(&self, write: &Write) -> Result<Option<Object>, Failure> {
        let kind = &write.target.kind;
        match write.operation {
            _ if kind.is(&Kind::KEY) => self.check(&write.target)?,
            Operation::Delete => return Ok(None),
            _ => return Err(Failure::new(Code::Missing, format!("etcd has no kind {}", kind.qualified()))),
        }
        write::run(self, write).await
    }
}
