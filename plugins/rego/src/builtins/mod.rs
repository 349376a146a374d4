//! The built-in functions. Those in this folder are the ones that regorus lacks, or in which it differs from OPA.
//!
//! As in Gatekeeper, a function that fails is undefined. So each one here returns none for a wrong argument.

/// Gives a function of this crate the form in which the machine calls one.
macro_rules! builtin {
    (|$($argument:pat_param),*| $body:expr) => {{
        fn call(arguments: &[regorus::Value]) -> Option<regorus::Value> {
            let [$($argument),*] = arguments else { return None };
            $body
        }
        let builtin: $crate::builtins::Builtin = (
            |_, _, arguments, _| Ok(call(arguments).unwrap_or(regorus::Value::Undefined)),
            <[&str]>::len(&[$(stringify!($argument)),*]) as u8,
        );
        builtin
    }};
}

mod collections;
pub(crate) mod comparisons;
mod encoding;
pub(crate) mod internal;
mod marshal;
mod network;
mod numbers;
mod paths;
mod patterns;
mod sprintf;
mod strings;
mod time;

use regorus::{
    Value,
    unstable::{BUILTINS, Expr, Ref, Source, Span},
};

use crate::{error::CompileError, number, order, parse};

/// A function and the number of its arguments.
pub(crate) type Builtin = regorus::unstable::BuiltinFcn;

/// How the names start of the functions that OPA or Gatekeeper has and this crate has not.
const UNSUPPORTED: [&str; 20] = [
    "assign",
    "crypto.",
    "eq",
    "external_data",
    "graphql.",
    "http.send",
    "internal.",
    "io.jwt.",
    "json.match_schema",
    "json.verify_schema",
    "net.lookup_ip_addr",
    "opa.runtime",
    "providers.",
    "rand.",
    "regex.globs_match",
    "rego.",
    "strings.render_template",
    "uri.",
    "uuid.",
    "yaml.marshal",
];

pub(crate) fn find(name: &str, span: &Span) -> Result<Builtin, CompileError> {
    let tables = [
        numbers::find,
        comparisons::find,
        strings::find,
        collections::find,
        patterns::find,
        encoding::find,
        network::find,
        time::find,
    ];
    let own = match name {
        parse::NEGATE => Some(numbers::NEGATE),
        parse::IDENTITY => Some(internal::IDENTITY),
        _ => tables.iter().find_map(|find| find(name)),
    };
    let covers = |start: &&str| if start.ends_with('.') { name.starts_with(start) } else { name == *start };
    if own.is_none() && UNSUPPORTED.iter().any(covers) {
        return Err(CompileError::unsupported(span, name));
    }
    let undefined = || CompileError::invalid(span, format_args!("undefined function {name}"));
    own.or_else(|| BUILTINS.get(name).copied()).ok_or_else(undefined)
}

/// Calls regorus's function of this name, for one that only needs its arguments or its result adjusted.
fn delegate(name: &str, arguments: &[Value]) -> Option<Value> {
    // It wants the expressions of the arguments, to word its errors.
    let source = Source::from_contents(String::new(), String::new()).ok()?;
    let span = Span { source, line: 1, col: 1, start: 0, end: 0 };
    let expression = Ref::new(Expr::Null { span: span.clone(), value: Value::Null, eidx: 0 });
    let result = BUILTINS.get(name)?.0(&span, &vec![expression; arguments.len()], arguments, false);
    result.ok().filter(|value| *value != Value::Undefined)
}

fn text(value: &Value) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

/// As in OPA, `2.0` is none.
fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Number(it) if !number::is_float(value) => it.as_i64(),
        _ => None,
    }
}

fn array(value: &Value) -> Option<&[Value]> {
    if let Value::Array(items) = value { Some(items.as_slice()) } else { None }
}

/// The items of an array or a set.
fn items(value: &Value) -> Option<Vec<&Value>> {
    match value {
        Value::Array(items) => Some(items.iter().collect()),
        Value::Set(items) => Some(order::sorted(items.iter())),
        _ => None,
    }
}

fn array_of(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    items.into_iter().map(Into::into).collect::<Vec<Value>>().into()
}
