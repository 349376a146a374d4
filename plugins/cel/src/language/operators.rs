//! The operators' types, and the implementations of those that the `cel` crate evaluates differently from the API
//! server. `lower` puts these in their place.

use std::cmp::Ordering;

use cel::{
    ExecutionError,
    common::{
        functions::Function,
        traits::{self, Indexer, Iterable},
        types::{
            CelBool, CelDouble, CelDuration, CelInt, CelMap, CelNull, CelOptional, CelString, CelStruct, CelType,
            CelUInt, DYN_TYPE, Kind, Type,
        },
        value::{CowVal, Val},
    },
};

use super::{Arguments, Declarations, Returned, failure, no_such_overload, optional, returns, sorted_entries};

pub(super) const SELECT: &str = "#select";
pub(super) const HAS: &str = "#has";
pub(super) const INDEX: &str = "#index";
pub(super) const OPTIONAL_INDEX: &str = "#optionalIndex";
pub(super) const RANGE: &str = "#range";
pub(super) const OBJECT: &str = "#object";
pub(super) const TYPE_NAMED: &str = "#typeNamed";
pub(super) const IN_RANGE: &str = "#inRange";
pub(super) const IS_NONE: &str = "#isNone";
pub(super) const OR_VALUE: &str = "#orValue";
pub(super) const STRICTLY_EQUALS: &str = "#strictlyEquals";
pub(super) const COMPARISONS: [&str; 4] = ["_<_", "_<=_", "_>_", "_>=_"];

const SIGNATURES: [&str; 34] = [
    "_?_:_(bool, A, A) -> A",
    "_&&_(bool, bool) -> bool",
    "_||_(bool, bool) -> bool",
    "!_(bool) -> bool",
    "@not_strictly_false(bool) -> bool",
    "_==_(A, A) -> bool",
    "_!=_(A, A) -> bool",
    "_+_(bytes, bytes) -> bytes",
    "_+_(duration, duration) -> duration",
    "_+_(duration, timestamp) -> timestamp",
    "_+_(timestamp, duration) -> timestamp",
    "_+_(list<A>, list<A>) -> list<A>",
    "_+_(string, string) -> string",
    "_-_(duration, duration) -> duration",
    "_-_(timestamp, duration) -> timestamp",
    "_-_(timestamp, timestamp) -> duration",
    "_%_(int, int) -> int",
    "_%_(uint, uint) -> uint",
    "-_(double) -> double",
    "-_(int) -> int",
    "_[_](list<A>, int) -> A",
    "_[_](map<A, B>, A) -> B",
    "_[_](optional<list<A>>, int) -> optional<A>",
    "_[_](optional<map<A, B>>, A) -> optional<B>",
    "_[?_](list<A>, int) -> optional<A>",
    "_[?_](optional<list<A>>, int) -> optional<A>",
    "_[?_](map<A, B>, A) -> optional<B>",
    "_[?_](optional<map<A, B>>, A) -> optional<B>",
    "@in(A, list<A>) -> bool",
    "@in(A, map<A, B>) -> bool",
    "cel.@mapInsert(map<A, B>, A, B) -> map<A, B>",
    "cel.@mapInsert(map<A, B>, map<A, B>) -> map<A, B>",
    // These two evaluate their argument only if it is needed.
    "optional<A>::or(optional<A>) -> optional<A>",
    "optional<A>::orValue(A) -> A",
];

