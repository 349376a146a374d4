//! Finds a field in a settings file, for errors that are found after it was read.

use crate::{
    MAX_SETTINGS_BYTES,
    tree::{Node, Repeats, Shape, each_document},
};

/// The line of a field such as `grant.objects[1].prefixes`, or of as much of that path as is there.
pub fn line_of(bytes: &[u8], path: &str) -> Option<usize> {
    lines_of(bytes, &[path])[0]
}

/// The [`line_of`] each path, with the file parsed once.
pub fn lines_of(bytes: &[u8], paths: &[impl AsRef<str>]) -> Vec<Option<usize>> {
    let mut lines = vec![None; paths.len()];
    let found = each_document(bytes, MAX_SETTINGS_BYTES, Repeats::Refuse, |document| {
        for (path, line) in paths.iter().zip(&mut lines) {
            let mut node = &document;
            for step in path.as_ref().split(['.', '[', ']']).filter(|step| !step.is_empty()) {
                let Some((start, value)) = child(node, step) else { break };
                (*line, node) = (Some(start.position.line), value);
            }
        }
        Ok(())
    });
    if found.is_err() {
        lines.fill(None);
    }
    lines
}

/// The paths of the keys that have no value, which [`settings`](crate::settings) reads as unset.
pub fn nulls(bytes: &[u8]) -> Vec<String> {
    fn gather(node: &Node, path: &str, found: &mut Vec<String>) {
        match &node.shape {
            Shape::Null => found.push(path.trim_start_matches('.').to_owned()),
            Shape::List(items) => {
                items.iter().enumerate().for_each(|(at, item)| gather(item, &format!("{path}[{at}]"), found))
            }
            Shape::Map(entries) => {
                entries.iter().for_each(|(key, value)| {
                    gather(value, &format!("{path}.{}", key.text().unwrap_or_default()), found)
                });
            }
            Shape::Plain(_) | Shape::Text(_) => {}
        }
    }
    let mut found = Vec::new();
    let gathered = each_document(bytes, MAX_SETTINGS_BYTES, Repeats::Refuse, |document| {
        gather(&document, "", &mut found);
        Ok(())
    });
    gathered.map(|()| found).unwrap_or_default()
}

/// Where the child starts, which for a map's entry is its key, and the child.
fn child<'a>(node: &'a Node, step: &str) -> Option<(&'a Node, &'a Node)> {
    match &node.shape {
        Shape::Map(entries) => {
            entries.iter().find(|(key, _)| key.text() == Some(step)).map(|(key, value)| (key, value))
        }
        Shape::List(items) => items.get(step.parse::<usize>().ok()?).map(|item| (item, item)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{line_of, lines_of};

    #[test]
    fn a_path_leads_to_the_line_of_its_last_step_that_is_there() {
        let text = b"# note\nmode: off\ngrant:\n  objects:\n    - kinds: [A]\n    - kinds: [B]\n      prefixes:\n        - /\n";
        assert_eq!(line_of(text, "grant.objects[1].prefixes"), Some(7));
        assert_eq!(line_of(text, "grant.objects[0].prefixes"), Some(5));
        assert_eq!(lines_of(text, &["config", "mode", "grant.objects[1]"]), [None, Some(2), Some(6)]);
    }
}
