//! What a mutation returns: `Object{…}` and `JSONPatch{…}`.

use cel::common::{
    types::{CelList, CelMap, CelString, CelStruct},
    value::Val,
};

use crate::language::{Arguments, Declarations, Value, returns, sorted_entries};

/// The types `Object` and `JSONPatch`, and `jsonpatch.escapeKey`.
pub fn patch_types(declarations: &mut Declarations) {
    declarations.open_object("Object");
    declarations.object("JSONPatch", &[("op", "string"), ("path", "string"), ("from", "string"), ("value", "dyn")]);
    declarations.function("jsonpatch.escapeKey(string) -> string", |it| {
        returns::<CelString>(it.text(0)?.replace('~', "~0").replace('/', "~1"))
    });
}

/// Checks that in what a mutation returned, each object within another is named after its field, as in
/// `Object{spec: Object.spec{…}}`. The error is in the API server's words.
pub fn check_type_names(returned: &Value) -> Result<(), String> {
    let patches = (returned as &dyn Val).downcast_ref::<CelList>().map(CelList::inner).unwrap_or_default();
    let values = patches.iter().filter_map(|patch| patch.downcast_ref::<CelStruct>()?.field_value("value"));
    for value in values.chain([returned as &dyn Val]) {
        if let Some(outermost) = value.downcast_ref::<CelStruct>() {
            check(value, outermost.name())?;
        }
    }
    Ok(())
}

fn check(value: &dyn Val, path: &str) -> Result<(), String> {
    if let Some(items) = value.downcast_ref::<CelList>() {
        return items.iter().try_for_each(|item| check(&**item, path));
    }
    if let Some(map) = value.downcast_ref::<CelMap>() {
        return sorted_entries(map).into_iter().try_for_each(|(_, value)| check(value, path));
    }
    let Some(object) = value.downcast_ref::<CelStruct>() else { return Ok(()) };
    if object.name() != path {
        let found = object.name();
        return Err(format!(
            "unexpected type name {found:?}, expected {path:?}, which matches field name path from root Object type"
        ));
    }
    object.field_values().iter().try_for_each(|(field, value)| check(&**value, &format!("{path}.{field}")))
}
