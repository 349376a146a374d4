//! Reads a stored Role, which may be anything at all.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::grants::{Grants, Rule};

/// These keep the index small, and the check of one role against another within a decision's time.
pub(crate) const MAX_USERS: usize = 10_000;
pub(crate) const MAX_NAMESPACES: usize = 1_000;
pub(crate) const MAX_RULES: usize = 100;
/// Of an action and a resource, summed over the rules.
pub(crate) const MAX_PAIRS: usize = 2_000;
pub(crate) const MAX_NAME_BYTES: usize = 253;

pub(crate) struct Role {
    pub name: String,
    /// Those of an odd role too, since they get its rights once it is repaired.
    pub users: BTreeSet<String>,
    /// Or the field that makes the role odd, in which case it grants nothing.
    pub grants: Result<Grants, String>,
}

impl Role {
    pub(crate) fn read(name: &str, body: &Value) -> Self {
        let users = body["users"].as_array().into_iter().flatten().filter_map(as_name);
        Self { name: name.into(), users: users.take(MAX_USERS).map(str::to_owned).collect(), grants: grants(body) }
    }
}

fn grants(body: &Value) -> Result<Grants, String> {
    if !body.is_object() || body["unreadable"] == true {
        return Err("its value is not a JSON object".into());
    }
    names("users", &body["users"], MAX_USERS)?;
    let rules = list("rules", &body["rules"], MAX_RULES)?.iter().enumerate().map(|(position, rule)| {
        if !rule.is_object() {
            return Err(format!("rules[{position}]: must be an object"));
        }
        let names = |field| names(&format!("rules[{position}].{field}"), &rule[field], MAX_PAIRS);
        Ok(Rule { resources: names("resources")?, actions: names("actions")? })
    });
    let rules: Vec<_> = rules.collect::<Result<_, _>>()?;
    if rules.iter().map(|rule| rule.actions.len() * rule.resources.len()).sum::<usize>() > MAX_PAIRS {
        return Err(format!("rules: must have at most {MAX_PAIRS} pairs of an action and a resource"));
    }
    Ok(Grants { namespaces: names("metadata.namespaces", &body["metadata"]["namespaces"], MAX_NAMESPACES)?, rules })
}

fn list<'a>(field: &str, value: &'a Value, limit: usize) -> Result<&'a [Value], String> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) if items.len() <= limit => Ok(items),
        _ => Err(format!("{field}: must be a list of at most {limit} items")),
    }
}

fn names(field: &str, value: &Value, limit: usize) -> Result<BTreeSet<String>, String> {
    let name = |(position, item)| {
        let fault = || format!("{field}[{position}]: must be text of at most {MAX_NAME_BYTES} bytes");
        as_name(item).map(str::to_owned).ok_or_else(fault)
    };
    list(field, value, limit)?.iter().enumerate().map(name).collect()
}

fn as_name(item: &Value) -> Option<&str> {
    item.as_str().filter(|name| name.len() <= MAX_NAME_BYTES)
}
