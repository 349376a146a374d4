use std::{
    any::Any,
    collections::BTreeMap,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::{Arc, LazyLock},
};

use cel::{
    IdedExpr,
    common::{
        functions::Function,
        types::{self as runtime, Kind},
        value::CowVal,
    },
    extensions,
};

use super::{
    Returned,
    extension_macros::Expand,
    no_such_overload,
    types::{OPTIONAL, Type, Types},
};

/// What a program holds on to for one of its calls, such as a compiled pattern.
pub(crate) type Kept = Arc<dyn Any + Send + Sync>;
/// Looks at the literal arguments of a call when it is compiled, and may refuse it.
pub(super) type LiteralCheck = fn(&[IdedExpr], &Types) -> Result<Option<Kept>, String>;

/// The variables, types and functions of an [`Environment`](super::Environment). A library is a function that adds
/// to them.
///
/// A type is written as `map<string, list<A>>`, where a single capital from `A` to `C` is a type parameter. A
/// signature is written as `sets.contains(list<A>, list<A>) -> bool`, or for a method as `string::trim() -> string`.
#[derive(Default)]
pub struct Declarations {
    pub(super) variables: BTreeMap<&'static str, Type>,
    pub(super) unsupported: Vec<&'static str>,
    /// The names that stand for a type as a value, as in `type(x) == int`.
    pub(super) type_names: BTreeMap<String, Type>,
    pub(super) objects: BTreeMap<&'static str, BTreeMap<&'static str, Type>>,
    /// Object types with any fields. `NAME.field` is then one too.
    pub(super) open_objects: Vec<&'static str>,
    pub(super) functions: BTreeMap<String, Vec<Overload>>,
    pub(super) literal_checks: BTreeMap<&'static str, LiteralCheck>,
    pub(super) extension_macros: Option<Expand>,
    /// Holds each function as `@NAME`, with a method's receiver as its first argument.
    pub(super) runtime: cel::Env,
}

#[derive(Clone)]
pub(super) struct Overload {
    pub(super) is_method: bool,
    pub(super) parameters: Vec<Type>,
    pub(super) result: Type,
}

/// The `cel` crate's own functions.
static STANDARD: LazyLock<cel::Env> = LazyLock::new(|| {
    let mut functions = cel::Env::stdlib();
    for extension in [extensions::strings, extensions::sets, extensions::lists, extensions::network] {
        functions.add_extension(extension).expect("the crate's extensions should not overlap");
    }
    functions
});

/// Calls the `cel` crate's function or method of this name.
pub(crate) fn standard<'b, 'v>(name: &str, is_method: bool, arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let overload = STANDARD.function(name).and_then(|function| function.find_overload(is_method, &arguments));
    overload.ok_or_else(no_such_overload)?(arguments)
}

impl Declarations {
    pub fn variable(&mut self, name: &'static str, of_type: &str) {
        self.variables.insert(name, Type::parse(of_type));
    }

    /// An expression that uses this variable or function is reported as unsupported, and not as misspelt.
    pub fn unsupported(&mut self, name: &'static str) {
        self.unsupported.push(name);
    }

    pub fn type_name(&mut self, of_type: &str) {
        let of_type = Type::parse(of_type);
        self.type_names.insert(of_type.name().to_owned(), of_type);
    }

    /// An object type with these fields. A variable of such a type is given as a map.
    pub fn object(&mut self, name: &'static str, fields: &[(&'static str, &str)]) {
        self.objects.insert(name, fields.iter().map(|&(field, of_type)| (field, Type::parse(of_type))).collect());
    }

    /// An object type with any fields, whose nested types are named as in `Object.spec{…}`.
    pub fn open_object(&mut self, name: &'static str) {
        self.open_objects.push(name);
    }

    /// Adds an overload. A call chooses by the types of its arguments, but not by those of their elements. So of
    /// overloads that differ only in those, the first one's implementation is used.
    pub fn function(&mut self, signature: &str, implementation: Function) {
        self.function_with(signature, move |_, arguments| implementation(arguments));
    }

    /// Adds an overload that the `cel` crate implements as Kubernetes does.
    pub(crate) fn standard(&mut self, signature: &str) {
        let is_method = signature.contains("::");
        self.function_with(signature, move |name, arguments| standard(name, is_method, arguments));
    }

    /// The implementation is also given the function's name.
    pub(crate) fn function_with<F>(&mut self, signature: &str, implementation: F)
    where
        F: for<'b, 'v> Fn(&str, Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v>,
        F: Send + Sync + UnwindSafe + RefUnwindSafe + 'static,
    {
        let (name, parameters) = self.declare(signature);
        let name = name.to_owned();
        // This fails only if an earlier overload takes the same arguments, and then that one is called.
        _ = self.runtime.add_overload_with(&format!("@{name}"), signature, parameters, move |arguments| {
            implementation(&name, arguments)
        });
    }

    /// Tells only the type checker of an overload. Returns its name, and the types by which a call would choose it.
    pub(super) fn declare<'s>(&mut self, signature: &'s str) -> (&'s str, Vec<runtime::Type>) {
        let (head, rest) = signature.split_once('(').expect("a signature should have parameters");
        let (parameters, result) = rest.split_once(") -> ").expect("a signature should have a result");
        let (receiver, name) = head.split_once("::").unwrap_or(("", head));
        let parameters = [Type::parse_list(receiver), Type::parse_list(parameters)].concat();
        let erased = parameters.iter().map(erase).collect();
        let overload = Overload { is_method: !receiver.is_empty(), parameters, result: Type::parse(result) };
        self.functions.entry(name.to_owned()).or_default().push(overload);
        (name, erased)
    }

    pub(crate) fn check_literals(&mut self, function: &'static str, check: LiteralCheck) {
        self.literal_checks.insert(function, check);
    }

    pub(super) fn is_open_object(&self, name: &str) -> bool {
        self.open_objects.contains(&name.split('.').next().unwrap_or_default())
    }
}

fn erase(of_type: &Type) -> runtime::Type {
    match of_type.name() {
        "" => runtime::DYN_TYPE,
        "bool" => runtime::BOOL_TYPE,
        "bytes" => runtime::BYTES_TYPE,
        "double" => runtime::DOUBLE_TYPE,
        "google.protobuf.Duration" => runtime::DURATION_TYPE,
        "google.protobuf.Timestamp" => runtime::TIMESTAMP_TYPE,
        "int" => runtime::INT_TYPE,
        "list" => runtime::LIST_TYPE,
        "map" => runtime::MAP_TYPE,
        "string" => runtime::STRING_TYPE,
        "uint" => runtime::UINT_TYPE,
        OPTIONAL => runtime::Type::simple_type(Kind::Opaque, OPTIONAL),
        name => runtime::Type::new_opaque_type(name.to_owned()),
    }
}
