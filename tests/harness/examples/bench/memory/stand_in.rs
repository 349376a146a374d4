//! Stands in for an API server that holds more than this machine's can.
//!
//! It serves lists and watches of a few kinds, by replaying one object of each that a real API server has stored, under
//! any number of names. It passes every other request on to that server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::stream;
use http::{Method, Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reeve_contract::Selector;
use reeve_harness::Cluster;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::objects::Sort;

/// The numbers of each real object and of its namespace, which its copies replace with their own.
const NUMBER: usize = 99_999_999;
const HOME: usize = 88_888_888;

type Body = UnsyncBoxBody<Bytes, kube::Error>;

pub(super) struct StandIn {
    pub kubeconfig: String,
    server: Arc<Server>,
    _listener: JoinSet<()>,
}

struct Server {
    real: kube::Client,
    namespaces: usize,
    /// By plural.
    populations: BTreeMap<&'static str, Population>,
    era: watch::Sender<Era>,
}

struct Population {
    count: usize,
    labels: BTreeMap<String, String>,
    whole: String,
    metadata: String,
}

/// It lasts until the watches are made to expire.
#[derive(Default)]
struct Era {
    number: usize,
    /// The collections that have been listed in it, and then watched.
    watched: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Query {
    watch: bool,
    label_selector: String,
    field_selector: String,
    limit: Option<usize>,
    r#continue: String,
    resource_version: String,
    timeout_seconds: u64,
}

impl StandIn {
    pub(super) async fn start(cluster: &Cluster, namespaces: usize, counts: &[(Sort, usize)]) -> Result<Self> {
        let mut populations = BTreeMap::new();
        for &(sort, count) in counts {
            let mut object = sort.create(cluster, if sort == Sort::Namespace { HOME } else { NUMBER }, HOME).await?;
            object["metadata"]["uid"] = format!("00000000-0000-0000-0000-0000{NUMBER}").into();
            let labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
            let (whole, metadata) = (object.to_string(), json!({"metadata": object["metadata"]}).to_string());
            populations.insert(sort.plural(), Population { count, labels, whole, metadata });
        }
        let server =
            Arc::new(Server { real: cluster.client(), namespaces, populations, era: watch::Sender::default() });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "users": [{"name": "it", "user": {}}],
        });
        let _listener = JoinSet::from_iter([server.clone().serve(listener)]);
        Ok(Self { kubeconfig: kubeconfig.to_string(), server, _listener })
    }

    /// As the server sends it, with its `managedFields`.
    pub(super) fn bytes_of_a_pod(&self) -> usize {
        self.server.populations[Sort::Pod.plural()].whole.len()
    }

    /// Ends all its watches at once, as a compaction would, and waits until each collection has been listed again.
    pub(super) async fn force_relists(&self) -> Result<()> {
        let mut eras = self.server.era.subscribe();
        let number = eras.borrow().number + 1;
        let old = self.server.era.send_replace(Era { number, ..Era::default() });
        Ok(eras.wait_for(|era| era.watched.is_superset(&old.watched)).await.map(drop)?)
    }
}

impl Server {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((connection, _)) = listener.accept().await {
            drop(connection.set_nodelay(true));
            let server = self.clone();
            let service = service_fn(move |request| server.clone().answer(request));
            connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let path = request.uri().path().to_owned();
        let (parent, plural) = path.rsplit_once('/').context("the path is empty")?;
        let Some(population) = self.populations.get(plural).filter(|_| request.method() == Method::GET) else {
            let (mut head, body) = request.into_parts();
            head.headers.remove(header::HOST);
            let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
            return Ok(self.real.send(request).await?.map(BodyExt::boxed_unsync));
        };
        let query: Query = serde_urlencoded::from_str(request.uri().query().unwrap_or_default())?;
        let accepted = request.headers().get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
        let is_metadata = accepted.is_some_and(|accepted| accepted.contains("PartialObjectMetadata"));
        if query.watch {
            return Ok(Response::new(self.watch(format!("{path} {} {is_metadata}", query.label_selector), &query)));
        }
        let home = parent.rsplit_once("/namespaces/").map(|(_, name)| number_of(name));
        let page = self.page(population, home, &query, is_metadata)?;
        Ok(Response::new(Full::from(page).map_err(|never| match never {}).boxed_unsync()))
    }

    /// `home` is the number of the one namespace that is listed, if one is.
    fn page(&self, population: &Population, home: Option<usize>, query: &Query, is_metadata: bool) -> Result<String> {
        let is_selected = query.label_selector.parse::<Selector>()?.matches(&population.labels);
        let text = if is_metadata { &population.metadata } else { &population.whole };
        let copy = |number: usize| {
            let home = (number % self.namespaces).to_string();
            text.replace(&NUMBER.to_string(), &number.to_string()).replace(&HOME.to_string(), &home)
        };
        let first = query.r#continue.parse().unwrap_or(home.unwrap_or(0));
        let numbers =
            (first..population.count).step_by(home.map_or(1, |_| self.namespaces)).take_while(|_| is_selected);
        let name = query.field_selector.strip_prefix("metadata.name=").map(number_of);
        let mut numbers = numbers.filter(|number| name.is_none_or(|name| name == usize::MAX || name == *number));
        let items = Vec::from_iter(numbers.by_ref().take(query.limit.unwrap_or(usize::MAX)).map(copy));
        let next = numbers.next().map(|number| number.to_string()).unwrap_or_default();
        let metadata = json!({"resourceVersion": self.era.borrow().number.to_string(), "continue": next});
        Ok(format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
    }

    /// Nothing ever changes, so a watch says only that it has expired.
    fn watch(&self, collection: String, query: &Query) -> Body {
        let (mut eras, lasts) = (self.era.subscribe(), Duration::from_secs(query.timeout_seconds));
        let listed_in = query.resource_version.parse().unwrap_or(usize::MAX);
        self.era.send_if_modified(|era| era.number == listed_in && era.watched.insert(collection));
        let expired: Value = json!({"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}});
        let ending = async move {
            let has_expired = timeout(lasts, eras.wait_for(|era| era.number != listed_in)).await.is_ok();
            Ok(Frame::data(Bytes::from(if has_expired { format!("{expired}\n") } else { "\n".into() })))
        };
        StreamBody::new(stream::once(ending)).boxed_unsync()
    }
}

/// The number that a name ends in. A name with none gets one that is past every object.
fn number_of(name: &str) -> usize {
    name.rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or(usize::MAX)
}
