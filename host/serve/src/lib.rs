//! Reeve's HTTP endpoints.

pub mod admin;
pub mod api;
pub mod decision_log;
mod https;
pub mod tls;
pub mod webhooks;

pub use https::{Limits, Requests};
