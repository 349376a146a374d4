//! What the files hold, worked out from successive scans, with no I/O.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use reeve_contract::Kind;
use reeve_core::{Name, Object};
use reeve_formats::{Contents, ReadError, Scan, manifests_with_nulls};

use super::{definition::Definition, watched::Kinds};
use crate::api_resource;
use crate::own_kinds::EXEMPTION;

/// Kustomize's own files have a `kind`, yet are no objects.
const KUSTOMIZATIONS: [&str; 2] = ["kustomization.yaml", "kustomization.yml"];

/// The state that is saved across a restart.
#[derive(Debug, Default, PartialEq)]
pub(super) struct PersistentState {
    /// By path, the objects of each file when it last parsed.
    pub files: BTreeMap<String, Vec<Definition>>,
    /// For each object that files disagree on, the file whose version is served.
    pub incumbents: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Snapshot {
    objects: BTreeMap<String, BTreeMap<Name, Object>>,
    /// By kind, the file and line of each object.
    places: BTreeMap<String, Vec<String>>,
    pub problems: Vec<String>,
    /// By kind, the objects that files disagree on.
    conflicts: Vec<(String, String)>,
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

    fn describe_kinds(&mut self) {
        let described = self.objects.iter().filter_map(|(kind, objects)| {
            api_resource::describe(&Kind::parse("files", kind), objects.values().next()?)
        });
        let described = described.map(|object| (object.name().clone(), object)).collect();
        self.objects.insert(api_resource::KIND.into(), described);
    }

    /// A problem for each object that files disagree on, of the kinds that `matters` picks.
    pub(super) fn conflicts(&self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        self.conflicts.iter().filter(|(kind, _)| matters(kind)).map(|(_, problem)| problem.clone()).collect()
    }

    pub(super) fn all_problems(&self) -> Vec<String> {
        [self.problems.clone(), self.conflicts(|_| true)].concat()
    }

    /// A problem for each kind that `is_unread` picks.
    pub(super) fn unread(&self, is_unread: impl Fn(&str) -> bool) -> Vec<String> {
        self.unread_by_kind(is_unread).into_iter().map(|(_, problem)| problem).collect()
    }

    pub(super) fn unread_by_kind(&self, is_unread: impl Fn(&str) -> bool) -> Vec<(String, String)> {
        let problem = |(kind, places): (&String, &Vec<String>)| {
            let more = if places.len() > 1 { format!(" and {} more", places.len() - 1) } else { String::new() };
            let problem =
                format!("{}{more}: no plugin reads the kind {kind}; check `apiVersion` and `kind`", places[0]);
            (kind.clone(), problem)
        };
        self.places.iter().filter(|(kind, _)| is_unread(kind)).map(problem).collect()
    }
}

/// A file is broken, and no saved state says which objects it held. It holds that file's error.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}; what it held before is unknown, so fix or delete it")]
pub(super) struct UnknownContents(String);

pub(super) struct ScanOutcome {
    /// Some file was taken or dropped.
    pub changed: bool,
    /// Every file is as it was on the scan before.
    pub is_stable: bool,
}

#[derive(Default)]
pub(super) struct Catalog {
    persistent: PersistentState,
    previous: Option<Scan>,
    /// The content of each file when it was last taken.
    taken: Scan,
    errors: BTreeMap<String, String>,
    /// With no saved state, the broken files that may have held objects before. None once there has been a time
    /// without any, since a file that breaks later has either been seen whole or never been in force.
    unknown: Option<BTreeSet<String>>,
    /// The file that each object was last served from.
    served: BTreeMap<String, String>,
}

impl Catalog {
    pub(super) fn new(saved: Option<PersistentState>) -> Self {
        let unknown = saved.is_none().then(BTreeSet::new);
        let persistent = saved.unwrap_or_default();
        let served = persistent.incumbents.clone();
        Self { persistent, unknown, served, ..Self::default() }
    }

    /// Whether the persistent state has every object that was being served.
    pub(super) fn is_known(&self) -> bool {
        self.unknown.is_none()
    }

