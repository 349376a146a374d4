//! The old objects of updates and deletes. No event has one, but an earlier response may show that state.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use reeve_contract::Admits;

use crate::{
    event::{Event, Head, Target},
    recent::Recent,
};

const MAX_BYTES: usize = 64 << 20;
/// What an entry takes besides its body.
const ENTRY_BYTES: usize = 512;

pub(crate) struct Objects<'a> {
    rules: &'a [Admits],
    hasher: RandomState,
    /// Each object as the log last showed it, unless a write has come since whose result it doesn't show.
    states: Recent<State>,
}

struct State {
    head: Head,
    body: Arc<str>,
}

impl<'a> Objects<'a> {
    pub(crate) fn new(rules: &'a [Admits]) -> Self {
        Self { rules, hasher: RandomState::new(), states: Recent::new(MAX_BYTES) }
    }

    /// Takes in what the event shows, and returns the object as it was before the request.
    pub(crate) fn follow(&mut self, event: &Event) -> Option<Arc<str>> {
        let is_write = matches!(&*event.verb, "create" | "update" | "patch" | "delete");
        let target = event.object_ref.as_ref().filter(|_| is_write || event.verb == "get")?;
        if target.connects() || !self.is_wanted(target) {
            return None;
        }
        // These answer with the object itself. Others, such as `scale` and `binding`, change it unseen.
        let shows_itself =
            matches!(&*target.subresource, "" | "status" | "ephemeralcontainers" | "resize" | "finalize" | "approval");
        let response = event.response().filter(|_| shows_itself);
        let name = response.as_ref().map_or(&target.name, |(head, _)| &head.metadata.name);
        // The URL of a Namespace has it as its own namespace, but that of its creation doesn't.
        let namespace = if target.resource == "namespaces" { "" } else { event.namespace(target) };
        let key = self.hasher.hash_one((&target.api_group, &target.resource, namespace, name));

        let known = self.states.get(key).filter(|_| is_write && shows_itself && event.verb != "create");
        let old = known.filter(|known| precedes(&known.head, event, target, response.as_ref().map(|(head, _)| head)));
        let old = old.map(|old| old.body.clone());
        if !event.has_succeeded() || (is_write && event.is_dry_run()) {
            return old;
        }
        // A delete that answers with the object may have left it for its finalizers, or not.
        match response.filter(|_| event.verb != "delete") {
            Some((head, _)) if self.states.get(key).is_some_and(|known| is_older(&head, &known.head)) => {}
            Some((head, body)) => self.states.put(key, State { head, body: body.into() }, body.len() + ENTRY_BYTES),
            None if is_write => drop(self.states.remove(key)),
            None => {}
        }
        old
    }

    fn is_wanted(&self, target: &Target) -> bool {
        let fits = |pattern: &str, word: &str| pattern == "*" || pattern == word;
        let names_it = |pattern: &String| fits(pattern.split('/').next().unwrap_or_default(), &target.resource);
        self.rules.iter().any(|rule| {
            fits(&rule.group, &target.api_group)
                && rule.resources.iter().any(names_it)
                && rule.operations.iter().any(|operation| operation == "UPDATE" || operation == "DELETE")
        })
    }
}

/// Whether nothing in the event speaks against this being the state that it changed.
fn precedes(known: &Head, event: &Event, target: &Target, result: Option<&Head>) -> bool {
    if known.api_version.rsplit('/').next() != Some(&*target.api_version) {
        return false;
    }
    // An update names the state that it replaces, unless it is unconditional.
    let sent = event.request_object.as_ref().filter(|_| event.verb == "update").and_then(|body| Head::of(body.get()));
    if let Some(named) = sent.map(|sent| sent.metadata.resource_version).filter(|named| !named.is_empty()) {
        return named == known.metadata.resource_version;
    }
    result.is_none_or(|result| {
        // A gap between generations shows a write that the log lacks.
        let generations = result.metadata.generation.checked_sub(known.metadata.generation);
        result.metadata.uid == known.metadata.uid && !is_older(result, known) && matches!(generations, Some(0 | 1))
    })
}

fn is_older(one: &Head, other: &Head) -> bool {
    let [one, other] = [one, other].map(|head| head.metadata.resource_version.parse::<u64>().ok());
    one.zip(other).is_some_and(|(one, other)| one < other)
}
