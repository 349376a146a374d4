//! Hashing, parsing and reshaping data. What Kyverno's JMESPath can also do is left to that.

use std::{borrow::Cow, time::SystemTime};

use reeve_cel::{
    Declarations,
    library::{Arguments, CowVal, ExecutionError, Returned, failure, returns, to_json, types::CelDouble},
};
use reeve_jmespath::{Environment, Expression};
use reeve_sdk::ValueExt;
use serde_json::{Map, Value};

use super::Caller;

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.function("md5(string) -> string", |it| jmespath("md5(@)", it.text(0)?, None));
    declarations.function("sha1(string) -> string", |it| jmespath("sha1(@)", it.text(0)?, None));
    declarations.function("sha256(string) -> string", |it| jmespath("sha256(@)", it.text(0)?, None));
    declarations.function("json.unmarshal(string) -> dyn", |it| jmespath("parse_json(@)", it.text(0)?, None));
    declarations.function("yaml.parse(string) -> dyn", |it| jmespath("parse_yaml(@)", it.text(0)?, None));
    declarations.function("x509.decode(string) -> dyn", |it| jmespath("x509_decode(@)", it.text(0)?, None));
    declarations.function("random() -> string", |_| random("[0-9a-z]{8}"));
    declarations.function("random(string) -> string", |it| random(it.text(0)?));
    declarations.function("listObjToMap(list<dyn>, list<dyn>, string, string) -> map<string, dyn>", to_map);
    declarations.function("math.round(double, int) -> double", |it| {
        let shift = 10_f64.powf(it.integer(1)? as f64);
        returns::<CelDouble>((it.at::<CelDouble>(0)?.inner() * shift).round() / shift)
    });
}

fn random<'b, 'v>(pattern: &str) -> Returned<'b, 'v> {
    jmespath("random(@)", pattern, Some(Caller::with(|caller| caller.next_seed())?))
}

fn jmespath<'b, 'v>(call: &str, argument: &str, seed: Option<String>) -> Returned<'b, 'v> {
    let (call, argument) = (Expression::parse(call).map_err(failure)?, Value::from(argument));
    let mut result =
        call.evaluate(Some(&argument), &[], &Seed(seed.unwrap_or_default())).map_err(failure)?.into_owned();
    to_doubles(&mut result);
    returns::<reeve_cel::Value>(&result)
}

/// Go reads every number of JSON as a double.
fn to_doubles(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(to_doubles),
        Value::Object(fields) => fields.values_mut().for_each(to_doubles),
        _ => {}
    }
}

/// None of the functions that are called here reads a variable or the clock.
struct Seed(String);

impl<'a> Environment<'a> for Seed {
    fn variable(&self, path: &[String]) -> reeve_jmespath::Result<Cow<'a, Value>> {
        Err(reeve_jmespath::Error::MissingKey(path.join(".")))
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    fn seed(&self) -> String {
        self.0.clone()
    }
}

/// Pairs a field of each object in one list with a field of its fellow in the other.
fn to_map<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    if arguments.items(0)?.len() != arguments.items(1)?.len() {
        return Err(failure("listObjToMap must take lists of equal length"));
    }
    let (keys, values) = (to_json(&*arguments[0]).map_err(failure)?, to_json(&*arguments[1]).map_err(failure)?);
    let (key_field, value_field) = (arguments.text(2)?, arguments.text(3)?);
    let entry = |(key, value): (&Value, &Value)| match key[key_field].as_str() {
        Some(key) => Ok((key.to_owned(), value[value_field].clone())),
        None => Err(failure("listObjToMap: a key is not a string")),
    };
    let map = keys.items().zip(values.items()).map(entry).collect::<Result<Map<_, _>, ExecutionError>>()?;
    returns::<reeve_cel::Value>(&Value::Object(map))
}