pub(super) fn declare(declarations: &mut Declarations) {
    // The first overload that fits decides an unknown type, such as that of an element of `[]`.
    const NUMBERS: [&str; 3] = ["int", "uint", "double"];
    let mut signatures = Vec::from(SIGNATURES.map(String::from));
    for operator in ["_+_", "_-_", "_*_", "_/_"] {
        signatures.extend(NUMBERS.map(|number| format!("{operator}({number}, {number}) -> {number}")));
    }
    for operator in COMPARISONS {
        let alike = ["string", "bytes", "timestamp", "duration"].map(|it| (it, it));
        let numbers = NUMBERS.into_iter().flat_map(|one| NUMBERS.map(|other| (one, other)));
        let pairs = [("bool", "bool")].into_iter().chain(numbers).chain(alike);
        signatures.extend(pairs.map(|(one, other)| format!("{operator}({one}, {other}) -> bool")));
    }
    for signature in &signatures {
        declarations.declare(signature);
    }

    let implementations: [(&str, usize, Function); 18] = [
        (SELECT, 2, select),
        // A third argument says that the path goes on.
        (SELECT, 3, select),
        (INDEX, 3, |mut arguments| inner_step(arguments.remove(0), &*arguments[0])),
        (HAS, 2, has),
        (INDEX, 2, |mut arguments| index(arguments.remove(0), &*arguments[0], false)),
        (OPTIONAL_INDEX, 2, |mut arguments| index(arguments.remove(0), &*arguments[0], true)),
        (RANGE, 1, range),
        (OBJECT, 2, object),
        (TYPE_NAMED, 1, |arguments| returns::<CelType>(CelType::new(arguments.text(0)?))),
        (IN_RANGE, 1, in_range),
        (IS_NONE, 1, |arguments| boolean(content(&*arguments[0]).is_none())),
        (OR_VALUE, 2, or_value),
        (STRICTLY_EQUALS, 2, strictly_equals),
        ("@-_", 1, negate),
        ("@_<_", 2, |arguments| compare(&arguments, "_<_", Ordering::is_lt)),
        ("@_<=_", 2, |arguments| compare(&arguments, "_<=_", Ordering::is_le)),
        ("@_>_", 2, |arguments| compare(&arguments, "_>_", Ordering::is_gt)),
        ("@_>=_", 2, |arguments| compare(&arguments, "_>=_", Ordering::is_ge)),
    ];
    let runtime = &mut declarations.runtime;
    for (name, count, implementation) in implementations {
        let parameters: Vec<_> = (0..count).map(|_| DYN_TYPE).collect();
        runtime
            .add_overload(name, &format!("{name}/{count}"), parameters, implementation)
            .expect("each operator should be defined once");
    }
    runtime.add_extension(cel::extensions::two_var_comprehensions).expect("no library should be there yet");
    runtime.set_error_on_duplicate_map_keys(false);
}

fn boolean<'b, 'v>(value: bool) -> Returned<'b, 'v> {
    Ok(CowVal::Borrowed(if value { &CelBool::TRUE } else { &CelBool::FALSE }))
}

/// What an optional holds. Any other value stands for itself.
fn content<'b, 'v>(value: &'b (dyn Val + 'v)) -> Option<&'b (dyn Val + 'v)> {
    value.downcast_ref::<CelOptional>().map_or(Some(value), CelOptional::option)
}

/// None if there is no such key. A value that has no keys at all, such as null, has not this one either.
fn look_up<'b, 'v>(within: &'b (dyn Val + 'v), key: &dyn Val) -> Result<Option<CowVal<'b, 'v>>, ExecutionError> {
    let key_type = key.get_type();
    if !matches!(key_type.kind(), Kind::String | Kind::Int | Kind::UInt | Kind::Boolean | Kind::Double) {
        return Err(failure(format_args!("invalid qualifier type: {}", key_type.name())));
    }
    match within.as_indexer().map(|indexer| indexer.get(key)).transpose() {
        Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_)) => Ok(None),
        Err(ExecutionError::UnexpectedType { .. }) => {
            Err(failure(format_args!("unsupported index type '{}' in list", key_type.name())))
        }
        Err(ExecutionError::UnsupportedIndex(..)) => {
            Err(failure(format_args!("unsupported index value {} in list", key_text(key))))
        }
        other => other,
    }
}

fn key_text(key: &dyn Val) -> String {
    let text = key.downcast_ref::<CelString>().map(|it| it.inner().to_owned());
    text.or_else(|| key.downcast_ref::<CelInt>().map(|it| it.to_string()))
        .or_else(|| key.downcast_ref::<CelUInt>().map(|it| it.to_string()))
        .or_else(|| key.downcast_ref::<CelDouble>().map(|it| it.to_string()))
        .or_else(|| key.downcast_ref::<CelBool>().map(|it| it.to_string()))
        .unwrap_or_default()
}

fn index<'b, 'v>(within: CowVal<'b, 'v>, key: &dyn Val, is_optional: bool) -> Returned<'b, 'v> {
    if is_optional || within.downcast_ref::<CelOptional>().is_some() {
        let found = content(&*within).map(|within| look_up(within, key)).transpose()?;
        return optional(found.flatten().map(CowVal::into_owned));
    }
    let what = if within.get_type().kind() == Kind::List { "index out of bounds" } else { "no such key" };
    let found = match within {
        CowVal::Borrowed(within) => look_up(within, key)?,
        CowVal::Owned(within) => look_up(&*within, key)?.map(|found| CowVal::Owned(found.into_owned())),
    };
    found.ok_or_else(|| failure(format_args!("{what}: {}", key_text(key))))
}

