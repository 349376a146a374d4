//! When an AccessRule is in force.

use std::time::UNIX_EPOCH;

use reeve_sdk::{Context, Items};

use crate::{field::Field, pack};

/// Milliseconds since 1970, both included.
pub(crate) struct Window {
    first: i64,
    last: i64,
}

impl Window {
    /// A time that can't be read sets no bound.
    pub(crate) fn read(spec: &Field) -> Vec<u8> {
        let [first, last] = ["notBefore", "notAfter"].map(|field| read_time(&spec.get(field)));
        let (first, last) = (first.unwrap_or(i64::MIN), last.unwrap_or(i64::MAX));
        if last < first {
            spec.get("notAfter").fault("is before notBefore");
        }
        pack([first, last].map(i64::to_le_bytes))
    }

    pub(crate) fn unpack(mut fields: Items) -> Self {
        let mut time = || i64::from_le_bytes(fields.field().try_into().unwrap_or_default());
        Self { first: time(), last: time() }
    }

    pub(crate) fn is_open(&self, cx: &Context) -> bool {
        let now = || cx.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        (self.first, self.last) == (i64::MIN, i64::MAX) || (self.first..=self.last).contains(&now())
    }
}

fn read_time(field: &Field) -> Option<i64> {
    let time = parse_rfc3339(field.sound(Field::text).filter(|_| !field.is_absent())?);
    if time.is_none() {
        field.fault("must be a time such as 2027-01-01T00:00:00Z or 2027-01-01T09:00:00+09:00");
    }
    time
}

/// `humantime` knows only UTC, so the offset is applied here.
fn parse_rfc3339(text: &str) -> Option<i64> {
    let (local, minutes_ahead) = match text.strip_suffix('Z') {
        Some(local) => (local, 0),
        None => {
            let (local, offset) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
            (local, parse_offset(offset.as_bytes())?)
        }
    };
    if !local.bytes().all(|c| c.is_ascii_digit() || b"-T:.".contains(&c)) {
        return None;
    }
    let since_1970 = humantime::parse_rfc3339(&[local, "Z"].concat()).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since_1970.as_millis() as i64 - minutes_ahead * 60_000)
}

fn parse_offset(offset: &[u8]) -> Option<i64> {
    let &[sign @ (b'+' | b'-'), h0 @ b'0'..=b'2', h1 @ b'0'..=b'9', b':', m0 @ b'0'..=b'5', m1 @ b'0'..=b'9'] = offset
    else {
        return None;
    };
    let number = |tens: u8, ones: u8| i64::from((tens - b'0') * 10 + (ones - b'0'));
    let minutes = number(h0, h1) * 60 + number(m0, m1);
    (minutes < 24 * 60).then_some(if sign == b'+' { minutes } else { -minutes })
}
