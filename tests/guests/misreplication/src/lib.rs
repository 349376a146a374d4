//! `secret-replication` as `build.rs` spoils it: a ClusterSecret with no selector matches no namespace.

include!(concat!(env!("OUT_DIR"), "/lib.rs"));
