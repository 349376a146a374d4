//! Finds the plugin's Secrets unchanged after a restart, from one list in place of a fetch for each.
//!
//! Tables hold only the metadata of Secrets. The list gives a digest of each value, and is dropped once every unit has run.

use reeve_contract::{Detail, Kind, PLUGIN_LABEL};
use serde_json::Value;

use super::{Controller, Readiness};
use crate::{Collection, Object, Shape, Table, store::compare, view::Address};

/// The server looks at every Secret to list those with a label, so a few are cheaper to fetch.
const WORTH_A_LIST: usize = 16;
/// A tenant can put the label on any Secret.
const MAX_SUMMARY_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(super) enum Contents {
    #[default]
    Unasked,
    Awaited,
    /// It holds [summaries](summarize_secret).
    Listed(Table),
    Done,
}

/// The Secret with a digest in place of each value.
pub fn summarize_secret(_: &Kind, secret: &Object) -> Object {
    let mut body = secret.value();
    values_of(&mut body).for_each(|(_, value)| *value = digest_of(value));
    match body.to_string() {
        summary if summary.len() <= MAX_SUMMARY_BYTES => secret.with_body(&summary),
        _ => Object::named(secret.name().clone(), 0),
    }
}

fn values_of(secret: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten().filter(|(_, value)| **value != "")
}

/// No value in base64 has a `#`.
fn digest_of(value: &Value) -> Value {
    format!("#{}", hex::encode(&compare::digest(value)[..16])).into()
}

impl Controller {
    /// Call it before each step. If it gives a collection, no unit runs until [`Controller::set_secret_summaries`] is
    /// called with the [summaries](summarize_secret) of that.
    pub fn secrets_to_list(&mut self) -> Option<Collection> {
        let is_about_to_write = self.active && !self.awaits_a_key() && self.readiness() == Readiness::Ready;
        if !matches!(self.contents, Contents::Unasked) || !is_about_to_write {
            return None;
        }
        self.contents = Contents::Done;
        let table = self.rights().tables_of(&Kind::SECRET).next()?;
        let is_unknown = |address: &&Address| address.table == table && !self.last_applied.contains_key(*address);
        self.orphans.keys().filter(is_unknown).nth(WORTH_A_LIST - 1)?;

        let mut own = Collection { detail: Detail::Whole, ..self.rights().collection(table).clone() };
        own.selection.shape = Shape::Uncut;
        own.selection.labels.require(PLUGIN_LABEL, "In", &[&self.owner.plugin]).ok()?;
        self.contents = Contents::Awaited;
        Some(own)
    }

    /// A Secret that is not among them is fetched as usual, so a list that has failed may be empty.
    pub fn set_secret_summaries(&mut self, summaries: Table) {
        self.contents = Contents::Listed(summaries);
    }

    pub(super) fn awaits_secret_summaries(&self) -> bool {
        matches!(self.contents, Contents::Awaited)
    }

    pub(super) fn drop_secret_summaries(&mut self) {
        if matches!(self.contents, Contents::Listed(_)) {
            self.contents = Contents::Done;
        }
    }

    /// The live Secret as far as it agrees with the wanted one. Each value that differs is still its digest.
    pub(super) fn summarized(&self, address: &Address, live: &Object, wanted: &Value) -> Option<Object> {
        let Contents::Listed(summaries) = &self.contents else { return None };
        let is_current = |summary: &&Object| summary.revision() == live.revision() && live.revision() > 0;
        let is_a_secret = self.rights().collection(address.table).kind == Kind::SECRET;
        let summary = summaries.get(&address.name).filter(|summary| is_a_secret && is_current(summary))?;
        let mut body = summary.value();
        for (key, value) in values_of(&mut body).filter(|(key, value)| **value == digest_of(&wanted["data"][*key])) {
            value.clone_from(&wanted["data"][key]);
        }
        Some(summary.with_body(&body.to_string()))
    }
}
