//! The macros that Kubernetes has beyond the standard ones. The `cel` crate's fast parser takes no others, and
//! leaves these as calls.

use std::mem;

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, Expr, MapExpr, operators::*},
};

use super::{
    ast::{bind, boolean, call, children, choice, ident, integer, list, method, node},
    error::Problem,
};

/// As in the API server. It also bounds the stack of the later passes.
pub(super) const MAX_DEPTH: u16 = 250;
pub(super) const MAP_INSERT: &str = "cel.@mapInsert";
/// No expression can spell a name that starts with `@`.
const RESULT: &str = "@result";
const TARGET: &str = "@target";

pub(super) fn expand(expression: &mut IdedExpr, depth: u16) -> Result<(), Problem> {
    if depth > MAX_DEPTH {
        return Err(Problem::invalid(expression.id, format!("it is nested more than {MAX_DEPTH} deep")));
    }
    children(expression).into_iter().try_for_each(|child| expand(child, depth + 1))?;
    let Expr::Call(CallExpr { func_name, target: Some(target), args }) = &mut expression.expr else { return Ok(()) };
    let count = match (func_name.as_str(), args.len()) {
        ("optMap" | "optFlatMap" | "sortBy", 2) => 1,
        ("all" | "exists" | "existsOne" | "exists_one", 3) => 2,
        ("transformList" | "transformMap" | "transformMapEntry", 3 | 4) => 2,
        _ => return Ok(()),
    };
    let names = args.drain(..count).map(variable_name).collect::<Result<Vec<_>, _>>()?;
    if count == 2 && names[0] == names[1] {
        return Err(Problem::invalid(expression.id, format!("duplicate variable name: {}", names[0])));
    }
    let body = args.pop().unwrap_or_default();
    let filter = args.pop();
    let target = mem::take(&mut **target);
    expression.expr = match func_name.as_str() {
        "optMap" => map_optional(target, &names[0], call("optional.of", [body])),
        "optFlatMap" => map_optional(target, &names[0], body),
        "sortBy" => {
            let keys = comprehension("transformList", ident(TARGET), &names, None, body);
            bind(TARGET, target, method(ident(TARGET), "@sortByAssociatedKeys", [keys]))
        }
        name => comprehension(name, target, &names, filter, body),
    }
    .expr;
    Ok(())
}

fn variable_name(argument: IdedExpr) -> Result<String, Problem> {
    match argument.expr {
        Expr::Ident(name) => Ok(name),
        _ => Err(Problem::invalid(argument.id, "argument must be a simple name")),
    }
}

fn map_optional(target: IdedExpr, name: &str, body: IdedExpr) -> IdedExpr {
    let mapped = bind(name, method(ident(TARGET), "value", []), body);
    bind(TARGET, target, choice(method(ident(TARGET), "hasValue", []), mapped, call("optional.none", [])))
}

fn comprehension(name: &str, range: IdedExpr, names: &[String], filter: Option<IdedExpr>, body: IdedExpr) -> IdedExpr {
    let so_far = || ident(RESULT);
    let empty_map = || node(Expr::Map(MapExpr::default()));
    let mut loop_cond = boolean(true);
    let mut result = so_far();
    let (accu_init, step) = match name {
        "all" => {
            loop_cond = call(NOT_STRICTLY_FALSE, [so_far()]);
            (boolean(true), call(LOGICAL_AND, [so_far(), body]))
        }
        "exists" => {
            loop_cond = call(NOT_STRICTLY_FALSE, [call(LOGICAL_NOT, [so_far()])]);
            (boolean(false), call(LOGICAL_OR, [so_far(), body]))
        }
        "transformList" => (list([]), call(ADD, [so_far(), list([body])])),
        "transformMap" => (empty_map(), call(MAP_INSERT, [so_far(), ident(&names[0]), body])),
        "transformMapEntry" => (empty_map(), call(MAP_INSERT, [so_far(), body])),
        _ => {
            result = call(EQUALS, [so_far(), integer(1)]);
            (integer(0), choice(body, call(ADD, [so_far(), integer(1)]), so_far()))
        }
    };
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: range,
        iter_var: names[0].clone(),
        iter_var2: names.get(1).cloned(),
        accu_var: RESULT.into(),
        accu_init,
        loop_cond,
        loop_step: match filter {
            Some(filter) => choice(filter, step, so_far()),
            None => step,
        },
        result,
    })))
}
