//! Finds the objects in a stream of JSON. It tracks only brackets and strings, and leaves it to a
//! parser to judge the pieces.

use std::{collections::VecDeque, mem};

#[derive(Default)]
pub(super) struct Splitter {
    /// The brackets that are open around each object that is wanted.
    enclosing: &'static [u8],
    pub(super) open: Vec<u8>,
    in_string: bool,
    escaped: bool,
    partial: Vec<u8>,
    pub(super) complete: VecDeque<Vec<u8>>,
    pub(super) envelope: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Envelope,
    BetweenObjects,
    Object,
}

impl Splitter {
    pub(super) fn new(enclosing: &'static [u8]) -> Self {
        Self { enclosing, ..Self::default() }
    }

    pub(super) fn push(&mut self, mut chunk: &[u8]) {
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
    use super::*;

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
}
