use super::{Builtin, array_of, items};
use crate::order::{compare, sorted};

pub(crate) const LESS: Builtin = builtin!(|left, right| Some(compare(left, right).is_lt().into()));
pub(crate) const AT_MOST: Builtin = builtin!(|left, right| Some(compare(left, right).is_le().into()));
pub(crate) const GREATER: Builtin = builtin!(|left, right| Some(compare(left, right).is_gt().into()));
pub(crate) const AT_LEAST: Builtin = builtin!(|left, right| Some(compare(left, right).is_ge().into()));

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "equal" => builtin!(|left, right| Some((left == right).into())),
        "neq" => builtin!(|left, right| Some((left != right).into())),
        "lt" => LESS,
        "lte" => AT_MOST,
        "gt" => GREATER,
        "gte" => AT_LEAST,
        "min" => builtin!(|values| items(values)?.into_iter().min_by(|left, right| compare(left, right)).cloned()),
        "max" => builtin!(|values| items(values)?.into_iter().max_by(|left, right| compare(left, right)).cloned()),
        "sort" => builtin!(|values| Some(array_of(sorted(items(values)?).into_iter().cloned()))),
        _ => return None,
    })
}
