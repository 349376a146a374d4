//! The types that wasmtime generates from `wit/`, and how they map to those of `reeve_contract`.
//!
//! What a hook returns needs checking as well, and is in [`crate::output`].

use reeve_contract as contract;

pub(crate) use self::generated::{
    exports::reeve::plugin::{admit, authorize, health, observe, order, reconcile, request},
    reeve::plugin::{host, types},
};

mod generated {
    wasmtime::component::bindgen!({ path: "../../wit", world: "plugin", imports: { default: trappable } });
}

/// The input of `admit`, lowered into the guest straight from the caller's strings.
pub(crate) mod borrowed {
    use reeve_contract as contract;
    use wasmtime::component::{ComponentType, Lower};

    #[derive(ComponentType, Lower)]
    #[component(record)]
    pub(crate) struct Review<'a> {
        domain: &'a str,
        subject: Subject<'a>,
        operation: &'a str,
        target: super::types::ObjectRef,
        subresource: &'a str,
        object: Option<&'a str>,
        #[component(name = "old-object")]
        old_object: Option<&'a str>,
        extra: Option<&'a str>,
    }

    #[derive(ComponentType, Lower)]
    #[component(record)]
    pub(crate) struct Subject<'a> {
        user: &'a str,
        groups: &'a [String],
    }

    impl<'a> From<&'a contract::Review> for Review<'a> {
        fn from(review: &'a contract::Review) -> Self {
            let contract::Review { domain, subject, operation, target, subresource, object, old_object, extra } =
                review;
            let subject = Subject { user: &subject.user, groups: &subject.groups };
            let [object, old_object, extra] = [object, old_object, extra].map(Option::as_deref);
            Self { domain, subject, operation, target: target.clone().into(), subresource, object, old_object, extra }
        }
    }
}

// From the guest.

impl From<types::Kind> for contract::Kind {
    fn from(types::Kind { source, group, name }: types::Kind) -> Self {
        Self { source: source.into(), group: group.into(), name: name.into() }
    }
}

impl From<types::ObjectRef> for contract::ObjectRef {
    fn from(types::ObjectRef { kind, namespace, name }: types::ObjectRef) -> Self {
        Self { kind: kind.into(), namespace, name }
    }
}

impl From<types::Entry> for contract::Entry {
    fn from(types::Entry { key, value }: types::Entry) -> Self {
        Self { key, value }
    }
}

impl From<types::Unit> for contract::Unit {
    fn from(types::Unit { key, payload }: types::Unit) -> Self {
        Self { key, payload }
    }
}

impl From<types::Verb> for contract::Verb {
    fn from(verb: types::Verb) -> Self {
        match verb {
            types::Verb::Apply => Self::Apply,
            types::Verb::Create => Self::Create,
            types::Verb::Patch => Self::Patch,
            types::Verb::Delete => Self::Delete,
        }
    }
}

impl From<host::Detail> for contract::Detail {
    fn from(detail: host::Detail) -> Self {
        match detail {
            host::Detail::Metadata => Self::Metadata,
            host::Detail::Whole => Self::Whole,
        }
    }
}

impl From<host::Filter> for contract::Filter {
    fn from(host::Filter { namespace, name_prefix, labels }: host::Filter) -> Self {
        Self { namespace, name_prefix, labels }
    }
}

impl From<host::PolicyAction> for contract::PolicyAction {
    fn from(action: host::PolicyAction) -> Self {
        match action {
            host::PolicyAction::Deny => Self::Deny,
            host::PolicyAction::Warn => Self::Warn,
            host::PolicyAction::Audit => Self::Audit,
        }
    }
}

impl From<host::Level> for contract::Level {
    fn from(level: host::Level) -> Self {
        match level {
            host::Level::Debug => Self::Debug,
            host::Level::Info => Self::Info,
            host::Level::Warn => Self::Warn,
            host::Level::Error => Self::Error,
        }
    }
}

// To the guest.

impl From<contract::ObjectRef> for types::ObjectRef {
    fn from(contract::ObjectRef { kind, namespace, name }: contract::ObjectRef) -> Self {
        let kind = types::Kind { source: kind.source.into(), group: kind.group.into(), name: kind.name.into() };
        Self { kind, namespace, name }
    }
}

impl From<contract::Object> for types::Object {
    fn from(contract::Object { reference, body }: contract::Object) -> Self {
        Self { reference: reference.into(), body }
    }
}

impl From<contract::Changes> for host::Delta {
    fn from(contract::Changes { reset, changed, removed }: contract::Changes) -> Self {
        let (changed, removed) = (changed.into_iter().map(Into::into), removed.into_iter().map(Into::into));
        Self { reset, changed: changed.collect(), removed: removed.collect() }
    }
}

impl From<contract::Verb> for types::Verb {
    fn from(verb: contract::Verb) -> Self {
        match verb {
            contract::Verb::Apply => Self::Apply,
            contract::Verb::Create => Self::Create,
            contract::Verb::Patch => Self::Patch,
            contract::Verb::Delete => Self::Delete,
        }
    }
}

impl From<contract::Outcome> for reconcile::Outcome {
    fn from(contract::Outcome { verb, target, code, message }: contract::Outcome) -> Self {
        Self { verb: verb.into(), target: target.into(), code: code.as_str().to_owned(), message }
    }
}

impl From<contract::Work> for reconcile::Work {
    fn from(contract::Work { parents, unit, last }: contract::Work) -> Self {
        let unit = types::Unit { key: unit.key, payload: unit.payload };
        Self { parents, unit, last: last.into_iter().map(Into::into).collect() }
    }
}

impl From<&contract::Request> for request::Call {
    fn from(contract::Request { route, caller, parameters, body }: &contract::Request) -> Self {
        Self {
            route: route.clone(),
            caller: caller.clone().map(|contract::Subject { user, groups }| types::Subject { user, groups }),
            parameters: serde_json::to_string(parameters).unwrap_or_default(),
            body: body.clone(),
        }
    }
}

impl From<contract::Child> for host::Child {
    fn from(contract::Child { unit, state, summary, error }: contract::Child) -> Self {
        let state = match state {
            contract::ChildState::Pending => host::ChildState::Pending,
            contract::ChildState::Done => host::ChildState::Done,
            contract::ChildState::Failed => host::ChildState::Failed,
        };
        Self { key: unit.key, payload: unit.payload, state, summary, error }
    }
}

impl From<contract::ReadError> for host::ReadError {
    fn from(error: contract::ReadError) -> Self {
        match error {
            contract::ReadError::Unavailable(why) => Self::Unavailable(why),
            contract::ReadError::Denied(why) => Self::Denied(why),
            contract::ReadError::Invalid(why) => Self::Invalid(why),
        }
    }
}
