//! Timestamps and durations, read and written as Go does.

use cel::common::{
    types::{CelDuration, CelInt, CelString, CelTimestamp},
    value::CowVal,
};
use chrono::{DateTime, Datelike, FixedOffset, TimeDelta, Timelike};

use super::conversions::convert;
use crate::language::{Arguments, Declarations, returns, standard};

const DURATION: &str = "google.protobuf.Duration";
const TIMESTAMP: &str = "google.protobuf.Timestamp";
const OF_BOTH: [&str; 4] = ["getHours", "getMinutes", "getSeconds", "getMilliseconds"];
const OF_DATES: [&str; 6] = ["getFullYear", "getMonth", "getDayOfYear", "getDayOfMonth", "getDate", "getDayOfWeek"];

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.type_name("duration");
    declarations.type_name("timestamp");
    declarations.standard("duration(duration) -> duration");
    declarations.standard("timestamp(timestamp) -> timestamp");
    declarations.standard("timestamp(int) -> timestamp");
    declarations.standard("int(timestamp) -> int");
    declarations.function("duration(string) -> duration", |it| {
        returns::<CelDuration>(convert(it.text(0)?, DURATION, to_duration)?)
    });
    declarations.function("timestamp(string) -> timestamp", |it| {
        returns::<CelTimestamp>(convert(it.text(0)?, TIMESTAMP, to_timestamp)?)
    });
    declarations.function("int(duration) -> int", |it| {
        returns::<CelInt>(it.at::<CelDuration>(0)?.num_nanoseconds().unwrap_or(i64::MAX))
    });
    declarations.function("string(duration) -> string", |it| returns::<CelString>(duration_text(it.at(0)?)));
    declarations.function("string(timestamp) -> string", |it| returns::<CelString>(timestamp_text(it.at(0)?)));

    for name in OF_BOTH {
        declarations.standard(&format!("duration::{name}() -> int"));
    }
    for name in OF_BOTH.into_iter().chain(OF_DATES) {
        declarations.standard(&format!("timestamp::{name}(string) -> int"));
        // With no zone named it is UTC, and not the one in which the timestamp was written.
        declarations.function_with(&format!("timestamp::{name}() -> int"), |name, it| {
            let in_utc = CelTimestamp::from(it.at::<CelTimestamp>(0)?.inner().to_utc().fixed_offset());
            standard(name, true, vec![CowVal::owned(in_utc)])
        });
    }
}

pub(super) fn duration_text(duration: &CelDuration) -> String {
    format!("{}s", duration.num_seconds() as f64 + f64::from(duration.subsec_nanos()) / 1e9)
}

pub(super) fn timestamp_text(timestamp: &CelTimestamp) -> String {
    let time = timestamp.inner();
    let fraction = format!(".{:09}", time.nanosecond());
    let zone = if time.offset().local_minus_utc() == 0 { "Z".into() } else { time.offset().to_string() };
    format!("{}{}{zone}", time.format("%Y-%m-%dT%H:%M:%S"), fraction.trim_end_matches('0').trim_end_matches('.'))
}

/// Unlike RFC 3339, Go takes only a capital `T` and `Z` and no leap second, but also a comma and a one-digit hour.
fn to_timestamp(text: &str) -> Option<DateTime<FixedOffset>> {
    let (date, time) = text.split_once('T').filter(|_| text.is_ascii() && !text.ends_with('z'))?;
    let padding = if time.find(':') == Some(1) { "0" } else { "" };
    let parsed = DateTime::parse_from_rfc3339(&format!("{date}T{padding}{}", time.replace(',', "."))).ok()?;
    (parsed.nanosecond() < 1_000_000_000 && (1..=9999).contains(&parsed.to_utc().year())).then_some(parsed)
}

fn to_duration(text: &str) -> Option<TimeDelta> {
    reeve_gotime::duration::parse(text).map(TimeDelta::nanoseconds)
}
