use reeve_sdk::prelude::*;

use crate::DefaultLabels;

#[test]
fn a_label_that_the_api_server_would_refuse_is_refused_in_the_settings() {
    let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
    let is_accepted = |(key, value): (&str, &str)| {
        DefaultLabels { labels: [(key.to_owned(), value.to_owned())].into() }.describe().is_ok()
    };
    for label in [("a", ""), ("my-site.example/A_b.c", "V-1_2.3"), (&longest, &longest)] {
        assert!(is_accepted(label), "{label:?}");
    }
    for key in ["", "a~b", "a/b/c", "/a", "a/", "Example.com/a", "a..b/c", "a_b/c", "-a", &too_long] {
        assert!(!is_accepted((key, "v")), "{key:?}");
    }
    for value in ["two words", "a/b", "a-", &too_long] {
        assert!(!is_accepted(("a", value)), "{value:?}");
    }
}
