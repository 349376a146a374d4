//! Reads settings and manifests however they were saved, and writes files whole.

mod atomic;
mod contents;
mod data;
mod edit;
mod encoding;
mod error;
mod escaped;
mod folder;
mod json;
mod locate;
mod manifests;
mod paths;
mod read;
mod scalar;
mod settings;
mod tree;
mod version;
mod write;

pub use atomic::write_atomically;
pub use contents::Contents;
pub use data::Data;
pub use edit::{Edit, edited};
pub use encoding::{EncodingError, decode};
pub use error::FileError;
pub use escaped::Escaped;
pub use folder::{Folder, ReadError, Scan};
pub use locate::{line_of, lines_of, nulls};
pub use manifests::{MAX_MANIFEST_BYTES, Manifest, Names, documents, manifests, manifests_with_nulls};
pub use paths::{each_manifest_at, manifests_at, manifests_with_nulls_at};
pub use read::{read_bounded, read_small};
pub use settings::{MAX_SETTINGS_BYTES, settings};
pub use version::{FormatVersion, UnknownVersion};
pub use write::to_yaml;
