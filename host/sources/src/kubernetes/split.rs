//! Cuts a reply into its objects as it arrives. A page of Secrets can be hundreds of megabytes, of
//! which little is kept, so a page is never held whole.

use std::{collections::VecDeque, mem, time::Duration};

use http_body_util::BodyExt;
use kube::client::Body;
use reeve_core::Failure;

use super::api::{SERVER, unreachable};
use crate::failure::{unavailable, within};

/// The objects of one reply.
pub(super) struct Objects {
    body: Body,
    /// How long the server may be silent.
    patience: Duration,
    splitter: Splitter,
}

impl Objects {
    /// The `items` of a list.
    pub(super) fn of_list(body: Body, patience: Duration) -> Self {
        Self { body, patience, splitter: Splitter::new(b"{[") }
    }

    /// The events of a watch.
    pub(super) fn of_watch(body: Body, patience: Duration) -> Self {
        Self { body, patience, splitter: Splitter::new(b"") }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        while self.splitter.complete.is_empty() {
            match within(self.patience, SERVER, self.body.frame()).await? {
                Some(frame) => {
                    let chunk = frame.map_err(|error| unreachable(&error))?.into_data().unwrap_or_default();
                    self.splitter.push(&chunk);
                }
                None if self.splitter.open.is_empty() => break,
                None => return Err(unavailable(format!("{SERVER} broke off its reply"))),
            }
        }
        Ok(self.splitter.complete.pop_front())
    }

    /// The reply without its objects, once they have all been read.
    pub(super) fn envelope(&self) -> &[u8] {
        &self.splitter.envelope
    }
}

/// Tracks only brackets and strings, and leaves it to a parser to judge the pieces.
#[derive(Default)]
struct Splitter {
    /// The brackets that are open around each object that is wanted.
    enclosing: &'static [u8],
    open: Vec<u8>,
    in_string: bool,
    escaped: bool,
    partial: Vec<u8>,
    complete: VecDeque<Vec<u8>>,
    envelope: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Envelope,
    BetweenObjects,
    Object,
}

impl Splitter {
    fn new(enclosing: &'static [u8]) -> Self {
        Self { enclosing, ..Self::default() }
    }

    fn push(&mut self, mut chunk: &[u8]) {
        while let Some(&first) = chunk.first() {
            // Most bytes are inside strings, and can be taken a run at a time.
            let plain = self.in_string && !self.escaped;
            let length = if plain { memchr::memchr2(b'"', b'\\', chunk).unwrap_or(chunk.len()).max(1) } else { 1 };
            let (run, rest) = chunk.split_at(length);
            chunk = rest;

            let before = self.place();
            self.step(first);
            match (before, self.place()) {
                (_, Place::Object) => self.partial.extend_from_slice(run),
                (Place::Object, _) => {
                    self.partial.extend_from_slice(run);
                    self.complete.push_back(mem::take(&mut self.partial));
                }
                (Place::BetweenObjects, Place::BetweenObjects) => {}
                _ => self.envelope.extend_from_slice(run),
            }
        }
    }

    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            b'\\' => self.escaped = true,
            _ if self.in_string => {}
            b'{' | b'[' => self.open.push(byte),
            b'}' | b']' => drop(self.open.pop()),
            _ => {}
        }
    }

    fn place(&self) -> Place {
        match self.open.strip_prefix(self.enclosing) {
            None => Place::Envelope,
            Some([]) => Place::BetweenObjects,
            Some(_) => Place::Object,
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::{Router, body};
    use futures::stream;
    use reeve_contract::Code;

    use super::*;
    use crate::kubernetes::api::{Api, Request};

    #[test]
    fn a_list_splits_alike_wherever_its_chunks_end() {
        let items = [r#"{"a":"}]\"\\","b":[{},[]]}"#, "{}", r#"{"":"é{"}"#];
        let list = format!(r#"{{"kind":"[","items":[{}],"metadata":{{"x":{{"y":[1]}}}}}}"#, items.join(",\n"));
        for size in 1..=list.len() {
            let mut splitter = Splitter::new(b"{[");
            list.as_bytes().chunks(size).for_each(|chunk| splitter.push(chunk));
            assert_eq!(splitter.complete, items.map(|item| item.as_bytes().to_vec()));
            assert_eq!(splitter.envelope, br#"{"kind":"[","items":[],"metadata":{"x":{"y":[1]}}}"#);
        }
    }

    #[tokio::test]
    async fn a_reply_that_stops_inside_an_object_is_a_failure() {
        let mut events = Objects::of_watch(b"{\"a\":1}\n{\"b\"".to_vec().into(), Duration::MAX);
        assert_eq!(events.next().await, Ok(Some(br#"{"a":1}"#.to_vec())));
        assert_eq!(events.next().await.unwrap_err().code, Code::Unavailable);
    }

    #[tokio::test]
    async fn a_silent_connection_times_out() {
        let server =
            Router::new().fallback(async || body::Body::from_stream(stream::pending::<Result<String, Failure>>()));
        let body = Api::new(kube::Client::new(server, "")).open(Request::get("/".into())).await.unwrap();
        let failure = Objects::of_watch(body, Duration::from_millis(10)).next().await.unwrap_err();
        assert!(failure.message.contains("has not answered"));
    }
}
