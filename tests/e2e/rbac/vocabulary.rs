//! The words of generated policies and reviews: few, so that they meet, and each beside a near miss.

use fastrand::Rng;

pub(super) const NAMESPACES: [&str; 4] = ["default", "shop", "shop-2", "bank"];
pub(super) const VERBS: [&str; 8] = ["get", "list", "watch", "create", "update", "delete", "GET", "*"];
pub(super) const API_GROUPS: [&str; 6] = ["", "apps", "batch", "example.com", "*.com", "*"];
pub(super) const RESOURCES: [&str; 8] = ["pods", "pod", "secrets", "deployments", "jobs", "nodes", "scale", "*"];
pub(super) const SUBRESOURCES: [&str; 7] = ["log", "exec", "scale", "rescale", "status", "a/b", "*"];
pub(super) const NAMES: [&str; 6] = ["web", "web-2", "db", "Web", "*", ""];
pub(super) const URLS: [&str; 11] =
    ["/", "/logs", "/logs/", "/logs/a", "/logsheet", "/logs/*", "/logs*", "/debug**", "/*/a", "/metrics", "*"];
/// Each serves as both a user and a group.
const ODD_SUBJECTS: [&str; 8] = [
    "*",
    "Team-1",
    "team-1 ",
    "shop/team-1",
    "équipe\u{4}1",
    "system:serviceaccount:shop:team-1",
    "system:serviceaccounts",
    "system:serviceaccounts:shop",
];

pub(super) fn pick<T: Copy>(rng: &mut Rng, words: &[T]) -> T {
    words[rng.usize(..words.len())]
}

pub(super) fn one_in(rng: &mut Rng, times: u32) -> bool {
    rng.u32(..times) == 0
}

pub(super) fn account(rng: &mut Rng) -> String {
    format!("team-{}", rng.u8(..6))
}

/// There are enough of them that a few who may do anything don't decide most reviews.
pub(super) fn subject(rng: &mut Rng) -> String {
    match rng.u8(..40) {
        // Longer than a key of the index may be.
        0 => format!("{}{}", "long".repeat(1200), rng.u8(..2)),
        1..8 => pick(rng, &ODD_SUBJECTS).into(),
        _ => format!("team-{}", rng.u8(..30)),
    }
}
