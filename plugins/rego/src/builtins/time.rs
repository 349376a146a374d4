//! Times are nanoseconds since 1970, alone or in an array with the name of a time zone.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike};
use chrono_tz::Tz;
use reeve_gotime::layout;
use regorus::Value;

use super::{Builtin, array, array_of, integer, text};
use crate::evaluation;

const NAMED: [(&str, &str); 10] = [
    ("ANSIC", "Mon Jan _2 15:04:05 2006"),
    ("UnixDate", "Mon Jan _2 15:04:05 MST 2006"),
    ("RubyDate", "Mon Jan 02 15:04:05 -0700 2006"),
    ("RFC822", "02 Jan 06 15:04 MST"),
    ("RFC822Z", "02 Jan 06 15:04 -0700"),
    ("RFC850", "Monday, 02-Jan-06 15:04:05 MST"),
    ("RFC1123", "Mon, 02 Jan 2006 15:04:05 MST"),
    ("RFC1123Z", "Mon, 02 Jan 2006 15:04:05 -0700"),
    ("RFC3339", "2006-01-02T15:04:05Z07:00"),
    ("RFC3339Nano", "2006-01-02T15:04:05.999999999Z07:00"),
];

const SECOND: i128 = 1_000_000_000;
const UNITS: [(&str, i128); 11] = [
    ("ns", 1),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
    ("d", 24 * 3600 * SECOND),
    ("w", 7 * 24 * 3600 * SECOND),
    ("y", 365 * 24 * 3600 * SECOND),
];

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "time.now_ns" => (|_, _, _, _| Ok(evaluation::now_nanos().into()), 0),
        "time.parse_ns" => builtin!(|form, value| parse(text(form)?, text(value)?).map(Value::from)),
        "time.parse_rfc3339_ns" => builtin!(|value| parse("RFC3339", text(value)?).map(Value::from)),
        "time.parse_duration_ns" => builtin!(|value| duration(text(value)?).map(Value::from)),
        "time.format" => builtin!(|value| {
            let form = array(value).and_then(|parts| parts.get(2)).map_or(Some(""), text)?;
            Some(layout::format(named(if form.is_empty() { "RFC3339Nano" } else { form }), &time(value)?).into())
        }),
        "time.date" => builtin!(|value| Some(array_of(fields(&time(value)?)[..3].to_vec()))),
        "time.clock" => builtin!(|value| Some(array_of(fields(&time(value)?)[3..].to_vec()))),
        "time.weekday" => builtin!(|value| Some(layout::format("Monday", &time(value)?).into())),
        "time.add_date" => builtin!(|value, years, months, days| {
            let months = integer(years)?.checked_mul(12)?.checked_add(integer(months)?)?;
            add_date(&time(value)?, months, integer(days)?).map(Value::from)
        }),
        "time.diff" => builtin!(|one, other| difference(time(one)?, time(other)?).map(array_of)),
        _ => return None,
    })
}

fn named(layout: &str) -> &str {
    NAMED.iter().find(|(name, _)| *name == layout).map_or(layout, |(_, layout)| layout)
}

fn parse(form: &str, text: &str) -> Option<i64> {
    layout::parse(named(form), text)?.timestamp_nanos_opt()
}

fn time(value: &Value) -> Option<DateTime<Tz>> {
    let parts = array(value).unwrap_or(std::slice::from_ref(value));
    let zone = match parts.get(1).map_or(Some(""), text)? {
        // Gatekeeper's image has no local time zone.
        "" | "Local" => Tz::UTC,
        name => name.parse().ok()?,
    };
    Some(zone.timestamp_nanos(integer(parts.first()?)?))
}

fn fields(time: &DateTime<Tz>) -> [i64; 6] {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i64::from);
    [time.year().into(), month, day, hour, minute, second]
}

/// As in Go, days beyond the end of the month run into the next.
fn add_date(time: &DateTime<Tz>, months: i64, days: i64) -> Option<i64> {
    let first = time.date_naive().with_day(1)?;
    let shift = Months::new(months.unsigned_abs().try_into().ok()?);
    let first = if months < 0 { first.checked_sub_months(shift) } else { first.checked_add_months(shift) }?;
    let date = first.checked_add_signed(TimeDelta::try_days(days.checked_add(time.day0().into())?)?)?;
    let local = date.and_time(time.time());
    // A local time that is skipped or repeated takes the offset that Go would give it.
    let utc_by = |at: &NaiveDateTime| local.checked_sub_offset(time.timezone().offset_from_utc_datetime(at).fix());
    utc_by(&utc_by(&local)?)?.and_utc().timestamp_nanos_opt()
}

/// Years, months, days, hours, minutes and seconds, in the zone of the first time.
fn difference(one: DateTime<Tz>, other: DateTime<Tz>) -> Option<[i64; 6]> {
    let other = other.with_timezone(&one.timezone());
    let (early, late) = (one.min(other), one.max(other));
    let month = NaiveDate::from_ymd_opt(early.year(), early.month(), 1)?;
    let sizes = [0, 12, month.num_days_in_month().into(), 24, 60, 60];
    let (early, mut parts) = (fields(&early), fields(&late));
    for index in (0..6).rev() {
        parts[index] -= early[index];
        if index > 0 && parts[index] < 0 {
            parts[index] += sizes[index];
            parts[index - 1] -= 1;
        }
    }
    Some(parts)
}

/// Reads a duration such as `-1h30.5m`.
fn duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = 0_i128;
    if rest == "0" {
        return Some(0);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|next| !is_numeric(next))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let &(_, unit) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let decimals = &decimals[..decimals.len().min(18)];
        let scaled = [whole, decimals].concat().parse::<i128>().ok()?.checked_mul(unit)?;
        total = total.checked_add(scaled / 10_i128.pow(decimals.len() as u32))?;
        rest = after;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}
