//! The plugin `kyverno`: on a real API server, offline, on Kyverno's own library, and beside the real `kyverno`.

mod admission;
mod cel;
mod differential;
mod generate;
mod library;
mod offline;
mod safety;
