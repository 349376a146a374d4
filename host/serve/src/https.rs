//! Serves a router, over TLS or not, with a bound on everything that a client can hold.
//!
//! It speaks HTTP/1.1 only: a connection then carries one request at a time, which these bounds rely on.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    http::{HeaderValue, StatusCode, header::CONNECTION},
};
use futures::TryFutureExt;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    io::{self, AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use crate::tls::Tls;

const MAX_CONNECTIONS: usize = 4096;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Go's clients drop an idle connection after 90 s. Dropping it first could lose a request that is
/// on its way, which the API server does not send again.
const IDLE_FACTOR: u32 = 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Limits {
    /// Past this many requests being read or decided, the answer is a 503.
    pub in_flight: usize,
    /// For a handshake, a connection's first request, and a body. A connection may idle ten times as long.
    pub timeout: Duration,
    pub requests: Requests,
}

/// Those that have no reply yet. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Requests(TaskTracker);

impl Requests {
    /// From now on each reply ends its connection, so that clients move to another replica.
    pub fn send_away(&self) {
        self.0.close();
    }

    /// Resolves when, after [`Requests::send_away`], there are none.
    pub async fn answered(&self) {
        self.0.wait().await;
    }
}

pub(crate) async fn serve(listener: TcpListener, tls: Option<Arc<Tls>>, routes: Router, limits: Limits) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let Ok(place) = connections.clone().try_acquire_owned() else { continue };
                let (tls, routes, limits) = (tls.clone(), routes.clone(), limits.clone());
                tokio::spawn(async move {
                    if let Err(error) = open(stream, peer, tls, routes, limits).await {
                        debug!("the connection from {peer} ended: {error}");
                    }
                    drop(place);
                });
            }
            Err(error) => {
                warn!("can't accept a connection: {error}");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

type Broken = Box<dyn std::error::Error + Send + Sync>;

async fn open(
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<Arc<Tls>>,
    routes: Router,
    Limits { timeout: patience, requests, .. }: Limits,
) -> Result<(), Broken> {
    stream.set_nodelay(true)?;
    let stream = match tls {
        Some(tls) => {
            let stream = timeout(patience, tls.acceptor().accept(stream)).await??;
            converse(stream, peer, routes, patience, requests).await?.map(|stream| stream.into_inner().0)
        }
        None => converse(stream, peer, routes, patience, requests).await?,
    };
    // To close on a body that is still coming would reset the connection, and the client would never see why.
    if let Some(mut stream) = stream {
        timeout(patience, io::copy(&mut stream, &mut io::sink())).await??;
    }
    Ok(())
}

/// Gives the stream back, unless a handler has taken it over.
async fn converse<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    stream: S,
    peer: SocketAddr,
    routes: Router,
    patience: Duration,
    Requests(requests): Requests,
) -> Result<Option<S>, Broken> {
    // One deadline, which each request and each piece of a reply moves, ends a client that sends
    // nothing, dribbles or never reads.
    let (deadline, mut moved) = tokio::sync::watch::channel(Instant::now() + patience);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        let deadline = deadline.clone();
        let extend = move || _ = deadline.send_replace(Instant::now() + patience * IDLE_FACTOR);
        extend();
        request.extensions_mut().insert(peer);
        let is_last = requests.is_closed();
        requests.track_future(routes.call(request)).map_ok(move |mut response| {
            if is_last {
                response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
            }
            response.map(|body| body.inspect_frame(move |_| extend()))
        })
    });
    let expiry = async {
        loop {
            let deadline = *moved.borrow_and_update();
            sleep_until(deadline).await;
            if !moved.has_changed().unwrap_or(false) {
                return;
            }
        }
    };
    let mut connection = http1::Builder::new()
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    tokio::select! {
        biased;
        result = &mut connection => result?,
        () = expiry => return Err("it was idle for too long".into()),
    }
    Ok(connection.into_parts().map(|parts| parts.io.into_inner()))
}

/// The error is a reply's status and text.
pub(crate) async fn read_body(body: Body, limit: usize, patience: Duration) -> Result<Bytes, (StatusCode, String)> {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match timeout(patience, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err((StatusCode::BAD_REQUEST, error.to_string())),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into())),
    }
}
