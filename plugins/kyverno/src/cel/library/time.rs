//! `time.now`, `time.truncate` and `time.toCron`.

use std::time::SystemTime;

use chrono::{DateTime, Datelike, FixedOffset, TimeDelta, Timelike};
use reeve_cel::{
    Declarations,
    library::{
        Arguments, failure, returns,
        types::{CelDuration, CelString, CelTimestamp},
    },
};

use super::Caller;

/// From Go's zero time, in the year 1, to 1970.
const NANOSECONDS_BEFORE_EPOCH: i128 = 62_135_596_800 * 1_000_000_000;

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.function("time.now() -> timestamp", |_| {
        let elapsed = Caller::with(|caller| Ok(caller.request.time.unwrap_or_else(|| caller.cx.now())))?
            .duration_since(SystemTime::UNIX_EPOCH);
        returns::<CelTimestamp>((DateTime::UNIX_EPOCH + elapsed.map_err(failure)?).fixed_offset())
    });
    declarations.function("time.truncate(timestamp, duration) -> timestamp", |it| {
        returns::<CelTimestamp>(truncate(*it.at::<CelTimestamp>(0)?.inner(), *it.at::<CelDuration>(1)?.inner()))
    });
    declarations.function("time.toCron(timestamp) -> string", |it| {
        let time = it.at::<CelTimestamp>(0)?.inner();
        let weekday = time.weekday().num_days_from_sunday();
        returns::<CelString>(format!("{} {} {} {} {weekday}", time.minute(), time.hour(), time.day(), time.month()))
    });
}

/// As in Go, the steps count from the year 1, so that a week starts on Monday.
fn truncate(time: DateTime<FixedOffset>, step: TimeDelta) -> DateTime<FixedOffset> {
    let Some(step) = step.num_nanoseconds().filter(|step| *step > 0) else { return time };
    let since_epoch = i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos());
    time - TimeDelta::nanoseconds((since_epoch + NANOSECONDS_BEFORE_EPOCH).rem_euclid(step.into()) as i64)
}
