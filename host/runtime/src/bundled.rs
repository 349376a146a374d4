//! The plugins that this binary carries. They are loaded like anyone's.

use reeve_engine::Builtin;

macro_rules! bundled {
    ($folder:literal, $name:literal) => {
        Builtin {
            name: $name,
            module: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            config: include_str!(concat!("../../../", $folder, "/", $name, "/", $name, ".yaml")),
        }
    };
}

pub static ADMISSION_POLICY: Builtin = bundled!("plugins", "admission-policy");
pub static APPLY_ORDER: Builtin = bundled!("plugins", "apply-order");
pub static GATEKEEPER: Builtin = bundled!("plugins", "gatekeeper");
pub static KUBE_RBAC: Builtin = bundled!("plugins", "kube-rbac");
pub static KYVERNO: Builtin = bundled!("plugins", "kyverno");
pub static POD_SECURITY: Builtin = bundled!("policies", "pod-security");

/// What `reeve init` writes unless told otherwise.
pub static STANDARD: [&Builtin; 7] = [
    &APPLY_ORDER,
    &bundled!("plugins", "chaos"),
    &bundled!("plugins", "etcd-cluster"),
    &KUBE_RBAC,
    &bundled!("plugins", "secret-replication"),
    &bundled!("plugins", "api-rbac"),
    &bundled!("plugins", "api-schemas"),
];

pub fn all() -> impl Iterator<Item = &'static Builtin> {
    STANDARD.into_iter().chain([&POD_SECURITY, &ADMISSION_POLICY, &GATEKEEPER, &KYVERNO])
}
