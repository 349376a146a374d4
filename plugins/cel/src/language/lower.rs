//! Rewrites a checked expression so that the `cel` crate evaluates it as the API server would.

use std::{collections::BTreeSet, mem, sync::Arc};

use cel::{
    Context, IdedExpr,
    common::ast::{EntryExpr, Expr, IdedEntryExpr, LiteralValue, MapEntryExpr, MapExpr, SelectExpr, operators::*},
};

use super::{
    Declarations, Error, Kept,
    ast::{bind, boolean, call, children, choice, ident, list, literal_text, node, text},
    error::Problem,
    macros::MAP_INSERT,
    operators as own,
    types::{OPTIONAL, Types},
};

/// The operators that the `cel` crate evaluates as the API server does.
const UNCHANGED: [&str; 14] = [
    ADD,
    CONDITIONAL,
    DIVIDE,
    EQUALS,
    IN,
    LOGICAL_AND,
    LOGICAL_OR,
    MAP_INSERT,
    MODULO,
    MULTIPLY,
    NOT_EQUALS,
    NOT_STRICTLY_FALSE,
    SUBSTRACT,
    own::TYPE_NAMED,
];
const DURATION: &str = "google.protobuf.Duration";

pub(super) struct Lowering<'a> {
    pub(super) declarations: &'a Declarations,
    pub(super) types: &'a Types,
    pub(super) runtime: &'a Arc<cel::Env>,
    pub(super) kept: Vec<Kept>,
    /// Whether a dynamic value may be of one of Kubernetes' own types, such as a quantity.
    pub(super) has_opaque_values: bool,
    /// The nodes that are steps of a path which goes on after them.
    pub(super) inner_steps: BTreeSet<u64>,
}

impl Lowering<'_> {
    pub(super) fn lower(&mut self, expression: &mut IdedExpr) -> Result<(), Problem> {
        match &expression.expr {
            Expr::Select(selected) => self.note_inner_step(&selected.operand),
            Expr::Call(called) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&called.func_name.as_str()) => {
                self.note_inner_step(&called.args[0]);
            }
            _ => {}
        }
        children(expression).into_iter().try_for_each(|child| self.lower(child))?;
        let id = expression.id;
        expression.expr = match mem::take(&mut expression.expr) {
            Expr::Call(called) => self.call(id, &called.func_name, called.args)?.expr,
            Expr::Select(selected) => select(selected, self.inner_steps.contains(&id)).expr,
            Expr::Struct(object) => {
                let fields = MapExpr { entries: object.entries.into_iter().map(as_map_entry).collect() };
                call(own::OBJECT, [text(&object.type_name), node(Expr::Map(fields))]).expr
            }
            Expr::Comprehension(mut comprehension) => {
                let range = &mut comprehension.iter_range;
                if !matches!(range.expr, Expr::List(_)) {
                    *range = call(own::RANGE, [mem::take(range)]);
                }
                Expr::Comprehension(comprehension)
            }
            other => other,
        };
        // The API server converts constants when it compiles, and so refuses one such as `duration('1d')`.
        if matches!(expression.expr, Expr::Call(_))
            && is_converted_literal(expression)
            && let Err(error) = cel::Value::resolve_val(expression, &Context::with_env(self.runtime.clone()))
        {
            return Err(Problem::invalid(id, Error::from(error).to_string()));
        }
        Ok(())
    }

    fn note_inner_step(&mut self, operand: &IdedExpr) {
        match &operand.expr {
            // The API server continues the path in each branch.
            Expr::Call(called) if called.func_name == CONDITIONAL => {
                called.args[1..].iter().for_each(|branch| self.note_inner_step(branch));
            }
            _ => _ = self.inner_steps.insert(operand.id),
        }
    }

    fn call(&mut self, id: u64, name: &str, mut arguments: Vec<IdedExpr>) -> Result<IdedExpr, Problem> {
        if let Some(check) = self.declarations.literal_checks.get(name) {
            self.kept.extend(check(&arguments, self.types).map_err(|message| Problem::invalid(id, message))?);
        }
        Ok(match name {
            "dyn" => arguments.remove(0),
            // The crate's own `!` allocates an error each time, in case it needs one.
            LOGICAL_NOT => choice(arguments.remove(0), boolean(false), boolean(true)),
            INDEX | OPT_INDEX
                if matches!(arguments[1].expr, Expr::List(_) | Expr::Map(_)) && is_constant(&arguments[1]) =>
            {
                return Err(Problem::invalid(id, "invalid qualifier type: a list or a map is no key"));
            }
            // The key is not evaluated if there is nothing to look into.
            INDEX | OPT_INDEX
                if self.types.name_of(arguments[0].id) == Some(OPTIONAL) && !is_constant(&arguments[1]) =>
            {
                let held = || ident("@optional");
                let found = call(own::OPTIONAL_INDEX, [held(), arguments.remove(1)]);
                bind("@optional", arguments.remove(0), choice(call(own::IS_NONE, [held()]), held(), found))
            }
            INDEX => {
                arguments.extend(self.inner_steps.contains(&id).then(|| boolean(true)));
                call(own::INDEX, arguments)
            }
            OPT_INDEX | OPT_SELECT => call(own::OPTIONAL_INDEX, arguments),
            "orValue" if is_constant(&arguments[1]) => call(own::OR_VALUE, arguments),
            "or" | "orValue" => {
                let held = || ident("@optional");
                let present = if name == "or" { held() } else { call(own::OR_VALUE, [held(), boolean(false)]) };
                let fallback = arguments.remove(1);
                bind("@optional", arguments.remove(0), choice(call(own::IS_NONE, [held()]), fallback, present))
            }
            // The API server folds this, and so never fails on its left side.
            IN if matches!(&arguments[1].expr, Expr::List(list) if list.elements.is_empty()) => boolean(false),
            ADD | SUBSTRACT if matches!(self.types.name_of(id), Some("" | DURATION)) => {
                call(own::IN_RANGE, [call(name, arguments)])
            }
            EQUALS
                if self.has_opaque_values
                    && self
                        .types
                        .name_of(arguments[0].id)
                        .is_some_and(|it| it.is_empty() || own::is_of_kubernetes(it)) =>
            {
                call(own::STRICTLY_EQUALS, arguments)
            }
            // Only the static type tells which zero an empty list sums to.
            "sum" if matches!(self.types.name_of(id), Some("double" | "uint" | DURATION)) => {
                let zero = match self.types.name_of(id) {
                    Some("double") => node(Expr::Literal(LiteralValue::Double(0.0.into()))),
                    Some("uint") => node(Expr::Literal(LiteralValue::UInt(0.into()))),
                    _ => call("@duration", [text("0s")]),
                };
                call(own::IN_RANGE, [call("@sum", [call(ADD, [list([zero]), arguments.remove(0)])])])
            }
            _ if UNCHANGED.contains(&name) => call(name, arguments),
            _ => call(&format!("@{name}"), arguments),
        })
    }
}

