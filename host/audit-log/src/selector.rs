//! A URL's field or label selector, as a SubjectAccessReview spells it.

use serde_json::{Value, json};

/// Like the API server, it leaves out a requirement that has no such spelling, such as `size>3`.
pub(crate) fn requirements(selector: &str) -> Vec<Value> {
    let (mut is_in_list, mut is_escaped) = (false, false);
    let ends_one = |character| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        match character {
            _ if was_escaped => {}
            '\\' => is_escaped = true,
            '(' | ')' => is_in_list = character == '(',
            _ => return character == ',' && !is_in_list,
        }
        false
    };
    selector.split(ends_one).filter_map(|text| requirement(text.trim())).collect()
}

fn requirement(text: &str) -> Option<Value> {
    let with =
        |key: &str, operator, values: Vec<String>| json!({"key": key.trim(), "operator": operator, "values": values});
    if let Some((key, value)) = text.split_once('=') {
        let value = value.strip_prefix('=').unwrap_or(value).trim();
        let value = value.replace(r"\,", ",").replace(r"\=", "=").replace(r"\\", r"\");
        let operator = if key.ends_with('!') { "NotIn" } else { "In" };
        return Some(with(key.trim_end_matches('!'), operator, vec![value]));
    }
    if let Some((start, list)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        let (key, word) = start.trim().split_once(' ')?;
        let values = list.split(',').map(|value| value.trim().to_owned()).collect();
        return Some(with(key, if word.trim() == "notin" { "NotIn" } else { "In" }, values));
    }
    let (key, operator) = text.strip_prefix('!').map_or((text, "Exists"), |key| (key.trim(), "DoesNotExist"));
    (!key.is_empty() && !key.contains(['<', '>'])).then(|| json!({"key": key, "operator": operator}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_becomes_a_requirement() {
        let expected = json!([
            {"key": "a", "operator": "In", "values": ["1,2"]},
            {"key": "b", "operator": "In", "values": [""]},
            {"key": "c", "operator": "NotIn", "values": ["3"]},
            {"key": "d", "operator": "NotIn", "values": ["x", "y"]},
            {"key": "e", "operator": "Exists"},
            {"key": "f", "operator": "DoesNotExist"},
        ]);
        assert_eq!(json!(requirements(r"a=1\,2,b==,c!=3,d notin (x, y),e,!f,g>3,")), expected);
    }
}
