//! Returns the text of its setting `say`, well-formed or not, as each hook's output. It uses no SDK.
//!
//! Where a hook returns a list, each line is an item, whose fields are parted by `|`.
#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "the bindings speak the canonical ABI")]

use exports::reeve::plugin::{admit, authorize, describe, extend, health, observe, order, prepare, reconcile, request};
use reeve::plugin::{
    host,
    types::{Action, Entry, Kind, Object, ObjectRef, Unit, Verb},
};

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

fn text(settings: &str) -> String {
    serde_json::from_str::<serde_json::Value>(settings).unwrap_or_default()["say"].as_str().unwrap_or_default().into()
}

fn items<T>(item: impl Fn(&[&str]) -> Option<T>) -> Vec<T> {
    text(&host::settings()).lines().filter_map(|line| item(&Vec::from_iter(line.split('|')))).collect()
}

fn action(fields: &[&str]) -> Option<Action> {
    let [verb, kind, namespace, name, body, options] = *fields else { return None };
    let verbs = [("apply", Verb::Apply), ("create", Verb::Create), ("patch", Verb::Patch), ("delete", Verb::Delete)];
    let kind = Kind { source: "kubernetes".into(), group: String::new(), name: kind.into() };
    let target = ObjectRef { kind, namespace: namespace.into(), name: name.into() };
    let (_, verb) = verbs.into_iter().find(|(name, _)| *name == verb)?;
    Some(Action { verb, target, body: body.into(), options: options.into() })
}

fn unit(fields: &[&str]) -> Option<Unit> {
    let [key, payload] = *fields else { return None };
    Some(Unit { key: key.into(), payload: payload.into() })
}

fn edge(fields: &[&str]) -> Option<order::Edge> {
    let [first, then, gate, strength] = *fields else { return None };
    Some(order::Edge {
        first: order::Origin::Member(first.parse().ok()?),
        then: then.parse().ok()?,
        gate: [order::Gate::Exists, order::Gate::Ready, order::Gate::Established][gate.len() % 3],
        strength: [order::Strength::Soft, order::Strength::Hard, order::Strength::Holds][strength.len() % 3],
        reason: gate.into(),
    })
}

struct Parrot;
export!(Parrot);

impl describe::Guest for Parrot {
    fn describe(settings: String) -> Result<String, String> {
        Ok(text(&settings))
    }
}

impl observe::Guest for Parrot {
    fn observe(object: Object) -> Result<observe::Observation, String> {
        let entries = items(|fields| unit(fields).map(|unit| Entry { key: unit.key, value: unit.payload }));
        Ok(observe::Observation { entries, units: vec![Unit { key: object.reference.name, payload: Vec::new() }] })
    }
}

impl reconcile::Guest for Parrot {
    fn reconcile(_: reconcile::Work) -> Result<reconcile::Answer, String> {
        let revisit_after_ms = items(|fields| fields[0].parse().ok()).pop();
        let (actions, children) = (items(action), items(unit));
        Ok(reconcile::Answer { actions, children, summary: Vec::new(), revisit_after_ms, complete: true })
    }
}

impl authorize::Guest for Parrot {
    fn authorize(_: authorize::Question) -> Result<authorize::Verdict, String> {
        Ok(authorize::Verdict::Allow(text(&host::settings())))
    }
}

impl admit::Guest for Parrot {
    fn admit(_: admit::Review) -> Result<admit::Ruling, String> {
        let text = text(&host::settings());
        for result in text.lines().filter_map(|line| line.strip_prefix("result ")) {
            if host::begin_policy(result, "", host::PolicyAction::Warn).is_ok() {
                host::report(result);
                host::end_policy()?;
            }
        }
        let text = text.lines().filter(|line| !line.starts_with("result ")).collect::<String>();
        Ok(admit::Ruling { denial: None, warnings: vec![text.clone()], patch: Some(text) })
    }
}

impl request::Guest for Parrot {
    fn request(_: request::Call) -> Result<request::Reply, String> {
        let body = items(|fields| Some(fields[0].to_owned())).pop().unwrap_or_default();
        Ok(request::Reply { status: 200, body, actions: items(action) })
    }
}

impl order::Guest for Parrot {
    fn order(_: Vec<order::Member>, _: String) -> Result<Vec<order::Edge>, String> {
        Ok(items(edge))
    }
}

impl health::Guest for Parrot {
    fn health(_: Object, _: u64, _: String) -> Result<Option<health::Assessment>, String> {
        Err(text(&host::settings()))
    }
}

impl extend::Guest for Parrot {
    fn extend() -> Result<String, String> {
        Ok(text(&host::settings()))
    }
}

impl prepare::Guest for Parrot {
    fn prepare() -> Result<(), String> {
        Ok(())
    }
}
