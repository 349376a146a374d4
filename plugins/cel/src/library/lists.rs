//! Kubernetes' list functions, and cel-go's extensions for lists and sets.

use std::cmp::Ordering;

use cel::{
    ExecutionError,
    common::{
        traits::Comparer,
        types::{CelBool, CelInt, Kind},
        value::{CowVal, Val},
    },
};

use crate::language::{Arguments, Declarations, Returned, failure, list, no_such_overload, returns};

const COMPARABLE: [&str; 8] = ["int", "uint", "double", "bool", "duration", "timestamp", "string", "bytes"];
/// The API server's cost limit ends an expression that makes a longer range.
const MAX_RANGE: i64 = 1_000_000;

pub(super) fn declare(declarations: &mut Declarations) {
    for element in COMPARABLE {
        let of = format!("list<{element}>");
        declarations.function(&format!("{of}::isSorted() -> bool"), is_sorted);
        declarations.function(&format!("{of}::min() -> {element}"), |it| extreme(it, "min", Ordering::Greater));
        declarations.function(&format!("{of}::max() -> {element}"), |it| extreme(it, "max", Ordering::Less));
        declarations.standard(&format!("{of}::sort() -> {of}"));
        declarations.standard(&format!("list<A>::@sortByAssociatedKeys({of}) -> list<A>"));
    }
    for element in ["int", "uint", "double", "duration"] {
        declarations.function(&format!("list<{element}>::sum() -> {element}"), sum);
    }
    declarations.function("list<A>::indexOf(A) -> int", |it| {
        position(it.items(0)?.iter().position(|item| item.equals(&*it[1])))
    });
    declarations.function("list<A>::lastIndexOf(A) -> int", |it| {
        position(it.items(0)?.iter().rposition(|item| item.equals(&*it[1])))
    });
    declarations.function("lists.range(int) -> list<int>", |it| match it.integer(0)? {
        length @ ..=MAX_RANGE => list((0..length).map(|index| Box::new(CelInt::from(index)) as Box<dyn Val>)),
        _ => Err(failure("operation cancelled: actual cost limit exceeded")),
    });
    for signature in [
        "list<A>::distinct() -> list<A>",
        "list<list<A>>::flatten() -> list<A>",
        "list<dyn>::flatten(int) -> list<dyn>",
        "list<A>::reverse() -> list<A>",
        "list<A>::slice(int, int) -> list<A>",
        "sets.contains(list<A>, list<A>) -> bool",
        "sets.equivalent(list<A>, list<A>) -> bool",
        "sets.intersects(list<A>, list<A>) -> bool",
    ] {
        declarations.standard(signature);
    }
}

fn position<'b, 'v>(found: Option<usize>) -> Returned<'b, 'v> {
    returns::<CelInt>(found.map_or(-1, |index| index as i64))
}

fn comparer<'a>(item: &'a (dyn Val + '_)) -> Result<&'a dyn Comparer, ExecutionError> {
    item.as_comparer().ok_or_else(no_such_overload)
}

/// As in the API server, elements of different types are passed over here and in `extreme`.
fn is_sorted<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let mut previous: Option<&dyn Comparer> = None;
    for item in arguments.items(0)? {
        let next = comparer(&**item)?;
        if previous.is_some_and(|previous| previous.compare(&**item).is_ok_and(Ordering::is_gt)) {
            return returns::<CelBool>(false);
        }
        previous = Some(next);
    }
    returns::<CelBool>(true)
}

fn extreme<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>, name: &str, loses: Ordering) -> Returned<'b, 'v> {
    let items = arguments.items(0)?;
    let mut best = items.first().ok_or_else(|| failure(format_args!("{name} called on empty list")))?;
    for item in items {
        comparer(&**item)?;
        if comparer(&**best)?.compare(&**item).is_ok_and(|ordering| ordering == loses) {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn sum<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let Some((first, rest)) = arguments.items(0)?.split_first() else { return returns::<CelInt>(0) };
    if !matches!(first.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double | Kind::Duration) {
        return Err(no_such_overload());
    }
    let mut total = first.clone();
    for item in rest {
        let next = total.as_adder().ok_or_else(no_such_overload)?.add(&**item)?.into_owned();
        total = next;
    }
    Ok(CowVal::Owned(total))
}
