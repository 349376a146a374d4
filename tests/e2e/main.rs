//! The `reeve` binary on real servers, with compiled plugins. One binary, since each takes long to link.

mod admission_policy;
mod api;
mod apply;
mod audit;
mod authoring;
mod authority;
mod binary;
mod chaos;
mod decisions;
mod engine;
mod etcd_backups;
mod etcd_cluster;
mod gatekeeper;
mod laptop;
mod objects;
mod ownership;
mod policies;
mod printed;
mod production;
mod rbac;
mod recorded;
mod registries;
mod replication;
mod reports;
mod roll_out;
mod seeded;
