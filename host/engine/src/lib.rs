//! The plugin directory, reloading, the reconcile loop and the executor
