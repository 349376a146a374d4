//! Anchors, which wrap a key to say how its value is used.

use super::masked::Masked;

/// Kyverno checks a map's anchors in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Anchor {
    /// `(key)`: the keys beside it apply only if its value matches.
    Conditional,
    /// `+(key)`: in a patch, the key is set only if it is absent.
    AddIfAbsent,
    /// `<(key)`: the rule applies only if its value matches.
    Global,
    /// `=(key)`: if the key is present, its value must match.
    Equality,
    /// `X(key)`: the key must be absent.
    Negation,
    /// `^(key)`: some item of the list must match.
    Existence,
}

const OPENINGS: [(Anchor, &str); 6] = [
    (Anchor::Conditional, "("),
    (Anchor::AddIfAbsent, "+("),
    (Anchor::Global, "<("),
    (Anchor::Equality, "=("),
    (Anchor::Negation, "X("),
    (Anchor::Existence, "^("),
];

impl Anchor {
    /// The anchor, if the key has one, and the key within it.
    pub(super) fn split(written: Masked) -> (Option<Self>, Masked) {
        let trimmed = written.trimmed();
        let opened = OPENINGS.iter().find(|(_, opening)| trimmed.syntax().starts_with(opening));
        match (opened, trimmed.syntax().strip_suffix(')').map(str::len)) {
            (Some((anchor, opening)), Some(end)) if end > opening.len() => {
                (Some(*anchor), trimmed.slice(opening.len()..end))
            }
            _ => (None, written),
        }
    }

    pub(super) fn around(self, key: &str) -> String {
        format!("{}{key})", OPENINGS[self as usize].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_an_anchor_only_if_it_is_wholly_wrapped() {
        for (written, anchor, key) in [
            ("(a)", Some(Anchor::Conditional), "a"),
            ("+(a)", Some(Anchor::AddIfAbsent), "a"),
            ("<(a)", Some(Anchor::Global), "a"),
            (" =(a/*) ", Some(Anchor::Equality), "a/*"),
            ("X(a(b))", Some(Anchor::Negation), "a(b)"),
            ("^(a)", Some(Anchor::Existence), "a"),
            ("()", None, "()"),
            ("x(a)", None, "x(a)"),
            ("(a)b", None, "(a)b"),
            ("(", None, "("),
        ] {
            assert_eq!(Anchor::split(Masked::from_policy(written)), (anchor, Masked::from_policy(key)));
            assert_eq!(anchor.map_or(key.into(), |anchor| anchor.around(key)), written.trim());
        }
    }
}
