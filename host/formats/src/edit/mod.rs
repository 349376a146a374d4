//! Changes values in a person's YAML, and no more of its text than it must.

mod layout;
mod spell;

use std::{iter, ops::Range};

use serde_json::Value;

use self::layout::Node;
pub use self::spell::to_yaml;

/// A new value for one key of the map at a path such as `cases[1]`.
pub struct Change<'a> {
    pub path: String,
    pub key: &'a str,
    /// As it was read, or null.
    pub old: Value,
    pub new: Value,
}

/// Every comment stays: one inside a value that is replaced moves to the line above it. The text
/// must have been read as [`settings`](crate::settings), and the result must be read again and
/// checked, since an anchor can carry an edit further than it was meant to go.
pub fn edited(text: &str, changes: &[Change]) -> Option<String> {
    let (root, mut editor) = (Node::of(text).filter(|root| !root.span.is_empty()), Editor { text, edits: Vec::new() });
    for Change { path, key, old, new } in changes {
        let Some(root) = &root else {
            let opening = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            editor.insert(text.len(), format!("{opening}{}\n", spell::entry(key, new, 0)));
            continue;
        };
        let mut steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let map = steps.try_fold(root, |node, step| match step.parse::<usize>() {
            Ok(position) => node.items().get(position),
            Err(_) => node.entry(step).map(|(_, value)| value),
        });
        editor.set(map?, key, old, new)?;
    }
    Some(editor.finish())
}

struct Editor<'a> {
    text: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    fn set(&mut self, map: &Node, key: &str, old: &Value, new: &Value) -> Option<()> {
        let Some(entry) = map.entry(key) else { return self.add(map, key, new) };
        let earlier = self.edits.len();
        if self.edit_inside(&entry.1, old, new).is_none() {
            self.edits.truncate(earlier);
            self.replace(entry, map.is_flow, new);
        }
        Some(())
    }

    /// None if something would have to be taken out.
    fn edit_inside(&mut self, node: &Node, old: &Value, new: &Value) -> Option<()> {
        match (old, new) {
            _ if old == new => Some(()),
            (Value::Object(kept), Value::Object(new))
                if !node.entries().is_empty() && kept.keys().all(|key| new.contains_key(key)) =>
            {
                let mut changed = new.iter().filter(|(key, new)| kept.get(*key) != Some(new));
                changed.try_for_each(|(key, new)| self.set(node, key, &old[key], new))
            }
            (Value::Array(old), Value::Array(new)) if old.len() == node.items().len() && old.len() <= new.len() => {
                iter::zip(node.items(), iter::zip(old, new))
                    .try_for_each(|(item, (old, new))| self.edit_inside(item, old, new))?;
                new[old.len()..].iter().try_for_each(|item| self.append(node, item))
            }
            _ => None,
        }
    }

    fn add(&mut self, map: &Node, key: &str, value: &Value) -> Option<()> {
        let Some(last) = map.entries().iter().rfind(|(key, _)| !key.is(spell::LAST)) else {
            let is_empty = map.is_flow && map.entries().is_empty();
            return is_empty.then(|| self.insert(map.span.start + 1, spell::flow_entry(key, value)));
        };
        let (end, column) = (self.end_of(last), self.column(last.0.span.start));
        match map.is_flow {
            true => self.insert(end, format!(", {}", spell::flow_entry(key, value))),
            false => self.insert_line(end, column, &spell::entry(key, value, column)),
        }
        Some(())
    }

    fn append(&mut self, list: &Node, item: &Value) -> Option<()> {
        let last = list.items().last()?;
        if list.is_flow {
            self.insert(last.span.end, format!(", {}", spell::flow(item)));
        } else {
            let column = self.column(self.text[..last.span.start].rfind('-')?);
            self.insert_line(last.span.end, column, &spell::item(item, column));
        }
        Some(())
    }

    fn replace(&mut self, entry: &(Node, Node), is_flow: bool, new: &Value) {
        let (key, value) = entry;
        let (span, column) = (key.span.end..self.end_of(entry), self.column(key.span.start));
        let line = key.span.start - column;
        let margin = self.text[line..].bytes().take_while(|byte| *byte == b' ').count();
        let comments = self.comments(value, span.clone());
        self.insert(line, comments.iter().map(|comment| format!("{:margin$}{comment}\n", "")).collect());
        self.edits
            .push((span, if is_flow { format!(": {}", spell::flow(new)) } else { spell::after_key(new, column) }));
    }

    fn insert(&mut self, position: usize, text: String) {
        self.edits.push((position..position, text));
    }

    /// After the line that holds the position, and so after any comment there.
    fn insert_line(&mut self, position: usize, column: usize, line: &str) {
        let end = self.text[position..].find(['\r', '\n']).map_or(self.text.len(), |rest| position + rest);
        self.insert(end, format!("\n{:column$}{line}", ""));
    }

    /// An entry with no value ends at its colon.
    fn end_of(&self, (key, value): &(Node, Node)) -> usize {
        let colon = self.text[key.span.end..].find(':').map_or(key.span.end, |at| key.span.end + at + 1);
        if value.span.is_empty() { colon } else { value.span.end }
    }

    fn column(&self, position: usize) -> usize {
        position - self.text[..position].rfind('\n').map_or(0, |end| end + 1)
    }

    fn comments(&self, node: &Node, span: Range<usize>) -> Vec<String> {
        let (mut leaves, mut from, mut comments) = (Vec::new(), span.start, Vec::new());
        node.leaves(&mut leaves);
        for leaf in leaves.into_iter().chain(iter::once(span.end..span.end)) {
            let gap = self.text.get(from..leaf.start).unwrap_or_default();
            comments.extend(gap.lines().filter_map(|line| Some(line[line.find('#')?..].to_owned())));
            from = leaf.end;
        }
        comments
    }

    fn finish(mut self) -> String {
        let (mut text, ending) = (self.text.to_owned(), if self.text.contains("\r\n") { "\r\n" } else { "\n" });
        // Where a list and the map around it both grow at one place, the deeper line goes first.
        let depth =
            |line: &str| line.strip_prefix('\n').map_or(usize::MAX, |line| line.len() - line.trim_start().len());
        self.edits.sort_by_key(|(span, line)| (span.start, span.end, std::cmp::Reverse(depth(line))));
        for (span, replacement) in self.edits.into_iter().rev() {
            text.replace_range(span, &replacement.replace('\n', ending));
        }
        text
    }
}
