//! `mutate` rules.
