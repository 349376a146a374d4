//! Copies the declared fields of a JSON text, in one pass and without building its values.
//!
//! Every text that comes here has been through a parser, so this checks only that it is not cut short. A parser
//! would take several times as long to step over the rest, and a request may be waiting.

use serde::de::Error;

use super::Node;

pub(super) fn cut(tree: &Node, json: &str) -> serde_json::Result<String> {
    let mut cutter = Cutter { json, at: 0, kept: String::new() };
    match cutter.value(tree).map(|()| cutter.peek()) {
        Some(None) => Ok(cutter.kept),
        _ => Err(Error::custom(format_args!("it is not JSON, at byte {}", cutter.at))),
    }
}

/// Each method gives none if the text is not JSON.
struct Cutter<'a> {
    json: &'a str,
    at: usize,
    kept: String,
}

impl<'a> Cutter<'a> {
    /// It recurses no deeper than the tree is.
    fn value(&mut self, node: &Node) -> Option<()> {
        match (node, self.peek()?) {
            (Node::Part(_), b'{') => self.members(b'}', |cutter| cutter.entry(node)),
            (Node::Part(_), b'[') => self.members(b']', |cutter| cutter.value(node.item()).map(|()| true)),
            _ => self.skip().map(|text| self.kept.push_str(text)),
        }
    }

    /// `member` says whether it has kept anything.
    fn members(&mut self, closing: u8, member: impl Fn(&mut Self) -> Option<bool>) -> Option<()> {
        let opening = self.next()?;
        self.kept.push(opening.into());
        while self.peek()? != closing {
            if member(self)? {
                self.kept.push(',');
            }
            if self.peek()? != closing && self.next()? != b',' {
                return None;
            }
        }
        self.at += 1;
        self.kept.truncate(self.kept.trim_end_matches(',').len());
        self.kept.push(closing.into());
        Some(())
    }

    fn entry(&mut self, parent: &Node) -> Option<bool> {
        let quoted = self.skip()?;
        let key = quoted.strip_prefix('"')?.strip_suffix('"')?;
        let node = if key.contains('\\') {
            parent.child(&serde_json::from_str::<String>(quoted).ok()?)
        } else {
            parent.child(key)
        };
        self.next().filter(|next| *next == b':')?;
        let Some(node) = node else { return self.skip().map(|_| false) };
        self.kept.push_str(quoted);
        self.kept.push(':');
        self.value(node).map(|()| true)
    }

    /// Steps over one value, and returns its text.
    fn skip(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let (bytes, start) = (self.json.as_bytes(), self.at);
        self.at = match first {
            b'"' => end_of_string(bytes, start + 1)?,
            b'{' | b'[' => end_of_nested(bytes, start + 1)?,
            _ => start + bytes[start..].iter().take_while(|c| c.is_ascii_alphanumeric() || b"+-.".contains(c)).count(),
        };
        self.json.get(start..self.at).filter(|text| !text.is_empty())
    }

    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                other => return Some(other),
            }
        }
    }
}

/// From after its opening quote.
fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// From after its opening bracket.
fn end_of_nested(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 1_usize;
    while depth > 0 {
        at += 1;
        match bytes.get(at - 1)? {
            b'"' => at = end_of_string(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    Some(at)
}
