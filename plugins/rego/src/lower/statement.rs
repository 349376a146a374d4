//! Lowers the statements of a body.

use std::collections::BTreeSet;

use regorus::unstable::{AssignOp, BoolOp, Expr, Literal, LiteralStmt, Query, Span, WithModifier};

use super::{Lowering, Result, tree};
use crate::{
    builtins::internal,
    error::CompileError,
    ir::{Body, Callee, Op, Operand, Root, Step},
};

impl<'a> Lowering<'_, 'a> {
    pub(super) fn query(&mut self, query: &'a Query) -> Result<()> {
        query.stmts.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &'a LiteralStmt) -> Result<()> {
        let outer_input = self.input.clone();
        if let Some(with) = statement.with_mods.iter().find(|with| &*tree::names(&with.refr)[0] != "input") {
            return Err(CompileError::unsupported(&with.span, "`with` on anything but input"));
        }
        // Each replacement is computed from the input as it was before any of them.
        let replacements = statement.with_mods.iter().map(|with| self.operand(&with.r#as));
        for (with, replacement) in statement.with_mods.iter().zip(replacements.collect::<Result<Vec<_>>>()?) {
            self.replace_input(with, replacement)?;
        }
        match &statement.literal {
            Literal::SomeVars { vars, .. } => vars.iter().for_each(|name| _ = self.declare(name)),
            Literal::SomeIn { span, key, value, collection } => {
                self.some_in(span, key.as_deref(), value, collection)?
            }
            Literal::Expr { expr, .. } => self.condition(expr)?,
            Literal::NotExpr { span, expr } => self.negation(span, expr)?,
            Literal::Every { span, key, value, domain, query } => {
                let domain = self.operand(domain)?;
                self.scopes.push(Default::default());
                let key = if let Some(key) = key { self.declare(key) } else { self.shared.var(None) };
                let value = self.declare(value);
                let body = self.body(|this| this.query(query).map(|()| None))?;
                self.scopes.pop();
                self.require(span, Op::Every { key, value, domain, body });
            }
        }
        self.input = outer_input;
        Ok(())
    }

    fn replace_input(&mut self, with: &'a WithModifier, replacement: Operand) -> Result<()> {
        let path = tree::names(&with.refr);
        let keys: Vec<_> = path[1..].iter().map(|key| regorus::Value::String(key.clone())).collect();
        let input = self.input_at(Vec::new());
        let input = self.compute(&with.span, input);
        let arguments = vec![input, Operand::Constant(keys.into()), replacement];
        self.input = Some(self.call(&with.span, internal::REPLACE, arguments));
        Ok(())
    }

    fn some_in(&mut self, span: &Span, key: Option<&'a Expr>, value: &'a Expr, collection: &'a Expr) -> Result<()> {
        let mut each = self.op(collection)?;
        key.into_iter().chain([value]).try_for_each(|pattern| self.declare_pattern(pattern, &mut |_| Ok(())))?;
        let key = if let Some(key) = key { self.operand(key)? } else { Operand::Var(self.shared.var(Some("_"))) };
        // One step for the whole path lets a read of the inventory ask for less.
        match &mut each {
            Op::Index(_, keys) => keys.push(key),
            _ => each = Op::Index(Root::Operand(self.value_of(span, each)), vec![key]),
        }
        let item = self.compute(span, each);
        let value = self.operand(value)?;
        self.require(span, Op::Unify(value, item));
        Ok(())
    }

    /// Adds the steps by which an expression is true.
    fn condition(&mut self, expression: &'a Expr) -> Result<()> {
        match expression {
            Expr::AssignExpr { op: AssignOp::Eq, lhs, rhs, span, .. } => self.unify(span, lhs, rhs),
            Expr::AssignExpr { op: AssignOp::ColEq, lhs, rhs, span, .. } => {
                if !matches!(**lhs, Expr::Var { .. } | Expr::Array { .. } | Expr::Object { .. }) {
                    return Err(CompileError::invalid(span, format_args!("cannot assign to {}", lhs.span().text())));
                }
                let value = self.operand(rhs)?;
                let assigned: BTreeSet<_> = self.scopes.last().into_iter().flat_map(|it| it.keys().cloned()).collect();
                self.declare_pattern(lhs, &mut |name| match assigned.contains(name.text()) {
                    true => Err(CompileError::invalid(name, format_args!("var {} assigned above", name.text()))),
                    false => Ok(()),
                })?;
                let pattern = self.operand(lhs)?;
                self.require(span, Op::Unify(pattern, value));
                Ok(())
            }
            Expr::Call { span, fcn, params, .. } => {
                let (call, output) = self.function_call(span, fcn, params, true)?;
                let op = match output {
                    Some(output) => Op::Unify(output, self.compute(span, call)),
                    None => call,
                };
                self.require(span, op);
                Ok(())
            }
            _ => {
                let op = self.op(expression)?;
                self.require(expression.span(), op);
                Ok(())
            }
        }
    }

    fn unify(&mut self, span: &Span, left: &'a Expr, right: &'a Expr) -> Result<()> {
        // Both sides may have variables to bind, as in `[x, 1] = [2, y]`.
        match (left, right) {
            (Expr::Array { items: left, .. }, Expr::Array { items: right, .. }) if left.len() == right.len() => {
                return left.iter().zip(right).try_for_each(|(left, right)| self.unify(span, left, right));
            }
            (Expr::Object { fields: left, .. }, Expr::Object { fields: right, .. }) if left.len() == right.len() => {
                let partner = |key: &Expr| right.iter().find(|field| field.1.span().text() == key.span().text());
                let pairs = left.iter().map(|(_, key, value)| Some((value, &partner(key)?.2)));
                if let Some(pairs) = pairs.collect::<Option<Vec<_>>>() {
                    return pairs.into_iter().try_for_each(|(left, right)| self.unify(span, left, right));
                }
            }
            _ => {}
        }
        let op = Op::Unify(self.operand(left)?, self.operand(right)?);
        self.require(span, op);
        Ok(())
    }

    /// OPA computes the arguments of a negated call first, so `not f(input.absent)` is undefined and not true. What it
    /// does negate is the outermost operation, with the references that are the two sides of `==` or `=`.
    fn negation(&mut self, span: &Span, expression: &'a Expr) -> Result<()> {
        let mut steps = Vec::new();
        let sides = match expression {
            Expr::AssignExpr { op: AssignOp::ColEq, .. } => {
                return Err(CompileError::invalid(span, "cannot assign vars inside negated expression"));
            }
            Expr::AssignExpr { lhs, rhs, .. } | Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } => Some((lhs, rhs)),
            Expr::Call { fcn, params, .. } if params.len() == 2 && self.is_builtin(fcn, "equal") => {
                Some((&params[0], &params[1]))
            }
            _ => None,
        };
        match sides {
            Some((lhs, rhs)) => {
                let mut sides = Vec::new();
                for side in [&**lhs, &**rhs] {
                    let before = self.steps.len();
                    sides.push(self.operand(side)?);
                    let is_reference = matches!(side, Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. });
                    if is_reference && self.steps.len() > before {
                        self.take_reference(before, &mut steps);
                    }
                }
                let op = Op::Call(Callee::Compare(BoolOp::Eq), sides);
                steps.push(Step { span: span.clone(), op, result: None });
            }
            None => {
                let before = self.steps.len();
                self.condition(expression)?;
                match expression {
                    Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => {
                        self.take_reference(before, &mut steps);
                    }
                    // A call with an output argument is the call, and then the comparison with that argument.
                    _ if matches!(self.steps.last(), Some(Step { op: Op::Unify(..), .. })) => {
                        steps.extend(self.steps.drain(self.steps.len() - 2..));
                    }
                    _ => steps.extend(self.steps.pop()),
                }
            }
        }
        self.require(span, Op::Not(Body { steps, output: None }));
        Ok(())
    }

    /// Moves the steps of the reference that was just lowered: the last one, and the rule that it starts from, if any.
    /// Those of its keys stay.
    fn take_reference(&mut self, first: usize, into: &mut Vec<Step>) {
        let Some(last) = self.steps.pop() else { return };
        if let Op::Index(Root::Operand(Operand::Var(root)), _) = last.op
            && self.steps.len() > first
            && self.rule_values.contains(&root)
        {
            into.extend(self.steps.pop_if(|step| step.result == Some(root)));
        }
        into.push(last);
    }

    /// Declares the variables of a pattern that the current scope doesn't have yet. `check` sees each one first.
    pub(super) fn declare_pattern(&mut self, pattern: &Expr, check: &mut dyn FnMut(&Span) -> Result<()>) -> Result<()> {
        match pattern {
            Expr::Var { span, .. } => {
                check(span)?;
                if !self.scopes.last().is_some_and(|scope| scope.contains_key(span.text())) {
                    self.declare(span);
                }
                Ok(())
            }
            Expr::Array { items, .. } => items.iter().try_for_each(|item| self.declare_pattern(item, check)),
            Expr::Object { fields, .. } => fields.iter().try_for_each(|field| self.declare_pattern(&field.2, check)),
            _ => Ok(()),
        }
    }
}
