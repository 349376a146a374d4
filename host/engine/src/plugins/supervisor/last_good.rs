//! The last version of each plugin that served, kept in the state directory.
//!
//! `plugins/NAME.last-good` is a line of JSON and then the module: one file, so one atomic write.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader},
    sync::Arc,
};

use parking_lot::Mutex;
use reeve_state::{Currency, Pins, StateDirectory, StateFile};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tracing::warn;

use super::HistoryStore;
use crate::{
    Origin, PluginConfig, PluginSpec, StoredRevision,
    plugins::source::OfferedBy,
    reconcile::worker::{AcceptedRevision, SavedPolicies},
};

const FORMAT_VERSION: u32 = 1;
const SUFFIX: &str = ".last-good";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    digest: String,
    #[serde(rename = "sidecar")]
    config: PluginConfig,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    /// Which plugin source offered it. None is the directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<String>,
}

/// The methods that read or write a version block. A failure is a warning, since the engine can serve without it.
#[derive(Clone)]
pub(super) struct LastGood {
    state: StateDirectory,
    pins: Pins,
    /// The plugins that this process has been offered, by name.
    plugins: Arc<Mutex<BTreeMap<String, Plugin>>>,
    /// The plugin source that last offered each name. It is locked while that plugin's version is written.
    sources: Arc<Mutex<BTreeMap<String, Source>>>,
}

type Source = Arc<Mutex<Option<String>>>;

struct Plugin {
    file: Arc<StateFile>,
    /// It stays for as long as the plugin does, even while no version runs.
    _accepted: AcceptedRevision,
    _policies: SavedPolicies,
    /// The digest and config that were last read or written, and whether the file has been replaced since.
    stored: Option<(String, PluginConfig, watch::Receiver<()>)>,
}

impl LastGood {
    pub(super) fn new(state: &StateDirectory) -> Self {
        Self { state: state.clone(), pins: Pins::new(state), plugins: Arc::default(), sources: Arc::default() }
    }

    pub(super) fn pins(&self) -> &Pins {
        &self.pins
    }

    pub(super) fn folder(&self) -> StateDirectory {
        self.state.folder("plugins")
    }

    /// The stored version, without its module.
    pub(super) fn revision(&self, name: &str) -> Option<StoredRevision> {
        let header = self.header(name).filter(|header| header.version == FORMAT_VERSION)?;
        Some(StoredRevision::new(&header.digest, &header.config, header.origin))
    }

    /// The stored version's module, if it has this digest.
    pub(super) fn module(&self, name: &str, digest: &str) -> Option<Arc<[u8]>> {
        self.header(name).filter(|header| header.digest == digest)?;
        let spec = decode(&self.open(name).read().ok()??).ok()?;
        (spec.digest == digest).then_some(spec.module)
    }

    pub(super) fn names(&self) -> Vec<String> {
        let files = self.folder().names();
        files.iter().filter_map(|file| Some(file.strip_suffix(SUFFIX)?.to_owned())).collect()
    }

    pub(super) fn load(&self, name: &str) -> Option<PluginSpec> {
        let file = self.file(name);
        let replacements = file.replacements();
        let spec = file.read().and_then(|bytes| bytes.as_deref().map(decode).transpose()).unwrap_or_else(|error| {
            warn!(plugin = %name, "can't use the last good version in {}: {error}", file.path().display());
            None
        });
        let stored = spec.as_ref().map(|spec| (spec.digest.clone(), spec.config.clone(), replacements));
        self.with(name, |plugin| plugin.stored = stored);
        spec
    }

    pub(super) fn save(&self, name: &str, spec: &PluginSpec) {
        let offered_by = self.offered_by(name);
        let source = offered_by.lock();
        self.write(name, spec, source.clone());
    }

    fn write(&self, name: &str, spec: &PluginSpec, source: Option<String>) {
        let file = self.file(name);
        let header = Header {
            version: FORMAT_VERSION,
            digest: spec.digest.clone(),
            config: spec.config.clone(),
            origin: spec.origin.clone(),
            source,
        };
        let replacements = file.replacements();
        // The stored version may have a grant that has since been withdrawn, so it must not stay.
        let save = || file.write_or_lose(&[&serde_json::to_vec(&header)?, b"\n", &spec.module]);
        if let Err(error) = save() {
            warn!(plugin = %name, "can't keep this version for after a restart, in {}: {error}", file.path().display());
        }
        self.with(name, |plugin| plugin.stored = Some((header.digest, header.config, replacements)));
    }

