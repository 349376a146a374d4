//! From a file's bytes to code that is ready to call.

use std::{path::PathBuf, sync::Arc};

use wasmtime::component::{Component, Linker};

use crate::{
    CompileLimits, LoadError, Module, StartError, binary,
    cache::Cache,
    call::excerpt,
    compile::Compiler,
    engine::{self, Compiled, Runtime},
    heap,
    hooks::Exports,
    imports,
    module::Linked,
    wasi,
};

/// Compiles plugins. One serves a whole process.
pub struct Sandbox {
    runtime: Arc<Runtime>,
    cache: Option<Cache>,
    /// None to compile in this process.
    compiler: Option<Compiler>,
}

impl Sandbox {
    /// Compiled code is kept in `cache` and run from there, so it must be no place that plugin
    /// authors can write to.
    pub fn new(cache: Option<PathBuf>) -> Result<Self, StartError> {
        heap::fix_trim_thresholds();
        let runtime = Runtime::start()?;
        let cache = cache.map(|directory| Cache::new(directory, &runtime.engine));
        Ok(Self { runtime: Arc::new(runtime), cache, compiler: None })
    }

    /// Compiles in child processes, within these limits. They run this program again, whose `main`
    /// must begin with [`run_if_compiler`](crate::run_if_compiler).
    pub fn with_compile_limits(self, limits: CompileLimits) -> Self {
        Self { compiler: Some(Compiler::new(limits, self.runtime.allocation)), ..self }
    }

    /// Compiles a component or a core module, and checks it against the contract. It runs none of
    /// the plugin's code, but can block for minutes.
    pub fn load(&self, bytes: &[u8]) -> Result<Module, LoadError> {
        self.load_unless(bytes, &|| false)
    }

    /// Like [`Sandbox::load`], but kills the child process as soon as the load is cancelled.
    pub fn load_unless(&self, bytes: &[u8], is_cancelled: &dyn Fn() -> bool) -> Result<Module, LoadError> {
        binary::check(bytes)?;
        let (digest, cache) = (binary::digest(bytes), self.cache.as_ref());
        if let Some(component) = cache.and_then(|cache| cache.find(&digest)?.map(&self.runtime.engine)) {
            return self.link(&component);
        }
        let compiled = match &self.compiler {
            Some(compiler) => compiler.compile(bytes, &digest, cache, is_cancelled),
            None => engine::precompile(bytes, self.runtime.allocation, cache),
        };
        let module = compiled.and_then(|compiled| self.store_and_link(&digest, &compiled));
        heap::release_freed_memory();
        module
    }

    fn store_and_link(&self, digest: &str, compiled: &Compiled) -> Result<Module, LoadError> {
        let stored = self.cache.as_ref().and_then(|cache| cache.store(digest, &compiled.fingerprint, &compiled.code));
        if let Some(entry) = stored {
            match entry.map(&self.runtime.engine) {
                Some(component) => return self.link(&component).inspect_err(|_| entry.remove()),
                // No later module may be given this code.
                None => entry.remove(),
            }
        }
        // SAFETY: `precompile` has just produced these bytes, here or in a child that runs this very program.
        #[expect(unsafe_code)]
        let component = unsafe { Component::deserialize(&self.runtime.engine, &compiled.code) };
        self.link(&component.map_err(|error| LoadError::Invalid(excerpt(format!("{error:#}"))))?)
    }

    fn link(&self, component: &Component) -> Result<Module, LoadError> {
        let mut linker = Linker::new(&self.runtime.engine);
        let instance_pre = imports::define(&mut linker)
            .and_then(|()| wasi::define(&mut linker, component))
            .and_then(|()| linker.instantiate_pre(component))
            .map_err(|error| LoadError::UnknownImport(excerpt(format!("{error:#}"))))?;
        let exports = Exports::find(&instance_pre)?;
        Ok(Module(Arc::new(Linked { instance_pre, exports, runtime: self.runtime.clone() })))
    }
}
