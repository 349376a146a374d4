//! `matches`, `find` and `findAll`.

use std::sync::Arc;

use cel::{
    ExecutionError,
    common::{
        types::{CelBool, CelString},
        value::CowVal,
    },
};
use regex::Regex;

use crate::language::{Arguments, Declarations, Kept, Returned, failure, literal_text, returns, strings};

pub(super) fn declare(declarations: &mut Declarations) {
    for signature in ["matches(string, string) -> bool", "string::matches(string) -> bool"] {
        declarations.function(signature, |it| returns::<CelBool>(pattern(&it)?.is_match(it.text(0)?)));
    }
    declarations.function("string::find(string) -> string", |it| {
        returns::<CelString>(pattern(&it)?.find(it.text(0)?).map_or("", |found| found.as_str()).to_owned())
    });
    declarations.function("string::findAll(string) -> list<string>", find_all);
    declarations.function("string::findAll(string, int) -> list<string>", find_all);
    for name in ["matches", "find", "findAll"] {
        // The program keeps the compiled pattern, so that no request pays for it.
        declarations.check_literals(name, |it, _| {
            let compiled = literal_text(&it[1]).map(reeve_re2::compile).transpose();
            compiled.map(|regex| regex.map(|regex| regex as Kept)).map_err(|error| error.to_string())
        });
    }
}

fn pattern(arguments: &Vec<CowVal>) -> Result<Arc<Regex>, ExecutionError> {
    reeve_re2::compile(arguments.text(1)?).map_err(failure)
}

fn find_all<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let limit = arguments.integer(2).ok().and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    let pattern = pattern(&arguments)?;
    Ok(CowVal::Owned(strings(pattern.find_iter(arguments.text(0)?).take(limit).map(|found| found.as_str()))))
}