    /// Removes all that is kept of a plugin.
    pub(super) fn forget(&self, name: &str) {
        let was_offered = self.plugins.lock().remove(name).is_some();
        let file = self.open(name);
        if let Err(error) = file.remove() {
            warn!(plugin = %name, "can't remove {}: {error}", file.path().display());
        }
        // In a rolling upgrade, other replicas may still run what this one never had. Those files go once unused.
        if was_offered || !self.state.is_mirrored() {
            AcceptedRevision::new(&self.state, name).remove();
            SavedPolicies::new(&self.state, name).remove();
            self.pins.remove(name);
            HistoryStore::beside(self, name).forget();
        }
    }

    /// The plugin source that offered the stored version.
    pub(super) fn source(&self, name: &str) -> OfferedBy {
        match self.header(name) {
            Some(header) => header.source.map_or(OfferedBy::Directory, |crd| OfferedBy::Object { crd }),
            None => OfferedBy::Unknown,
        }
    }

    /// It holds for the stored version and for later ones.
    pub(super) fn set_source(&self, name: &str, source: Option<String>) {
        let offered_by = self.offered_by(name);
        let mut offered_by = offered_by.lock();
        offered_by.clone_from(&source);
        if self.header(name).is_some_and(|header| header.source != source)
            && let Some(spec) = self.load(name)
        {
            self.write(name, &spec, source);
        }
    }

    /// Says how the stored version relates to the newest files, which decides whether it may replace the cluster's.
    pub(super) fn set_currency(&self, name: &str, currency: Currency) {
        // A plugin that has been forgotten stays so until it has files again.
        if currency != Currency::Unknown || self.plugins.lock().contains_key(name) {
            self.file(name).set_currency(currency);
        }
    }

    /// Changes when this replica has missed a version, and the cluster's has replaced the stored one.
    pub(super) fn replacements(&self, name: &str) -> watch::Receiver<()> {
        self.file(name).replacements()
    }

    /// Whether some replica has saved a version, even if it can't be used.
    pub(super) fn is_in_cluster(&self, name: &str) -> bool {
        self.open(name).is_in_cluster()
    }

    /// Why a new pod would not find this version in the cluster. None if it would, or if there is no copy there.
    pub(super) fn why_unsaved(&self, name: &str, digest: &str, config: &PluginConfig) -> Option<String> {
        let plugins = self.plugins.lock();
        let is_stored = |plugin: &&Plugin| {
            plugin.stored.as_ref().is_some_and(|(stored_digest, stored_config, replacements)| {
                stored_digest == digest && stored_config == config && !replacements.has_changed().unwrap_or(true)
            })
        };
        match plugins.get(name).filter(is_stored) {
            Some(plugin) => plugin.file.saved().err().map(|unsaved| unsaved.to_string()),
            None => self.state.is_mirrored().then(|| "this version is not saved yet".into()),
        }
    }

    fn offered_by(&self, name: &str) -> Source {
        self.sources.lock().entry(name.to_owned()).or_default().clone()
    }

    fn header(&self, name: &str) -> Option<Header> {
        let mut line = Vec::new();
        BufReader::new(File::open(self.open(name).path()).ok()?).read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok()
    }

    fn open(&self, name: &str) -> StateFile {
        self.folder().file(&format!("{name}{SUFFIX}"))
    }

    fn file(&self, name: &str) -> Arc<StateFile> {
        self.with(name, |plugin| plugin.file.clone())
    }

    fn with<T>(&self, name: &str, use_it: impl FnOnce(&mut Plugin) -> T) -> T {
        let new = || {
            self.pins.keep(name);
            Plugin {
                file: self.open(name).into(),
                _accepted: AcceptedRevision::new(&self.state, name),
                _policies: SavedPolicies::new(&self.state, name),
                stored: None,
            }
        };
        use_it(self.plugins.lock().entry(name.to_owned()).or_insert_with(new))
    }
}

