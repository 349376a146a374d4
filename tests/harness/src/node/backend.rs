//! An HTTPS server that admits everything, converts by renaming, and serves an API group with no kinds.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::items;

/// It stops, and ends its connections, when it is dropped.
pub(super) struct Backend {
    /// Its certificate, as a `caBundle`.
    pub bundle: String,
    _task: JoinSet<()>,
}

impl Backend {
    pub(super) fn start(address: SocketAddr, name: String, reviews: Arc<Mutex<Vec<Value>>>) -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed([name])?;
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let acceptor =
            TlsAcceptor::from(Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key.into())?));
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let (listener, mut task) = (socket.listen(128)?, JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, reviews) = (acceptor.clone(), reviews.clone());
                connections.spawn(async move {
                    let Ok(stream) = acceptor.accept(stream).await else { return };
                    let service = service_fn(|request| respond(request, &reviews));
                    drop(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await);
                });
            }
        });
        Ok(Self { bundle: BASE64_STANDARD.encode(identity.cert.pem()), _task: task })
    }
}

async fn respond(request: Request<Incoming>, reviews: &Mutex<Vec<Value>>) -> Result<Response<Full<Bytes>>, Infallible> {
    let path = request.uri().path().to_owned();
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let review: Value = serde_json::from_slice(&body).unwrap_or_default();
    let asked = &review["request"];
    let answer = |response| json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    let reply = match (review["kind"].as_str(), path.strip_prefix("/apis/")) {
        (Some("AdmissionReview"), _) => {
            reviews.lock().unwrap_or_else(PoisonError::into_inner).push(asked.clone());
            answer(json!({"uid": asked["uid"], "allowed": true}))
        }
        (Some("ConversionReview"), _) => {
            let mut objects: Vec<_> = items(&asked["objects"]).cloned().collect();
            objects.iter_mut().for_each(|object| object["apiVersion"] = asked["desiredAPIVersion"].clone());
            answer(json!({"uid": asked["uid"], "result": {"status": "Success"}, "convertedObjects": objects}))
        }
        (_, Some(group_version)) if group_version.matches('/').count() == 1 => {
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": group_version, "resources": []})
        }
        _ => Value::Null,
    };
    let status = if reply.is_null() { StatusCode::NOT_FOUND } else { StatusCode::OK };
    let response = Response::builder().status(status).header("content-type", "application/json");
    Ok(response.body(reply.to_string().into()).unwrap_or_default())
}
