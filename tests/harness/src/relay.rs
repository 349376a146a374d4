//! A loopback relay in front of a server, to cut a client off while the server goes on.

use std::future::pending;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

pub struct Relay {
    pub url: String,
    is_open: watch::Sender<bool>,
    refusals: Arc<Notify>,
    silences: Arc<Notify>,
}

impl Relay {
    pub async fn to(url: &str) -> Result<Self> {
        let (scheme, server) = url.split_once("://").context("the URL has no scheme")?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("{scheme}://{}", listener.local_addr()?);
        let (is_open, mut switch) = watch::channel(true);
        let relay = Self { url, is_open, refusals: Arc::default(), silences: Arc::default() };
        let (server, refusals, silences) = (server.to_owned(), relay.refusals.clone(), relay.silences.clone());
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
                        connections.spawn(carry(client, server.clone(), silences.clone()));
                    } else {
                        refusals.notify_one();
                    },
                }
            }
        });
        Ok(relay)
    }

    /// Drops the connections that there are, and each new one.
    pub fn cut(&self) {
        self.is_open.send_replace(false);
    }

    pub async fn has_refused_a_connection(&self) {
        self.refusals.notified().await;
    }

    pub fn restore(&self) {
        self.is_open.send_replace(true);
    }

    /// The connections that there are stay open and carry nothing more, as when a firewall forgets them.
    pub fn silence(&self) {
        self.silences.notify_waiters();
    }
}

async fn carry(mut client: TcpStream, server: String, silences: Arc<Notify>) -> std::io::Result<(u64, u64)> {
    let (silenced, mut server) = (silences.notified(), TcpStream::connect(server).await?);
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::select! {
        biased;
        () = silenced => pending().await,
        carried = copy_bidirectional(&mut client, &mut server) => carried,
    }
}
