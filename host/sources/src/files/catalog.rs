//! What the files hold, worked out from successive scans, with no I/O.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use reeve_contract::Kind;
use reeve_core::{Name, Object};
use reeve_formats::{Manifest, Scan, manifests};

/// What must outlive a restart.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Memory {
    /// By path, the objects of each file when it last parsed.
    pub files: BTreeMap<String, Vec<Definition>>,
    /// For each object that files disagree on, the file whose version is served.
    pub incumbents: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Definition {
    /// As kubectl spells it.
    kind: String,
    pub line: usize,
    pub object: Object,
}

impl Definition {
    pub(super) fn new(manifest: Manifest) -> Option<Self> {
        let kind = match manifest.group() {
            "" => manifest.kind().to_owned(),
            group => format!("{}.{group}", manifest.kind()),
        };
        Some(Self { kind, line: manifest.line, object: Object::new(manifest.value).ok()? })
    }

    fn identity(&self) -> String {
        format!("{} {:?}", self.kind, self.object.name())
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Snapshot {
    objects: BTreeMap<String, BTreeMap<Name, Object>>,
    pub problems: Vec<String>,
}

/// Lets two `Arc`s of one snapshot compare by address, which each poll does.
impl Eq for Snapshot {}

impl Snapshot {
    pub(super) fn of_kind(&self, kind: &Kind) -> impl Iterator<Item = &Object> {
        self.objects.get(&kind.qualified()).into_iter().flat_map(BTreeMap::values)
    }

    pub(super) fn get(&self, kind: &Kind, name: &Name) -> Option<&Object> {
        self.objects.get(&kind.qualified())?.get(name)
    }
}

pub(super) struct Progress {
    /// Some file was taken or dropped.
    pub changed: bool,
    /// Every file is as it was on the scan before.
    pub settled: bool,
}

pub(super) struct Catalog {
    memory: Memory,
    previous: Option<Scan>,
    /// The content of each file when it was last taken.
    taken: Scan,
    errors: BTreeMap<String, String>,
    /// The file that each object was last served from.
    served: BTreeMap<String, String>,
}

impl Catalog {
    pub(super) fn new(memory: Memory) -> Self {
        Self { served: memory.incumbents.clone(), memory, previous: None, taken: Scan::new(), errors: BTreeMap::new() }
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Takes what two scans in a row agree on. Half a YAML file often parses, and an editor may
    /// remove a file just before it writes it.
    pub(super) fn observe(&mut self, scan: Scan) -> Progress {
        let Some(previous) = self.previous.replace(scan.clone()) else {
            return Progress { changed: false, settled: false };
        };
        let is_present = |path: &String| scan.contains_key(path) || previous.contains_key(path);
        let mut changed = !self.taken.keys().chain(self.memory.files.keys()).all(is_present);
        self.taken.retain(|path, _| is_present(path));
        self.errors.retain(|path, _| is_present(path));
        self.memory.files.retain(|path, _| is_present(path));

        let mut settled = scan.len() == previous.len();
        for (path, content) in &scan {
            if !is_same(content, previous.get(path)) {
                settled = false;
            } else if !is_same(content, self.taken.get(path)) {
                self.take(path, content);
                changed = true;
            }
        }
        Progress { changed, settled }
    }

    fn take(&mut self, path: &str, content: &Content) {
        self.taken.insert(path.to_owned(), content.clone());
        let parsed = match content {
            Ok(bytes) => manifests(path, bytes).map_err(|error| error.to_string()),
            Err(why) => Err(format!("{path}: {why}")),
        };
        match parsed {
            Ok(manifests) => {
                self.errors.remove(path);
                self.memory.files.insert(path.to_owned(), manifests.into_iter().filter_map(Definition::new).collect());
            }
            Err(error) => {
                let has_objects = self.memory.files.get(path).is_some_and(|definitions| !definitions.is_empty());
                let note = if has_objects { "; its last good objects stay" } else { "" };
                self.errors.insert(path.to_owned(), error + note);
            }
        }
    }

    /// Where files disagree, the version that was served stays, so a stray copy displaces nothing.
    pub(super) fn snapshot(&mut self) -> Snapshot {
        let files = self.memory.files.iter();
        let mut all: Vec<_> =
            files.flat_map(|(path, all)| all.iter().map(move |it| (it.identity(), path, it))).collect();
        all.sort_by_key(|(identity, path, _)| self.served.get(identity) != Some(path));

        let mut snapshot = Snapshot { problems: self.errors.values().cloned().collect(), ..Snapshot::default() };
        let mut chosen = BTreeMap::new();
        self.memory.incumbents.clear();
        for (identity, path, definition) in all {
            let Definition { kind, line, object } = definition;
            match chosen.entry(identity) {
                Entry::Vacant(entry) => {
                    entry.insert((path, definition));
                    snapshot.objects.entry(kind.clone()).or_default().insert(object.name().clone(), object.clone());
                }
                Entry::Occupied(entry) if entry.get().1.object == *object => {}
                Entry::Occupied(entry) => {
                    let (identity, &(kept_path, kept)) = (entry.key(), entry.get());
                    let kept_at = format!("{kept_path}:{}", kept.line);
                    snapshot.problems.push(format!("{path}:{line}: {identity} differs from {kept_at}, which is used"));
                    self.memory.incumbents.insert(identity.clone(), kept_path.clone());
                }
            }
        }
        self.served = chosen.into_iter().map(|(identity, (path, _))| (identity, path.clone())).collect();
        snapshot
    }
}

type Content = Result<Arc<[u8]>, String>;

fn is_same(content: &Content, other: Option<&Content>) -> bool {
    matches!((content, other), (Ok(a), Some(Ok(b))) if Arc::ptr_eq(a, b)) || other == Some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLE: Kind = Kind::of("files", "reeve.dev", "Role");

    fn role(name: &str, spec: u8) -> String {
        format!("apiVersion: reeve.dev/v1\nkind: Role\nmetadata: {{name: {name}}}\nspec: {spec}\n")
    }

    /// Scans once, and gives the `spec` of each role and the problems.
    fn poll(catalog: &mut Catalog, files: &[(&str, &str)]) -> (Vec<u64>, Vec<String>) {
        catalog.observe(files.iter().map(|&(path, text)| (path.to_owned(), Ok(text.as_bytes().into()))).collect());
        let snapshot = catalog.snapshot();
        (snapshot.of_kind(&ROLE).map(|role| role.value()["spec"].as_u64().unwrap()).collect(), snapshot.problems)
    }

    fn settle(catalog: &mut Catalog, files: &[(&str, &str)]) -> (Vec<u64>, Vec<String>) {
        poll(catalog, files);
        poll(catalog, files)
    }

    #[test]
    fn a_change_counts_once_two_polls_agree_on_it() {
        let mut catalog = Catalog::new(Memory::default());
        assert_eq!(settle(&mut catalog, &[("a", &role("x", 1))]).0, [1]);
        for passing in [&[("a", "")][..], &[], &[("a", &role("x", 2))]] {
            assert_eq!(poll(&mut catalog, passing).0, [1]);
        }
        assert_eq!(poll(&mut catalog, &[("a", &role("x", 2))]).0, [2]);
        assert!(settle(&mut catalog, &[]).0.is_empty());
    }

    #[test]
    fn a_renamed_file_never_takes_its_objects_away() {
        let mut catalog = Catalog::new(Memory::default());
        settle(&mut catalog, &[("a", &role("x", 1))]);
        for _ in 0..2 {
            assert_eq!(poll(&mut catalog, &[("b", &role("x", 1))]), (vec![1], vec![]));
        }
    }

    #[test]
    fn a_rival_definition_is_a_problem_and_displaces_nothing_even_after_a_restart() {
        let mut catalog = Catalog::new(Memory::default());
        let (first, rival) = (role("x", 1), role("x", 2));
        settle(&mut catalog, &[("m", &first)]);
        let files = [("a", &*rival), ("m", &first), ("z", &first)];
        let expected = (vec![1], vec!["a:1: Role.reeve.dev x differs from m:1, which is used".to_owned()]);
        assert_eq!(settle(&mut catalog, &files), expected);

        let mut restarted = Catalog::new(catalog.memory);
        assert_eq!(settle(&mut restarted, &files), expected);
        assert_eq!(settle(&mut restarted, &files[..1]), (vec![2], vec![]));
    }
}
