//! An object that someone wrote for the plugin, read so leniently that any fault in it can go in its status.

use reeve_sdk::{
    ActionId, ReadError, SecretRef,
    prelude::*,
    status::{Condition, Status},
};

use crate::{
    fault::{Fault, Stop},
    names::PASSWORD_KEY,
};

pub(crate) struct Resource {
    pub kind: Kind,
    pub metadata: Metadata,
    api_version: String,
    body: Value,
}

impl Resource {
    pub(crate) fn read(cx: &Context, target: &ObjectRef) -> Result<Option<Self>, ReadError> {
        let Some(body) = cx.get::<Value>(target)? else { return Ok(None) };
        let metadata = Metadata::deserialize(&body["metadata"]).map_err(|it| ReadError::Invalid(it.to_string()))?;
        Ok(Some(Self { kind: target.kind.clone(), metadata, api_version: format!("{}/v1", target.kind.group), body }))
    }

    pub(crate) fn spec(&self) -> Fields<'_> {
        Fields(&self.body["spec"])
    }

    pub(crate) fn status(&self) -> &Value {
        &self.body["status"]
    }

    /// Null if there is none.
    pub(crate) fn condition(&self, name: &str) -> &Value {
        let mut conditions = self.status()["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    pub(crate) fn generation(&self) -> &Value {
        &self.body["metadata"]["generation"]
    }

    pub(crate) fn new_status<'a>(&'a self, cx: &'a Context) -> Status<'a> {
        Status::new(cx, &self.api_version, &self.kind, &self.metadata, self.status())
    }

    /// The value of the Secret that a field of the spec names, if it names one.
    pub(crate) fn password(&self, cx: &Context, field: &str) -> Result<Option<SecretRef>, Stop> {
        let spec = self.spec();
        if spec.get(field).is_null() {
            return Ok(None);
        }
        let name = spec.required(&format!("{field}.name"))?;
        let key = spec.text(&format!("{field}.key"))?.unwrap_or(PASSWORD_KEY);
        let secret = Kind::SECRET.at(&self.metadata.namespace, name);
        let missing =
            || Fault::new("MissingSecret", format!("spec.{field}: there is no Secret {name} with the key {key}"));
        Ok(Some(password_in(cx, &secret, key)?.ok_or_else(missing)?))
    }
}

/// Names a value of a Secret as it is now, if it has that key.
pub(crate) fn password_in(cx: &Context, secret: &ObjectRef, key: &str) -> Result<Option<SecretRef>, ReadError> {
    let masked = cx.get::<Value>(secret)?.filter(|masked| masked["data"][key].is_string());
    let version = |masked: Value| masked["metadata"]["resourceVersion"].as_str().map(str::to_owned);
    Ok(masked.map(|masked| SecretRef::new(secret, key).at_version(version(masked))))
}

/// Sets a condition from how things stand, and warns of a fault that will not pass by itself.
pub(crate) fn report(status: &mut Status, name: &str, standing: &Result<String, Fault>) {
    match standing {
        Ok(message) => status.condition(&Condition::new(name, true, name, message)),
        Err(fault) if Fault::is_progress(fault.reason) => status.condition(&fault.condition(name)),
        Err(fault) => status.report(&fault.condition(name)),
    }
}

/// Adds the status, to be written once the other actions have succeeded. If one has failed, it says so instead.
pub(crate) fn conclude(status: Status, answer: &mut Answer, work: &Work) {
    let ActionId(position) = status.write(answer);
    if Fault::of_last_writes(work).is_none() {
        answer.actions[position].options.after.extend((0..position).map(ActionId));
    }
}

/// A spec, whose fields are named by dotted paths.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a Value);

impl<'a> Fields<'a> {
    pub(crate) fn get(self, path: &str) -> &'a Value {
        path.split('.').fold(self.0, |value, field| &value[field])
    }

    pub(crate) fn wrong(path: &str, why: &str) -> Fault {
        Fault::invalid(&format!("spec.{path}"), why)
    }

    /// An empty string counts as absent.
    pub(crate) fn text(self, path: &str) -> Result<Option<&'a str>, Fault> {
        match self.get(path) {
            Value::Null => Ok(None),
            Value::String(text) if text.len() > MAX_TEXT_BYTES => {
                Err(Self::wrong(path, &format!("it is longer than {MAX_TEXT_BYTES} bytes")))
            }
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            _ => Err(Self::wrong(path, "it is not a string")),
        }
    }

    pub(crate) fn required(self, path: &str) -> Result<&'a str, Fault> {
        self.text(path)?.ok_or_else(|| Self::wrong(path, "it is empty"))
    }

    pub(crate) fn flag(self, path: &str) -> Result<bool, Fault> {
        match self.get(path) {
            Value::Null => Ok(false),
            value => value.as_bool().ok_or_else(|| Self::wrong(path, "it is not true or false")),
        }
    }

    pub(crate) fn text_or_number(self, path: &str) -> Result<Option<String>, Fault> {
        match self.get(path) {
            Value::Number(number) => Ok(Some(number.to_string())),
            _ => Ok(self.text(path)?.map(str::to_owned)),
        }
    }
}

/// Leaves room for a suffix within the 4 KiB that the host allows a name.
const MAX_TEXT_BYTES: usize = 1024;
