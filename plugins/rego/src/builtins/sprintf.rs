//! Go's `Sprintf`, as OPA calls it. A message with the wrong verb or too few arguments still has a text there, where
//! regorus gives none and so loses the violation.

use std::fmt::Write;

use num_bigint::{BigInt, Sign};
use regorus::Value;

use super::integer;
use crate::{
    bytes,
    number::{self, Decimal},
    order,
};

/// Go refuses a wider field.
const MAX_WIDTH: u64 = 1_000_000;
/// Rust's formatter takes no larger precision, and no float has digits beyond it.
const MAX_FLOAT_PRECISION: usize = 1100;

/// OPA passes numbers as such, and every other value as its text.
enum Argument {
    Integer(BigInt),
    Float(f64),
    Text(String),
}

impl Argument {
    fn of(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.to_string()),
            Value::Number(_) => match number::integer(value).filter(|_| !number::is_float(value)) {
                Some(integer) => Self::Integer(integer),
                None => Self::Float(Decimal::of(value).map_or(0.0, |decimal| decimal.float())),
            },
            other => Self::Text(term(other)),
        }
    }

    /// As Go shows an argument that is wrong for its verb, or that has none.
    fn with_type(&self, directive: &Directive) -> String {
        let (name, verb) = match self {
            Self::Integer(integer) if i64::try_from(integer).is_ok() => ("int", 'd'),
            Self::Integer(_) => ("*big.Int", 'd'),
            Self::Float(_) => ("float64", 'g'),
            Self::Text(_) => ("string", 's'),
        };
        format!("{name}={}", directive.apply(verb, self).unwrap_or_default())
    }
}

#[derive(Default)]
struct Directive<'a> {
    flags: &'a str,
    width: usize,
    /// Whether the width was negative, which is as the flag `-`.
    is_left: bool,
    precision: Option<usize>,
}

/// What is left of a format and of its arguments.
struct Reader<'a> {
    rest: &'a str,
    values: &'a [Value],
    next: usize,
    is_reordered: bool,
    has_bad_index: bool,
}

pub(super) fn format(format: &str, values: &[Value]) -> String {
    let mut output = String::new();
    let mut reader = Reader { rest: format, values, next: 0, is_reordered: false, has_bad_index: false };
    while let Some((before, after)) = reader.rest.split_once('%') {
        output += before;
        reader.rest = after;
        let directive = reader.directive(&mut output);
        let Some(verb) = reader.rest.chars().next() else {
            output += "%!(NOVERB)";
            break;
        };
        reader.rest = &reader.rest[verb.len_utf8()..];
        output += &match values.get(reader.next) {
            _ if verb == '%' => "%".into(),
            _ if reader.has_bad_index => format!("%!{verb}(BADINDEX)"),
            None => format!("%!{verb}(MISSING)"),
            Some(value) => {
                reader.next += 1;
                let argument = Argument::of(value);
                let wrong = || format!("%!{verb}({})", argument.with_type(&directive));
                directive.apply(verb, &argument).unwrap_or_else(wrong)
            }
        };
    }
    output += reader.rest;
    if !reader.is_reordered && reader.next < values.len() {
        let extra = values[reader.next..].iter().map(|value| Argument::of(value).with_type(&Directive::default()));
        _ = write!(output, "%!(EXTRA {})", extra.collect::<Vec<_>>().join(", "));
    }
    output
}

