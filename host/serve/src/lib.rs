//! Reeve's HTTP endpoints.

pub mod admin;
