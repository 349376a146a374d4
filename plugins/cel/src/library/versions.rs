//! Semantic versions.

use std::cmp::Ordering;

use cel::{
    ExecutionError,
    common::{
        types::{CelBool, CelInt, Kind, Type},
        value::CowVal,
    },
};
use semver::{BuildMetadata, Version};

use super::{Opaque, OpaqueType};
use crate::language::{Arguments, Declarations, failure, returns};

impl OpaqueType for Version {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.Semver");
}

pub(super) fn declare(declarations: &mut Declarations) {
    let mut function = |signature: &str, implementation| {
        declarations.function(&signature.replace("Self", Version::TYPE.name()), implementation);
    };
    for parameters in ["string", "string, bool"] {
        function(&format!("semver({parameters}) -> Self"), |it| returns::<Opaque<Version>>(parse(&it)?));
        function(&format!("isSemver({parameters}) -> bool"), |it| returns::<CelBool>(parse(&it).is_ok()));
    }
    function("Self::major() -> int", |it| returns::<CelInt>(at(&it, 0)?.major as i64));
    function("Self::minor() -> int", |it| returns::<CelInt>(at(&it, 0)?.minor as i64));
    function("Self::patch() -> int", |it| returns::<CelInt>(at(&it, 0)?.patch as i64));
    function("Self::isGreaterThan(Self) -> bool", |it| returns::<CelBool>(compare(&it)?.is_gt()));
    function("Self::isLessThan(Self) -> bool", |it| returns::<CelBool>(compare(&it)?.is_lt()));
    function("Self::compareTo(Self) -> int", |it| returns::<CelInt>(compare(&it)? as i64));
}

fn at<'a>(arguments: &'a Vec<CowVal>, index: usize) -> Result<&'a Version, ExecutionError> {
    Ok(&arguments.at::<Opaque<Version>>(index)?.0)
}

fn compare(arguments: &Vec<CowVal>) -> Result<Ordering, ExecutionError> {
    Ok(at(arguments, 0)?.cmp(at(arguments, 1)?))
}

fn parse(arguments: &Vec<CowVal>) -> Result<Version, ExecutionError> {
    let text = arguments.text(0)?;
    let text =
        if arguments.at::<CelBool>(1).is_ok_and(|normalize| **normalize) { normalize(text) } else { text.into() };
    let version = Version::parse(&text).map_err(|error| failure(format_args!("invalid semantic version: {error}")))?;
    let overflows =
        |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit()) && part.parse::<u64>().is_err();
    if version.pre.split('.').any(overflows) {
        return Err(failure("invalid semantic version: a number of its pre-release is too large"));
    }
    // No comparison looks at it, and no function returns it.
    Ok(Version { build: BuildMetadata::EMPTY, ..version })
}

/// Turns `v01.2` into `1.2.0`.
fn normalize(text: &str) -> String {
    let without_leading_zeros = |part: &str| match part.trim_start_matches('0') {
        _ if part.len() <= 1 => part.to_owned(),
        rest if rest.starts_with(|it: char| it.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_leading_zeros).collect();
    parts.resize(3, "0".into());
    parts.join(".")
}
