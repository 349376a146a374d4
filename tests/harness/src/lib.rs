//! Real servers and a real engine for the tests, the demo and the benchmarks.
//!
//! The engine is driven from outside, as a user would: through its binary, its files and its admin endpoints.

mod admin;
pub mod api;
mod audit_log;
pub mod bundle;
pub mod chaos;
mod cluster;
mod compiled;
pub mod copier;
pub mod drill;
mod engine;
pub mod etcd_cluster;
pub mod etcd_release;
mod interrupt;
pub mod judge;
pub mod kubelet;
pub mod labelled;
pub mod machine;
mod node;
mod objects;
pub mod plugin;
pub mod real_cluster;
pub mod registry;
mod relay;
pub mod report;
pub mod reports;
pub mod secret;
mod shell;
mod skip;
mod tools;
mod tripwire;
mod ui;
mod upstream;
mod wait;
mod webhook;
mod writes;

pub use admin::{PluginStatus, Status};
pub use api::Api;
pub use audit_log::AuditedCluster;
pub use cluster::Cluster;
pub use engine::Engine;
pub use interrupt::unless_interrupted;
pub use node::{Cues, Members, Node, PodState, Runtime};
pub use objects::{Kind, Objects};
pub use real_cluster::RealCluster;
pub use relay::Relay;
pub use shell::Shell;
pub use tools::find_tool;
pub use tripwire::Tripwire;
pub use ui::Ui;
pub use upstream::upstream_data;
pub use wait::{Outcome, Patience, eventually};
pub use webhook::Webhook;
pub use writes::Writes;
