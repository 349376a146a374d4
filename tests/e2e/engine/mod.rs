//! The engine, whatever the plugin: loading, reloading, limits, grants, outages and the command line.
