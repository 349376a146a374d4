//! CEL as Kubernetes evaluates it, for plugins.
