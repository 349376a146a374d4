//! Rego as OPA evaluates it, for plugins.
//!
//! The parser, the values, the virtual machine and most built-in functions are regorus's. Its own compiler differs from
//! OPA's in what is negated, in conflicts and in errors, so this crate has the steps in between:
//!
//! 1. `parse` respells what regorus would misread, and parses it.
//! 2. `lower` resolves names and flattens expressions, by OPA's rules.
//! 3. `emit` orders each body so that variables are bound before they are used, and writes the instructions.
//!
//! ```
//! use reeve_rego::{Module, NoData, Policy, Value, Version};
//!
//! let text = r#"package names
//! long[name] { name := input.names[_]; count(name) > 3 }"#;
//! let policy = Policy::compile(&[Module { name: "names.rego", text }], Version::V0, "long")?;
//! let input = reeve_rego::from_json(r#"{"names": ["ann", "annette"]}"#)?;
//! assert_eq!(policy.evaluate(input, &NoData)?.to_json_str_compact()?, r#"["annette"]"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builtins;
mod bytes;
mod data;
mod emit;
mod error;
mod evaluation;
mod ir;
mod json;
mod lower;
mod number;
mod order;
mod parse;

use std::{cell::RefCell, sync::Arc};

pub use data::{Environment, INVENTORY, Key, NoData, Path, Query, Reference};
pub use error::{CompileError, EvalError, Location, Phase};
pub use json::{Json, from_json, object};
pub use regorus::Value;
use regorus::rvm::RegoVM;

/// The text of one Rego file. Errors call it by its name.
#[derive(Clone, Copy)]
pub struct Module<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

/// Which syntax is tried first. A module that parses only in the other one is read in that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V0,
    V1,
}

/// One rule, compiled with everything that it uses.
pub struct Policy {
    machine: RefCell<RegoVM>,
    references: Vec<Reference>,
    reads_clock: bool,
}

impl Policy {
    /// Compiles `rule` of the first module's package.
    pub fn compile(modules: &[Module], version: Version, rule: &str) -> Result<Self, CompileError> {
        let parsed = modules.iter().map(|module| parse::module(module, version)).collect::<Result<Vec<_>, _>>()?;
        let lowered = lower::program(&parsed, rule)?;
        let (program, references) = emit::program(&lowered)?;
        let mut machine = RegoVM::new();
        machine.load_program(Arc::new(program));
        // The sandbox limits time and memory.
        machine.set_max_instructions(usize::MAX);
        machine.set_max_native_rule_call_depth(ir::MAX_CALL_DEPTH);
        Ok(Self { machine: RefCell::new(machine), references, reads_clock: lowered.reads_clock })
    }

    /// The rule's value, which may be [`Value::Undefined`].
    pub fn evaluate(&self, input: Value, environment: &dyn Environment) -> Result<Value, EvalError> {
        let now = if self.reads_clock { environment.now_nanos() } else { 0 };
        evaluation::run(&mut self.machine.borrow_mut(), input, now, environment)
    }

    /// Each place where the policy reads `data.inventory`.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }
}