/// The API server looks into an optional only if a path starts with it. Further on, it has no keys, as null has none.
fn inner_step<'b, 'v>(within: CowVal<'b, 'v>, key: &dyn Val) -> Returned<'b, 'v> {
    let was_optional = within.downcast_ref::<CelOptional>().is_some();
    let found = index(within, key, false)?;
    Ok(if !was_optional && found.downcast_ref::<CelOptional>().is_some() { CowVal::owned(CelNull) } else { found })
}

/// Takes all the fields of `a.b.c` at once, joined by dots.
fn select<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let mut within = arguments.remove(0);
    let mut fields = arguments.text(0)?.split('.').map(CelString::from);
    let last = if arguments.len() == 1 { fields.next_back() } else { None };
    within = fields.try_fold(within, |within, field| inner_step(within, &field))?;
    match last {
        Some(field) => index(within, &field, false),
        None => Ok(within),
    }
}

fn has<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let found = content(&*arguments[0]).map(|within| look_up(within, &*arguments[1])).transpose()?;
    boolean(found.flatten().is_some())
}

fn or_value<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let found = content(&*arguments[0]).map(|found| CowVal::Owned(found.clone_as_boxed()));
    Ok(found.unwrap_or_else(|| arguments.remove(1)))
}

fn negate<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    match arguments.at::<CelDuration>(0) {
        Ok(duration) => in_range(vec![returns::<CelDuration>(-*duration.inner())?]),
        Err(_) => arguments[0].as_negator().ok_or_else(no_such_overload)?.negate().map(CowVal::Owned),
    }
}

fn compare<'b, 'v>(arguments: &[CowVal<'b, 'v>], operator: &str, holds: fn(Ordering) -> bool) -> Returned<'b, 'v> {
    let left = arguments[0].as_comparer().ok_or_else(|| failure(format_args!("no such overload: {operator}")))?;
    let is_number = |it: &CowVal| matches!(it.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double);
    match left.compare(&*arguments[1]) {
        Ok(ordering) => boolean(holds(ordering)),
        Err(_) if arguments.iter().all(is_number) => Err(failure("NaN values cannot be ordered")),
        Err(_) => Err(no_such_overload()),
    }
}

pub(super) fn is_of_kubernetes(type_name: &str) -> bool {
    type_name.starts_with("kubernetes.") || type_name.starts_with("net.")
}

/// Kubernetes' own types, such as a quantity, can be compared only with their like and with null.
fn strictly_equals<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let has_null = arguments.iter().any(|it| it.get_type().kind() == Kind::NullType);
    let left = arguments[0].get_type();
    if !has_null && left.kind() == Kind::Opaque && is_of_kubernetes(left.name()) && left != arguments[1].get_type() {
        return Err(no_such_overload());
    }
    boolean(arguments[0] == arguments[1])
}

/// Go's durations end at 292 years.
fn in_range<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    if arguments[0].downcast_ref::<CelDuration>().is_some_and(|it| it.num_nanoseconds().is_none()) {
        return Err(failure("integer overflow"));
    }
    Ok(arguments.remove(0))
}

fn object<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let mut object = CelStruct::new(arguments.text(0)?.to_owned());
    for (name, value) in arguments.at::<CelMap>(1)?.inner() {
        object.add_field_value(key_text(name.inner()), CowVal::Borrowed(&**value));
    }
    Ok(CowVal::owned(object))
}

fn range<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let range = arguments.remove(0);
    match range.get_type().kind() {
        Kind::List => Ok(range),
        Kind::Map => Ok(CowVal::owned(SortedMap(range.into_owned()))),
        _ => Err(failure(format_args!("got '{}', expected iterable type", range.get_type().name()))),
    }
}

/// A map that a loop visits in the order of its keys. CEL allows any order, but a message that lists keys must be
/// the same each time, or reports would change with nothing behind it.
#[derive(Debug)]
struct SortedMap<'m>(Box<dyn Val + 'm>);

impl Val for SortedMap<'_> {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        self.0.as_indexer()
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(SortedMap(self.0.clone()))
    }
}

impl Iterable for SortedMap<'_> {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        let entries = self.0.downcast_ref::<CelMap>().map(sorted_entries).unwrap_or_default();
        Box::new(Keys(entries.into_iter().map(|(key, _)| key.inner()).collect::<Vec<_>>().into_iter()))
    }
}

struct Keys<'b, 'm>(std::vec::IntoIter<&'b (dyn Val + 'm)>);

impl<'b, 'm: 'v, 'v> traits::Iterator<'b, 'v> for Keys<'b, 'm> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        self.0.next().map(|key| key as &(dyn Val + 'v))
    }
}
