//! Lowers expressions, and resolves the names in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use regorus::{
    Value,
    unstable::{ArithOp, BinOp, Expr, Query, Ref, Span},
};

use super::{
    Lowering, Result,
    tree::{self, NodeId, Part, ROOT},
};
use crate::{
    builtins::{self, internal},
    data::INVENTORY,
    error::CompileError,
    ir::{Body, Callee, Collection, Op, Operand, Root},
    json,
    number::{self, Decimal, MAX_DIGITS},
};

/// What a name that is not a variable refers to, with the keys that lead on from there.
enum Global<'a> {
    Input(Vec<Part<'a>>),
    Data(NodeId, Vec<Part<'a>>),
}

/// The operation whose value is the operand.
fn plain(operand: Operand) -> Op {
    Op::Index(Root::Operand(operand), Vec::new())
}

fn constant(value: impl Into<Value>) -> Op {
    plain(Operand::Constant(value.into()))
}

fn constants<'o>(operands: impl IntoIterator<Item = &'o Operand>) -> Option<Vec<Value>> {
    let value = |operand: &Operand| if let Operand::Constant(value) = operand { Some(value.clone()) } else { None };
    operands.into_iter().map(value).collect()
}

impl<'a> Lowering<'_, 'a> {
    /// Adds the steps that compute an expression.
    pub(super) fn operand(&mut self, expression: &'a Expr) -> Result<Operand> {
        let op = self.op(expression)?;
        Ok(self.value_of(expression.span(), op))
    }

    pub(super) fn value_of(&mut self, span: &Span, op: Op) -> Operand {
        match op {
            Op::Index(Root::Operand(operand), keys) if keys.is_empty() => operand,
            op => self.compute(span, op),
        }
    }

    pub(super) fn part(&mut self, part: &Part<'a>) -> Result<Operand> {
        match part {
            Part::Name(name) => Ok(Operand::Constant(Value::String(name.clone()))),
            Part::Computed(expression) => self.operand(expression),
        }
    }

    fn parts(&mut self, parts: &[Part<'a>]) -> Result<Vec<Operand>> {
        parts.iter().map(|part| self.part(part)).collect()
    }

    /// OPA computes calls before references. If both have loops, that decides the order of the solutions.
    fn operands(&mut self, expressions: impl IntoIterator<Item = &'a Ref<Expr>>) -> Result<Vec<Operand>> {
        let mut expressions: Vec<_> = expressions.into_iter().enumerate().collect();
        expressions.sort_by_key(|(_, it)| {
            !matches!(***it, Expr::Call { .. } | Expr::ArithExpr { .. } | Expr::BinExpr { .. } | Expr::BoolExpr { .. })
        });
        let lowered = expressions.into_iter().map(|(position, it)| Ok((position, self.operand(it)?)));
        Ok(lowered.collect::<Result<BTreeMap<_, _>>>()?.into_values().collect())
    }

    /// Adds the steps for the parts of an expression, and returns its outermost operation.
    pub(super) fn op(&mut self, expression: &'a Expr) -> Result<Op> {
        Ok(match expression {
            Expr::String { value, .. }
            | Expr::RawString { value, .. }
            | Expr::Bool { value, .. }
            | Expr::Null { value, .. } => constant(value.clone()),
            Expr::Number { span, .. } => {
                let too_long =
                    || CompileError::unsupported(span, format_args!("a number with more than {MAX_DIGITS} digits"));
                let is_in_range = Decimal::parse(span.text()).is_some_and(|decimal| decimal.is_in_range());
                constant(is_in_range.then(|| number::parse(span.text())).flatten().ok_or_else(too_long)?)
            }
            Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => self.reference(expression)?,
            Expr::Array { items, .. } => {
                let items = self.operands(items)?;
                constants(&items).map_or(Op::Array(items), constant)
            }
            Expr::Set { items, .. } => {
                let items = self.operands(items)?;
                constants(&items).map_or(Op::Set(items), |items| constant(BTreeSet::from_iter(items)))
            }
            Expr::Object { fields, .. } => {
                // OPA keeps a literal's fields in the order of their keys, and loops over them in that order.
                let mut fields = Vec::from_iter(fields);
                if fields.iter().all(|field| matches!(*field.1, Expr::String { .. })) {
                    fields.sort_by_key(|field| field.1.span().text());
                }
                let keys = self.operands(fields.iter().map(|field| &field.1))?;
                let values = self.operands(fields.iter().map(|field| &field.2))?;
                match constants(&keys).zip(constants(&values)) {
                    Some((keys, values)) => constant(json::object(keys.into_iter().zip(values))),
                    None => Op::Object(keys.into_iter().zip(values).collect()),
                }
            }
            Expr::ArrayCompr { term, query, .. } => Op::Collect(Collection::Array, vec![self.closure(query, term)?]),
            Expr::SetCompr { term, query, .. } => Op::Collect(Collection::Set, vec![self.closure(query, term)?]),
            Expr::ObjectCompr { span, key, value, query, .. } => {
                let body = self.body(|this| {
                    this.query(query)?;
                    let (key, value) = (this.operand(key)?, this.operand(value)?);
                    Ok(Some(this.entry(span, vec![key], value, false)))
                })?;
                plain(self.assemble(span, vec![body]))
            }
            Expr::Call { span, fcn, params, .. } => self.function_call(span, fcn, params, false)?.0,
            Expr::BoolExpr { op, lhs, rhs, .. } => Op::Call(Callee::Compare(op.clone()), self.operands([lhs, rhs])?),
            Expr::BinExpr { span, op, lhs, rhs, .. } => {
                let name = if matches!(op, BinOp::Union) { "or" } else { "and" };
                Op::Call(Callee::Builtin(builtins::find(name, span)?), self.operands([lhs, rhs])?)
            }
            Expr::ArithExpr { span, op, lhs, rhs, .. } => {
                let name = match op {
                    ArithOp::Add => "plus",
                    ArithOp::Sub => "minus",
                    ArithOp::Mul => "mul",
                    ArithOp::Div => "div",
                    ArithOp::Mod => "rem",
                };
                Op::Call(Callee::Builtin(builtins::find(name, span)?), self.operands([lhs, rhs])?)
            }
            Expr::Membership { key: None, value, collection, .. } => {
                Op::Call(Callee::Member, self.operands([value, collection])?)
            }
            Expr::Membership { key: Some(key), value, collection, .. } => {
                Op::Call(Callee::Builtin(internal::HAS_ENTRY), self.operands([key, value, collection])?)
            }
            other => return Err(CompileError::unsupported(other.span(), format_args!("`{}`", other.span().text()))),
        })
    }

    fn closure(&mut self, query: &'a Query, output: &'a Expr) -> Result<Body> {
        self.body(|this| {
            this.query(query)?;
            this.operand(output).map(Some)
        })
    }

    pub(super) fn input_at(&self, keys: Vec<Operand>) -> Op {
        Op::Index(self.input.clone().map_or(Root::Input, Root::Operand), keys)
    }

    fn global(&self, name: &str, keys: &[Part<'a>]) -> Option<Global<'a>> {
        let tree = self.shared.tree;
        let namespace = &tree.namespaces[self.module];
        let joined = |start: &[Arc<str>]| start.iter().cloned().map(Part::Name).chain(keys.iter().cloned()).collect();
        let named = [Arc::from(name)];
        let import = namespace.imports.get(name);
        if import.is_none() && tree.nodes[namespace.package].globals.contains(name) {
            return Some(Global::Data(namespace.package, joined(&named)));
        }
        let (root, rest) = import.map_or(&named[..], Vec::as_slice).split_first()?;
        match &**root {
            "input" => Some(Global::Input(joined(rest))),
            "data" => Some(Global::Data(ROOT, joined(rest))),
            _ => None,
        }
    }

    /// Whether a call is of this built-in function, and not of a rule that has its name.
    pub(super) fn is_builtin(&self, function: &Expr, name: &str) -> bool {
        function.span().text() == name && self.global(name, &[]).is_none()
    }

    fn reference(&mut self, reference: &'a Expr) -> Result<Op> {
        let (root, keys) = tree::split(reference);
        let root = match root {
            Expr::Var { span, .. } => match (self.declared(span.text()), self.global(span.text(), &keys)) {
                (Some(var), _) => Operand::Var(var),
                (None, Some(Global::Input(keys))) => {
                    let keys = self.parts(&keys)?;
                    return Ok(self.input_at(keys));
                }
                (None, Some(Global::Data(node, keys))) => return self.data(node, &keys, reference.span()),
                (None, None) if span.text() == "_" => Operand::Var(self.shared.var(Some("_"))),
                (None, None) => {
                    let var = self.undeclared.entry(span.text().into());
                    Operand::Var(*var.or_insert_with(|| self.shared.var(Some(span.text()))))
                }
            },
            root => self.operand(root)?,
        };
        Ok(Op::Index(Root::Operand(root), self.parts(&keys)?))
    }

    fn data(&mut self, from: NodeId, keys: &[Part<'a>], span: &Span) -> Result<Op> {
        let tree = self.shared.tree;
        match keys.first() {
            _ if from != ROOT => {}
            Some(Part::Name(name)) if &**name == INVENTORY => {
                return Ok(Op::Index(Root::Inventory, self.parts(&keys[1..])?));
            }
            Some(Part::Name(name)) if tree.nodes[ROOT].children.contains_key(name) => {}
            _ => {
                let cause = format_args!("{} is neither in a library nor in data.{INVENTORY}", span.text());
                return Err(CompileError::invalid(span, cause));
            }
        }
        let Some((node, used)) = tree.descend(from, keys) else {
            // Null has no keys, so this is undefined.
            let keys = [Operand::Constant(Value::Null)].into_iter().chain(self.parts(keys)?).collect();
            return Ok(Op::Index(Root::Operand(Operand::Constant(Value::Null)), keys));
        };
        if tree.nodes[node].arity() > 0 {
            return Err(CompileError::invalid(span, format_args!("function {} is used without a call", span.text())));
        }
        let keys = self.parts(&keys[used..])?;
        let call = match self.rule_call(node, Vec::new(), span)? {
            Op::Index(members, _) => return Ok(Op::Index(members, keys)),
            call if keys.is_empty() => return Ok(call),
            call => call,
        };
        let value = self.compute(span, call);
        self.rule_values.extend(value.var());
        Ok(Op::Index(Root::Operand(value), keys))
    }

    /// In a statement, one more argument than the function takes is its output, which is returned too.
    pub(super) fn function_call(
        &mut self,
        span: &Span,
        function: &'a Expr,
        arguments: &'a [Ref<Expr>],
        is_statement: bool,
    ) -> Result<(Op, Option<Operand>)> {
        let tree = self.shared.tree;
        let (root, keys) = tree::split(function);
        let node = match self.global(root.span().text(), &keys) {
            Some(Global::Data(from, keys)) => tree.descend(from, &keys).filter(|&(_, used)| used == keys.len()),
            _ => None,
        };
        let name = tree::names(function).join(".");
        let node = node.map(|(node, _)| node).filter(|&node| tree.nodes[node].is_rule());
        // Gatekeeper has OPA remove these calls.
        if node.is_none() && name == "print" {
            return Ok((constant(true), None));
        }
        let arity = match node {
            Some(node) => tree.nodes[node].arity(),
            None => builtins::find(&name, span)?.1.into(),
        };
        let mut arguments = self.operands(arguments)?;
        let output = if is_statement && arguments.len() == arity + 1 { arguments.pop() } else { None };
        if arguments.len() != arity {
            let cause = format_args!("function {name} has arity {arity}, got {} arguments", arguments.len());
            return Err(CompileError::invalid(span, cause));
        }
        if let Some(node) = node {
            return Ok((self.rule_call(node, arguments, function.span())?, output));
        }
        self.shared.program.reads_clock |= name == "time.now_ns";
        let mut call = Op::Call(Callee::Builtin(builtins::find(&name, span)?), arguments);
        // It has one solution for each pair of a path and a value.
        if name == "walk" {
            let pairs = self.compute(span, call);
            call = Op::Index(Root::Operand(pairs), vec![Operand::Var(self.shared.var(None))]);
        }
        Ok((call, output))
    }
}
