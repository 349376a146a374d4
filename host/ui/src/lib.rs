//! The web page of `reeve ui`, and the data of its views.
//!
//! Start at [`Ui`]. Each request passes the [`guard`], and gets one of the page's [`files`] or one of the [`views`].
//! Those ask the [`target`], with the rights of whoever runs the command. Nothing here writes.
#![allow(rustdoc::private_intra_doc_links)]

mod cached;
mod commands;
mod files;
mod guard;
mod problem;
mod runs;
mod target;
mod views;

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use axum::{Router, middleware};
use reeve_http::{Requests, Server};
use tokio::net::TcpListener;

use crate::guard::Guard;
pub use crate::target::Target;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't listen on 127.0.0.1:{0} (--port): {1}")]
    Listen(u16, io::Error),
    #[error("can't make a token: {0}")]
    Random(getrandom::Error),
}

pub struct Ui {
    listener: TcpListener,
    guard: Arc<Guard>,
}

impl Ui {
    /// Listens on loopback. The port 0 stands for any that is free.
    pub async fn bind(port: u16) -> Result<Self, Error> {
        let failed = |cause| Error::Listen(port, cause);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        let guard = Guard::new(listener.local_addr().map_err(failed)?.port()).map_err(Error::Random)?;
        Ok(Self { listener, guard: guard.into() })
    }

    /// It holds the token.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// Never ends.
    pub async fn serve(self, target: Target) {
        // The server bounds strangers' connections, but at more than the usual limit on open files.
        reeve_local::raise_file_limit();
        let data = views::routes(target).layer(middleware::from_fn_with_state(self.guard.clone(), guard::check_token));
        let routes = Router::new()
            .nest("/api", data)
            .fallback(files::serve)
            .layer(middleware::from_fn_with_state(self.guard, guard::check_request));
        Server { tls: None, timeout: TIMEOUT, requests: Requests::default() }.serve(self.listener, routes).await;
    }
}
