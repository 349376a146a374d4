use reeve_sdk::Kind;

pub(crate) const FILES: &str = "files";
pub(crate) const MANIFESTS: &str = "manifests";
pub(crate) const CONSTRAINTS: &str = "constraints.gatekeeper.sh";
pub(crate) const MUTATIONS: &str = "mutations.gatekeeper.sh";

pub(crate) const TEMPLATE: Kind = Kind::kubernetes("templates.gatekeeper.sh", "ConstraintTemplate");
pub(crate) const CONFIG: Kind = Kind::kubernetes("config.gatekeeper.sh", "Config");
pub(crate) const SYNC_SET: Kind = Kind::kubernetes("syncset.gatekeeper.sh", "SyncSet");
pub(crate) const EXPANSION: Kind = Kind::kubernetes("expansion.gatekeeper.sh", "ExpansionTemplate");
pub(crate) const REPORTS: [Kind; 2] =
    [Kind::kubernetes("openreports.io", "Report"), Kind::kubernetes("openreports.io", "ClusterReport")];
/// There is one for each kind that its source holds.
pub(crate) const API_RESOURCE: Kind = Kind::of(FILES, "", "APIResource");

/// One of Gatekeeper's own kinds.
pub(crate) struct PolicyKind {
    pub kind: Kind,
    pub plural: &'static str,
    /// The first is stored.
    pub versions: &'static [&'static str],
    pub has_status: bool,
}

const ALL_VERSIONS: &[&str] = &["v1", "v1beta1", "v1alpha1"];

const fn mutator(name: &'static str, plural: &'static str, versions: &'static [&'static str]) -> PolicyKind {
    PolicyKind { kind: Kind::kubernetes(MUTATIONS, name), plural, versions, has_status: true }
}

pub(crate) const POLICIES: [PolicyKind; 8] = [
    PolicyKind { kind: TEMPLATE, plural: "constrainttemplates", versions: ALL_VERSIONS, has_status: true },
    PolicyKind { kind: CONFIG, plural: "configs", versions: &["v1alpha1"], has_status: false },
    PolicyKind { kind: SYNC_SET, plural: "syncsets", versions: &["v1alpha1"], has_status: false },
    PolicyKind { kind: EXPANSION, plural: "expansiontemplate", versions: &["v1alpha1", "v1beta1"], has_status: true },
    mutator("Assign", "assign", ALL_VERSIONS),
    mutator("AssignImage", "assignimage", &["v1alpha1"]),
    mutator("AssignMetadata", "assignmetadata", ALL_VERSIONS),
    mutator("ModifySet", "modifyset", ALL_VERSIONS),
];

/// Whether the plugin watches the kind for itself, and not only for `data.inventory`.
pub(crate) fn is_own(kind: &Kind) -> bool {
    kind.group == CONSTRAINTS
        || POLICIES.iter().any(|own| own.kind.is(kind))
        || REPORTS.iter().chain([&Kind::CRD, &API_RESOURCE]).any(|own| own.is(kind))
}
