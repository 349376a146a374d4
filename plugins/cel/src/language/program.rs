use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

use cel::{
    Context, ExecutionError, IdedExpr,
    common::{
        traits::Indexer,
        types::{self as runtime, CelString},
        value::{CowVal, Val},
    },
};

use super::{Error, Kept, Value, failure, first_error, hidden, no_such_overload, types::Type};

pub(super) const VARIABLES: &str = "variables";

/// A compiled expression.
pub struct Program {
    pub(super) source: Box<str>,
    pub(super) tree: IdedExpr,
    pub(super) result: Type,
    pub(super) uses: BTreeSet<&'static str>,
    pub(super) has_opaque_values: bool,
    pub(super) runtime: Arc<cel::Env>,
    pub(super) _kept: Vec<Kept>,
}

impl Program {
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Its static type, spelt as in `list(string)`.
    pub fn result_type(&self) -> String {
        self.result.to_string()
    }

    /// Whether the expression itself names this variable.
    pub fn uses(&self, variable: &str) -> bool {
        self.uses.contains(variable)
    }

    /// The scope must be one of the [`Variables`] with which it was compiled.
    pub fn evaluate(&self, scope: &Scope) -> Result<Value, Error> {
        let mut context = Context::with_env(self.runtime.clone());
        for &name in &self.uses {
            let value: Box<dyn Val> = match scope.0.globals.iter().find(|(global, _)| *global == name) {
                Some((_, value)) => Box::new(value.clone()),
                None if name == VARIABLES => Box::new(scope.clone()),
                None => return Err(Error(format!("no such attribute: {name}"))),
            };
            context.add_variable_as_val(name, value);
        }
        let looks = hidden::looks();
        let result = cel::Value::resolve_val(&self.tree, &context);
        if hidden::looks() != looks {
            return Err(Error(hidden::reason().into()));
        }
        match result {
            Ok(value) => Ok(Value::new(value.into_owned())),
            Err(last) => Err(first_error::within(&self.tree, &context).unwrap_or(last).into()),
        }
    }
}

/// Named expressions, which later ones use as `variables.NAME`.
#[derive(Default)]
pub struct Variables {
    pub(super) types: Vec<(String, Type)>,
    programs: Arc<Vec<(String, Arc<Program>)>>,
}

impl Variables {
    pub fn push(&mut self, name: &str, program: Program) {
        self.types.push((name.to_owned(), as_field(&program.result)));
        Arc::make_mut(&mut self.programs).push((name.to_owned(), program.into()));
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.programs.iter().any(|(_, program)| program.uses(variable))
    }

    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        self.programs.iter().map(|(_, program)| &**program)
    }

    /// Gives values to the environment's variables.
    pub fn scope(&self, globals: impl IntoIterator<Item = (&'static str, Value)>) -> Scope {
        Scope(Arc::new(Bindings {
            globals: globals.into_iter().collect(),
            programs: self.programs.clone(),
            values: self.programs.iter().map(|_| OnceLock::new()).collect(),
        }))
    }
}

/// The API server keeps a variable's type only as far as a schema could express it.
fn as_field(of_type: &Type) -> Type {
    match of_type.parts() {
        (name @ ("list" | "map"), inner) => Type::Named(name.into(), inner.iter().map(as_field).collect()),
        ("bool" | "bytes" | "double" | "int" | "null_type" | "string" | "uint", _)
        | ("google.protobuf.Duration" | "google.protobuf.Timestamp", _) => of_type.clone(),
        _ => Type::Dyn,
    }
}

/// The values that expressions see. Each of `variables` is evaluated when it is first used, and then kept.
#[derive(Clone)]
pub struct Scope(Arc<Bindings>);

struct Bindings {
    globals: Vec<(&'static str, Value)>,
    programs: Arc<Vec<(String, Arc<Program>)>>,
    values: Vec<OnceLock<Result<Value, Error>>>,
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(VARIABLES)
    }
}

/// To the evaluator, a scope is the value of `variables`.
impl Val for Scope {
    fn get_type(&self) -> &runtime::Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static runtime::Type {
        static TYPE: runtime::Type = runtime::Type::new_struct_type("kubernetes.variables");
        &TYPE
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}

impl Indexer for Scope {
    /// The checker has replaced each name by its place.
    fn get<'b, 'v>(&'b self, place: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let place = place.downcast_ref::<CelString>().and_then(|place| place.inner().parse::<usize>().ok());
        let place = place.filter(|place| *place < self.0.values.len()).ok_or_else(no_such_overload)?;
        let (name, program) = &self.0.programs[place];
        match self.0.values[place].get_or_init(|| program.evaluate(self)) {
            Ok(value) => Ok(CowVal::Borrowed(value)),
            Err(error) => Err(failure(format_args!("composited variable {name:?} fails to evaluate: {error}"))),
        }
    }

    fn steal<'v>(self: Box<Self>, place: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(place).map(CowVal::into_owned)
    }
}
