//! Reeve's HTTP endpoints
