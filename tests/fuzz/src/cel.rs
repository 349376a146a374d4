//! CEL's type checker, and the grammars of its libraries.

use std::sync::LazyLock;

use reeve_cel::{Environment, Input, Literals, Program, Variables, library};
use serde_json::json;

/// A longer chain of operators overflows the stack of the `cel` crate's parser. In a plugin that fails one policy.
const MAX_BYTES: usize = 200;

static ENVIRONMENT: LazyLock<Environment> =
    LazyLock::new(|| Environment::new(&[library::kubernetes, library::extensions, Input::declare]));
static READERS: LazyLock<Vec<Program>> = LazyLock::new(|| {
    let readers = [
        "double(object)",
        "duration(object)",
        "timestamp(object)",
        "quantity(object).add(1).asApproximateFloat()",
        "semver(object, true)",
        "url(object).getQuery()",
        "object.format([[object], 1.5])",
        "object.lastIndexOf('é', 1)",
        "'abc'.findAll(object)",
        "format.dns1123LabelPrefix().validate(object)",
    ];
    readers.map(|reader| ENVIRONMENT.compile(reader).expect("each reader should compile")).into()
});

pub(crate) fn run(text: &str) {
    let scope = Input { object: (&json!(text)).into(), ..Input::default() }.scope(&Variables::default());
    READERS.iter().for_each(|reader| drop(reader.evaluate(&scope)));
    // A range is the one way to make a short expression run for long.
    if text.len() <= MAX_BYTES && !text.contains("range") {
        drop(ENVIRONMENT.compile(text).map(|program| (program.evaluate(&scope), Literals::default().add(&program))));
    }
}
