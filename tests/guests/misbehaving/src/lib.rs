//! A plugin whose settings say how to break the rules. It uses no SDK, which would stop it.
//!
//! It exports the first release's eight hooks. `describe`, `observe` and `reconcile` first do what `do` says, and
//! then return what the other settings say.
#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "the bindings speak the canonical ABI")]

mod faults;

use exports::reeve::plugin::{admit, authorize, describe, health, observe, order, reconcile, request};
use reeve::plugin::{
    host,
    types::{Action, Entry, Kind, Object, ObjectRef, Unit, Verb},
};
use serde::Deserialize;

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "package reeve:misbehaving; world hooks {
        include reeve:plugin/base@1.0.0;
        export reeve:plugin/observe@1.0.0;
        export reeve:plugin/reconcile@1.0.0;
        export reeve:plugin/authorize@1.0.0;
        export reeve:plugin/admit@1.0.0;
        export reeve:plugin/request@1.0.0;
        export reeve:plugin/order@1.0.0;
        export reeve:plugin/health@1.0.0;
    }",
    generate_all,
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    r#do: Option<faults::Fault>,
    /// As text, so that it need not be JSON.
    description: Option<String>,
    /// The body and the options of each action, as text.
    actions: Vec<(String, String)>,
    summary_bytes: usize,
    empty_entries: usize,
    empty_children: usize,
    /// Children whose payloads are all the same 1 MB of its memory.
    aliased_children: usize,
}

fn misbehave(settings: &str) -> Result<Settings, String> {
    std::panic::set_hook(Box::new(|panic| {
        host::log(host::Level::Error, &format!("panicked: {}", panic.payload_as_str().unwrap_or_default()));
    }));
    let mut settings: Settings = serde_json::from_str(settings).map_err(|error| error.to_string())?;
    settings.r#do.take().map_or(Ok(()), faults::Fault::inject)?;
    Ok(settings)
}

fn config_map(name: &str) -> ObjectRef {
    let kind = Kind { source: "kubernetes".into(), group: String::new(), name: "ConfigMap".into() };
    ObjectRef { kind, namespace: "default".into(), name: name.into() }
}

fn aliases(count: usize) -> impl Iterator<Item = Vec<u8>> {
    let bytes = vec![0; count.min(1) * 1_000_000].leak();
    // SAFETY: none, if more than one is dropped. That would harm only this instance, and is what is being tested.
    (0..count).map(|_| unsafe { Vec::from_raw_parts(bytes.as_mut_ptr(), bytes.len(), bytes.len()) })
}

struct Misbehaving;
export!(Misbehaving);

impl describe::Guest for Misbehaving {
    fn describe(settings: String) -> Result<String, String> {
        Ok(misbehave(&settings)?.description.unwrap_or_else(|| r#"{"version":"1"}"#.into()))
    }
}

impl observe::Guest for Misbehaving {
    fn observe(Object { reference, body }: Object) -> Result<observe::Observation, String> {
        let settings = misbehave(&host::settings())?;
        let mut entries = vec![Entry { key: reference.name, value: body.into_bytes() }];
        entries.resize(1 + settings.empty_entries, Entry { key: String::new(), value: Vec::new() });
        let units = vec![Unit { key: reference.namespace, payload: reference.kind.name.into_bytes() }];
        Ok(observe::Observation { entries, units })
    }
}

impl reconcile::Guest for Misbehaving {
    fn reconcile(work: reconcile::Work) -> Result<reconcile::Answer, String> {
        let settings = misbehave(&host::settings())?;
        for outcome in &work.last {
            let reconcile::Outcome { verb, target, code, message } = outcome;
            host::log(host::Level::Info, &format!("{:?}: {verb:?} {} {code} {message}", work.parents, target.name));
        }
        let target = config_map(&work.unit.key);
        let apply = |(body, options)| Action { verb: Verb::Apply, target: target.clone(), body, options };
        let mut children = vec![Unit { key: String::new(), payload: Vec::new() }; settings.empty_children];
        children.extend(aliases(settings.aliased_children).map(|payload| Unit { key: String::new(), payload }));
        Ok(reconcile::Answer {
            actions: settings.actions.into_iter().map(apply).collect(),
            children,
            summary: vec![0; settings.summary_bytes],
            revisit_after_ms: Some(1500),
            complete: true,
        })
    }
}

const UNUSED_HOOK: &str = "this hook is here only to be found";

impl authorize::Guest for Misbehaving {
    fn authorize(_: authorize::Question) -> Result<authorize::Verdict, String> {
        Err(UNUSED_HOOK.into())
    }
}

impl admit::Guest for Misbehaving {
    fn admit(_: admit::Review) -> Result<admit::Ruling, String> {
        Err(UNUSED_HOOK.into())
    }
}

impl request::Guest for Misbehaving {
    fn request(_: request::Call) -> Result<request::Reply, String> {
        Err(UNUSED_HOOK.into())
    }
}

impl order::Guest for Misbehaving {
    fn order(_: Vec<order::Member>, _: String) -> Result<Vec<order::Edge>, String> {
        Err(UNUSED_HOOK.into())
    }
}

impl health::Guest for Misbehaving {
    fn health(_: Object, _: u64, _: String) -> Result<Option<health::Assessment>, String> {
        Err(UNUSED_HOOK.into())
    }
}
