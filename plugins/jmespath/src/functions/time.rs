//! Times, which are written as RFC 3339 has them.

use chrono::{DateTime, Datelike, FixedOffset, TimeDelta, Timelike};
use reeve_gotime::{
    duration::{self, SECOND},
    layout::{self, RFC3339},
};

use super::{Arguments, Entry};
use crate::{
    Error, Result,
    data::{Data, owned},
};

type Time = DateTime<FixedOffset>;

/// Go counts from the year 1 when it truncates a time.
const SECONDS_BEFORE_1970: i128 = 62_135_596_800;

pub(super) const FUNCTIONS: &[Entry] = &[
    ("time_add", 2, |call| written(shifted(time(call, 0)?, length(call, 1)?)?)),
    ("time_after", 2, |call| owned(time(call, 0)? > time(call, 1)?)),
    ("time_before", 2, |call| owned(time(call, 0)? < time(call, 1)?)),
    ("time_between", 3, between),
    ("time_diff", 2, |call| elapsed(time(call, 0)?, time(call, 1)?)),
    ("time_now", 0, |call| written(now(call)?)),
    ("time_now_utc", 0, |call| written(now(call)?)),
    ("time_parse", 2, parse),
    ("time_since", 3, since),
    ("time_to_cron", 1, to_cron),
    ("time_truncate", 2, truncate),
    ("time_utc", 1, |call| written(time(call, 0)?.to_utc().fixed_offset())),
];

fn read(call: &Arguments, index: usize, layout: &str) -> Result<Time> {
    let unreadable = || Error::invalid(format_args!("argument #{} is not a time in the expected layout", index + 1));
    layout::parse(layout, call.text(index)?).ok_or_else(unreadable)
}

fn time(call: &Arguments, index: usize) -> Result<Time> {
    read(call, index, RFC3339)
}

fn length(call: &Arguments, index: usize) -> Result<i64> {
    let unreadable = || Error::invalid(format_args!("argument #{} is not a duration", index + 1));
    duration::parse(call.text(index)?).ok_or_else(unreadable)
}

fn now(call: &Arguments) -> Result<Time> {
    let since = call.interpreter.environment.now().duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    from_unix(since.as_secs() as i64, since.subsec_nanos())
}

fn from_unix(seconds: i64, nanoseconds: u32) -> Result<Time> {
    DateTime::from_timestamp(seconds, nanoseconds).map(|time| time.fixed_offset()).ok_or_else(out_of_range)
}

fn shifted(time: Time, nanoseconds: i64) -> Result<Time> {
    time.checked_add_signed(TimeDelta::nanoseconds(nanoseconds)).ok_or_else(out_of_range)
}

fn out_of_range() -> Error {
    Error::invalid("the time is out of range")
}

fn written<'a>(time: Time) -> Result<Data<'a>> {
    owned(layout::format(RFC3339, &time))
}

/// As in Go, it is at most 292 years.
fn elapsed<'a>(start: Time, end: Time) -> Result<Data<'a>> {
    owned(duration::format((end - start).num_nanoseconds().unwrap_or(if end > start { i64::MAX } else { i64::MIN })))
}

fn between<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let (time, start, end) = (time(call, 0)?, time(call, 1)?, time(call, 2)?);
    owned(start < time && time < end)
}

/// A layout that is an integer means seconds since 1970.
fn parse<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let layout = call.text(0)?;
    if layout.parse::<i64>().is_err() {
        return written(read(call, 1, layout)?);
    }
    written(from_unix(call.text(1)?.parse().map_err(|_| call.mismatch(1, "a number of seconds"))?, 0)?)
}

fn since<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let layout = Some(call.text(0)?).filter(|layout| !layout.is_empty()).unwrap_or(RFC3339);
    let end = if call.text(2)?.is_empty() { now(call)? } else { read(call, 2, layout)? };
    elapsed(read(call, 1, layout)?, end)
}

fn to_cron<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let time = time(call, 0)?;
    let weekday = time.weekday().num_days_from_sunday();
    owned(format!("{} {} {} {} {weekday}", time.minute(), time.hour(), time.day(), time.month()))
}

fn truncate<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let (time, unit) = (time(call, 0)?, length(call, 1)?.max(1));
    let seconds = i128::from(time.timestamp()) + SECONDS_BEFORE_1970;
    let excess = (seconds * i128::from(SECOND) + i128::from(time.nanosecond())).rem_euclid(unit.into());
    written(shifted(time, -(excess as i64))?)
}
