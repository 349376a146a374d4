//! Rego as OPA evaluates it, for plugins.
