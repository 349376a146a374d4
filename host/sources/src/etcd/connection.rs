//! One connection to one member at a time. The client's own balancer goes on sending to dead members.

use std::sync::Arc;

use etcd_client::{
    Client, ConnectOptions, GetOptions, GetResponse, KeyValue, Txn, TxnOpResponse, TxnResponse, WatchOptions,
    WatchResponse, WatchStream,
};
use reeve_core::Failure;
use tokio::sync::Mutex;
use tonic::Code;

use crate::failure::{REQUEST_TIMEOUT, refused, root_cause, unavailable, within};

/// The default of 4 MiB is three large values. Pages bound a list, and the server bounds a watch.
const LARGEST_REPLY: usize = i32::MAX as usize;

#[derive(Debug, thiserror::Error)]
pub(super) enum EtcdError {
    #[error("etcd denies this user permission")]
    Denied,
    /// The request was not carried out, and may be sent again after a new login.
    #[error("etcd refuses the login: {0}")]
    LoggedOut(String),
    #[error("etcd has compacted the revision that was wanted")]
    Compacted,
    #[error(transparent)]
    Other(#[from] Failure),
}

impl From<etcd_client::Error> for EtcdError {
    fn from(error: etcd_client::Error) -> Self {
        let status = match error {
            etcd_client::Error::GRpcStatus(status) => status,
            etcd_client::Error::TransportError(error) => return unreachable(&root_cause(&error)),
            other => return unreachable(&other.to_string()),
        };
        let message = status.message();
        match status.code() {
            Code::PermissionDenied => Self::Denied,
            Code::Unauthenticated => Self::LoggedOut(message.to_owned()),
            // A token from before a change of roles has no code of its own.
            _ if message.ends_with("revision of auth store is old") => Self::LoggedOut(message.to_owned()),
            Code::OutOfRange => Self::Compacted,
            Code::InvalidArgument | Code::FailedPrecondition | Code::ResourceExhausted => refused(message).into(),
            _ => unreachable(&std::error::Error::source(&status).map_or_else(|| message.to_owned(), root_cause)),
        }
    }
}

fn unreachable(cause: &str) -> EtcdError {
    unavailable(format!("cannot reach etcd: {cause}")).into()
}

impl From<EtcdError> for Failure {
    fn from(error: EtcdError) -> Self {
        match error {
            EtcdError::Denied | EtcdError::LoggedOut(_) => refused(error.to_string()),
            EtcdError::Compacted => unavailable(error.to_string()),
            EtcdError::Other(failure) => failure,
        }
    }
}

pub(super) struct Connection {
    endpoints: Vec<String>,
    options: ConnectOptions,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    client: Option<Arc<Client>>,
    /// Counts on, so that a member which has just failed is tried last.
    attempts: usize,
}

impl Connection {
    pub(super) fn new(endpoints: Vec<String>, options: ConnectOptions) -> Self {
        Self { endpoints, options, state: Mutex::default() }
    }

    pub(super) async fn get(&self, key: &[u8], options: GetOptions) -> Result<GetResponse, EtcdError> {
        self.call(|client| {
            let (mut kv, options) = (client.kv_client().max_decoding_message_size(LARGEST_REPLY), options.clone());
            async move { kv.get(key, Some(options)).await }
        })
        .await
    }

    pub(super) async fn txn(&self, txn: Txn) -> Result<TxnResponse, EtcdError> {
        self.call(|client| {
            let (mut kv, txn) = (client.kv_client().max_decoding_message_size(LARGEST_REPLY), txn.clone());
            async move { kv.txn(txn).await }
        })
        .await
    }

    /// Every change under a prefix after a revision.
    pub(super) async fn watch(
        &self,
        prefix: &[u8],
        revision: i64,
        options: WatchOptions,
    ) -> Result<Changes, EtcdError> {
        let stream = self.call(|client| {
            let mut watcher = client.watch_client().max_decoding_message_size(LARGEST_REPLY);
            let options = options.clone().with_prefix().with_start_revision(revision + 1);
            async move { watcher.watch(prefix, Some(options)).await }
        });
        let mut changes = Changes(stream.await?);
        // The first reply accepts or refuses the watch, and holds no events.
        within(REQUEST_TIMEOUT, "etcd", changes.next()).await??;
        Ok(changes)
    }

    async fn call<T, F>(&self, request: impl Fn(&Client) -> F) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        match self.attempt(&request).await {
            Err(EtcdError::LoggedOut(_)) => self.attempt(&request).await,
            result => result,
        }
    }

    async fn attempt<T, F>(&self, request: &impl Fn(&Client) -> F) -> Result<T, EtcdError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let client = within(REQUEST_TIMEOUT, "etcd", self.client()).await??;
        let result = async { Ok(within(REQUEST_TIMEOUT, "etcd", request(&client)).await??) }.await;
        if let Err(
            EtcdError::LoggedOut(_) | EtcdError::Other(Failure { code: reeve_contract::Code::Unavailable, .. }),
        ) = result
        {
            // Another call may have replaced it already.
            self.state.lock().await.client.take_if(|current| Arc::ptr_eq(current, &client));
        }
        result
    }

    async fn client(&self) -> Result<Arc<Client>, EtcdError> {
        let mut state = self.state.lock().await;
        if let Some(client) = &state.client {
            return Ok(client.clone());
        }
        let mut failure = unreachable("it has no endpoint");
        for endpoint in self.endpoints.iter().cycle().skip(state.attempts).take(self.endpoints.len()) {
            state.attempts = (state.attempts + 1) % self.endpoints.len();
            match self.log_in(endpoint).await {
                Ok(client) => return Ok(state.client.insert(Arc::new(client)).clone()),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn log_in(&self, endpoint: &str) -> Result<Client, EtcdError> {
        let mut client = Client::connect([endpoint], Some(self.options.clone())).await?;
        // The connection is lazy. Any answer to a read, even a denial, shows a member that serves.
        match client.get("health", Some(GetOptions::new().with_count_only())).await.map_err(EtcdError::from) {
            Ok(_) | Err(EtcdError::Denied) => Ok(client),
            Err(error) => Err(error),
        }
    }
}

pub(super) struct Changes(WatchStream);

impl Changes {
    /// Cancel safe. A watch never ends well, so its end is an error.
    pub(super) async fn next(&mut self) -> Result<WatchResponse, EtcdError> {
        match self.0.message().await? {
            None => Err(unreachable("it closed the watch")),
            Some(reply) if reply.compact_revision() > 0 => Err(EtcdError::Compacted),
            Some(reply) if reply.canceled() => {
                Err(unavailable(format!("etcd cancelled the watch: {}", reply.cancel_reason())).into())
            }
            Some(reply) => Ok(reply),
        }
    }
}

/// What each get of a transaction found, in order.
pub(super) fn first_of_each_get(reply: &TxnResponse) -> impl Iterator<Item = Option<KeyValue>> + use<> {
    reply.op_responses().into_iter().filter_map(|response| match response {
        TxnOpResponse::Get(mut get) => Some(get.take_kvs().into_iter().next()),
        _ => None,
    })
}
