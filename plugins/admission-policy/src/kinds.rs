use reeve_sdk::{KUBERNETES, Kind};

pub(crate) const GROUP: &str = "admissionregistration.k8s.io";
pub(crate) const FILES: &str = "files";
pub(crate) const SOURCES: [&str; 2] = [FILES, KUBERNETES];

const NAMES: [&str; 4] = [
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
];

pub(crate) fn policies_and_bindings() -> impl Iterator<Item = Kind> {
    SOURCES.into_iter().flat_map(|source| NAMES.map(|name| Kind::of(source, GROUP, name)))
}

/// The API server applies no policy to these, so that none can lock its author out.
pub(crate) fn is_beyond_policies(kind: &Kind) -> bool {
    match &*kind.group {
        GROUP => NAMES.contains(&&*kind.name),
        "authentication.k8s.io" | "authorization.k8s.io" => kind.name.ends_with("Review"),
        _ => false,
    }
}

pub(crate) fn is_binding(kind: &Kind) -> bool {
    kind.name.ends_with("Binding")
}

pub(crate) fn is_mutating(kind: &Kind) -> bool {
    kind.name.starts_with("Mutating")
}
