//! Clients that send too much, too slowly, or too many at once.

use std::time::Duration;

use reeve_harness::eventually;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{
    court::{Court, assert_says},
    judge::that,
    reviews::{access, creation},
};

/// Only a failure waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const DENIED: &str = "deny: a: as ordered";

fn head(path: &str, header: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: reeve\r\n{header}\r\n\r\n")
}

fn whole(path: &str, body: &str) -> String {
    head(path, &format!("content-length: {}", body.len())) + body
}

/// A connection on which all of this has been sent, with nothing read.
async fn having_sent(court: &Court, text: &str) -> impl AsyncRead + AsyncWrite + Unpin + use<> {
    let mut stream = court.client().connect().await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    stream
}

async fn status_line(stream: impl AsyncRead + Unpin) -> String {
    let mut line = String::new();
    timeout(PATIENCE, BufReader::new(stream).read_line(&mut line)).await.unwrap().unwrap();
    line.trim_end().to_owned()
}

/// All that the server says before it hangs up, which it need not do politely.
async fn until_closed(mut stream: impl AsyncRead + Unpin) -> String {
    let mut said = Vec::new();
    drop(timeout(PATIENCE, stream.read_to_end(&mut said)).await.expect("the server keeps the connection"));
    String::from_utf8_lossy(&said).into_owned()
}

#[tokio::test]
async fn a_body_may_reach_its_limit_and_not_pass_it() {
    let court = Court::sitting(&[("a", that("deny"))], &[]).await;
    for (path, review, limit) in
        [("/authorize", access("ann"), 1 << 20), ("/validate", creation("ann", "ConfigMap", ""), 8 << 20)]
    {
        for (length, expected) in [(limit, "200 OK"), (limit + 1, "413 Payload Too Large")] {
            let body = review.to_string() + &" ".repeat(length - review.to_string().len());
            let chunked = format!("{}{length:x}\r\n{body}\r\n0\r\n\r\n", head(path, "transfer-encoding: chunked"));
            for request in [whole(path, &body), chunked] {
                assert_eq!(status_line(having_sent(&court, &request).await).await, format!("HTTP/1.1 {expected}"));
            }
        }
    }
}

#[tokio::test]
async fn a_length_over_the_limit_is_refused_before_any_of_the_body() {
    let court = Court::sitting(&[], &["--request-timeout", "1h"]).await;
    let stream = having_sent(&court, &head("/mutate", "content-length: 1000000000000")).await;
    assert_eq!(status_line(stream).await, "HTTP/1.1 413 Payload Too Large");
}

#[tokio::test]
async fn silent_slow_and_idle_connections_are_closed() {
    let court = Court::sitting(&[("a", that("deny"))], &["--request-timeout", "500ms"]).await;
    // On a busy machine even a prompt client can miss so short a deadline, so each may try again.
    let closed_after = async |text: &str, start: &str| {
        let attempt = async || {
            let mut stream = court.client().connect().await?;
            stream.write_all(text.as_bytes()).await?;
            Ok(until_closed(stream).await.starts_with(start))
        };
        eventually(&format!("a hang-up after {start:?}"), attempt).await.unwrap();
    };
    let dribble = async {
        let mut stream = eventually("a connection", async || court.client().connect().await.map(Some)).await.unwrap();
        let mut piece = "POST /authorize HTTP/1.1\r\npadding: ";
        while stream.write_all(piece.as_bytes()).await.is_ok() {
            piece = "x";
            sleep(Duration::from_millis(50)).await;
        }
    };
    let request = whole("/authorize", &access("ann").to_string());
    tokio::join!(
        async { until_closed(TcpStream::connect(&court.address).await.unwrap()).await },
        closed_after("", ""),
        closed_after(&request[..request.len() - 1], "HTTP/1.1 408 "),
        closed_after(&request, "HTTP/1.1 200 "),
        async { timeout(PATIENCE, dribble).await.expect("the server lets a head go on for ever") },
    );
    court.until_verdict("ann", DENIED).await;
}

#[tokio::test]
async fn past_the_most_requests_in_flight_the_answer_is_503_until_one_ends() {
    let court = Court::sitting(&[("a", that("deny"))], &["--max-requests", "2", "--request-timeout", "1h"]).await;
    let body = access("ann").to_string();
    // The server asks for a body only once its request has a place.
    let hold_a_place = async || {
        let headers = format!("expect: 100-continue\r\ncontent-length: {}", body.len());
        let mut stream = having_sent(&court, &head("/authorize", &headers)).await;
        assert_eq!(status_line(&mut stream).await, "HTTP/1.1 100 Continue");
        stream
    };
    let mut finished = hold_a_place().await;
    assert_eq!(court.verdict("ann").await, DENIED);
    let abandoned = hold_a_place().await;
    assert_eq!(court.verdict("ann").await, "503: too many requests are in flight");
    let large = whole("/validate", &creation("ann", "ConfigMap", &"x".repeat(7 << 20)).to_string());
    assert_says(&status_line(having_sent(&court, &large).await).await, &["503"]);

    drop(abandoned);
    court.until_verdict("ann", DENIED).await;
    let _held = hold_a_place().await;
    finished.write_all(body.as_bytes()).await.unwrap();
    assert_eq!(status_line(&mut finished).await, "HTTP/1.1 200 OK");
    assert_eq!(court.verdict("ann").await, DENIED);
}