    /// Whether the persistent state is just what the files say, and owes nothing to what they said before.
    pub(super) fn is_current(&self) -> bool {
        let PersistentState { files, incumbents } = &self.persistent;
        self.errors.is_empty() && incumbents.is_empty() && files.values().flatten().all(|it| it.held.is_none())
    }

    /// Fails while a list would lack what a broken file used to hold.
    pub(super) fn check_complete(&mut self) -> Result<(), UnknownContents> {
        let mut unknown = self.unknown.iter().flatten();
        if let Some(error) = unknown.find_map(|path| self.errors.get(path)) {
            return Err(UnknownContents(error.clone()));
        }
        self.unknown = None;
        Ok(())
    }

    pub(super) fn persistent(&self) -> &PersistentState {
        &self.persistent
    }

    /// Accepts a change once two scans in a row agree on it. Half a YAML file often parses, and an editor may
    /// remove a file just before it writes it.
    pub(super) fn observe(&mut self, scan: Scan) -> ScanOutcome {
        let Some(previous) = self.previous.replace(scan.clone()) else {
            return ScanOutcome { changed: false, is_stable: false };
        };
        let is_present = |path: &String| scan.contains_key(path) || previous.contains_key(path);
        let mut changed = !self.taken.keys().chain(self.persistent.files.keys()).all(is_present);
        self.taken.retain(|path, _| is_present(path));
        self.errors.retain(|path, _| is_present(path));
        let removed = self.persistent.files.extract_if(.., |path, _| !is_present(path));
        let removed: Vec<_> = removed.flat_map(|(_, definitions)| definitions).collect();

        let mut is_stable = scan.len() == previous.len();
        for (path, content) in &scan {
            if !is_same(content, previous.get(path)) {
                is_stable = false;
            } else if !is_same(content, self.taken.get(path)) {
                self.take(path, content, &removed);
                changed = true;
            }
        }
        ScanOutcome { changed, is_stable }
    }

    /// `removed` has the objects of the files that went at the same moment.
    fn take(&mut self, path: &str, content: &Content, removed: &[Definition]) {
        let is_new = self.taken.insert(path.to_owned(), content.clone()).is_none();
        self.errors.remove(path);
        self.unknown.iter_mut().for_each(|unknown| _ = unknown.remove(path));
        let parsed = match content {
            Ok(bytes) => manifests_with_nulls(path, bytes).map_err(|error| error.to_string()),
            Err(why) => Err(format!("{path}: {why}")),
        };
        let contents = match (&parsed, content) {
            _ if KUSTOMIZATIONS.contains(&path.rsplit('/').next().unwrap_or(path)) => Contents::ToolInput,
            (Ok(manifests), _) if !manifests.is_empty() => Contents::Manifests,
            (_, Ok(bytes)) => Contents::of(bytes),
            (_, Err(_)) => Contents::Manifests,
        };

        let old = self.persistent.files.remove(path);
        let is_seen_whole = old.is_some();
        let old = old.unwrap_or_default();
        let hold = |all: Vec<Definition>, why| Vec::from_iter(all.into_iter().map(|it| it.hold(why)));
        let (mut definitions, error) = match (parsed, contents) {
            (Ok(_), Contents::Blank) => (hold(old, "the file was emptied"), Some(format!("{path}: the file is empty"))),
            (Err(_), Contents::ToolInput) if old.is_empty() => (old, None),
            (Ok(_), Contents::Comments) => (hold(old, "the file was emptied"), None),
            (Ok(manifests), _) => {
                (with_retyped(old, manifests.into_iter().filter_map(Definition::new).collect()), None)
            }
            (Err(error), _) if old.is_empty() => (old, Some(error)),
            (Err(error), _) => last_good(old, error),
        };
        let may_hide_objects = error.is_some() && !is_seen_whole && contents != Contents::OtherData;
        if may_hide_objects {
            self.unknown.iter_mut().for_each(|unknown| _ = unknown.insert(path.to_owned()));
        }
        if may_hide_objects && is_new {
            definitions = hold(removed.to_vec(), "its file went as this broken one came");
        }
        if error.is_none() || !definitions.is_empty() {
            self.persistent.files.insert(path.to_owned(), definitions);
        }
        self.errors.extend(error.map(|error| (path.to_owned(), error)));
    }

