//! Where each part of a YAML document is in its text.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Options, Parser, StrInput, StructureStyle};

pub(super) struct Node {
    /// In bytes, up to its last scalar or bracket.
    pub span: Range<usize>,
    pub is_flow: bool,
    pub shape: Shape,
}

pub(super) enum Shape {
    /// A scalar, or an alias, whose text is empty.
    Leaf(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    /// The text must already have been read as settings, which bounds its depth.
    pub(super) fn of(text: &str) -> Option<Self> {
        let mut options = Options::default();
        options.block_scalar_indent_at_least_one = true;
        options.simple_key_max_lookahead = 1 << 16;
        Self::read(&mut Parser::new_from_str_with_options(text, options), text).ok()
    }

    /// At the end of a collection, the error is where its closing bracket ends.
    fn read<'a>(events: &mut Parser<'a, StrInput<'a>>, text: &str) -> Result<Self, usize> {
        let (event, span) = events.next().and_then(Result::ok).ok_or(text.len())?;
        let span = span.byte_range().ok_or(text.len())?;
        let span = span.start..span.start + text[span].trim_end().len();
        let (style, is_map) = match event {
            Event::Scalar { value, .. } => return Ok(Self { span, is_flow: false, shape: Shape::Leaf(value.into()) }),
            Event::Alias { .. } => return Ok(Self { span, is_flow: false, shape: Shape::Leaf(String::new()) }),
            Event::SequenceStart { style, .. } => (style, false),
            Event::MappingStart { style, .. } => (style, true),
            // The span of a bracket can take in the comment after it.
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Err(span.end.min(span.start + 1)),
            _ => return Self::read(events, text),
        };
        let (mut children, is_flow) = (Vec::new(), matches!(style, StructureStyle::Flow));
        let closed = loop {
            match Self::read(events, text) {
                Ok(child) => children.push(child),
                Err(closed) => break closed,
            }
        };
        let last = children.iter().filter(|child| !child.span.is_empty()).map(|child| child.span.end).max();
        let span = span.start..if is_flow { closed } else { last.unwrap_or(span.start) };
        let mut rest = children.into_iter();
        let shape = match is_map {
            true => Shape::Map(std::iter::from_fn(|| rest.next().zip(rest.next())).collect()),
            false => Shape::List(rest.collect()),
        };
        Ok(Self { span, is_flow, shape })
    }

    pub(super) fn entries(&self) -> &[(Self, Self)] {
        if let Shape::Map(entries) = &self.shape { entries } else { &[] }
    }

    pub(super) fn entry(&self, key: &str) -> Option<&(Self, Self)> {
        self.entries().iter().find(|(candidate, _)| candidate.is(key))
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    pub(super) fn is(&self, word: &str) -> bool {
        matches!(&self.shape, Shape::Leaf(text) if text == word)
    }

    /// The spans of its scalars, in order. A `#` anywhere else starts a comment.
    pub(super) fn leaves(&self, found: &mut Vec<Range<usize>>) {
        match &self.shape {
            Shape::Leaf(_) => found.extend(Some(self.span.clone()).filter(|span| !span.is_empty())),
            Shape::List(items) => items.iter().for_each(|item| item.leaves(found)),
            Shape::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).for_each(|it| it.leaves(found)),
        }
    }
}
