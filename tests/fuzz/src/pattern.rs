//! The operators and wildcards of Kyverno's patterns.

#[path = "../../../plugins/kyverno/src/pattern/masked.rs"]
mod masked;
#[path = "../../../plugins/kyverno/src/pattern/scalar.rs"]
#[expect(dead_code, reason = "only text is parsed")]
mod scalar;
#[path = "../../../plugins/kyverno/src/pattern/wildcard.rs"]
#[expect(dead_code, reason = "only values are matched, and no keys")]
mod wildcard;

use serde_json::json;

use self::{masked::Masked, scalar::Scalar};

pub(crate) fn run(text: &str) {
    let (pattern, value) = text.split_once('\n').unwrap_or((text, ""));
    scalar::is_range(pattern);
    for value in [json!(value), json!(1.5), json!(null)] {
        scalar::matches_text_pattern(&value, pattern);
    }
    assert!(wildcard::matches(&format!("*{value}*"), text));

    // Whatever an object says, it stays within the policy's prefix.
    let mut with_data = Masked::from_policy("corp/");
    with_data.push(pattern, false);
    let expected = value.strip_prefix("corp/") == Some(pattern);
    assert_eq!(Scalar::from_text(&with_data).matches(&json!(value)), expected);
}
