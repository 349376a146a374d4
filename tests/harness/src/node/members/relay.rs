//! Stands at a pod's address, between clients and its etcd.
//!
//! A new member's URL reaches etcd in a request, so names are rewritten here as they are in the pod's
//! environment. Clients see the names, and etcd only addresses.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::network::Network;

pub(super) const PORT: u16 = 2379;
const HTTP2_PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;

/// It stops, and ends its connections, when the result is dropped.
pub(super) fn start(address: Ipv4Addr, server: Ipv4Addr, network: Arc<Network>) -> Result<JoinSet<()>> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((address, PORT).into())?;
    let (listener, mut task) = (socket.listen(128)?, JoinSet::new());
    task.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(relay(client, server, network.clone()));
        }
    });
    Ok(task)
}

async fn relay(mut client: TcpStream, server: Ipv4Addr, network: Arc<Network>) -> Result<()> {
    let mut server = TcpStream::connect((server, PORT)).await?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let mut preface = [0; HTTP2_PREFACE_BYTES];
    client.read_exact(&mut preface).await?;
    server.write_all(&preface).await?;
    let ((requests, to_client), (replies, to_server)) = (client.split(), server.split());
    let unresolve = |payload: &mut [u8]| {
        network.unresolve(payload);
        Ok(())
    };
    tokio::select! {
        ended = copy_frames(requests, to_server, |payload| network.resolve(payload)) => ended,
        ended = copy_frames(replies, to_client, unresolve) => ended,
    }
}

/// A frame at a time, so that no name is cut in two.
async fn copy_frames(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    rewrite: impl Fn(&mut [u8]) -> Result<()>,
) -> Result<()> {
    let mut from = BufReader::new(from);
    loop {
        let mut frame = vec![0; FRAME_HEADER_BYTES];
        from.read_exact(&mut frame).await?;
        let (length, is_data) = (u32::from_be_bytes([0, frame[0], frame[1], frame[2]]), frame[3] == 0);
        frame.resize(FRAME_HEADER_BYTES + length as usize, 0);
        let payload = &mut frame[FRAME_HEADER_BYTES..];
        from.read_exact(payload).await?;
        if is_data {
            rewrite(payload)?;
        }
        to.write_all(&frame).await?;
    }
}
