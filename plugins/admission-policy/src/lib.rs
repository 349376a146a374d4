//! Runs Kubernetes' validating and mutating admission policies.
