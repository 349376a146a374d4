//! The generated bindings, and the glue that `export!` uses. Nothing here is for plugins to call.
//!
//! Each hook has a world of its own, so that a module exports only the hooks that it names.
#![allow(unsafe_code, unreachable_pub)]

mod convert;
mod imports;

use std::marker::PhantomData;

pub(crate) use imports::log;

use self::describe::reeve::plugin::{host, types};
use crate::{Context, Level, Observe, Plugin, Reconcile, settings};

pub mod describe {
    wit_bindgen::generate!({ path: "../../wit", world: "base", pub_export_macro: true, export_macro_name: "export" });
}

pub struct Exports<P>(PhantomData<P>);

fn call<P: Plugin, T>(settings: &str, hook: impl FnOnce(P) -> crate::Result<T>) -> Result<T, String> {
    // Without this, all that the operator would see of a panic is `unreachable`.
    std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
    hook(settings::parse(settings)?).map_err(|error| error.to_string())
}

impl<P: Plugin + 'static> describe::exports::reeve::plugin::describe::Guest for Exports<P> {
    fn describe(settings: String) -> Result<String, String> {
        call(&settings, |plugin: P| Ok(serde_json::to_string(&plugin.describe()?)?))
    }
}

pub mod observe {
    use exports::reeve::plugin::observe::{Guest, Observation};

    use super::{Exports, Observe, call, host, types};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-observe; world observe-hook { export reeve:plugin/observe@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Observe + 'static> Guest for Exports<P> {
        fn observe(object: types::Object) -> Result<Observation, String> {
            let observation = call(&host::settings(), |plugin: P| plugin.observe(&object.into()))?;
            Ok(Observation {
                entries: observation.entries.into_iter().map(Into::into).collect(),
                units: observation.units.into_iter().map(Into::into).collect(),
            })
        }
    }
}

pub mod reconcile {
    use exports::reeve::plugin::reconcile::{Answer, Guest, Outcome, Work};

    use super::{Context, Exports, Reconcile, call, host, imports::Imports};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-reconcile; world reconcile-hook { export reeve:plugin/reconcile@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Reconcile + 'static> Guest for Exports<P> {
        fn reconcile(Work { parents, unit, last }: Work) -> Result<Answer, String> {
            let outcome = |Outcome { verb, target, code, message }| crate::Outcome {
                verb: verb.into(),
                target: target.into(),
                code: crate::Code::parse(&code),
                message,
            };
            let work = crate::Work { parents, unit: unit.into(), last: last.into_iter().map(outcome).collect() };
            call(&host::settings(), |plugin: P| {
                let answer = plugin.reconcile(&Context { host: &Imports }, &work)?;
                Ok(Answer {
                    actions: answer.actions.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
                    children: answer.children.into_iter().map(Into::into).collect(),
                    summary: answer.summary,
                    revisit_after_ms: answer
                        .revisit_after
                        .map(|delay| delay.as_millis().try_into().unwrap_or(u64::MAX)),
                    complete: answer.complete,
                })
            })
        }
    }
}