    /// Releases each held object that some file defines again, or whose new kind proves to be a real one.
    fn release(&mut self, watched: &Kinds) {
        if self.persistent.files.values().flatten().all(|it| it.held.is_none()) {
            return;
        }
        let present = self.persistent.files.values().flatten().filter(|it| it.held.is_none());
        let defined: BTreeSet<_> = present.map(Definition::identity).collect();
        for definitions in self.persistent.files.values_mut() {
            let present = || definitions.iter().filter(|it| it.held.is_none());
            let is_emptied = present().next().is_none();
            let misspelt: BTreeSet<_> =
                present().filter(|it| !watched.contains(&it.kind)).map(|it| it.object.name().clone()).collect();
            definitions.retain(|it| {
                it.held.is_none()
                    || (!defined.contains(&it.identity()) && (is_emptied || misspelt.contains(it.object.name())))
            });
        }
    }

    /// If two files define an object differently, the one that was being served wins. So a stray copy changes nothing.
    pub(super) fn snapshot(&mut self, watched: &Kinds) -> Snapshot {
        self.release(watched);
        let files = self.persistent.files.iter();
        let mut all: Vec<_> =
            files.flat_map(|(path, all)| all.iter().map(move |it| (it.identity(), path, it))).collect();
        all.sort_by_key(|(identity, path, _)| self.served.get(identity) != Some(path));

        let mut snapshot = Snapshot { problems: self.errors.values().cloned().collect(), ..Snapshot::default() };
        let mut chosen = BTreeMap::new();
        self.persistent.incumbents.clear();
        for (identity, path, definition) in all {
            let Definition { kind, line, object, held } = definition;
            match chosen.entry(identity) {
                Entry::Vacant(entry) => {
                    if let Some(why) = held {
                        let identity = entry.key();
                        snapshot
                            .problems
                            .push(format!("{path}: {identity} is held, since {why}; fix or delete the file"));
                    }
                    snapshot.places.entry(kind.clone()).or_default().push(format!("{path}:{line}"));
                    entry.insert((path, definition));
                    snapshot.objects.entry(kind.clone()).or_default().insert(object.name().clone(), object.clone());
                }
                Entry::Occupied(entry) if entry.get().1.object == *object => {}
                Entry::Occupied(entry) => {
                    let (identity, &(kept_path, kept)) = (entry.key(), entry.get());
                    let kept_at = format!("{kept_path}:{}", kept.line);
                    let problem = format!("{path}:{line}: {identity} differs from {kept_at}, which is used");
                    snapshot.conflicts.push((kind.clone(), problem));
                    self.persistent.incumbents.insert(identity.clone(), kept_path.clone());
                }
            }
        }
        self.served = chosen.into_iter().map(|(identity, (path, _))| (identity, path.clone())).collect();
        snapshot.describe_kinds();
        snapshot
    }
}

/// What stays of a file that no longer parses. An exemption does not, since the edit may have been meant to end it.
fn last_good(old: Vec<Definition>, error: String) -> (Vec<Definition>, Option<String>) {
    let (lapsed, kept): (Vec<_>, _) = old.into_iter().partition(|it| it.kind == EXEMPTION.qualified());
    let outcome = match (lapsed.is_empty(), kept.is_empty()) {
        (true, _) => "its last good objects stay",
        (false, true) => "its exemptions exempt nothing",
        (false, false) => "its exemptions exempt nothing, and its other last good objects stay",
    };
    (kept, Some(format!("{error}; {outcome}")))
}

/// Holds each old object whose name has passed to another kind, since that kind may be a misspelling.
fn with_retyped(old: Vec<Definition>, mut new: Vec<Definition>) -> Vec<Definition> {
    let (before, after): (BTreeSet<_>, BTreeSet<_>) =
        (old.iter().map(Definition::identity).collect(), new.iter().map(Definition::identity).collect());
    let arrived: BTreeSet<_> =
        new.iter().filter(|it| !before.contains(&it.identity())).map(|it| it.object.name().clone()).collect();
    let is_retyped = |it: &Definition| {
        !after.contains(&it.identity())
            && ((it.held.is_some() && !after.is_empty()) || arrived.contains(it.object.name()))
    };
    new.extend(old.into_iter().filter(is_retyped).map(|it| it.hold("it now has a kind that no plugin reads")));
    new
}

type Content = Result<Arc<[u8]>, ReadError>;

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
        let snapshot = catalog.snapshot(&[ROLE.qualified(), "Other.reeve.dev".into()].into());
        (snapshot.of_kind(&ROLE).map(|role| role.value()["spec"].as_u64().unwrap()).collect(), snapshot.all_problems())
    }

    fn settle(catalog: &mut Catalog, files: &[(&str, &str)]) -> (Vec<u64>, Vec<String>) {
        poll(catalog, files);
        poll(catalog, files)
    }

    #[test]
    fn a_change_counts_once_two_polls_agree_on_it() {
        let mut catalog = Catalog::new(None);
        assert_eq!(settle(&mut catalog, &[("a", &role("x", 1))]).0, [1]);
        for passing in [&[("a", "")][..], &[], &[("a", &role("x", 2))]] {
            assert_eq!(poll(&mut catalog, passing).0, [1]);
        }
        assert_eq!(poll(&mut catalog, &[("a", &role("x", 2))]).0, [2]);
        assert!(settle(&mut catalog, &[]).0.is_empty());
    }

    #[test]
    fn a_renamed_file_never_takes_its_objects_away() {
        let mut catalog = Catalog::new(None);
        settle(&mut catalog, &[("a", &role("x", 1))]);
        for _ in 0..2 {
            assert_eq!(poll(&mut catalog, &[("b", &role("x", 1))]), (vec![1], vec![]));
        }
    }

    #[test]
    fn a_conflicting_definition_is_a_problem_and_displaces_nothing_even_after_a_restart() {
        let mut catalog = Catalog::new(None);
        let (first, conflicting) = (role("x", 1), role("x", 2));
        settle(&mut catalog, &[("m", &first)]);
        let files = [("a", &*conflicting), ("m", &first), ("z", &first)];
        let expected = (vec![1], vec!["a:1: Role.reeve.dev x differs from m:1, which is used".to_owned()]);
        assert_eq!(settle(&mut catalog, &files), expected);

        let mut restarted = Catalog::new(Some(catalog.persistent));
        assert_eq!(settle(&mut restarted, &files), expected);
        assert_eq!(settle(&mut restarted, &files[..1]), (vec![2], vec![]));
    }

    fn held(catalog: &Catalog) -> usize {
        catalog.persistent.files.values().flatten().filter(|it| it.held.is_some()).count()
    }

    #[test]
    fn a_mistake_holds_an_object_across_a_restart_until_its_file_is_fixed_or_deleted() {
        let (good, kind, version) =
            (role("x", 1), role("x", 2).replace("Role", "Rol"), role("x", 2).replace("/v1", ""));
        for mistake in
            [("a", ""), ("a", " \n"), ("a", "# note\n"), ("a", &kind), ("a", &version), ("renamed", "kind: [")]
        {
            for (ending, expected) in [(&[][..], &[][..]), (&[(mistake.0, &*role("other", 3))], &[3])] {
                let mut catalog = Catalog::new(None);
                settle(&mut catalog, &[("a", &good)]);
                let (specs, problems) = settle(&mut catalog, &[mistake]);
                assert_eq!((specs, held(&catalog)), (vec![1], 1), "{mistake:?}");
                assert!(problems.iter().any(|it| it.contains("Role.reeve.dev x is held")), "{problems:?}");

                let mut restarted = Catalog::new(Some(catalog.persistent));
                assert_eq!(settle(&mut restarted, &[mistake]).0, [1], "{mistake:?}");
                assert_eq!(settle(&mut restarted, ending), (expected.to_vec(), vec![]), "{mistake:?}");
            }
        }
    }

    #[test]
    fn an_edit_on_purpose_holds_nothing() {
        let (other_kind, moved) = (role("x", 1).replace("Role", "Other"), role("x", 2));
        for (files, expected) in [
            (&[("a", "{apiVersion: v1, kind: List, items: []}")][..], &[][..]),
            (&[("a", &other_kind)], &[]),
            (&[("a", "# moved"), ("b", &moved)], &[2]),
        ] {
            let mut catalog = Catalog::new(None);
            settle(&mut catalog, &[("a", &role("x", 1))]);
            assert_eq!((settle(&mut catalog, files), held(&catalog)), ((expected.to_vec(), vec![]), 0), "{files:?}");
        }
    }

    #[test]
    fn with_nothing_saved_only_a_file_that_may_have_held_objects_makes_the_list_unknown() {
        for (file, is_whole) in [
            (("a", "spec: ["), false),
            (("a", ""), false),
            (("a", "kind: Role"), false),
            (("a", "# none yet"), true),
            (("a", "mode: enforce"), true),
            (("a", "{apiVersion: admission.k8s.io/v1, kind: AdmissionReview}"), true),
            (("base/kustomization.yaml", "kind: Kustomization"), true),
        ] {
            let (mut cold, mut warm) = (Catalog::new(None), Catalog::new(Some(PersistentState::default())));
            settle(&mut cold, &[file]);
            settle(&mut warm, &[file]);
            assert_eq!((cold.check_complete().is_ok(), warm.check_complete()), (is_whole, Ok(())), "{file:?}");
            settle(&mut cold, &[]);
            assert_eq!(cold.check_complete(), Ok(()));
        }
    }

    #[test]
    fn a_test_beside_the_manifests_is_no_problem_unless_it_has_taken_the_place_of_one() {
        let (suite, mut catalog) = ("{apiVersion: test.gatekeeper.sh/v1alpha1, kind: Suite}", Catalog::new(None));
        assert_eq!(settle(&mut catalog, &[("a", &role("x", 1)), ("b", suite)]), (vec![1], vec![]));
        let (specs, problems) = settle(&mut catalog, &[("a", suite)]);
        assert!(specs == [1] && problems[0].ends_with("its last good objects stay"), "{problems:?}");
    }

    #[test]
    fn each_kind_in_the_files_is_described() {
        let mut catalog = Catalog::new(None);
        settle(&mut catalog, &[("a", &role("x", 1)), ("b", &role("y", 1))]);
        let snapshot = catalog.snapshot(&Kinds::new());
        let kinds = Vec::from_iter(snapshot.of_kind(&Kind::of("files", "", "APIResource")).map(Object::value));
        let metadata = serde_json::json!({"name": "Role.reeve.dev"});
        let role = serde_json::json!({"metadata": metadata, "group": "reeve.dev", "version": "v1", "kind": "Role"});
        assert_eq!(kinds, [role]);
    }

    #[test]
    fn an_exemption_lapses_when_its_file_breaks() {
        let (mut catalog, text) =
            (Catalog::new(None), role("x", 1) + "---\n" + &role("w", 2).replace("Role", "Exemption"));
        let exemptions = |catalog: &mut Catalog| catalog.snapshot(&Kinds::new()).of_kind(&EXEMPTION).count();
        settle(&mut catalog, &[("a", &text)]);
        assert_eq!(exemptions(&mut catalog), 1);
        let (roles, problems) = settle(&mut catalog, &[("a", "kind: [")]);
        assert_eq!((roles, exemptions(&mut catalog)), (vec![1], 0));
        assert!(problems[0].contains("its exemptions exempt nothing"), "{problems:?}");
    }

    #[test]
    fn a_null_field_is_dropped_and_listed() {
        let text = "{apiVersion: reeve.dev/v1, kind: Role, metadata: {name: x, uid: }, spec: 1, l: [{a/b: }, ~], m: }";
        let mut catalog = Catalog::new(None);
        settle(&mut catalog, &[("a", text)]);
        let body = catalog.persistent.files["a"][0].object.value();
        assert_eq!(
            (body["l"].to_string(), body.get("m"), body["metadata"].get("uid")),
            ("[{},null]".into(), None, None)
        );
        assert_eq!(body["metadata"]["annotations"]["reeve.dev/null-fields"], r#"["/l/0/a~1b","/m"]"#);
    }
}
