//! Text that mixes what a policy says with what an object says. Only the policy's part is syntax.

use std::ops::Range;

/// All that means something in a pattern's value, or in the key of a pattern or a patch.
const SYNTAX: [char; 13] = ['|', '&', '!', '<', '>', '=', '-', '*', '?', '(', ')', '$', ' '];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Masked {
    text: String,
    /// The text with `_` for each character of syntax that an object gave. None while there is no such character.
    mask: Option<String>,
}

impl Masked {
    pub(super) fn from_policy(text: &str) -> Self {
        Self { text: text.into(), mask: None }
    }

    /// Only `is_syntax` text can hold operators, wildcards and anchors.
    pub(super) fn push(&mut self, text: &str, is_syntax: bool) {
        if !is_syntax && text.contains(SYNTAX) {
            self.mask.get_or_insert_with(|| self.text.clone()).push_str(&text.replace(SYNTAX, "_"));
        } else if let Some(mask) = &mut self.mask {
            mask.push_str(text);
        }
        self.text.push_str(text);
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Where to look for syntax. Its characters have the same offsets as the text's.
    pub(crate) fn syntax(&self) -> &str {
        self.mask.as_deref().unwrap_or(&self.text)
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        Self { text: self.text[range.clone()].into(), mask: self.mask.as_ref().map(|mask| mask[range].into()) }
    }

    /// Without the spaces around it.
    pub(super) fn trimmed(&self) -> Self {
        let end = self.syntax().trim_end_matches(' ').len();
        self.slice(end - self.syntax().trim_matches(' ').len()..end)
    }

    /// Each piece is trimmed.
    pub(super) fn split(&self, separator: char) -> impl Iterator<Item = Self> {
        let mut start = 0;
        self.syntax().split(separator).map(move |piece| {
            let range = start..start + piece.len();
            start = range.end + separator.len_utf8();
            self.slice(range).trimmed()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_policys_separators_and_spaces_count() {
        let mut text = Masked::from_policy(" é | ");
        text.push(" b|c ", false);
        text.push(" |  ", true);
        assert_eq!(Vec::from_iter(text.split('|').map(|piece| piece.text)), ["é", " b|c ", ""]);
    }
}
