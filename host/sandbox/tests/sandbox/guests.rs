//! The plugins under test: some built from Rust, and components small enough to write out.

use std::{fs, path::Path, sync::LazyLock};

use reeve_sandbox::{Limits, Module, Plugin, Sandbox};
use reeve_toolchain::{Toolchain, shared_target_dir};
use serde_json::{Value, json};

pub(crate) static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(None).unwrap());
pub(crate) static MISBEHAVING_WASM: LazyLock<Vec<u8>> = LazyLock::new(|| build("misbehaving"));

pub(crate) fn build(package: &str) -> Vec<u8> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let built = Toolchain::find().and_then(|rust| rust.build(&workspace, &[package], &shared_target_dir(&workspace)));
    fs::read(&built.unwrap_or_else(|error| panic!("{error}"))[0]).unwrap()
}

/// Limits as a plugin config would spell them.
fn limits(config: Value) -> Limits {
    serde_json::from_value(config).unwrap()
}

pub(crate) fn misbehaving(settings: Value) -> Plugin {
    misbehaving_within(json!({}), settings)
}

pub(crate) fn misbehaving_within(config: Value, settings: Value) -> Plugin {
    static MODULE: LazyLock<Module> = LazyLock::new(|| SANDBOX.load(&MISBEHAVING_WASM).unwrap());
    Plugin::new(MODULE.clone(), &settings, limits(config))
}

pub(crate) fn wasi_user(config: Value) -> Plugin {
    static MODULE: LazyLock<Module> = LazyLock::new(|| SANDBOX.load(&build("wasi-user")).unwrap());
    Plugin::new(MODULE.clone(), &json!({}), limits(config))
}

/// A component with one page of memory, whose `describe` returns its version.
#[derive(Clone, Copy)]
pub(crate) struct Tiny<'a> {
    /// One character.
    pub(crate) version: char,
    pub(crate) contract: &'a str,
    /// More items for its core module.
    pub(crate) core: &'a str,
    /// More items for the component, which may use `$describe` and `$guest`.
    pub(crate) component: &'a str,
}

impl Tiny<'_> {
    pub(crate) const PLAIN: Self = Self { version: '1', contract: "1.0.0", core: "", component: "" };

    pub(crate) fn wasm(self) -> Vec<u8> {
        let Self { version, contract, core, component } = self;
        let text = format!(
            r#"(component
                (core module $code
                    (memory (export "memory") 1)
                    ;; The case `ok`, then the address and length of its string.
                    (data (i32.const 0) "\00\00\00\00" "\0c\00\00\00" "\0f\00\00\00" "{{\"version\":\"{version}\"}}")
                    (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
                    (func (export "describe") (param i32 i32) (result i32) i32.const 0)
                    {core})
                (core instance $guest (instantiate $code))
                (func $describe (param "settings" string) (result (result string (error string)))
                    (canon lift (core func $guest "describe")
                        (memory (core memory $guest "memory")) (realloc (core func $guest "realloc"))))
                (instance $hook (export "describe" (func $describe)))
                (export "reeve:plugin/describe@{contract}" (instance $hook))
                {component})"#
        );
        wat::parse_str(text).unwrap()
    }

    pub(crate) fn within(self, config: Value) -> Plugin {
        Plugin::new(SANDBOX.load(&self.wasm()).unwrap(), &json!({}), limits(config))
    }
}

/// Loads the bytes, and asks them for their version.
pub(crate) fn version(sandbox: &Sandbox, wasm: &[u8]) -> String {
    version_of(sandbox.load(wasm).unwrap())
}

pub(crate) fn version_of(module: Module) -> String {
    Plugin::new(module, &json!({}), Limits::default()).describe().result.unwrap().version
}
