//! Turns parsed modules into an [`ir::Program`]. Only what the queried rule uses is lowered, so an unsupported
//! function in an unused part of a library does no harm.

mod expression;
mod rule;
mod statement;
mod tree;

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    sync::Arc,
};

use regorus::unstable::{self as ast, Span};

use self::tree::{NodeId, Tree};
use crate::{
    builtins,
    error::CompileError,
    ir::{self, Body, Callee, FunctionId, Op, Operand, Step, Var},
};

type Result<T> = std::result::Result<T, CompileError>;

pub(crate) fn program(modules: &[ast::Module], rule: &str) -> Result<ir::Program> {
    let tree = Tree::new(modules)?;
    let span = &modules[0].package.span;
    let node = tree.nodes[tree.namespaces[0].package].children.get(rule).filter(|&&node| tree.nodes[node].arity() == 0);
    let &node = node.ok_or_else(|| CompileError::invalid(span, format_args!("the rule {rule} is missing")))?;
    let mut shared = Shared {
        tree: &tree,
        program: ir::Program::default(),
        lowered: HashMap::new(),
        depths: Vec::new(),
        stack: Vec::new(),
    };
    shared.entry_point(node, span)?;
    Ok(shared.program)
}

/// What all rules share.
struct Shared<'a> {
    tree: &'a Tree<'a>,
    program: ir::Program,
    /// A rule that is used under `with input` has a second form, which takes the input as its last parameter.
    lowered: HashMap<(NodeId, bool), FunctionId>,
    /// How deep the calls of each function go.
    depths: Vec<usize>,
    /// The rules that are being lowered.
    stack: Vec<NodeId>,
}

impl Shared<'_> {
    fn var(&mut self, name: Option<&str>) -> Var {
        self.program.names.push(name.map(str::to_owned));
        self.program.names.len() - 1
    }
}

/// Lowers one branch of one rule.
struct Lowering<'s, 'a> {
    shared: &'s mut Shared<'a>,
    module: usize,
    /// The variables that `:=`, `some` and parameters have declared, with the innermost body last.
    scopes: Vec<BTreeMap<Arc<str>, Var>>,
    undeclared: BTreeMap<Arc<str>, Var>,
    /// What `with` has put in the place of `input`.
    input: Option<Operand>,
    /// The variables that hold a rule's value for a reference into it.
    rule_values: Vec<Var>,
    steps: Vec<Step>,
}

impl<'s, 'a> Lowering<'s, 'a> {
    fn new(shared: &'s mut Shared<'a>, module: usize, input: Option<Var>) -> Self {
        let input = input.map(Operand::Var);
        Self {
            shared,
            module,
            scopes: vec![BTreeMap::new()],
            undeclared: BTreeMap::new(),
            input,
            rule_values: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// Adds a step that must hold.
    fn require(&mut self, span: &Span, op: Op) {
        self.steps.push(Step { span: span.clone(), op, result: None });
    }

    /// Adds a step, and returns its value.
    fn compute(&mut self, span: &Span, op: Op) -> Operand {
        let result = self.shared.var(None);
        self.steps.push(Step { span: span.clone(), op, result: Some(result) });
        Operand::Var(result)
    }

    fn call(&mut self, span: &Span, builtin: builtins::Builtin, arguments: Vec<Operand>) -> Operand {
        self.compute(span, Op::Call(Callee::Builtin(builtin), arguments))
    }

    /// Makes a body of the steps that `lower` adds, in a scope of its own. `lower` returns the body's output.
    fn body(&mut self, lower: impl FnOnce(&mut Self) -> Result<Option<Operand>>) -> Result<Body> {
        let outer = mem::take(&mut self.steps);
        self.scopes.push(BTreeMap::new());
        let output = lower(self)?;
        self.scopes.pop();
        Ok(Body { steps: mem::replace(&mut self.steps, outer), output })
    }

    fn declared(&self, name: &str) -> Option<Var> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name)).copied()
    }

    fn declare(&mut self, span: &Span) -> Var {
        let var = self.shared.var(Some(span.text()));
        if let Some(scope) = self.scopes.last_mut().filter(|_| span.text() != "_") {
            scope.insert(span.text().into(), var);
        }
        var
    }
}

/// The message of a conflict, as OPA words it.
fn conflict(span: &Span, cause: &str) -> Operand {
    Operand::Constant(format!("{}:{}: eval_conflict_error: {cause}", span.source.file(), span.line).into())
}
