//! A loopback relay in front of a server, to cut a source off while the server goes on.

use std::sync::Arc;

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::{Notify, watch},
    task::JoinSet,
};

pub(crate) struct Relay {
    pub url: String,
    is_open: watch::Sender<bool>,
    refusals: Arc<Notify>,
}

impl Relay {
    pub(crate) async fn to(url: &str) -> Self {
        let (scheme, server) = url.split_once("://").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (is_open, mut switch) = watch::channel(true);
        let (server, refusals) = (server.to_owned(), Arc::new(Notify::new()));
        let refused = refusals.clone();
        tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    biased;
                    switched = switch.changed() => match switched {
                        Ok(()) => connections.shutdown().await,
                        Err(_) => return,
                    },
                    Ok((client, _)) = listener.accept() => if *switch.borrow() {
                        connections.spawn(carry(client, server.clone()));
                    } else {
                        refused.notify_one();
                    },
                }
            }
        });
        Self { url, is_open, refusals }
    }

    /// Drops the connections that there are, and each new one.
    pub(crate) fn cut(&self) {
        self.is_open.send_replace(false);
    }

    pub(crate) async fn has_refused_a_connection(&self) {
        self.refusals.notified().await;
    }

    pub(crate) fn restore(&self) {
        self.is_open.send_replace(true);
    }
}

async fn carry(mut client: TcpStream, server: String) -> std::io::Result<(u64, u64)> {
    copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
}
