//! AccessRules. A fault errs toward refusing: it voids an Allow, and widens a Deny.

use reeve_sdk::{Entry, Items, KUBERNETES, prelude::*};

use crate::{
    cluster_scoped,
    field::{Field, clip},
    keys, namespace, pack, rules,
    selector::Selector,
    subject::{Subject, caller_keys},
    tie::{Effect, Ties},
    window::Window,
};

const SPEC_FIELDS: [&str; 7] =
    ["effect", "subjects", "exceptSubjects", "namespaceSelector", "rules", "notBefore", "notAfter"];

pub(crate) fn entries(target: &ObjectRef, manifest: &Field) -> Vec<Entry> {
    let (mut effect, mut entries) = (Effect::Deny, Vec::new());
    let is_sound = manifest.sound(|manifest| (effect, entries) = read(target, manifest)).is_some();
    if is_sound || effect == Effect::Deny { entries } else { Vec::new() }
}

/// Reads as a Deny must: a condition that can't be read is left out, and so counts as met.
fn read(target: &ObjectRef, manifest: &Field) -> (Effect, Vec<Entry>) {
    manifest.expect_only(&["apiVersion", "kind", "metadata", "spec", "status"]);
    manifest.get("apiVersion").expect_default("reeve.dev/v1");
    manifest.get("kind").expect_default("AccessRule");
    let spec = manifest.get("spec");
    spec.expect_only(&SPEC_FIELDS);

    let effect = read_effect(&spec.get("effect"));
    let listed = spec.get("subjects");
    let subjects: Vec<_> = listed.required_items().iter().filter_map(|subject| Subject::read(subject, "")).collect();
    let rules = pack(spec.get("rules").required_items().iter().map(rules::read));
    let excepted = spec.get("exceptSubjects").sound_items(|subject| Subject::read(subject, ""));
    let excepted = pack(excepted.iter().flatten().map(|subject| subject.key("")));
    let selector = Some(spec.get("namespaceSelector")).filter(|selector| !selector.is_absent());
    let selector = pack(selector.and_then(|selector| selector.sound(Selector::read)));
    let value = pack([rules, excepted, Window::read(&spec), selector]);

    let key = String::from(keys::access_rule(&[&target.kind.source, "/", &target.namespace].concat(), &target.name));
    let verb = if effect == Effect::Deny { " denies it to" } else { " allows it to" };
    let reason = ["AccessRule ", &title(target, manifest), verb].concat();
    let mut entries = Ties { scope: "", effect, target: &key, reason: [&reason, ""] }.entries(&subjects, &listed);
    entries.push(Entry { key, value });
    (effect, entries)
}

fn read_effect(effect: &Field) -> Effect {
    let spelt = effect.text();
    if !["Allow", "Deny"].contains(&spelt) {
        effect.fault("must be Allow or Deny");
    }
    if spelt.eq_ignore_ascii_case("allow") { Effect::Allow } else { Effect::Deny }
}

/// Its name, and where to find it unless it is in the cluster.
fn title(target: &ObjectRef, manifest: &Field) -> String {
    let (source, name) = (&*target.kind.source, clip(&target.name));
    if target.kind.is(&Kind::KEY) {
        let own_name = clip(manifest.get("metadata").get("name").text());
        format!("{own_name} at the {source} key {name}").trim_start().to_owned()
    } else if source == KUBERNETES {
        name.to_owned()
    } else {
        format!("{name} in {source}")
    }
}

/// Whether a rule that names the caller holds for this request.
pub(crate) fn applies(cx: &Context, effect: Effect, entry: &[u8], question: &Question) -> Result<bool> {
    let mut fields = Items::new(entry);
    let (rules, excepted, window, mut selector) = (fields.list(), fields.list(), fields.list(), fields.list());
    if !rules::cover(rules, question) || is_excepted(&excepted, question) || !Window::unpack(window).is_open(cx) {
        return Ok(false);
    }
    let Some(selector) = selector.next().map(Selector) else { return Ok(true) };
    let is_deny = effect == Effect::Deny;
    Ok(if !question.path.is_empty() {
        false
    } else if question.namespace.is_empty() {
        // A request across all namespaces takes in the selected ones, and more.
        is_deny && !cluster_scoped::includes(&question.group, &question.resource)
    } else {
        namespace::is_selected(cx, selector, &question.namespace)?.unwrap_or(is_deny)
    })
}

fn is_excepted(excepted: &Items, question: &Question) -> bool {
    !excepted.is_empty()
        && caller_keys(question, "").map(String::from).any(|key| excepted.clone().any(|it| it == key.as_bytes()))
}
