//! Building and walking syntax trees. A node that is made here has the ID zero, and no place in the source.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, operators},
};

pub(super) fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub(super) fn call(function: &str, arguments: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.into(), target: None, args: arguments.into() }))
}

pub(super) fn method(target: IdedExpr, function: &str, arguments: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.into(), target: Some(target.into()), args: arguments.into() }))
}

pub(super) fn choice(condition: IdedExpr, then: IdedExpr, otherwise: IdedExpr) -> IdedExpr {
    call(operators::CONDITIONAL, [condition, then, otherwise])
}

pub(super) fn ident(name: &str) -> IdedExpr {
    node(Expr::Ident(name.into()))
}

pub(super) fn boolean(value: bool) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Boolean(value.into())))
}

pub(super) fn integer(value: i64) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Int(value.into())))
}

pub(super) fn text(value: &str) -> IdedExpr {
    node(Expr::Literal(LiteralValue::String(value.to_owned().into())))
}

pub(super) fn list(elements: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    node(Expr::List(ListExpr::new(elements.into())))
}

/// Evaluates `value` once, and gives it a name in `body`. CEL spells that as a loop over nothing.
pub(super) fn bind(name: &str, value: IdedExpr, body: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: list([]),
        iter_var: "#unused".into(),
        iter_var2: None,
        accu_var: name.into(),
        accu_init: value,
        loop_cond: boolean(false),
        loop_step: ident(name),
        result: body,
    })))
}

pub(crate) fn literal_text(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// The name that an expression such as `a.b.c` spells.
pub(super) fn qualified_name(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').to_owned()),
        Expr::Select(select) if !select.test => Some(qualified_name(&select.operand)? + "." + &select.field),
        _ => None,
    }
}

pub(super) fn children(expression: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    let entries = match &mut expression.expr {
        Expr::Call(call) => return call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(it) => {
            return vec![&mut it.iter_range, &mut it.accu_init, &mut it.loop_cond, &mut it.loop_step, &mut it.result];
        }
        Expr::List(list) => return list.elements.iter_mut().collect(),
        Expr::Select(select) => return vec![&mut *select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => return Vec::new(),
        Expr::Map(map) => &mut map.entries,
        Expr::Struct(object) => &mut object.entries,
    };
    let parts = entries.iter_mut().flat_map(|entry| match &mut entry.expr {
        EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
        EntryExpr::StructField(field) => vec![&mut field.value],
    });
    parts.collect()
}
