//! `'%s'.format([…])`. Kubernetes has its first version, which differs from the `cel` crate's in most clauses.

use std::fmt::Write;

use cel::{
    IdedExpr,
    common::{
        ast::Expr,
        types::{CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelNull, CelString, CelType, CelUInt},
        value::Val,
    },
};

use super::{
    conversions::{scientific, shortest},
    time::{duration_text, timestamp_text},
};
use crate::language::{Arguments, Declarations, Kept, Types, failure, literal_text, returns, sorted_entries};

const DEFAULT_PRECISION: u16 = 6;

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.function("string::format(list<dyn>) -> string", |it| {
        let values = it.items(1)?;
        let written = interpolate(it.text(0)?, values.len(), |index, clause| clause.write(&*values[index]));
        returns::<CelString>(written.map_err(failure)?)
    });
    declarations.check_literals("format", check);
}

fn check(arguments: &[IdedExpr], types: &Types) -> Result<Option<Kept>, String> {
    let (Some(template), Expr::List(values)) = (literal_text(&arguments[0]), &arguments[1].expr) else {
        return Ok(None);
    };
    let given = values.elements.len();
    let mut used = 0;
    interpolate(template, given, |index, clause| {
        used += 1;
        match types.name_of(values.elements[index].id).unwrap_or_default() {
            "" => Ok(String::new()),
            of_type if clause.takes().0.split(' ').any(|taken| taken == of_type) => Ok(String::new()),
            of_type => Err(clause.refusal(of_type)),
        }
    })?;
    if used < given {
        return Err(format!("too many arguments supplied to string.format (expected {used}, got {given})"));
    }
    Ok(None)
}

fn interpolate(
    template: &str,
    values: usize,
    mut write: impl FnMut(usize, Clause) -> Result<String, String>,
) -> Result<String, String> {
    let mut written = String::new();
    let mut rest = template;
    let mut index = 0;
    while let Some((before, after)) = rest.split_once('%') {
        written += before;
        if let Some(after) = after.strip_prefix('%') {
            written.push('%');
            rest = after;
            continue;
        }
        if after.is_empty() {
            return Err("unexpected end of string".into());
        }
        if index >= values {
            return Err(format!("index {index} out of range"));
        }
        let (clause, after) =
            Clause::parse(after).map_err(|why| format!("could not parse formatting clause: {why}"))?;
        written += &write(index, clause).map_err(|why| format!("error during formatting: {why}"))?;
        rest = after;
        index += 1;
    }
    Ok(written + rest)
}

struct Clause {
    verb: char,
    precision: usize,
}

impl Clause {
    fn parse(text: &str) -> Result<(Self, &str), String> {
        let (precision, rest) = match text.strip_prefix('.') {
            Some(text) => {
                let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
                (digits.parse().map_err(|_| "error while parsing precision")?, rest)
            }
            None => (DEFAULT_PRECISION, text),
        };
        match rest.chars().next().ok_or("could not find end of precision specifier")? {
            verb if "sdfebxXo".contains(verb) => Ok((Self { verb, precision: precision.into() }, &rest[1..])),
            other => Err(format!("unrecognized formatting clause \"{other}\"")),
        }
    }

    /// The types that it can write, and the API server's complaint about any other.
    fn takes(&self) -> (&'static str, &'static str) {
        match self.verb {
            's' => (
                "string bool bytes int uint double map list type null_type \
                 google.protobuf.Duration google.protobuf.Timestamp",
                "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, \
                 durations, and timestamps",
            ),
            'd' => ("int uint", "decimal clause can only be used on integers"),
            'o' => ("int uint", "octal clause can only be used on integers"),
            'f' => ("double string", "fixed-point clause can only be used on doubles"),
            'e' => ("double string", "scientific clause can only be used on doubles"),
            'b' => ("int uint bool", "only integers and bools can be formatted as binary"),
            _ => ("int uint bytes string", "only integers, byte buffers, and strings can be formatted as hex"),
        }
    }

    fn refusal(&self, of_type: &str) -> String {
        format!("{}, was given {of_type}", self.takes().1)
    }

    fn write(&self, value: &dyn Val) -> Result<String, String> {
        let signed = value.downcast_ref::<CelInt>().map(|it| i128::from(**it));
        let integer = signed.or_else(|| value.downcast_ref::<CelUInt>().map(|it| i128::from(**it)));
        let with_sign = |write: fn(u128) -> String| {
            integer.map(|it| String::from(if it < 0 { "-" } else { "" }) + &write(it.unsigned_abs()))
        };
        let written = match self.verb {
            's' => return as_string(value),
            'd' => integer.map(|it| it.to_string()),
            'o' => with_sign(|it| format!("{it:o}")),
            'f' => double(value).map(|it| self.fixed_point(it)),
            'e' => double(value).map(|it| self.scientific(it)),
            'b' => {
                let bit = value.downcast_ref::<CelBool>().map(|it| u8::from(**it).to_string());
                bit.or(with_sign(|it| format!("{it:b}")))
            }
            _ => {
                let text = value.downcast_ref::<CelString>().map(|it| it.inner().as_bytes());
                let bytes = text.or(value.downcast_ref::<CelBytes>().map(CelBytes::inner));
                let digits = bytes.map(|bytes| bytes.iter().map(|byte| format!("{byte:02x}")).collect());
                let digits = digits.or(with_sign(|it| format!("{it:x}")));
                digits.map(|it| if self.verb == 'X' { it.to_ascii_uppercase() } else { it })
            }
        };
        written.ok_or_else(|| self.refusal(value.get_type().name()))
    }

