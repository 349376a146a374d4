//! Checks an answer's actions against the contract and the plugin's rights. One bad action fails
//! the whole call, before anything is written.

use std::collections::HashSet;

use reeve_contract::{Action, Creation, OWNER_ANNOTATION, Options, PLUGIN_LABEL, Right, Verb};
use serde_json::{Map, Value};

use crate::{Guard, InvalidAnswer, Operation, Rights, Write, secrets::placeholders};

/// Fields of `metadata` that say which object is meant, or that only the source may write.
const RESERVED_FIELDS: [&str; 6] = ["name", "namespace", "uid", "resourceVersion", "managedFields", "generateName"];

/// An action whose body is a map that holds only content, with the API version to write it in.
pub(crate) struct ValidAction {
    pub action: Action,
    pub version: Option<String>,
}

impl Rights {
    /// Why the engine would drop an answer with these actions, if it would.
    pub fn check_actions(&self, actions: &[Action]) -> Result<(), InvalidAnswer> {
        validate(actions.to_vec(), self).map(drop)
    }

    /// The write that a result of `admit` asks for.
    pub fn creation(&self, creation: &Creation) -> Result<Write, InvalidAnswer> {
        let mut action = Action::create(creation.target(), creation.body.clone());
        let version = check(&mut action, 0, self)?;
        let operation = Operation::Create { body: action.body };
        Ok(Write { target: action.target, version, guard: Guard::Absent, operation })
    }
}

pub(crate) fn validate(actions: Vec<Action>, rights: &Rights) -> Result<Vec<ValidAction>, InvalidAnswer> {
    let mut applied = HashSet::new();
    let validate_one = |(position, mut action): (usize, Action)| {
        let repeated = action.verb == Verb::Apply && !applied.insert(action.target.clone());
        let version =
            if repeated { Err("the object is applied twice".into()) } else { check(&mut action, position, rights) };
        match version {
            Ok(version) => Ok(ValidAction { action, version }),
            Err(fault) => Err(InvalidAnswer(format!("action {position} ({action:?}): {fault}"))),
        }
    };
    actions.into_iter().enumerate().map(validate_one).collect()
}

fn check(action: &mut Action, position: usize, rights: &Rights) -> Result<Option<String>, InvalidAnswer> {
    let Action { verb, target, options, .. } = &*action;
    if target.name.is_empty() || target.namespace.contains('\0') {
        return Err("its target has no name, or a NUL in its namespace".into());
    }
    let described = rights.check(target, (*verb).into())?.access.version.clone();
    if options.adopt {
        rights.check(target, Right::Adopt)?;
    }
    check_options(*verb, options, position)?;
    placeholders::check(action, rights)?;
    let version = if *verb == Verb::Delete { None } else { strip_identity(action)? };
    Ok(version.or(described))
}

fn check_options(verb: Verb, options: &Options, position: usize) -> Result<(), &'static str> {
    let mut only_after = Options::default();
    only_after.after.clone_from(&options.after);
    if verb != Verb::Apply && *options != only_after {
        return Err("only an apply takes options other than `after`");
    }
    if options.after.iter().any(|earlier| earlier.0 >= position) {
        return Err("`after` must name earlier actions");
    }
    if options.exact.iter().chain(&options.recreate).any(|path| !path.starts_with('/')) {
        return Err("`exact` and `recreate` take JSON pointers, such as /data");
    }
    if options.exact.iter().any(|path| path == "/metadata") {
        return Err("`exact` can't cover all of /metadata");
    }
    Ok(())
}

/// The target alone says which object is written, since that is what the grant was checked against.
fn strip_identity(action: &mut Action) -> Result<Option<String>, InvalidAnswer> {
    let target = &action.target;
    let body = action.body.as_object_mut().ok_or("its body is not a JSON object")?;
    let agrees = |map: &Map<String, Value>, field: &str, expected: &str| match map.get(field) {
        Some(found) if found != expected => Err(InvalidAnswer(format!("`{field}` in its body is not its target's"))),
        _ => Ok(()),
    };
    agrees(body, "kind", &target.kind.name)?;
    body.remove("kind");
    if let Some(metadata) = body.get_mut("metadata") {
        let metadata = metadata.as_object_mut().ok_or("`metadata` is not a map")?;
        agrees(metadata, "name", &target.name)?;
        agrees(metadata, "namespace", &target.namespace)?;
        metadata.retain(|field, _| !RESERVED_FIELDS.contains(&field.as_str()));
        for (field, mark) in [("annotations", OWNER_ANNOTATION), ("labels", PLUGIN_LABEL)] {
            match metadata.get(field) {
                None | Some(Value::Null) => {}
                Some(Value::Object(map)) if map.get(mark).is_none_or(Value::is_null) => {}
                Some(Value::Object(_)) => return Err(InvalidAnswer(format!("only the host may set {mark}"))),
                Some(_) => return Err(InvalidAnswer(format!("`metadata.{field}` is not a map"))),
            }
        }
    }
    let Some(api_version) = body.remove("apiVersion") else { return Ok(None) };
    let api_version = api_version.as_str().unwrap_or_default();
    match api_version.rsplit_once('/').unwrap_or(("", api_version)) {
        (group, version) if group == target.kind.group && !version.is_empty() => Ok(Some(version.to_owned())),
        _ => Err("`apiVersion` in its body is not of its target's group".into()),
    }
}
