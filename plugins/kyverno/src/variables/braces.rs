//! Finds the variables in a string.

use std::ops::Range;

enum Open {
    Variable(usize),
    /// A brace of JMESPath's or of the text's own.
    Brace,
}

/// Where each outermost variable is, with its braces. `\{{` starts none, and neither does a `{{` that isn't closed.
pub(crate) fn variables(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut open = Vec::new();
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        at += match (&bytes[at..], open.last()) {
            ([b'\\', b'{', b'{', ..], _) => {
                open.extend([Open::Brace, Open::Brace]);
                3
            }
            ([b'{', b'{', ..], _) => {
                open.push(Open::Variable(at));
                2
            }
            ([b'{', ..], _) => {
                open.push(Open::Brace);
                1
            }
            ([b'}', b'}', ..], Some(&Open::Variable(start))) => {
                open.pop();
                found.truncate(found.partition_point(|inner| inner.start < start));
                found.push(start..at + 2);
                2
            }
            ([b'}', ..], _) => {
                // If this closes half of a `{{`, those were two plain braces.
                if let Some(Open::Variable(_)) = open.pop() {
                    open.push(Open::Brace);
                }
                1
            }
            _ => 1,
        };
    }
    found
}
