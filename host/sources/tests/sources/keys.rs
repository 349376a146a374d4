//! A real etcd for one test, with a plain client beside the source.

use std::sync::Arc;

use etcd_client::Client;
use reeve_contract::{Kind, ObjectRef};
use reeve_core::Collection;
use reeve_local::EtcdOptions;
use reeve_sources::{Etcd, EtcdConfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::view::all;

pub(crate) struct Server {
    pub process: reeve_local::Etcd,
    pub directory: TempDir,
}

impl Server {
    pub(crate) async fn start() -> (Self, Arc<Etcd>, Client) {
        let server = Self::start_with(EtcdOptions::default()).await;
        let url = server.process.url();
        let (source, client) = (source(config(url)), Client::connect([url], None).await.unwrap());
        (server, source, client)
    }

    pub(crate) async fn start_with(options: EtcdOptions) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let process = reeve_local::Etcd::start_with(directory.path(), options).await;
        Self { process: process.unwrap_or_else(|error| panic!("{error}")), directory }
    }
}

pub(crate) fn config(url: &str) -> EtcdConfig {
    EtcdConfig { endpoints: vec![url.into()], ..EtcdConfig::default() }
}

pub(crate) fn source(config: EtcdConfig) -> Arc<Etcd> {
    Arc::new(Etcd::new(config).unwrap())
}

pub(crate) fn key(name: &str) -> ObjectRef {
    Kind::KEY.named(name)
}

pub(crate) fn under(prefix: &str) -> Collection {
    Collection { prefix: prefix.into(), ..all(Kind::KEY) }
}

pub(crate) fn owned(value: &str) -> Value {
    json!({"value": value, "metadata": {"labels": {"app": "a"}, "annotations": {"reeve.dev/owner": "me"}}})
}
