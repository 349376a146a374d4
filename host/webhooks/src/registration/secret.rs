//! The secret that ends the paths in a webhook configuration: `SECONDS-RANDOM`, with the time when it was made.
//!
//! The configuration is where replicas learn it. The API server quotes the path to a user whose request met a
//! failed call, so each secret is soon replaced.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::{path::PathEnd, review::Endpoint, token};

pub(super) const LIFETIME: Duration = Duration::from_mins(10);

pub(super) fn new(now: SystemTime) -> std::io::Result<String> {
    Ok(format!("{}-{}", seconds(now), token::random()?))
}

/// A secret from the far future is not fresh either. Otherwise one wrong clock could keep a secret for ever.
pub(super) fn is_fresh(secret: &str, now: SystemTime) -> bool {
    let made = secret.split_once('-').and_then(|(made, _)| made.parse::<u64>().ok());
    made.is_some_and(|made| made.abs_diff(seconds(now)) < LIFETIME.as_secs())
}

/// The secrets of a configuration's webhooks, in order. A path that ends at the hook's name has the empty secret.
pub(super) fn all_in(webhooks: &[Value]) -> Vec<&str> {
    path_ends(webhooks).map(|end| end.secret).collect()
}

/// Whether there are paths, and all end at the hook's name, as those of release 0.1 do.
pub(super) fn are_bare(webhooks: &[Value]) -> bool {
    !webhooks.is_empty() && path_ends(webhooks).all(|end| end == PathEnd::default())
}

fn path_ends(webhooks: &[Value]) -> impl Iterator<Item = PathEnd<'_>> {
    fn of(client: &Value) -> Option<&str> {
        let mut segments = client["url"].as_str().or(client["service"]["path"].as_str())?.rsplit('/');
        let last = segments.next()?;
        if Endpoint::named(last).is_some() { Some("") } else { Endpoint::named(segments.next()?).map(|_| last) }
    }
    webhooks.iter().filter_map(|webhook| of(&webhook["clientConfig"])).map(PathEnd::parse)
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_fresh_only_near_the_time_when_it_was_made() {
        let now = SystemTime::now();
        let secret = new(now).unwrap();
        assert_ne!(secret, new(now).unwrap());
        let times = [now - LIFETIME, now, now + LIFETIME / 2, now + LIFETIME];
        assert_eq!(times.map(|time| is_fresh(&secret, time)), [false, true, true, false]);
        assert!(!is_fresh("", now));
    }

    #[test]
    fn the_stored_forms_of_a_path_are_read() {
        let webhooks = [
            json!({"url": "https://example.com/prefix/validate/1800000000-ab12"}),
            json!({"service": {"path": "/shadow/1800000001-cd34"}}),
            json!({"service": {"path": "/validate/for-ef56-1.1800000002-cd34"}}),
            json!({"service": {"path": "/mutate"}}),
            json!({"url": "https://example.com/other"}),
        ];
        let webhooks = webhooks.map(|client| json!({"clientConfig": client}));
        assert_eq!(all_in(&webhooks), ["1800000000-ab12", "1800000001-cd34", "1800000002-cd34", ""]);
        assert_eq!([&webhooks[..], &webhooks[3..4], &[]].map(are_bare), [false, true, false]);
    }
}
