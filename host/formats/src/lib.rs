//! Reads settings and manifests however they were saved, and writes files whole
