//! The kinds that Reeve itself defines, and the requests for them that no plugin is asked about.

use reeve_contract::{KUBERNETES, Kind, Question, Review};
use reeve_core::Resource;

pub const GROUP: &str = "reeve.dev";
pub const PLUGIN: Kind = Kind::kubernetes(GROUP, "Plugin");
pub const PLUGINS: &str = "plugins";
pub const PLUGIN_CRD: &str = "plugins.reeve.dev";
pub const EXEMPTION: Kind = Kind::kubernetes(GROUP, "Exemption");
pub const EXEMPTION_CRD: &str = "exemptions.reeve.dev";

/// The groups and resources whose writes no plugin may refuse or change. A bad policy is switched off through a
/// `Plugin` object, and a new replica needs the saved state. The reviews store nothing, and Reeve sends them itself.
pub const UNADMITTED: [(&str, &[&str]); 3] = [
    (GROUP, &[PLUGINS, "savedchunks", "savedstates"]),
    ("authentication.k8s.io", &["selfsubjectreviews", "tokenreviews"]),
    ("authorization.k8s.io", &["selfsubjectaccessreviews"]),
];
/// A replica installs these before it is ready. A policy may still refuse to let them be deleted.
pub const CRDS: [&str; 4] = [EXEMPTION_CRD, PLUGIN_CRD, "savedchunks.reeve.dev", "savedstates.reeve.dev"];

pub fn skips_admission(review: &Review, resource: &Resource) -> bool {
    let is_listed = |(group, plurals): (&str, &[&str])| resource.group == group && plurals.contains(&&*resource.plural);
    let installs_a_crd =
        || review.target.kind == Kind::CRD && review.operation != "DELETE" && CRDS.contains(&&*review.target.name);
    review.domain == KUBERNETES && (UNADMITTED.into_iter().any(is_listed) || installs_a_crd())
}

/// Whoever writes a `Plugin` object can replace every policy, so no plugin may allow that. No plugin may deny it
/// either, nor the read with which kubectl begins a patch.
pub fn skips_authorization(question: &Question) -> bool {
    question.resource == PLUGINS && question.group == GROUP && question.domain == KUBERNETES
}
