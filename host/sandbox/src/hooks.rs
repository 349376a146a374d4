//! Finds a component's hooks, and checks their types before any is called.

use std::marker::PhantomData;

use wasmtime::component::{ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower, types::ComponentItem};

use crate::{
    Hook, LoadError,
    bindings::{admit, authorize, borrowed, health, observe, order, reconcile, request, types},
    call::excerpt,
    instance::State,
};

const PACKAGE: &str = "reeve:plugin/";
/// wasmtime matches any version that is compatible with this one.
const VERSION: &str = "1.0.0";

/// The WIT type `result<Output, string>`, which every hook returns. Its error is the plugin's own message.
pub(crate) type HookResult<Output> = Result<Output, String>;

/// A hook whose function, if the component has it, takes `Params` and returns a [`HookResult`].
pub(crate) struct Export<Params, Output> {
    pub(crate) hook: Hook,
    pub(crate) function: Option<ComponentExportIndex>,
    signature: PhantomData<fn(Params) -> Output>,
}

pub(crate) struct Exports {
    pub(crate) hooks: Vec<Hook>,
    pub(crate) describe: Export<(String,), String>,
    pub(crate) observe: Export<(types::Object,), observe::Observation>,
    pub(crate) reconcile: Export<(reconcile::Work,), reconcile::Answer>,
    pub(crate) authorize: Export<(authorize::Question,), authorize::Verdict>,
    pub(crate) admit: Export<(borrowed::Review<'static>,), admit::Ruling>,
    pub(crate) request: Export<(request::Call,), request::Reply>,
    pub(crate) order: Export<(Vec<order::Member>, String), Vec<order::Edge>>,
    pub(crate) health: Export<(types::Object, u64, String), Option<health::Assessment>>,
    pub(crate) extend: Export<(), String>,
    pub(crate) prepare: Export<(), ()>,
}

impl Exports {
    pub(crate) fn find(instance_pre: &InstancePre<State>) -> Result<Self, LoadError> {
        let mut search = Search { instance_pre, hooks: Vec::new(), interfaces: Vec::new() };
        let describe = search.find(Hook::Describe)?;
        let observe = search.find(Hook::Observe)?;
        let reconcile = search.find(Hook::Reconcile)?;
        let authorize = search.find(Hook::Authorize)?;
        let admit = search.find(Hook::Admit)?;
        let request = search.find(Hook::Request)?;
        let order = search.find(Hook::Order)?;
        let health = search.find(Hook::Health)?;
        let extend = search.find(Hook::Extend)?;
        let prepare = search.find(Hook::Prepare)?;

        search.refuse_unknown_hooks()?;
        if describe.function.is_none() {
            return Err(LoadError::NoDescribe);
        }
        Ok(Self {
            hooks: search.hooks,
            describe,
            observe,
            reconcile,
            authorize,
            admit,
            request,
            order,
            health,
            extend,
            prepare,
        })
    }
}

struct Search<'a> {
    instance_pre: &'a InstancePre<State>,
    hooks: Vec<Hook>,
    interfaces: Vec<ComponentExportIndex>,
}

impl Search<'_> {
    fn find<Params, Output>(&mut self, hook: Hook) -> Result<Export<Params, Output>, LoadError>
    where
        Params: ComponentNamedList + Lower,
        Output: Lift,
    {
        let export = |function| Export { hook, function, signature: PhantomData };
        let wrong_type = |reason| LoadError::HookType { hook, reason };

        let component = self.instance_pre.component();
        let Some(interface) = component.get_export_index(None, format!("{PACKAGE}{hook}@{VERSION}").as_str()) else {
            return Ok(export(None));
        };
        let Some((ComponentItem::ComponentFunc(signature), function)) =
            component.get_export(Some(&interface), hook.name())
        else {
            return Err(wrong_type(format!("its interface has no function `{hook}`")));
        };
        // The check that `bindgen!` emits for a world's own functions. For those of an interface it
        // waits for an instance, and so for the plugin's code to run.
        signature
            .typecheck::<Params, (HookResult<Output>,)>(&self.instance_pre.instance_type())
            .map_err(|error| wrong_type(excerpt(format!("{error:#}"))))?;

        self.hooks.push(hook);
        self.interfaces.push(interface);
        Ok(export(Some(function)))
    }

    /// A policy whose hook is never called would look loaded, and enforce nothing.
    fn refuse_unknown_hooks(&self) -> Result<(), LoadError> {
        let component = self.instance_pre.component();
        let was_found =
            |name: &str| component.get_export_index(None, name).is_some_and(|it| self.interfaces.contains(&it));
        let component_type = component.component_type();
        let mut names = component_type.exports(component.engine()).map(|(name, _)| name);
        match names.find(|name| name.starts_with(PACKAGE) && !was_found(name)) {
            Some(name) => Err(LoadError::UnknownHook(excerpt(name.to_owned()))),
            None => Ok(()),
        }
    }
}
