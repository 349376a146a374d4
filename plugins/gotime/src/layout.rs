//! Go's time layouts, which show how the reference time, `01/02 03:04:05PM '06 -0700`, would be written.

use std::fmt::Display;

use chrono::{
    DateTime, FixedOffset, NaiveDate, Offset, TimeZone, Timelike,
    format::{self, Parsed, StrftimeItems},
};

pub const RFC3339: &str = "2006-01-02T15:04:05Z07:00";

/// Each field of a layout and its `strftime` directive. Of two that start alike, the longer comes first.
const FIELDS: [(&str, &str); 31] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("2006", "%Y"),
    ("_2006", "_%Y"),
    ("002", "%j"),
    ("__2", "%_j"),
    ("_2", "%e"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("-07:00:00", "%::z"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    ("-07", "%:::z"),
    ("Z07:00", "%:z"),
    ("Z0700", "%z"),
    ("Z07", "%:::z"),
];

enum Piece<'a> {
    Field {
        layout: &'a str,
        directive: &'a str,
    },
    /// The fraction of a second: a dot or a comma, and then zeros for a fixed length or nines for a trimmed one.
    Fraction(&'a str),
    Text(char),
}

fn pieces(layout: &str) -> Vec<Piece<'_>> {
    let mut rest = layout;
    let mut pieces = Vec::new();
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let digits = &after[..after.bytes().take_while(u8::is_ascii_digit).count()];
        let is_run = |digit| !digits.is_empty() && digits.bytes().all(|it| it == digit);
        let (piece, length) = match FIELDS.iter().find(|(field, _)| rest.starts_with(field)) {
            Some(&(layout, directive)) => (Piece::Field { layout, directive }, layout.len()),
            None if matches!(first, '.' | ',') && (is_run(b'0') || is_run(b'9')) => {
                (Piece::Fraction(&rest[..=digits.len()]), digits.len() + 1)
            }
            None => (Piece::Text(first), first.len_utf8()),
        };
        pieces.push(piece);
        rest = &rest[length..];
    }
    pieces
}

pub fn format(layout: &str, time: &DateTime<impl TimeZone<Offset: Display>>) -> String {
    let is_utc = time.offset().fix().local_minus_utc() == 0;
    let write = |piece| match piece {
        Piece::Field { layout, .. } if layout.starts_with('Z') && is_utc => "Z".into(),
        Piece::Field { directive, .. } => time.format(directive).to_string(),
        Piece::Fraction(layout) => {
            let mut fraction = format!("{}{:09}", &layout[..1], time.nanosecond());
            fraction.truncate(layout.len());
            if layout.ends_with('9') {
                fraction.trim_end_matches('0').trim_end_matches(['.', ',']).into()
            } else {
                fraction
            }
        }
        Piece::Text(character) => character.to_string(),
    };
    pieces(layout).into_iter().map(write).collect()
}

/// What the layout leaves out is zero, or else the first, and the zone is UTC.
pub fn parse(layout: &str, mut rest: &str) -> Option<DateTime<FixedOffset>> {
    let mut parsed = Parsed::new();
    let mut pieces = pieces(layout).into_iter().peekable();
    while let Some(piece) = pieces.next() {
        rest = match piece {
            Piece::Text(' ') if rest.is_empty() || rest.starts_with(' ') => {
                while pieces.next_if(|next| matches!(next, Piece::Text(' '))).is_some() {}
                rest.trim_start_matches(' ')
            }
            Piece::Text(character) => rest.strip_prefix(character)?,
            Piece::Fraction(layout) => {
                let after = fraction(rest, &mut parsed)?;
                Some(after).filter(|_| layout.ends_with('9') || rest.len() - after.len() == layout.len())?
            }
            Piece::Field { layout, .. } if layout.starts_with('Z') && rest.starts_with('Z') => &rest[1..],
            Piece::Field { layout, directive } => {
                let after = field(layout, directive, rest, &mut parsed)?;
                // Seconds may have a fraction that the layout doesn't show.
                let may_have_fraction = layout.ends_with('5') && layout != "15";
                let is_shown = matches!(pieces.peek(), Some(Piece::Fraction(_)));
                if may_have_fraction && !is_shown { fraction(after, &mut parsed)? } else { after }
            }
        };
    }
    let year = parsed.year().or(parsed.year_mod_100().map(|year| year + if year < 69 { 2000 } else { 1900 }));
    let year = year.unwrap_or(0);
    let date = match parsed.ordinal() {
        Some(day) => NaiveDate::from_yo_opt(year, day),
        None => NaiveDate::from_ymd_opt(year, parsed.month().unwrap_or(1), parsed.day().unwrap_or(1)),
    };
    let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
    let [minute, second, nanosecond] =
        [parsed.minute(), parsed.second(), parsed.nanosecond()].map(|it| it.unwrap_or(0));
    let local = date?.and_hms_nano_opt(hour, minute, second, nanosecond)?;
    local.and_local_timezone(FixedOffset::east_opt(parsed.offset().unwrap_or(0))?).single().filter(|_| rest.is_empty())
}

/// chrono also takes fewer digits than the layout has, leading spaces, and an offset in another form.
fn field<'a>(layout: &str, directive: &str, text: &'a str, parsed: &mut Parsed) -> Option<&'a str> {
    let directive = if directive == "%:::z" { "%#z" } else { directive };
    let rest = format::parse_and_remainder(parsed, text, StrftimeItems::new(directive)).ok()?;
    let has_fixed_length = layout == "2006" || layout.starts_with(['0', '-', 'Z']);
    let is_padded = text.starts_with(' ') && !layout.starts_with('_');
    (!is_padded && (!has_fixed_length || text.len() - rest.len() == layout.len())).then_some(rest)
}

/// Reads the fraction of a second, if there is one.
fn fraction<'a>(text: &'a str, parsed: &mut Parsed) -> Option<&'a str> {
    let after = text.strip_prefix(['.', ',']).unwrap_or_default();
    let (digits, rest) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
    if digits.is_empty() {
        return Some(text);
    }
    parsed.set_nanosecond(format!("{digits:0<9}")[..9].parse().ok()?).ok()?;
    Some(rest)
}
