//! Optional values. `or` and `orValue` are among the operators, since they evaluate their argument lazily.

use cel::common::{
    types::{CelOptional, CelTimestamp},
    value::CowVal,
};

use crate::language::{Arguments, Declarations, Returned, failure, list, optional, standard};

/// Go's zero time, in the year 1.
const ZERO_TIME: i64 = -62_135_596_800;

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.type_name("optional<dyn>");
    declarations.standard("optional.of(A) -> optional<A>");
    declarations.standard("optional.none() -> optional<A>");
    declarations.standard("optional<A>::value() -> A");
    declarations.standard("optional<A>::hasValue() -> bool");
    declarations.function("optional.ofNonZeroValue(A) -> optional<A>", |it| match it.at::<CelTimestamp>(0) {
        Ok(time) if time.inner().timestamp() == ZERO_TIME => optional(None),
        Ok(_) => standard("optional.of", false, it),
        Err(_) => standard("optional.ofNonZeroValue", false, it),
    });
    declarations.function("list<A>::first() -> optional<A>", |it| optional(it.items(0)?.first().cloned()));
    declarations.function("list<A>::last() -> optional<A>", |it| optional(it.items(0)?.last().cloned()));
    declarations.function("optional.unwrap(list<optional<A>>) -> list<A>", unwrap);
    declarations.function("list<optional<A>>::unwrapOpt() -> list<A>", unwrap);
}

fn unwrap<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let mut present = Vec::new();
    for item in arguments.items(0)? {
        let item = item.downcast_ref::<CelOptional>().ok_or_else(|| failure("a value in the list is not optional"))?;
        present.extend(item.option().map(|content| content.clone_as_boxed()));
    }
    list(present)
}