    /// As in American English: `1,234.500000`.
    fn fixed_point(&self, number: f64) -> String {
        if !number.is_finite() {
            return symbol(number);
        }
        let mut written = format!("{:.*}", self.precision, number.abs());
        let whole = written.find('.').unwrap_or(written.len());
        for at in (1..whole).rev().filter(|at| (whole - at) % 3 == 0) {
            written.insert(at, ',');
        }
        if number < 0.0 { format!("-{written}") } else { written }
    }

    /// As `1.234568×10⁰⁶`. The API server takes the precision as a width.
    fn scientific(&self, number: f64) -> String {
        const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
        if !number.is_finite() {
            return format!("{:>1$}", symbol(number), self.precision);
        }
        let written = format!("{:.6e}", number + 0.0);
        let (mantissa, exponent) = scientific(&written);
        let digits = format!("{:02}", exponent.abs());
        let digits: String = digits.bytes().map(|digit| RAISED[usize::from(digit - b'0')]).collect();
        let written = format!("{mantissa}×10{}{digits}", if exponent < 0 { "⁻" } else { "" });
        format!("{written:>0$}", self.precision)
    }
}

fn symbol(not_finite: f64) -> String {
    not_finite.to_string().replace("inf", "∞")
}

fn double(value: &dyn Val) -> Option<f64> {
    match value.downcast_ref::<CelString>().map(CelString::inner) {
        Some(text @ ("NaN" | "Infinity" | "-Infinity")) => text.parse().ok(),
        _ => value.downcast_ref::<CelDouble>().map(|it| **it),
    }
}

fn as_string(value: &dyn Val) -> Result<String, String> {
    if let Some(items) = value.downcast_ref::<CelList>() {
        let items: Result<Vec<_>, _> = items.iter().map(|item| as_member(&**item)).collect();
        return Ok(format!("[{}]", items?.join(", ")));
    }
    if let Some(map) = value.downcast_ref::<CelMap>() {
        let mut entries = Vec::new();
        for (key, value) in sorted_entries(map) {
            entries.push((as_member(key.inner())?, as_member(value)?));
        }
        entries.sort();
        let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}:{value}")).collect();
        return Ok(format!("{{{}}}", entries.join(", ")));
    }
    if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        let text = String::from_utf8(bytes.inner().into());
        return text.map_err(|_| "invalid UTF-8 in bytes, cannot convert to string".into());
    }
    let written = value.downcast_ref::<CelString>().map(|it| it.inner().to_owned());
    let written = written
        .or_else(|| value.downcast_ref::<CelBool>().map(|it| it.to_string()))
        .or_else(|| value.downcast_ref::<CelInt>().map(|it| it.to_string()))
        .or_else(|| value.downcast_ref::<CelUInt>().map(|it| it.to_string()))
        .or_else(|| value.downcast_ref::<CelDouble>().map(|it| shortest(**it)))
        .or_else(|| value.downcast_ref::<CelNull>().map(|_| "null".into()))
        .or_else(|| value.downcast_ref::<CelType>().map(|it| it.name().into()))
        .or_else(|| value.downcast_ref().map(duration_text))
        .or_else(|| value.downcast_ref().map(timestamp_text));
    written.ok_or_else(|| Clause { verb: 's', precision: 0 }.refusal(value.get_type().name()))
}

/// Within a list or a map, a value is written as a literal.
fn as_member(value: &dyn Val) -> Result<String, String> {
    let written = as_string(value)?;
    Ok(match (value.get_type().name(), value.downcast_ref::<CelDouble>()) {
        (_, Some(number)) if number.is_finite() => format!("{:.6}", **number),
        ("string" | "double", _) => quoted(&written),
        ("bytes", _) => format!("b{}", quoted(&written)),
        ("google.protobuf.Duration", _) => format!("duration({})", quoted(&written)),
        ("google.protobuf.Timestamp", _) => format!("timestamp({})", quoted(&written)),
        _ => written,
    })
}

/// As Go's `%q`.
pub(super) fn quoted(text: &str) -> String {
    let is_printable = |character: char| {
        reeve_re2::compile(r"[\pL\pM\pN\pP\pS]").is_ok_and(|class| class.is_match(character.encode_utf8(&mut [0; 4])))
    };
    let mut written = String::from('"');
    for character in text.chars() {
        let code = u32::from(character);
        _ = match character {
            '"' | '\\' => write!(written, "\\{character}"),
            '\x07'..='\r' => write!(written, "\\{}", char::from(b"abtnvfr"[code as usize - 7])),
            ' '..='~' => written.write_char(character),
            '\0'..='\x7f' => write!(written, "\\x{code:02x}"),
            _ if is_printable(character) => written.write_char(character),
            '\u{80}'..='\u{ffff}' => write!(written, "\\u{code:04x}"),
            _ => write!(written, "\\U{code:08x}"),
        };
    }
    written + "\""
}