fn decode(bytes: &[u8]) -> io::Result<PluginSpec> {
    let damaged = || io::Error::other("it is damaged, or from a newer Reeve");
    let end = bytes.iter().position(|byte| *byte == b'\n').ok_or_else(damaged)?;
    let header: Header = serde_json::from_slice(&bytes[..end]).map_err(|_| damaged())?;
    let spec = PluginSpec { origin: header.origin, ..PluginSpec::new(bytes[end + 1..].into(), header.config) };
    (header.version == FORMAT_VERSION && spec.digest == header.digest).then_some(spec).ok_or_else(damaged)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Mode;

    /// As it is stored in users' state directories. It must open in every later release.
    const STORED: &str = concat!(
        r#"{"version":1,"digest":"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad","#,
        r#""sidecar":{"mode":"shadow","config":{"a":1},"grant":{"objects":[{"source":"etcd","kinds":["Key"],"#,
        r#""verbs":["read"],"prefixes":["/a/"]}],"crds":["x.example.com"]},"limits":{"memory":"64MiB","#,
        r#""decisionTime":"100ms","reconcileTime":"5s","output":"32MiB","actions":20000,"log":"64KiB"},"#,
        r#""onError":"deny","required":true,"digest":null}}"#,
        "\nabc",
    );

    #[test]
    fn the_stored_form_opens_and_is_what_is_written() {
        let spec = decode(STORED.as_bytes()).unwrap();
        assert_eq!((&*spec.module, spec.config.mode), (&b"abc"[..], Mode::Shadow));
        let state = tempfile::tempdir().unwrap();
        let store = LastGood::new(&StateDirectory::new(state.path()));
        store.save("a", &spec);
        assert_eq!(fs::read_to_string(state.path().join("plugins/a.last-good")).unwrap(), STORED);
        assert_eq!(store.names(), ["a"]);
    }

    #[test]
    fn a_version_keeps_its_origin() {
        let stored = STORED.replace("}\n", ",\"origin\":{\"reference\":\"oci://r/a@sha256:1\",\"signer\":\"key\"}}\n");
        let (state, spec) = (tempfile::tempdir().unwrap(), decode(stored.as_bytes()).unwrap());
        assert_eq!(spec.origin, Some(Origin { reference: "oci://r/a@sha256:1".into(), signer: Some("key".into()) }));
        LastGood::new(&StateDirectory::new(state.path())).save("a", &spec);
        assert_eq!(fs::read_to_string(state.path().join("plugins/a.last-good")).unwrap(), stored);
    }

    #[test]
    fn a_version_keeps_its_source_until_another_offers_it() {
        let state = tempfile::tempdir().unwrap();
        let (store, spec) = (LastGood::new(&StateDirectory::new(state.path())), decode(STORED.as_bytes()).unwrap());
        let stored = || fs::read_to_string(state.path().join("plugins/a.last-good")).unwrap();
        store.set_source("a", Some("uid".into()));
        store.save("a", &spec);
        assert_eq!(stored(), STORED.replace("}\n", ",\"source\":\"uid\"}\n"));
        assert_eq!(store.source("a"), OfferedBy::Object { crd: "uid".into() });
        store.set_source("a", None);
        assert_eq!((stored(), store.source("a")), (STORED.to_owned(), OfferedBy::Directory));
        fs::write(state.path().join("plugins/a.last-good"), "").unwrap();
        assert_eq!(store.source("a"), OfferedBy::Unknown);
    }

    #[tokio::test]
    async fn forgetting_a_plugin_leaves_nothing_of_it() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDirectory::new(folder.path());
        let store = LastGood::new(&state);
        store.save("a", &decode(STORED.as_bytes()).unwrap());
        store.pins().pin("a", "config", "sha256:1").await.unwrap();
        AcceptedRevision::new(&state, "a").save("1".into());
        assert_eq!(state.folder("plugins").names().len(), 3);
        store.forget("a");
        assert_eq!(state.folder("plugins").names().len(), 0);
    }

    #[test]
    fn a_version_that_is_only_in_the_directory_is_saved_only_where_there_is_no_cluster() {
        let (state, spec) = (tempfile::tempdir().unwrap(), decode(STORED.as_bytes()).unwrap());
        for state in [StateDirectory::new(state.path()), StateDirectory::mirrored(state.path())] {
            let store = LastGood::new(&state);
            assert_eq!(store.why_unsaved("a", &spec.digest, &spec.config).is_some(), state.is_mirrored());
            store.save("a", &spec);
            assert_eq!(store.why_unsaved("a", &spec.digest, &spec.config).is_some(), state.is_mirrored());
        }
    }

    #[test]
    fn a_damaged_or_newer_file_is_not_used() {
        for bytes in ["", &STORED[..STORED.len() - 1], &STORED.replace(r#""version":1"#, r#""version":2"#)] {
            assert!(decode(bytes.as_bytes()).is_err());
        }
    }
}
