//! From a file's bytes to code that is ready to call.

use std::{fmt, path::PathBuf, sync::Arc};

use sha2::{Digest, Sha256};
use wasmtime::component::{Component, InstancePre, Linker};

use crate::{
    Hook, StartError, binary,
    cache::Cache,
    call::{OneLine, excerpt},
    engine::Runtime,
    heap,
    hooks::Exports,
    imports,
    instance::State,
    wasi,
};

/// Why a file is not a plugin, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    #[error("the file is empty; if it is not still being written, copy it again")]
    Empty,
    #[error("the file is not WebAssembly; use the .wasm file that the plugin's build makes")]
    NotWasm,
    #[error("the file is cut short, probably because it is still being copied; if not, copy it again")]
    Truncated,
    #[error("the file is precompiled or native code, which cannot be sandboxed; use the .wasm file that it came from")]
    Precompiled,
    #[error("the module cannot be made a component ({}); build it with the SDK or wit-bindgen", OneLine(.0))]
    CoreModule(String),
    #[error("the file does not compile ({}); build or copy it again", OneLine(.0))]
    Invalid(String),
    #[error(
        "the file does not export `describe`, so it is not a plugin; build it with the SDK, or against Reeve's wit/"
    )]
    NoDescribe,
    #[error("the hook `{hook}` has the wrong type ({}); rebuild the plugin against this Reeve's wit/", OneLine(.reason))]
    HookType { hook: Hook, reason: String },
    #[error(
        "the plugin exports `{0}`, which this Reeve does not know; \
         if it was built for a newer contract, upgrade Reeve or rebuild it against this Reeve's wit/"
    )]
    UnknownHook(String),
    #[error(
        "the plugin needs an import that this Reeve does not offer ({}); \
         if it was built for a newer contract, upgrade Reeve or rebuild it against this Reeve's wit/",
        OneLine(.0)
    )]
    UnknownImport(String),
}

/// `sha256:` and the bytes' digest in hex.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Compiles plugins. One serves a whole process.
pub struct Sandbox {
    runtime: Arc<Runtime>,
    cache: Option<Cache>,
}

impl Sandbox {
    /// Compiled code is kept in `cache` and run from there, so it must be no place that plugin
    /// authors can write to.
    pub fn new(cache: Option<PathBuf>) -> Result<Self, StartError> {
        heap::keep_little_spare();
        let runtime = Runtime::start()?;
        let cache = cache.map(|directory| Cache::new(directory, runtime.engine.clone()));
        Ok(Self { runtime: Arc::new(runtime), cache })
    }

    /// Compiles a component or a core module, and checks it against the contract. It runs none of
    /// the plugin's code, but can block for seconds.
    pub fn load(&self, bytes: &[u8]) -> Result<Module, LoadError> {
        let entry = self.cache.as_ref().map(|cache| cache.entry(bytes));
        if let Some(component) = entry.as_ref().and_then(|entry| entry.read()) {
            return self.link(&component);
        }
        let module = self.compile(bytes);
        if let (Ok(module), Some(entry)) = (&module, entry) {
            entry.write(module.0.template.component());
        }
        heap::return_freed();
        module
    }

    fn compile(&self, bytes: &[u8]) -> Result<Module, LoadError> {
        let component = self.runtime.compile(&binary::component(bytes)?);
        self.link(&component.map_err(|error| LoadError::Invalid(excerpt(format!("{error:#}"))))?)
    }

    fn link(&self, component: &Component) -> Result<Module, LoadError> {
        let mut linker = Linker::new(&self.runtime.engine);
        let template = imports::define(&mut linker)
            .and_then(|()| wasi::define(&mut linker, component))
            .and_then(|()| linker.instantiate_pre(component))
            .map_err(|error| LoadError::UnknownImport(excerpt(format!("{error:#}"))))?;
        let exports = Exports::find(&template)?;
        Ok(Module(Arc::new(Linked { template, exports, runtime: self.runtime.clone() })))
    }
}

/// A plugin's compiled code. Clones share it.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Linked>);

pub(crate) struct Linked {
    pub(crate) template: InstancePre<State>,
    pub(crate) exports: Exports,
    /// Held here so that time limits still work after the [`Sandbox`] is dropped.
    pub(crate) runtime: Arc<Runtime>,
}

impl Module {
    /// The hooks that it exports, in the contract's order.
    pub fn hooks(&self) -> &[Hook] {
        &self.0.exports.hooks
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("hooks", &self.hooks()).finish_non_exhaustive()
    }
}
