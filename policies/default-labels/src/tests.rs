use std::time::SystemTime;

use reeve_sdk::{prelude::*, testing::World};

use crate::DefaultLabels;

/// The object as the policy leaves it. Asked again, the policy must have nothing to add.
fn admitted(labels: &Value, kind: &str, mut object: Value) -> Value {
    let mut world = World::<DefaultLabels>::new(json!({"labels": labels}));
    let mut patch_for = |object: &Value| {
        let review = Review::create(Kind::parse("kubernetes", kind).at("shop", "web"), object);
        let ruling = world.settle().admit(&review, SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(ruling.denial, None);
        json_patch::Patch::deserialize(Value::from(ruling.patch)).unwrap()
    };
    let patch = patch_for(&object);
    json_patch::patch(&mut object, &patch).unwrap();
    assert!(patch_for(&object).is_empty());
    object
}

#[test]
fn missing_labels_are_added_and_present_ones_kept() {
    let defaults = json!({"example.com/team": "unassigned", "tier": "web"});
    let cases = [
        (json!({}), defaults.clone()),
        (json!({"labels": null}), defaults.clone()),
        (json!({"labels": {"app": "a"}}), json!({"app": "a", "example.com/team": "unassigned", "tier": "web"})),
        (json!({"labels": {"example.com/team": ""}}), json!({"example.com/team": "", "tier": "web"})),
    ];
    for kind in ["Pod", "Deployment.apps"] {
        for (metadata, labels) in &cases {
            assert_eq!(
                admitted(&defaults, kind, json!({"metadata": metadata})),
                json!({"metadata": {"labels": labels}})
            );
        }
    }
}

#[test]
fn with_no_labels_to_add_nothing_changes() {
    assert_eq!(admitted(&json!({}), "Pod", json!({"metadata": {}})), json!({"metadata": {}}));
}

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
