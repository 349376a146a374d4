//! A policy with its names resolved and its expressions flattened. The steps of a body are relations in no set order.

use regorus::{
    Value,
    unstable::{BoolOp, Span},
};

use crate::builtins::Builtin;

/// The deepest that regorus's machine nests calls.
pub(crate) const MAX_CALL_DEPTH: usize = 17;
/// The most arguments that it passes in one call.
pub(crate) const MAX_ARGUMENTS: usize = 8;

pub(crate) type Var = usize;
pub(crate) type FunctionId = usize;

#[derive(Default)]
pub(crate) struct Program {
    /// Each comes after those that it calls, so the last is the one to evaluate.
    pub functions: Vec<Function>,
    /// The name of each variable. One that holds the value of an expression has none.
    pub names: Vec<Option<String>>,
    pub reads_clock: bool,
}

/// A rule or a function. One with no parameters is computed once for each evaluation.
pub(crate) struct Function {
    pub span: Span,
    pub parameters: Vec<Var>,
    /// The first that has a solution gives the value.
    pub alternatives: Vec<Body>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Operand {
    Var(Var),
    Constant(Value),
}

#[derive(Default)]
pub(crate) struct Body {
    pub steps: Vec<Step>,
    /// What each solution gives to the function or the collection that the body belongs to.
    pub output: Option<Operand>,
}

pub(crate) struct Step {
    pub span: Span,
    pub op: Op,
    /// Where the value goes. With none, the step holds if its value is defined and not false.
    pub result: Option<Var>,
}

pub(crate) enum Op {
    /// Follows the keys. A key that is not yet bound takes each value that the collection has.
    Index(Root, Vec<Operand>),
    Call(Callee, Vec<Operand>),
    /// If its result is bound first, an array or an object is a pattern that binds its parts.
    Array(Vec<Operand>),
    Object(Vec<(Operand, Operand)>),
    Set(Vec<Operand>),
    /// The outputs of all solutions of all the bodies.
    Collect(Collection, Vec<Body>),
    Unify(Operand, Operand),
    Not(Body),
    Every {
        key: Var,
        value: Var,
        domain: Operand,
        body: Body,
    },
}

pub(crate) enum Root {
    Operand(Operand),
    /// The set of what `internal::MEMBERS` gave.
    Members(Operand),
    Input,
    Inventory,
}

pub(crate) enum Callee {
    Function(FunctionId),
    Builtin(Builtin),
    Compare(BoolOp),
    /// Whether the second argument holds the first.
    Member,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Collection {
    Array,
    /// An array whose order doesn't matter.
    Bag,
    Set,
}

impl Operand {
    pub(crate) fn var(&self) -> Option<Var> {
        if let Self::Var(var) = self { Some(*var) } else { None }
    }
}

impl Op {
    /// Its operands, without those of the bodies in it.
    pub(crate) fn operands(&self) -> Vec<&Operand> {
        match self {
            Self::Index(Root::Operand(root) | Root::Members(root), keys) => [root].into_iter().chain(keys).collect(),
            Self::Index(_, items) | Self::Call(_, items) | Self::Array(items) | Self::Set(items) => {
                items.iter().collect()
            }
            Self::Object(fields) => fields.iter().flat_map(|(key, value)| [key, value]).collect(),
            Self::Unify(left, right) => vec![left, right],
            Self::Every { domain, .. } => vec![domain],
            Self::Collect(..) | Self::Not(_) => Vec::new(),
        }
    }

    pub(crate) fn bodies(&self) -> &[Body] {
        match self {
            Self::Collect(_, bodies) => bodies,
            Self::Not(body) | Self::Every { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }
}

impl Body {
    /// The variables that it names outside the bodies in it.
    pub(crate) fn own_vars(&self) -> impl Iterator<Item = Var> {
        let operands = self.steps.iter().flat_map(|step| step.op.operands()).chain(&self.output);
        operands.filter_map(Operand::var).chain(self.steps.iter().filter_map(|step| step.result))
    }

    pub(crate) fn all_vars(&self) -> Vec<Var> {
        let nested = self.steps.iter().flat_map(|step| step.op.bodies()).flat_map(Self::all_vars);
        self.own_vars().chain(nested).collect()
    }
}
