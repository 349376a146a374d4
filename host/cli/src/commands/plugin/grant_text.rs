//! Rewrites the `grant` of a sidecar, and keeps the rest of its text and all of its comments.

use reeve_core::Grant;
use serde_json::Value;

pub(super) fn with_grant(text: &str, grant: &Grant) -> serde_json::Result<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).filter(|line| line.trim() != "{}").collect();
    let start = lines.iter().position(|line| line.starts_with("grant:")).unwrap_or(lines.len());
    let is_inside = |line: &&String| line.is_empty() || line.starts_with([' ', '\t', '#']);
    let block: Vec<_> = lines.iter().skip(start + 1).take_while(is_inside).collect();
    // Comments at the margin after the block's last line belong to what follows.
    let length = block.iter().rposition(|line| line.starts_with([' ', '\t'])).map_or(0, |last| last + 1);
    let end = (start + 1 + length).min(lines.len());

    let comments = lines[start..end].iter().filter_map(|line| {
        let comment = if line.starts_with('#') { line } else { &line[line.find(" #")? + 1..] };
        Some(format!("  {comment}"))
    });
    let mut block: Vec<_> = ["grant:".to_owned()].into_iter().chain(comments).collect();
    for (key, value) in serde_json::to_value(grant)?.as_object().into_iter().flatten() {
        match value.as_array().filter(|items| items.iter().all(Value::is_object)) {
            Some(items) => {
                block.push(format!("  {key}:"));
                for item in items.iter().filter_map(Value::as_object) {
                    let fields: Vec<_> = item.iter().map(|(key, value)| format!("{key}: {}", flow(value))).collect();
                    block.push(format!("    - {}", fields.join("\n      ")));
                }
            }
            None => block.push(format!("  {key}: {}", flow(value))),
        }
    }
    lines.splice(start..end, block);
    let joined = lines.join("\n") + "\n";
    Ok(if text.contains("\r\n") { joined.replace('\n', "\r\n") } else { joined })
}

/// JSON is YAML, so only plain words lose their quotes.
fn flow(value: &Value) -> String {
    let is_word = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c))
            && !text.eq_ignore_ascii_case("null")
    };
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::String(text) if is_word(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const BLOCK: &str =
        "  objects:\n    - kinds: [Key]\n      prefixes: [/a/, \"b: #c\"]\n      source: etcd\n      verbs: [read]\n";

    fn rewritten(text: &str) -> String {
        let rule = json!({"source": "etcd", "kinds": ["Key"], "verbs": ["read"], "prefixes": ["/a/", "b: #c"]});
        with_grant(text, &serde_json::from_value(json!({"objects": [rule]})).unwrap()).unwrap()
    }

    #[test]
    fn a_sidecar_with_no_grant_gets_one_at_its_end() {
        assert_eq!(rewritten(""), format!("grant:\n{BLOCK}"));
        assert_eq!(rewritten("mode: off # for now"), format!("mode: off # for now\ngrant:\n{BLOCK}"));
    }

    #[test]
    fn comments_and_other_keys_stay() {
        let text = "# top\ngrant: # why\n  # inside\n  crds: []\n\n# next\nmode: off\n";
        assert_eq!(rewritten(text), format!("# top\ngrant:\n  # why\n  # inside\n{BLOCK}\n# next\nmode: off\n"));
    }
}
