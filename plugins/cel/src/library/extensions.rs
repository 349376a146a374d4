//! cel-go's extensions that Kubernetes leaves out.

use std::sync::LazyLock;

use cel::extensions;

use crate::language::{Declarations, no_such_overload};

const NUMBERS: [&str; 3] = ["int", "uint", "double"];

/// Apart from the standard functions, so that a plugin which doesn't ask for these doesn't hold them.
static FUNCTIONS: LazyLock<cel::Env> = LazyLock::new(|| {
    let mut functions = cel::Env::default();
    for extension in [extensions::math, extensions::encoders] {
        functions.add_extension(extension).expect("the crate's extensions should not overlap");
    }
    functions
});

/// `cel.bind`, `base64` and `math`.
pub fn extensions(declarations: &mut Declarations) {
    declarations.extension_macros();
    for signature in signatures() {
        declarations.function_with(&signature, |name, arguments| {
            let overload = FUNCTIONS.function(name).and_then(|function| function.find_overload(false, &arguments));
            overload.ok_or_else(no_such_overload)?(arguments)
        });
    }
}

fn signatures() -> Vec<String> {
    let mut signatures = vec!["base64.encode(bytes) -> string".into(), "base64.decode(string) -> bytes".into()];
    signatures.extend(["ceil", "floor", "round", "trunc"].map(|name| format!("math.{name}(double) -> double")));
    signatures.extend(["isInf", "isNaN", "isFinite"].map(|name| format!("math.{name}(double) -> bool")));
    for number in NUMBERS {
        signatures.extend(["abs", "sign"].map(|name| format!("math.{name}({number}) -> {number}")));
        signatures.push(format!("math.sqrt({number}) -> double"));
        for name in ["@max", "@min"] {
            signatures.push(format!("math.{name}({number}) -> {number}"));
            signatures.push(format!("math.{name}(list<{number}>) -> {number}"));
            let result = |other| if other == number { number } else { "dyn" };
            signatures.extend(NUMBERS.map(|other| format!("math.{name}({number}, {other}) -> {}", result(other))));
        }
    }
    for whole in ["int", "uint"] {
        signatures.extend(["And", "Or", "Xor"].map(|name| format!("math.bit{name}({whole}, {whole}) -> {whole}")));
        signatures.extend(["Left", "Right"].map(|way| format!("math.bitShift{way}({whole}, int) -> {whole}")));
        signatures.push(format!("math.bitNot({whole}) -> {whole}"));
    }
    signatures
}
