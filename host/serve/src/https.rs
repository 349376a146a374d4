//! Serves a router over TLS, with a bound on everything that a client can hold.
//!
//! It speaks HTTP/1.1 only: a connection then carries one request at a time, which these bounds rely on.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    io,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::{debug, warn};

use crate::tls::Tls;

const MAX_CONNECTIONS: usize = 4096;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Go's clients drop an idle connection after 90 s. Dropping it first could lose a request that is
/// on its way, which the API server does not send again.
const IDLE_FACTOR: u32 = 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Past this many requests being read or decided, the answer is a 503.
    pub in_flight: usize,
    /// For a handshake, a connection's first request, and a body. A connection may idle ten times as long.
    pub timeout: Duration,
}

pub(crate) async fn serve(listener: TcpListener, tls: Arc<Tls>, routes: Router, limits: Limits) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let Ok(place) = connections.clone().try_acquire_owned() else { continue };
                let (tls, routes) = (tls.clone(), routes.clone());
                tokio::spawn(async move {
                    if let Err(error) = converse(stream, &tls, routes, limits.timeout).await {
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

async fn converse(
    stream: TcpStream,
    tls: &Tls,
    routes: Router,
    patience: Duration,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    let mut stream = timeout(patience, tls.acceptor().accept(stream)).await??;

    // One deadline, which each request moves, ends a client that sends nothing, dribbles or never reads.
    let (deadline, mut moved) = tokio::sync::watch::channel(Instant::now() + patience);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request| {
        deadline.send_replace(Instant::now() + patience * IDLE_FACTOR);
        routes.call(request)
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
    let connection =
        http1::Builder::new().max_buf_size(MAX_HEADER_BYTES).serve_connection(TokioIo::new(&mut stream), service);
    tokio::select! {
        biased;
        result = connection => result?,
        () = expiry => return Err("it was idle for too long".into()),
    }
    // To close on a body that is still coming would reset the connection, and the client would never see why.
    timeout(patience, io::copy(stream.get_mut().0, &mut io::sink())).await??;
    Ok(())
}
