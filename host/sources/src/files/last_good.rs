//! Keeps each file's objects on disk, so that a restart while a file is broken loses none of them.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use reeve_formats::{Manifest, write_atomically};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::{Definition, Memory};

const FILE: &str = "files.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// By path, each object with its line.
    files: BTreeMap<String, Vec<(usize, Value)>>,
    incumbents: BTreeMap<String, String>,
}

/// Failures are warnings: the directory itself can still be served.
pub(super) struct LastGood {
    directory: PathBuf,
}

impl LastGood {
    pub(super) fn new(directory: PathBuf) -> Self {
        Self { directory }
    }

    pub(super) fn load(&self) -> Memory {
        self.read().unwrap_or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                tracing::warn!("ignoring {}: {error}", self.directory.join(FILE).display());
            }
            Memory::default()
        })
    }

    pub(super) fn store(&self, memory: &Memory) {
        if let Err(error) = self.write(memory) {
            tracing::warn!("cannot keep the last good manifests in {}: {error}", self.directory.display());
        }
    }

    fn read(&self) -> io::Result<Memory> {
        let stored = serde_json::from_slice::<Stored>(&fs::read(self.directory.join(FILE))?).ok();
        let stored = stored.filter(|stored| stored.version == VERSION);
        let stored = stored.ok_or_else(|| io::Error::other("it is damaged, or from a later release"))?;
        let definition = |(line, value)| Definition::new(Manifest { line, value });
        let files =
            stored.files.into_iter().map(|(path, all)| (path, all.into_iter().filter_map(definition).collect()));
        Ok(Memory { files: files.collect(), incumbents: stored.incumbents })
    }

    fn write(&self, memory: &Memory) -> io::Result<()> {
        let with_line = |definition: &Definition| (definition.line, definition.object.value());
        let files = memory.files.iter().map(|(path, all)| (path.clone(), all.iter().map(with_line).collect()));
        let stored = Stored { version: VERSION, files: files.collect(), incumbents: memory.incumbents.clone() };
        // Manifests may be Secrets.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        write_atomically(&self.directory.join(FILE), &serde_json::to_vec(&stored)?, 0o600)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::catalog::Catalog, *};

    /// Two files define one object, and the later one had it first.
    const STORED: &str = concat!(
        r#"{"version":1,"files":{"a.yaml":[[1,{"apiVersion":"v1","data":{"k":"1"},"kind":"ConfigMap","#,
        r#""metadata":{"name":"a","namespace":"shop"}}]],"b.yaml":[[3,{"apiVersion":"v1","data":{"k":"2"},"#,
        r#""kind":"ConfigMap","metadata":{"name":"a","namespace":"shop"}}]]},"#,
        r#""incumbents":{"ConfigMap shop/a":"b.yaml"}}"#,
    );

    #[test]
    fn the_stored_form_opens_with_its_incumbents_and_a_newer_one_is_ignored() {
        let state = tempfile::tempdir().unwrap();
        let (last_good, file) = (LastGood::new(state.path().into()), state.path().join(FILE));
        fs::write(&file, STORED).unwrap();
        let mut catalog = Catalog::new(last_good.load());
        catalog.snapshot();
        last_good.write(catalog.memory()).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), STORED);

        fs::write(&file, STORED.replace(r#""version":1"#, r#""version":2"#)).unwrap();
        assert_eq!(last_good.load(), Memory::default());
    }
}
