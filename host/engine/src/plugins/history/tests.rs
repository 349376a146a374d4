use std::time::Duration;

use super::*;

/// As it is stored in users' state directories. It must open in every later release.
const STORED: &str = concat!(
    r#"{"version":1,"revisions":[{"revision":1,"version":"1.0","digest":"sha256:1","#,
    r#""origin":{"reference":"oci://r/a@sha256:2"},"config":{"mode":"warn","config":{},"grant":{},"#,
    r#""limits":{"memory":"128MiB","decisionTime":"100ms","reconcileTime":"5s","output":"32MiB","actions":20000,"#,
    r#""log":"64KiB"},"onError":"deny","required":false,"digest":null},"text":"mode: warn","#,
    r#""from":"1970-01-01T00:00:01Z","until":"1970-01-01T00:00:02Z","outOfService":"why"}]}"#,
);

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// A digest, and after a space its config.
fn version(words: &str) -> StoredRevision {
    let (digest, text) = words.split_once(' ').unwrap_or((words, "{}"));
    let config = PluginConfig::parse("", text.as_bytes(), &[]).unwrap();
    StoredRevision { text: Some(text.into()), ..StoredRevision::new(digest, &config, None) }
}

/// One with `!` before it was taken out of service.
fn revisions(all: &[&str]) -> Revisions {
    let one = |words: &&str| StoredRevision {
        out_of_service: words.starts_with('!').then(String::new),
        ..version(words.trim_start_matches('!'))
    };
    all.iter().map(one).collect()
}

#[test]
fn the_stored_form_opens_and_is_what_is_written() {
    let origin = Some(Origin { reference: "oci://r/a@sha256:2".into(), signer: None });
    let new =
        StoredRevision { version: Some("1.0".into()), origin, from: Some(at(1)), ..version("sha256:1 mode: warn") };
    let mut written = Revisions::from_iter([new]);
    written.take_out_of_service(1, "why", at(2));
    assert_eq!(serde_json::to_string(&written).unwrap(), STORED);
    assert_eq!(Revisions::decode(STORED.as_bytes()), Some(written));
    for text in ["", &STORED[1..], &STORED.replacen(":1", ":2", 1)] {
        assert_eq!(Revisions::decode(text.as_bytes()), None);
    }
}

#[test]
fn a_replica_that_lags_finds_the_revisions_of_one_that_is_ahead() {
    let mut all = revisions(&["a", "b", "a"]);
    assert_eq!((all.place(&version("b"), 2), all.place(&version("a"), 3)), (2, 3));
    assert_eq!(all.place(&StoredRevision { from: Some(at(9)), ..version("b") }, 4), 4);
    assert_eq!(all.get(3).unwrap().until, Some(at(9)));
}

#[test]
fn the_last_ten_are_kept_and_no_number_is_used_twice() {
    let all = Revisions::from_iter((0..25).map(|number| version(&number.to_string())));
    assert_eq!(Vec::from_iter(all.all().iter().map(|it| it.revision)), Vec::from_iter(16..=25));
}

#[test]
fn a_version_falls_back_on_other_code_that_nobody_gave_up() {
    let cases: [(&[&str], _); 7] = [
        (&["a"], None),
        (&["a", "b"], Some(1)),
        (&["a", "a config: {x: 1}"], Some(1)),
        (&["a", "b mode: warn", "b"], Some(1)),
        (&["a", "b mode: warn", "!b", "c"], Some(1)),
        (&["a", "b", "a"], None),
        (&["a", "b", "c", "b"], Some(1)),
    ];
    for (all, expected) in cases {
        let history = revisions(all);
        assert_eq!(history.before(history.all().last().unwrap()).map(|it| it.revision), expected, "{all:?}");
    }
}

#[test]
fn a_version_is_out_of_service_until_the_replica_moves_on_or_it_serves_again() {
    let out = |all: &[&str], accepted| revisions(all).out_of_service(accepted).map(|it| it.revision);
    assert_eq!([1, 2, 3].map(|accepted| out(&["a", "!b", "a"], accepted)), [Some(2), Some(2), None]);
    assert_eq!(out(&["a", "!b", "a", "b"], 1), None);
}

#[test]
fn the_listing_says_what_changed_and_which_one_serves_under_the_newest_mode() {
    let history = History {
        revisions: revisions(&["a mode: warn", "!b config: {x: 1}"]),
        last_good: Some(("a".into(), PluginConfig::default())),
        modules: ["a".into()].into(),
    };
    let [old, new] = <[_; 2]>::try_from(history.listing()).unwrap();
    assert_eq!((old.current, old.module_kept, new.current, new.module_kept), (true, true, false, false));
    assert_eq!((old.changes.len(), new.changes), (0, vec!["config".to_owned(), "mode".into(), "module".into()]));
}