impl<'a> Reader<'a> {
    /// Reads what is between `%` and the verb. A `*` that has no fitting argument is noted in the output.
    fn directive(&mut self, output: &mut String) -> Directive<'a> {
        self.has_bad_index = false;
        let flags = self.take_while(|flag| "+-# 0".contains(flag));
        let mut directive = Directive { flags, ..Directive::default() };
        match self.size() {
            Some(width) => (directive.width, directive.is_left) = (width.unsigned_abs() as usize, width < 0),
            None => *output += "%!(BADWIDTH)",
        }
        if self.eat('.') {
            directive.precision = self.size().and_then(|precision| precision.try_into().ok());
            *output += if directive.precision.is_none() { "%!(BADPREC)" } else { "" };
        }
        self.position();
        directive
    }

    /// Reads a width or a precision.
    fn size(&mut self) -> Option<i64> {
        let has_position = self.position();
        let size = if self.eat('*') {
            let value = self.values.get(self.next)?;
            self.next += 1;
            integer(value)?
        } else {
            let digits = self.take_while(|digit| digit.is_ascii_digit());
            self.has_bad_index |= has_position && (!digits.is_empty() || self.rest.starts_with('.'));
            digits.parse().unwrap_or(0)
        };
        (size.unsigned_abs() <= MAX_WIDTH).then_some(size)
    }

    /// Reads `[2]`, and returns whether it was there.
    fn position(&mut self) -> bool {
        let Some((digits, rest)) = self.rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) else {
            return false;
        };
        (self.rest, self.is_reordered) = (rest, true);
        match digits.parse::<usize>().ok().filter(|position| (1..=self.values.len()).contains(position)) {
            Some(position) => self.next = position - 1,
            None => self.has_bad_index = true,
        }
        true
    }

    fn eat(&mut self, character: char) -> bool {
        self.rest.strip_prefix(character).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, holds: fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !holds(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

impl Directive<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    /// None if the verb is not for this type.
    fn apply(&self, verb: char, argument: &Argument) -> Option<String> {
        match (argument, verb) {
            (Argument::Integer(integer), 's') if i64::try_from(integer).is_err() => self.integer('d', integer),
            (Argument::Integer(integer), _) => self.integer(verb, integer),
            (Argument::Float(float), _) => self.float(verb, *float),
            (Argument::Text(text), _) => self.text(verb, text),
        }
    }

    fn text(&self, verb: char, text: &str) -> Option<String> {
        let clipped: String = text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let shown = match verb {
            'q' if self.has('#') && !clipped.contains(|it: char| it == '`' || it.is_control() && it != '\t') => {
                format!("`{clipped}`")
            }
            'v' if self.has('#') => quote(&clipped),
            'v' | 's' => clipped,
            'q' => self.quote(&clipped, '"'),
            'x' => self.hexadecimal(&clipped),
            'X' => self.hexadecimal(&clipped).to_uppercase(),
            'T' => "string".into(),
            _ => return None,
        };
        Some(self.pad("", &shown))
    }

    fn quote(&self, text: &str, quote: char) -> String {
        format!("{quote}{}{quote}", escape(text, quote, self.has('+')))
    }

    fn hexadecimal(&self, text: &str) -> String {
        let prefix = if self.has('#') && !text.is_empty() { "0x" } else { "" };
        let between = if self.has(' ') { format!(" {prefix}") } else { String::new() };
        [prefix, &Vec::from_iter(bytes::of(text).iter().map(|byte| format!("{byte:02x}"))).join(&between)].concat()
    }

    fn integer(&self, verb: char, integer: &BigInt) -> Option<String> {
        let size = integer.magnitude();
        let character = || u32::try_from(integer).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let (prefix, digits) = match verb {
            'v' | 'd' => ("", size.to_string()),
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0", format!("{size:o}")),
            'O' => ("0o", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            'c' => return Some(self.pad("", &character().to_string())),
            'q' => return Some(self.pad("", &self.quote(&character().to_string(), '\''))),
            'U' => return Some(self.pad("", &format!("U+{:04X}", i64::try_from(integer).ok()?))),
            'T' => return Some(self.pad("", "int")),
            _ => return None,
        };
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        let prefix = if self.has('#') || verb == 'O' { prefix } else { "" };
        Some(self.pad(self.sign(verb, integer.sign() == Sign::Minus), &format!("{prefix}{zeros}{digits}")))
    }

    fn float(&self, verb: char, float: f64) -> Option<String> {
        let (size, precision) = (float.abs(), self.precision.map(|digits| digits.min(MAX_FLOAT_PRECISION)));
        let (fraction, exponent) = (size.to_bits() & ((1 << 52) - 1), (size.to_bits() >> 52) as i64 - 1023);
        let digits = match verb {
            'f' | 'F' => format!("{size:.*}", precision.unwrap_or(6)),
            'e' | 'E' => exponential(&format!("{size:.*e}", precision.unwrap_or(6))),
            'v' | 'g' | 'G' => general(size, precision),
            'x' | 'X' => {
                let (digits, least) = (format!("{fraction:013x}"), if self.has('#') && verb == 'x' { 4 } else { 0 });
                let mantissa = format!("0x1.{:0<least$}", digits.trim_end_matches('0'));
                format!("{}p{exponent:+03}", mantissa.trim_end_matches('.'))
            }
            'b' => format!("{}p{:+}", fraction | 1 << 52, exponent - 52),
            'T' => return Some(self.pad("", "float64")),
            _ => return None,
        };
        let digits = if verb.is_ascii_uppercase() { digits.to_uppercase() } else { digits };
        Some(self.pad(self.sign(verb, float < 0.0), &digits))
    }

    fn sign(&self, verb: char, is_negative: bool) -> &'static str {
        match is_negative {
            true => "-",
            false if self.has('+') && verb != 'v' => "+",
            false if self.has(' ') => " ",
            false => "",
        }
    }

    fn pad(&self, sign: &str, text: &str) -> String {
        let missing = self.width.saturating_sub(sign.len() + text.chars().count());
        match (self.is_left || self.has('-'), self.has('0')) {
            (true, _) => [sign, text, &" ".repeat(missing)].concat(),
            (false, true) => [sign, &"0".repeat(missing), text].concat(),
            (false, false) => [&" ".repeat(missing), sign, text].concat(),
        }
    }
}

/// Gives Rust's `1.5e7` a sign and two digits in its exponent.
fn exponential(text: &str) -> String {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// The shorter of the plain and the exponential form, as `%g` chooses it.
fn general(size: f64, precision: Option<usize>) -> String {
    let rounded = precision.map_or(Ok(size), |digits| format!("{size:.*e}", digits.max(1) - 1).parse()).unwrap_or(size);
    let scientific = format!("{rounded:e}");
    let exponent = scientific.split_once('e').and_then(|(_, exponent)| exponent.parse().ok()).unwrap_or(0);
    let limit = precision.map_or(6, |digits| digits.max(1) as i32);
    if exponent < -4 || exponent >= limit { exponential(&scientific) } else { rounded.to_string() }
}

/// A value as Rego writes it.
fn term(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match value {
        Value::String(text) => quote(text),
        Value::Number(_) => number::text(value).unwrap_or_default(),
        Value::Array(items) => format!("[{}]", list(items.iter().map(term).collect())),
        Value::Set(items) if items.is_empty() => "set()".into(),
        Value::Set(items) => format!("{{{}}}", list(order::sorted(items.iter()).into_iter().map(term).collect())),
        Value::Object(_) => {
            let fields =
                order::entries(value).into_iter().map(|(key, value)| format!("{}: {}", term(&key), term(value)));
            format!("{{{}}}", list(fields.collect()))
        }
        Value::Bool(flag) => flag.to_string(),
        Value::Null | Value::Undefined => "null".into(),
    }
}

fn quote(text: &str) -> String {
    format!("\"{}\"", escape(text, '"', false))
}

fn escape(text: &str, quote: char, only_ascii: bool) -> String {
    const NAMED: &str = "\x07\x08\t\n\x0b\x0c\r";
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if let Some(byte) = bytes::stray(character) {
            _ = write!(escaped, "\\x{byte:02x}");
            continue;
        }
        // Rust escapes what is not printable, and a combining mark only at the start of a string.
        let is_printable = || format!("a{character}").escape_debug().count() == 2;
        match (character, NAMED.find(character)) {
            _ if character == quote || character == '\\' => escaped.extend(['\\', character]),
            (' '..='~', _) => escaped.push(character),
            (_, Some(index)) => escaped.extend(['\\', char::from(b"abtnvfr"[index])]),
            ('\0'..='\x7f', _) => _ = write!(escaped, "\\x{:02x}", u32::from(character)),
            _ if !only_ascii && is_printable() => escaped.push(character),
            ('\0'..='\u{ffff}', _) => _ = write!(escaped, "\\u{:04x}", u32::from(character)),
            _ => _ = write!(escaped, "\\U{:08x}", u32::from(character)),
        }
    }
    escaped
}
