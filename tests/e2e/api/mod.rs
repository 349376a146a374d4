//! The object API, on a real etcd, with `api-rbac` and `api-schemas`.

mod rig;
