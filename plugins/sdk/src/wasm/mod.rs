//! The generated bindings, and the glue that `export!` uses. Nothing here is for plugins to call.
//!
//! Each hook has a world of its own, so that a module exports only the hooks that it names.
#![allow(unsafe_code, unreachable_pub)]

mod convert;
pub mod health;
pub(crate) mod imports;
pub mod order;

use std::{any::Any, cell::OnceCell, marker::PhantomData};

pub(crate) use imports::log;

use self::{
    describe::reeve::plugin::{host, types},
    imports::Imports,
};
use crate::{Admit, Authorize, Context, Extends, Level, Observe, Plugin, Prepare, Reconcile, Serve, settings};

pub mod describe {
    wit_bindgen::generate!({ path: "../../wit", world: "base", pub_export_macro: true, export_macro_name: "export" });
}

pub struct Exports<P>(PhantomData<P>);

thread_local! {
    /// An instance may make many calls, all with the same settings.
    static PLUGIN: OnceCell<Box<dyn Any>> = const { OnceCell::new() };
}

fn call<P: Plugin, T>(hook: impl FnOnce(&P, &Context) -> crate::Result<T>) -> Result<T, String> {
    PLUGIN.with(|plugin| {
        if plugin.get().is_none() {
            // Without this, all that the operator would see of a panic is `unreachable`.
            std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
            drop(plugin.set(Box::new(settings::parse::<P>(&host::settings())?)));
        }
        let plugin = plugin.get().and_then(|plugin| plugin.downcast_ref()).ok_or("a module holds one plugin")?;
        hook(plugin, &Context { host: &Imports }).map_err(|error| error.to_string())
    })
}

impl<P: Plugin> describe::exports::reeve::plugin::describe::Guest for Exports<P> {
    fn describe(_: String) -> Result<String, String> {
        call(|plugin: &P, _| Ok(serde_json::to_string(&plugin.describe()?)?))
    }
}

pub mod observe {
    use exports::reeve::plugin::observe::{Guest, Observation};

    use super::{Exports, Observe, call, types};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-observe; world observe-hook { export reeve:plugin/observe@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Observe> Guest for Exports<P> {
        fn observe(object: types::Object) -> Result<Observation, String> {
            let observation = call(|plugin: &P, _| plugin.observe(&object.into()))?;
            Ok(Observation {
                entries: observation.entries.into_iter().map(Into::into).collect(),
                units: observation.units.into_iter().map(Into::into).collect(),
            })
        }
    }
}

pub mod reconcile {
    use exports::reeve::plugin::reconcile::{Answer, Guest, Outcome, Work};

    use super::{Exports, Reconcile, call};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-reconcile; world reconcile-hook { export reeve:plugin/reconcile@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Reconcile> Guest for Exports<P> {
        fn reconcile(Work { parents, unit, last }: Work) -> Result<Answer, String> {
            let outcome = |Outcome { verb, target, code, message }| crate::Outcome {
                verb: verb.into(),
                target: target.into(),
                code: crate::Code::parse(&code),
                message,
            };
            let work = crate::Work { parents, unit: unit.into(), last: last.into_iter().map(outcome).collect() };
            call(|plugin: &P, cx| {
                let answer = plugin.reconcile(cx, &work)?;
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

pub mod authorize {
    use std::cell::RefCell;

    use exports::reeve::plugin::authorize::{Guest, Question, Verdict};

    use super::{Authorize, Exports, call};
    use crate::Items;

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-authorize; world authorize-hook { export reeve:plugin/authorize@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    thread_local! {
        /// Kept only for its buffers.
        static QUESTION: RefCell<crate::Question> = RefCell::default();
    }

    impl<P: Authorize> Guest for Exports<P> {
        fn authorize(packed: Question) -> Result<Verdict, String> {
            let verdict = QUESTION.with_borrow_mut(|question| {
                question.unpack(Items::new(&packed));
                call(|plugin: &P, cx| plugin.authorize(cx, question))
            });
            Ok(match verdict? {
                crate::Verdict::Allow(reason) => Verdict::Allow(reason),
                crate::Verdict::Deny(reason) => Verdict::Deny(reason),
                crate::Verdict::NoOpinion(reason) => Verdict::NoOpinion(reason),
            })
        }
    }
}

pub mod admit {
    use exports::reeve::plugin::admit::{Guest, Review, Ruling};

    use super::{Admit, Exports, call};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-admit; world admit-hook { export reeve:plugin/admit@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Admit> Guest for Exports<P> {
        fn admit(review: Review) -> Result<Ruling, String> {
            let Review { domain, subject, operation, target, subresource, object, old_object, extra } = review;
            let (subject, target) = (subject.into(), target.into());
            let review = crate::Review { domain, subject, operation, target, subresource, object, old_object, extra };
            call(|plugin: &P, cx| {
                let crate::Ruling { denial, patch, warnings, results } = plugin.admit(cx, &review)?;
                results.into_iter().for_each(|result| cx.report(result));
                let patch = (!patch.is_empty()).then(|| serde_json::to_string(&patch)).transpose()?;
                Ok(Ruling { denial, patch, warnings })
            })
        }
    }
}

pub mod request {
    use exports::reeve::plugin::request::{Call, Guest, Reply};

    use super::{Exports, Serve, call};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-request; world request-hook { export reeve:plugin/request@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Serve> Guest for Exports<P> {
        fn request(Call { route, caller, parameters, body }: Call) -> Result<Reply, String> {
            call(|plugin: &P, cx| {
                let (caller, parameters) = (caller.map(Into::into), serde_json::from_str(&parameters)?);
                let reply = plugin.request(cx, &crate::Request { route, caller, parameters, body })?;
                Ok(Reply {
                    status: reply.status,
                    body: reply.body.to_string(),
                    actions: reply.actions.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
                })
            })
        }
    }
}

pub mod extend {
    use exports::reeve::plugin::extend::Guest;

    use super::{Exports, Extends, call};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-extend; world extend-hook { export reeve:plugin/extend@1.0.0; }",
        with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Extends> Guest for Exports<P> {
        fn extend() -> Result<String, String> {
            call(|plugin: &P, cx| Ok(serde_json::to_string(&plugin.extend(cx)?)?))
        }
    }
}

pub mod prepare {
    use exports::reeve::plugin::prepare::Guest;

    use super::{Exports, Prepare, call};

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk-prepare; world prepare-hook { export reeve:plugin/prepare@1.0.0; }",
        generate_all,
        pub_export_macro: true,
    });

    impl<P: Prepare> Guest for Exports<P> {
        fn prepare() -> Result<(), String> {
            call(|plugin: &P, cx| plugin.prepare(cx))
        }
    }
}
