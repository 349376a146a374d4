//! `generate` rules, as reconciles.
