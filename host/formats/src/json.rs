//! JSON is nearly YAML, so one parser reads both. This closes the two gaps.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// Cuts between JSON objects that follow each other with no `---`. Other text stays in one piece.
pub(crate) fn split_stream(mut text: &str) -> Vec<Cow<'_, str>> {
    let mut pieces = Vec::new();
    while text.trim_start().starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        let Some(Ok(_)) = values.next() else { break };
        let (object, rest) = text.split_at(values.byte_offset());
        if !matches!(rest.trim_start().chars().next(), None | Some('{')) {
            break;
        }
        pieces.push(escape_unprintable(object));
        text = rest;
    }
    pieces.push(text.into());
    pieces
}

/// YAML wants these characters escaped. In valid JSON they can only be inside a string.
fn escape_unprintable(json: &str) -> Cow<'_, str> {
    let is_unprintable = |c| matches!(c, '\u{7F}'..='\u{9F}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}');
    if !json.contains(is_unprintable) {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_unprintable(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}