fn select(SelectExpr { mut operand, mut field, test }: SelectExpr, is_inner: bool) -> IdedExpr {
    if test {
        return call(own::HAS, [*operand, text(&field)]);
    }
    if let Expr::Call(inner) = &mut operand.expr
        && let (own::SELECT, [root, path, _]) = (inner.func_name.as_str(), &mut inner.args[..])
    {
        field = format!("{}.{field}", literal_text(path).unwrap_or_default());
        *operand = mem::take(root);
    }
    call(own::SELECT, Vec::from_iter([*operand, text(&field)].into_iter().chain(is_inner.then(|| boolean(true)))))
}

fn as_map_entry(IdedEntryExpr { id, expr }: IdedEntryExpr) -> IdedEntryExpr {
    let entry = match expr {
        EntryExpr::StructField(it) => MapEntryExpr { key: text(&it.field), value: it.value, optional: it.optional },
        EntryExpr::MapEntry(entry) => entry,
    };
    IdedEntryExpr { id, expr: EntryExpr::MapEntry(entry) }
}

/// Whether evaluating it is cheap and can't fail.
fn is_constant(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Literal(_) => true,
        Expr::List(list) => list.elements.iter().all(is_constant),
        Expr::Map(map) => map.entries.is_empty(),
        _ => false,
    }
}

fn is_converted_literal(expression: &IdedExpr) -> bool {
    const CONVERSIONS: [&str; 8] =
        ["@bool", "@bytes", "@double", "@duration", "@int", "@string", "@timestamp", "@uint"];
    match &expression.expr {
        Expr::Call(call) => CONVERSIONS.contains(&call.func_name.as_str()) && is_converted_literal(&call.args[0]),
        other => matches!(other, Expr::Literal(_)),
    }
}
