//! Go's `Sprintf`, as OPA calls it. A message with the wrong verb or too few arguments still has a text there, where
//! regorus gives none and so loses the violation.

use std::fmt::Write;

use regorus::Value;

/// Go refuses a wider field.
const MAX_WIDTH: usize = 1_000_000;
/// Rust's formatter takes no larger precision, and no float has digits beyond it.
const MAX_FLOAT_PRECISION: usize = 1100;

/// OPA passes numbers as such, and every other value as its text.
enum Argument {
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Argument {
    fn of(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.to_string()),
            Value::Number(number) => match number.as_i128() {
                Some(integer) => Self::Integer(integer),
                None if number.is_integer() => Self::Text(number.format_decimal()),
                None => Self::Float(number.as_f64().unwrap_or_default()),
            },
            other => Self::Text(term(other)),
        }
    }

    /// As Go shows an argument that is wrong for its verb, or that has none.
    fn with_type(&self, directive: &Directive) -> String {
        let (name, verb) = match self {
            Self::Integer(integer) if i64::try_from(*integer).is_ok() => ("int", 'd'),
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
    precision: Option<usize>,
}

pub(super) fn format(mut rest: &str, values: &[Value]) -> String {
    let mut output = String::new();
    let (mut next, mut is_reordered) = (0, false);
    while let Some((before, after)) = rest.split_once('%') {
        output += before;
        let (flags, after) = after.split_at(after.find(|flag| !"+-# 0".contains(flag)).unwrap_or(after.len()));
        rest = after;
        let mut index = position(&mut rest);
        let width = number(&mut rest).unwrap_or(0);
        let precision = rest.strip_prefix('.').map(|after| {
            rest = after;
            number(&mut rest).unwrap_or(0)
        });
        index = position(&mut rest).or(index);
        is_reordered |= index.is_some();
        let Some(verb) = rest.chars().next() else {
            output += "%!(NOVERB)";
            break;
        };
        rest = &rest[verb.len_utf8()..];
        let directive = Directive { flags, width, precision };
        let chosen = index.map_or(Some(next), |index| index.checked_sub(1).filter(|&index| index < values.len()));
        output += &match chosen.map(|chosen| (chosen, values.get(chosen))) {
            _ if verb == '%' => "%".into(),
            None => format!("%!{verb}(BADINDEX)"),
            Some((_, None)) => format!("%!{verb}(MISSING)"),
            Some((chosen, Some(value))) => {
                next = chosen + 1;
                let argument = Argument::of(value);
                let wrong = || format!("%!{verb}({})", argument.with_type(&directive));
                directive.apply(verb, &argument).unwrap_or_else(wrong)
            }
        };
    }
    output += rest;
    if !is_reordered && next < values.len() {
        let extra = values[next..].iter().map(|value| Argument::of(value).with_type(&Directive::default()));
        _ = write!(output, "%!(EXTRA {})", extra.collect::<Vec<_>>().join(", "));
    }
    output
}

fn number(rest: &mut &str) -> Option<usize> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    digits.parse().ok().filter(|&number| number <= MAX_WIDTH)
}

/// Reads `[2]`.
fn position(rest: &mut &str) -> Option<usize> {
    let (digits, after) = rest.strip_prefix('[')?.split_once(']')?;
    *rest = after;
    Some(digits.parse().unwrap_or(0))
}

impl Directive<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    /// None if the verb is not for this type.
    fn apply(&self, verb: char, argument: &Argument) -> Option<String> {
        match (argument, verb) {
            (Argument::Integer(integer), 's') if i64::try_from(*integer).is_err() => self.integer('d', *integer),
            (Argument::Integer(integer), _) => self.integer(verb, *integer),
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
            'q' => quote(&clipped),
            'x' => hex::encode(clipped),
            'X' => hex::encode_upper(clipped),
            'T' => "string".into(),
            _ => return None,
        };
        Some(self.pad("", &shown))
    }

    fn integer(&self, verb: char, integer: i128) -> Option<String> {
        let size = integer.unsigned_abs();
        let character = || u32::try_from(integer).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let (prefix, digits) = match verb {
            'v' | 'd' => ("", size.to_string()),
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            'c' => return Some(self.pad("", &character().to_string())),
            'q' => return Some(self.pad("", &format!("'{}'", escape(&character().to_string(), '\'')))),
            'U' => return Some(self.pad("", &format!("U+{:04X}", integer as u64))),
            'T' => return Some(self.pad("", "int")),
            _ => return None,
        };
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        let prefix = if self.has('#') { prefix } else { "" };
        Some(self.pad(self.sign(verb, integer < 0), &format!("{prefix}{zeros}{digits}")))
    }

    fn float(&self, verb: char, float: f64) -> Option<String> {
        let (size, precision) = (float.abs(), self.precision.map(|digits| digits.min(MAX_FLOAT_PRECISION)));
        let (fraction, exponent) = (size.to_bits() & ((1 << 52) - 1), (size.to_bits() >> 52) as i64 - 1023);
        let digits = match verb {
            'f' | 'F' => format!("{size:.*}", precision.unwrap_or(6)),
            'e' | 'E' => exponential(&format!("{size:.*e}", precision.unwrap_or(6))),
            'v' | 'g' | 'G' => general(size, precision),
            'x' | 'X' => format!("0x1{}p{exponent:+03}", format!(".{fraction:013x}").trim_end_matches(['0', '.'])),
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
        match (self.has('-'), self.has('0')) {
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
        Value::Number(number) => number.format_decimal(),
        Value::Array(items) => format!("[{}]", list(items.iter().map(term).collect())),
        Value::Set(items) if items.is_empty() => "set()".into(),
        Value::Set(items) => format!("{{{}}}", list(items.iter_sorted().map(term).collect())),
        Value::Object(fields) => {
            let fields = fields.iter_sorted().map(|(key, value)| format!("{}: {}", term(key), term(value)));
            format!("{{{}}}", list(fields.collect()))
        }
        Value::Bool(flag) => flag.to_string(),
        Value::Null | Value::Undefined => "null".into(),
    }
}

fn quote(text: &str) -> String {
    format!("\"{}\"", escape(text, '"'))
}

fn escape(text: &str, quote: char) -> String {
    const NAMED: &str = "\x07\x08\t\n\x0b\x0c\r";
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        // Rust escapes what is not printable, and a combining mark only at the start of a string.
        let is_printable = || format!("a{character}").escape_debug().count() == 2;
        match (character, NAMED.find(character)) {
            _ if character == quote || character == '\\' => escaped.extend(['\\', character]),
            (' '..='~', _) => escaped.push(character),
            (_, Some(index)) => escaped.extend(['\\', char::from(b"abtnvfr"[index])]),
            ('\0'..='\x7f', _) => _ = write!(escaped, "\\x{:02x}", u32::from(character)),
            _ if is_printable() => escaped.push(character),
            ('\0'..='\u{ffff}', _) => _ = write!(escaped, "\\u{:04x}", u32::from(character)),
            _ => _ = write!(escaped, "\\U{:08x}", u32::from(character)),
        }
    }
    escaped
}
