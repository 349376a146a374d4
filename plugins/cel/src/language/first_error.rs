//! Where both sides of `&&` or `||` fail, or several elements of `all` or `exists` do, the API server reports the
//! first error and the `cel` crate the last. So once an expression has failed, this looks for the first.

use cel::{
    Context, ExecutionError, IdedExpr, Value,
    common::{
        ast::{ComprehensionExpr, EntryExpr, Expr, operators},
        types::{CelBool, CelInt, Kind},
    },
};

/// None if the expression does not fail.
pub(super) fn find(expression: &IdedExpr, context: &Context) -> Option<ExecutionError> {
    let error = Value::resolve_val(expression, context).err()?;
    Some(within(expression, context).unwrap_or(error))
}

/// The first error among the parts of an expression that has failed.
pub(super) fn within(expression: &IdedExpr, context: &Context) -> Option<ExecutionError> {
    match &expression.expr {
        Expr::Call(call) if call.func_name == operators::CONDITIONAL => {
            let Ok(condition) = Value::resolve_val(&call.args[0], context) else { return find(&call.args[0], context) };
            find(&call.args[if *condition.downcast_ref::<CelBool>()?.inner() { 1 } else { 2 }], context)
        }
        Expr::Call(call) => call.args.iter().find_map(|argument| find(argument, context)),
        Expr::List(list) => list.elements.iter().find_map(|element| find(element, context)),
        Expr::Map(map) => map.entries.iter().find_map(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => find(&entry.key, context).or_else(|| find(&entry.value, context)),
            EntryExpr::StructField(_) => None,
        }),
        Expr::Comprehension(it) => {
            find(&it.iter_range, context).or_else(|| find(&it.accu_init, context)).or_else(|| in_loop(it, context))
        }
        _ => None,
    }
}

fn in_loop(comprehension: &ComprehensionExpr, context: &Context) -> Option<ExecutionError> {
    let range = Value::resolve_val(&comprehension.iter_range, context).ok()?;
    let start = Value::resolve_val(&comprehension.accu_init, context).ok()?;
    let mut scope = context.new_inner_scope();
    scope.add_variable_as_val(&comprehension.accu_var, start.into_owned());
    let mut elements = range.as_iterable()?.iter();
    let mut index = 0;
    while let Some(element) = elements.next() {
        scope.add_variable_as_val(&comprehension.iter_var, element.clone_as_boxed());
        match &comprehension.iter_var2 {
            Some(second) if range.get_type().kind() == Kind::Map => {
                scope.add_variable_as_val(second, range.as_indexer()?.get(element).ok()?.into_owned());
            }
            Some(second) => {
                scope.add_variable_as_val(&comprehension.iter_var, Box::new(CelInt::from(index)));
                scope.add_variable_as_val(second, element.clone_as_boxed());
            }
            None => {}
        }
        if let Some(error) = find(&comprehension.loop_step, &scope) {
            return Some(error);
        }
        index += 1;
    }
    find(&comprehension.result, &scope)
}
