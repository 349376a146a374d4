//! `secret-replication`, as its users meet it.
