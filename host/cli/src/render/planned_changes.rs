//! Writes that were not made, as `plan` and `status` show them.

use reeve_core::{ChangeKind, Field, PlannedChange};
use reeve_formats::Escaped;

/// A line for the object, and under it one for each field.
pub(crate) fn render(PlannedChange { change, object, fields, note, .. }: &PlannedChange, indent: &str) -> String {
    let sign = match change {
        ChangeKind::Create => '+',
        ChangeKind::Update => '~',
        ChangeKind::Replace => '!',
        ChangeKind::Delete => '-',
    };
    let lines = [format!("{sign} {change} {object}")].into_iter().chain(fields.iter().map(field));
    let lines = lines.chain(note.iter().map(|note| format!("    # {note}")));
    lines.map(|line| format!("{indent}{}\n", Escaped(&line))).collect()
}

pub(super) fn field(Field { path, before, after }: &Field) -> String {
    match (before, after) {
        (Some(before), Some(after)) if before == after => format!("    ~ {path}: {after} (changed)"),
        (Some(before), Some(after)) => format!("    ~ {path}: {before} -> {after}"),
        (Some(before), None) => format!("    - {path}: {before}"),
        (None, after) => format!("    + {path}: {}", after.as_deref().unwrap_or("null")),
    }
}
