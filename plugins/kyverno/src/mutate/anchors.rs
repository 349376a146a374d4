//! Decides the anchors of a strategic merge patch for one object, which leaves a plain patch.

use serde_json::Value;

use super::merge::{Directive, Item, Patch, Position};
use crate::{
    error::{Error, Result},
    pattern::{Anchor, Entry, Overlay, meets_condition},
};

const DIRECTIVE: &str = "$patch";

/// Why a part of the patch is given up.
enum Stop {
    /// It ends at the item of a list that it is in, or else with the whole patch.
    Condition,
    /// It ends the whole patch, unless another item of the same list meets it.
    Global,
    Error(Error),
}

/// None is a part that has nothing to set.
type Resolved = Result<Option<Patch>, Stop>;

/// None if there is nothing to do.
pub(super) fn resolve(overlay: &Overlay, object: &Value) -> Result<Option<Patch>> {
    match resolve_value(overlay, Some(object)) {
        Ok(patch) => Ok(patch),
        Err(Stop::Condition | Stop::Global) => Ok(None),
        Err(Stop::Error(error)) => Err(error),
    }
}

fn resolve_value(overlay: &Overlay, live: Option<&Value>) -> Resolved {
    match overlay {
        Overlay::Map(entries) => resolve_map(entries, live),
        Overlay::List(items) => resolve_list(items, live.and_then(Value::as_array).map_or(&[], Vec::as_slice)),
        Overlay::Text(text) => Ok(Some(Patch::Scalar(text.text().into()))),
        Overlay::Scalar(value) => Ok(Some(Patch::Scalar(value.clone()))),
    }
}

fn resolve_map(entries: &[Entry], live: Option<&Value>) -> Resolved {
    let live_value = |entry: &Entry| live?.get(entry.key.text());
    let holds = |anchor| {
        entries.iter().filter(|entry| entry.anchor == Some(anchor)).all(|entry| {
            live_value(entry).is_some_and(|value| only_adds(entry) || meets_condition(value, &entry.value))
        })
    };
    if !holds(Anchor::Global) {
        return Err(Stop::Global);
    }
    if !holds(Anchor::Conditional) {
        return Err(Stop::Condition);
    }

    let mut directive = None;
    let mut fields = Vec::new();
    for entry in entries {
        let key = match entry.anchor {
            None if entry.key.syntax() == DIRECTIVE => {
                directive = Some(read_directive(&entry.value)?);
                continue;
            }
            Some(Anchor::AddIfAbsent) if live_value(entry).is_some() => continue,
            Some(Anchor::Conditional | Anchor::Global) if !only_adds(entry) => continue,
            Some(Anchor::AddIfAbsent | Anchor::Conditional | Anchor::Global) => entry.key.text().into(),
            // The other anchors mean nothing in a patch.
            _ => entry.written(),
        };
        fields.extend(resolve_value(&entry.value, live_value(entry))?.map(|patch| (key, patch)));
    }
    // Kyverno drops every empty map, even one that was written so.
    Ok((directive.is_some() || !fields.is_empty()).then(|| Patch::Map(directive.unwrap_or_default(), fields)))
}

/// A condition around `+(key)`, as in `(emptyDir): {+(sizeLimit): 1Gi}`, asks only that its own key is present.
fn only_adds(condition: &Entry) -> bool {
    entries_of(&condition.value).iter().any(|entry| entry.anchor == Some(Anchor::AddIfAbsent))
}

fn resolve_list(overlays: &[Overlay], live: &[Value]) -> Resolved {
    let mut directive = None;
    let mut items = Vec::new();
    let mut selected = Vec::new();
    for overlay in overlays {
        if let [only] = entries_of(overlay)
            && only.key.syntax() == DIRECTIVE
        {
            directive = Some(read_directive(&only.value)?);
        } else if overlay.has_anchor(|anchor| anchor == Anchor::Global) {
            require_some_item(overlay, live)?;
        } else if overlay.has_anchor(|anchor| matches!(anchor, Anchor::Conditional | Anchor::AddIfAbsent)) {
            select_items(overlay, live, &mut selected)?;
        } else {
            items.extend(resolve_value(overlay, None)?.map(|patch| Item { position: Position::ByKey, patch }));
        }
    }
    items.append(&mut selected);
    let has_effect = overlays.is_empty() || directive.is_some() || !items.is_empty();
    Ok(has_effect.then(|| Patch::List(directive.unwrap_or_default(), items)))
}

/// An item with a global anchor is only a condition. It changes nothing itself.
fn require_some_item(overlay: &Overlay, live: &[Value]) -> Result<(), Stop> {
    let mut is_unmet = live.is_empty();
    for item in live {
        match resolve_value(overlay, Some(item)) {
            Ok(_) => return Ok(()),
            Err(Stop::Global) => is_unmet = true,
            Err(Stop::Condition) => {}
            Err(error) => return Err(error),
        }
    }
    if is_unmet { Err(Stop::Global) } else { Ok(()) }
}

/// An item with anchors is a patch for each live item that meets them. As in Kyverno, that item must have a name.
fn select_items(overlay: &Overlay, live: &[Value], selected: &mut Vec<Item>) -> Result<(), Stop> {
    let entries = entries_of(overlay);
    let has_condition = entries.iter().any(|entry| entry.anchor == Some(Anchor::Conditional));
    let own_name = entries.iter().find(|entry| !has_condition && entry.anchor.is_none() && entry.key.text() == "name");
    for (index, item) in live.iter().enumerate() {
        let name = &item["name"];
        if name.is_null() || own_name.is_some_and(|own| !meets_condition(name, &own.value)) {
            continue;
        }
        match resolve_value(overlay, Some(item)) {
            Ok(Some(Patch::Map(directive, mut fields))) => {
                fields.retain(|(key, _)| key != "name");
                fields.push(("name".into(), Patch::Scalar(name.clone())));
                let position = if own_name.is_some() { Position::Stay(index) } else { Position::Move(index) };
                selected.push(Item { position, patch: Patch::Map(directive, fields) });
            }
            Ok(_) | Err(Stop::Condition) => {}
            Err(stop) => return Err(stop),
        }
    }
    Ok(())
}

fn entries_of(overlay: &Overlay) -> &[Entry] {
    match overlay {
        Overlay::Map(entries) => entries,
        _ => &[],
    }
}

fn read_directive(value: &Overlay) -> Result<Directive, Stop> {
    match value {
        Overlay::Text(text) if text.text() == "merge" => Ok(Directive::Merge),
        Overlay::Text(text) if text.text() == "replace" => Ok(Directive::Replace),
        Overlay::Text(text) if text.text() == "delete" => Ok(Directive::Delete),
        _ => Err(Stop::Error(Error::invalid("$patch must be merge, replace or delete"))),
    }
}
