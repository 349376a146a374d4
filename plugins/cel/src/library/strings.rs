//! The standard string functions, and version 2 of cel-go's strings extension.

use cel::common::{types::CelInt, value::CowVal};

use crate::language::{Arguments, Declarations, Returned, failure, returns};

pub(super) fn declare(declarations: &mut Declarations) {
    for signature in [
        "string::charAt(int) -> string",
        "string::contains(string) -> bool",
        "string::endsWith(string) -> bool",
        "string::lowerAscii() -> string",
        "string::replace(string, string) -> string",
        "string::replace(string, string, int) -> string",
        "string::split(string) -> list<string>",
        "string::split(string, int) -> list<string>",
        "string::startsWith(string) -> bool",
        "string::substring(int) -> string",
        "string::substring(int, int) -> string",
        "string::trim() -> string",
        "string::upperAscii() -> string",
        "list<string>::join() -> string",
        "list<string>::join(string) -> string",
        "strings.quote(string) -> string",
    ] {
        declarations.standard(signature);
    }
    declarations.function("string::indexOf(string) -> int", |it| index_of(it, false));
    declarations.function("string::indexOf(string, int) -> int", |it| index_of(it, false));
    declarations.function("string::lastIndexOf(string) -> int", |it| index_of(it, true));
    declarations.function("string::lastIndexOf(string, int) -> int", |it| index_of(it, true));
}

/// Positions count characters. Unlike in the `cel` crate, to start past the end is no error.
fn index_of<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>, backwards: bool) -> Returned<'b, 'v> {
    let (text, wanted) = (arguments.text(0)?, arguments.text(1)?);
    let position = |byte: usize| text[..byte].chars().count() as i64;
    let Ok(offset) = arguments.integer(2) else {
        let found = if backwards { text.rfind(wanted) } else { text.find(wanted) };
        return returns::<CelInt>(found.map_or(-1, position));
    };
    if wanted.is_empty() {
        return returns::<CelInt>(offset);
    }
    if offset < 0 {
        return Err(failure(format_args!("index out of range: {offset}")));
    }
    let start = usize::try_from(offset).ok().and_then(|offset| text.char_indices().nth(offset));
    let found = start.and_then(|(start, _)| match backwards {
        true => text[..text.floor_char_boundary(start + wanted.len())].rfind(wanted),
        false => text[start..].find(wanted).map(|byte| start + byte),
    });
    returns::<CelInt>(found.map_or(-1, position))
}
