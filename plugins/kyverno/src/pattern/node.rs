//! A pattern in the form that is walked: its operators parsed, and its keys in the order that Kyverno checks them.

use serde_json::Value;

use super::{
    anchor::Anchor,
    masked::Masked,
    overlay::{Entry, Overlay},
    scalar::Scalar,
    wildcard::Glob,
};

pub(super) enum Node {
    Map(MapNode),
    /// Every item of a list must match it, unless the item's conditional anchors don't hold.
    EachItem(Box<Node>),
    /// The items of a list must match these in turn. It is only written with lists as items.
    Items(Vec<Node>),
    /// Under `^(key)`. Each must match some item.
    SomeItem(Vec<Node>),
    /// It matches a list if it matches every item.
    Scalar(Scalar),
    /// A lone `*` under a key with no anchor, which takes maps and lists too.
    Present,
    /// An empty list.
    Nothing,
}

#[derive(Default)]
pub(super) struct MapNode {
    pub(super) conditions: Vec<Member>,
    /// Those with an equality, negation or existence anchor.
    pub(super) anchored: Vec<Member>,
    /// Those with a global anchor or none.
    pub(super) others: Vec<Member>,
}

pub(super) struct Member {
    pub(super) anchor: Option<Anchor>,
    pub(super) key: Glob,
    pub(super) node: Node,
}

/// Keys may have wildcards only among labels and annotations.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Metadata,
    LabelsOrAnnotations,
    Elsewhere,
}

impl Node {
    pub(super) fn new(overlay: &Overlay) -> Self {
        Self::at(Place::Elsewhere, overlay)
    }

    fn at(place: Place, overlay: &Overlay) -> Self {
        match overlay {
            Overlay::Map(entries) => Self::Map(MapNode::new(place, entries)),
            Overlay::List(items) => match items.first() {
                None => Self::Nothing,
                Some(Overlay::List(_)) => Self::Items(items.iter().map(Self::new).collect()),
                // Kyverno ignores the rest.
                Some(first) => Self::EachItem(Box::new(Self::new(first))),
            },
            Overlay::Text(text) => Self::Scalar(Scalar::from_text(text)),
            Overlay::Scalar(Value::Bool(flag)) => Self::Scalar(Scalar::Flag(*flag)),
            Overlay::Scalar(Value::Number(number)) => Self::Scalar(Scalar::Number(number.clone())),
            Overlay::Scalar(_) => Self::Scalar(Scalar::Null),
        }
    }
}

impl MapNode {
    fn new(place: Place, entries: &[Entry]) -> Self {
        let mut sorted = Vec::from_iter(entries);
        sorted.sort_by_cached_key(|entry| entry.written());
        let mut map = Self::default();
        let mut last = Vec::new();
        for entry in sorted {
            let group = match entry.anchor {
                Some(Anchor::Conditional) => &mut map.conditions,
                Some(Anchor::Equality | Anchor::Negation | Anchor::Existence) => &mut map.anchored,
                Some(Anchor::Global) => &mut map.others,
                _ if entry.value.has_anchor(|anchor| anchor != Anchor::AddIfAbsent) => &mut map.others,
                _ => &mut last,
            };
            group.push(Member::new(place, entry));
        }
        // The first mismatch decides between a skip and a failure, so this order shows in results.
        map.others.reverse();
        map.others.append(&mut last);
        map
    }
}

impl Member {
    fn new(place: Place, entry: &Entry) -> Self {
        let inner = match (place, entry.key.text()) {
            (_, "metadata") => Place::Metadata,
            (Place::Metadata, "labels" | "annotations") => Place::LabelsOrAnnotations,
            _ => Place::Elsewhere,
        };
        let node = match (entry.anchor, &entry.value) {
            (None, Overlay::Text(text)) if text.syntax() == "*" => Node::Present,
            (Some(Anchor::Existence), Overlay::List(items)) => Node::SomeItem(items.iter().map(Node::new).collect()),
            (Some(Anchor::Existence), _) => Node::Nothing,
            (_, value) => Node::at(inner, value),
        };
        match entry.anchor {
            // It is an anchor only in a patch.
            Some(Anchor::AddIfAbsent) => Self { anchor: None, key: Glob::Exact(entry.written()), node },
            anchor => Self { anchor, key: key_at(place, &entry.key), node },
        }
    }
}

fn key_at(place: Place, key: &Masked) -> Glob {
    if place == Place::LabelsOrAnnotations { Glob::new(key.clone()) } else { Glob::Exact(key.text().into()) }
}
