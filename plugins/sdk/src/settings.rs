//! Reads a plugin's settings, with errors that start `config.KEY: `, by which the host finds the line.

use serde::{
    Deserializer,
    de::{DeserializeOwned, Error as _, Visitor, value},
};
use serde_json::{Map, Value};

pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let mut settings: Map<String, Value> = serde_json::from_str(json).map_err(|error| format!("config: {error}"))?;
    let mut shape = Shape::Other;
    // It always fails, having noted what `T` asked for.
    let _ = T::deserialize(&mut shape);
    let fields = match shape {
        Shape::Unit => Some(&[][..]),
        Shape::Struct(fields) => Some(fields),
        Shape::Other => None,
    };
    if let Some(fields) = fields
        && let Some(unknown) = settings.keys().find(|key| !fields.contains(&key.as_str()))
    {
        return Err(match fields.iter().min_by_key(|field| strsim::levenshtein(field, unknown)) {
            Some(nearest) => format!("config.{unknown}: unknown key; did you mean `{nearest}`?"),
            None => format!("config.{unknown}: this plugin has no settings"),
        });
    }
    // A key with nothing after it is unset.
    settings.retain(|_, value| !value.is_null());
    let settings = if matches!(shape, Shape::Unit) { Value::Null } else { Value::Object(settings) };
    serde_path_to_error::deserialize(settings).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("config.{}: {}", error.path(), error.inner()),
        None => format!("config: {}", error.inner()),
    })
}

/// A deserializer that learns the names of a struct's fields.
enum Shape {
    Unit,
    Struct(&'static [&'static str]),
    Other,
}

impl<'de> Deserializer<'de> for &mut Shape {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, value::Error> {
        Err(value::Error::custom("only the shape is wanted"))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, value::Error> {
        *self = Shape::Unit;
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, value::Error> {
        *self = Shape::Struct(fields);
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit newtype_struct seq
        tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::parse;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Settings {
        replace_existing: bool,
        names: Vec<String>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Bare;

    #[test]
    fn a_misspelt_key_is_an_error_with_the_nearest_right_one() {
        let error = parse::<Settings>(r#"{"replaceExsting": true}"#).unwrap_err();
        assert_eq!(error, "config.replaceExsting: unknown key; did you mean `replaceExisting`?");
    }

    #[test]
    fn a_wrong_type_is_an_error_with_its_path() {
        let error = parse::<Settings>(r#"{"names": ["a", 1]}"#).unwrap_err();
        assert_eq!(error, "config.names[1]: invalid type: integer `1`, expected a string");
    }

    #[test]
    fn a_key_with_no_value_is_unset() {
        assert_eq!(parse(r#"{"names": null}"#), Ok(Settings::default()));
    }

    #[test]
    fn a_unit_struct_takes_no_settings() {
        assert_eq!(parse("{}"), Ok(Bare));
        assert_eq!(parse::<Bare>(r#"{"a": 1}"#).unwrap_err(), "config.a: this plugin has no settings");
    }
}
