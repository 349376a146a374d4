//! The macros of cel-go's bindings and math extensions, which Kubernetes lacks.

use std::mem;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, Expr},
};

use super::{
    Declarations,
    ast::{bind, call, children, list, qualified_name},
    error::Problem,
};

pub(super) type Expand = fn(&mut IdedExpr) -> Result<(), Problem>;

impl Declarations {
    /// Adds `cel.bind`, `math.greatest` and `math.least`. The last two call `math.@max` and `math.@min`.
    pub(crate) fn extension_macros(&mut self) {
        self.extension_macros = Some(expand);
    }
}

fn expand(expression: &mut IdedExpr) -> Result<(), Problem> {
    children(expression).into_iter().try_for_each(expand)?;
    let Expr::Call(CallExpr { func_name, target: Some(target), args }) = &mut expression.expr else { return Ok(()) };
    let expanded = match (qualified_name(target).as_deref(), func_name.as_str(), &mut args[..]) {
        (Some("cel"), "bind", [name, value, body]) => match &name.expr {
            Expr::Ident(name) => bind(name, mem::take(value), mem::take(body)),
            _ => return Err(Problem::invalid(name.id, "cel.bind() variable names must be simple identifiers")),
        },
        (Some("math"), "greatest", numbers) => extreme("math.@max", numbers),
        (Some("math"), "least", numbers) => extreme("math.@min", numbers),
        _ => return Ok(()),
    };
    expression.expr = expanded.expr;
    Ok(())
}

/// More than two numbers are passed as one list, in which they may be of different types.
fn extreme(function: &str, numbers: &mut [IdedExpr]) -> IdedExpr {
    let numbers: Vec<_> = numbers.iter_mut().map(mem::take).collect();
    if numbers.len() <= 2 {
        return call(function, numbers);
    }
    call(function, [list(Vec::from_iter(numbers.into_iter().map(|number| call("dyn", [number]))))])
}
