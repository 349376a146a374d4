use std::collections::BTreeMap;

use tempfile::TempDir;

use super::*;

type Listing = BTreeMap<String, String>;

/// As a promotion of `abc` and an empty config leaves them. They must open in every later release.
const VERSION_1: &str = concat!(
    r#"{"version":1,"digests":["sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad","#,
    r#""sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"]}"#,
);
const VERSION_2: &str = concat!(
    r#"{"version":2,"digests":["sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad","#,
    r#""sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"],"replaces":null}"#,
);

const OLD: [(&str, &str); 4] = [
    ("a.wasm", "old module"),
    ("a.yaml", "old config"),
    ("a.wasm.previous", "older module"),
    ("a.yaml.previous", "older config"),
];
const CANDIDATES: [&[(&str, &str)]; 5] = [
    &[("a.candidate.wasm", "new module"), ("a.candidate.yaml", "new config")],
    &[("a.candidate.wasm", "new module"), ("a.candidate.yaml", "old config")],
    &[("a.candidate.wasm", "old module"), ("a.candidate.yaml", "new config")],
    &[("a.candidate.wasm", "new module")],
    &[("a.candidate.yaml", "new config")],
];

fn listing(files: &[(&str, &str)]) -> Listing {
    files.iter().map(|&(file, text)| (file.into(), text.into())).collect()
}

struct Fixture(TempDir);

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        // In memory if it can be, since each of thousands of steps waits for the disk.
        let fixture = Self(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap());
        fixture.write(files);
        fixture
    }

    fn write(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(file, text)| fs::write(self.0.path().join(file), text).unwrap());
    }

    fn on_disk(&self) -> Listing {
        let entries = fs::read_dir(self.0.path()).unwrap().map(Result::unwrap);
        entries.map(|it| (it.file_name().into_string().unwrap(), fs::read_to_string(it.path()).unwrap())).collect()
    }

    /// The module and config that an engine would enforce.
    fn enforced(&self) -> [String; 2] {
        let mut scan: Scan =
            self.on_disk().into_iter().map(|(file, text)| (file, Ok(text.as_bytes().into()))).collect();
        complete(&mut scan);
        assert!(!scan.keys().any(|file| file.ends_with(EXTENSION)));
        ["a.wasm", "a.yaml"].map(|file| String::from_utf8(scan[file].clone().unwrap().to_vec()).unwrap())
    }

    /// Does as the command does, but is killed after this many steps. Returns whether it finished.
    fn promote(&self, mut steps_left: usize) -> bool {
        let promotion = Promotion::new(self.0.path(), "a");
        let mut take_all = |steps: Vec<Step>| {
            let allowed = steps.len().min(steps_left);
            steps[..allowed].iter().for_each(|step| promotion.take(step).unwrap());
            steps_left -= allowed;
            allowed == steps.len()
        };
        if !take_all(promotion.recovery().unwrap()) {
            return false;
        }
        let was_interrupted = promotion.recover().unwrap();
        let on_disk = self.on_disk();
        let own = |extension| Some((extension, on_disk.get(&format!("a.candidate.{extension}"))?.as_bytes()));
        let files: Vec<_> = [MODULE, CONFIG].into_iter().filter_map(own).collect();
        assert!(was_interrupted || !files.is_empty(), "the command would find nothing to promote");
        take_all(promotion.plan(&files))
    }
}

/// A directory for each step after which the promotion of this candidate can be killed.
fn killed(candidate: &[(&str, &str)]) -> impl Iterator<Item = Fixture> {
    (0..).map_while(move |steps| {
        let fixture = Fixture::new(&[&OLD, candidate].concat());
        (!fixture.promote(steps)).then_some(fixture)
    })
}

#[test]
fn after_one_kill_or_two_one_whole_version_is_enforced_and_the_command_finishes() {
    for candidate in CANDIDATES {
        let own = |file, or: &str| listing(candidate).remove(file).unwrap_or(or.into());
        let new = [own("a.candidate.wasm", "old module"), own("a.candidate.yaml", "old config")];
        let finished = listing(&[
            ("a.wasm", &new[0]),
            ("a.yaml", &new[1]),
            ("a.wasm.previous", "old module"),
            ("a.yaml.previous", "old config"),
        ]);
        for second_kill in 0..10 {
            for fixture in killed(candidate) {
                let first = fixture.enforced();
                assert!(first == new || first == ["old module", "old config"], "{:?}", fixture.on_disk());
                let has_finished = fixture.promote(second_kill);
                let second = fixture.enforced();
                assert!(second == new || second == first, "{:?}", fixture.on_disk());
                assert!(has_finished || fixture.promote(usize::MAX));
                assert_eq!(fixture.on_disk(), finished);
            }
        }
    }
}

#[test]
fn nothing_that_a_kill_leaves_promotes_the_same_candidate_after_a_rollback() {
    for candidate in CANDIDATES {
        for fixture in killed(candidate) {
            fixture.write(&[&OLD[..2], candidate].concat());
            assert_eq!(fixture.enforced(), ["old module", "old config"], "{:?}", fixture.on_disk());
        }
    }
}

#[test]
fn a_record_left_after_the_last_rename_does_not_undo_a_rollback_of_the_config_alone() {
    let fixture = killed(CANDIDATES[0]).last().unwrap();
    fixture.write(&[("a.yaml", "old config"), ("a.candidate.yaml", "new config")]);
    assert_eq!(fixture.enforced(), ["new module", "old config"]);
}

#[test]
fn an_edit_of_the_config_after_a_kill_counts() {
    for fixture in killed(CANDIDATES[0]) {
        fixture.write(&[("a.yaml", "mode: off")]);
        assert_eq!(fixture.enforced()[1], "mode: off");
    }
}

#[test]
fn the_next_candidate_after_a_kill_keeps_the_version_that_it_replaces() {
    for fixture in killed(CANDIDATES[0]) {
        let replaced = fixture.enforced();
        fixture.write(&[("a.candidate.wasm", "next module"), ("a.candidate.yaml", "next config")]);
        assert!(fixture.promote(usize::MAX));
        let expected = [
            ("a.wasm", "next module"),
            ("a.yaml", "next config"),
            ("a.wasm.previous", &replaced[0]),
            ("a.yaml.previous", &replaced[1]),
        ];
        assert_eq!(fixture.on_disk(), listing(&expected));
    }
}

#[test]
fn a_version_1_record_opens_at_each_step_and_the_command_finishes() {
    let before = [("a.wasm", "old"), ("a.yaml", "old"), ("a.promotion", VERSION_1)];
    let kept = [("a.wasm.previous", "old"), ("a.yaml.previous", "old")];
    for (module, config, enforced) in [
        // A rollback and a second trial leave these same files, so they are not taken as promoted.
        ("a.candidate.wasm", "a.candidate.yaml", ["old", "old"]),
        ("a.wasm", "a.candidate.yaml", ["abc", ""]),
        ("a.wasm", "a.yaml", ["abc", ""]),
    ] {
        let fixture = Fixture::new(&[&before[..], &kept, &[(module, "abc"), (config, "")]].concat());
        assert_eq!(fixture.enforced(), enforced);
        assert!(fixture.promote(usize::MAX));
        assert_eq!(fixture.on_disk(), listing(&[kept, [("a.wasm", "abc"), ("a.yaml", "")]].concat()));
    }
}

#[test]
fn the_record_is_written_as_stored() {
    let fixture = Fixture::new(&[("a.wasm", "old"), ("a.candidate.wasm", "abc"), ("a.candidate.yaml", "")]);
    assert!(!fixture.promote(5));
    assert_eq!(fixture.on_disk()["a.promotion"], VERSION_2);
    assert_eq!(fixture.enforced(), ["abc", ""]);
}

#[test]
fn a_candidate_that_changed_after_its_check_is_not_promoted() {
    let files = [&OLD, CANDIDATES[3]].concat();
    let fixture = Fixture::new(&files);
    let error = Promotion::new(fixture.0.path(), "a").carry_out(&[("wasm", b"checked")]).unwrap_err();
    assert_eq!(error.to_string(), "a.candidate.wasm changed while it was being checked");
    assert_eq!(fixture.on_disk(), listing(&files));
}

#[test]
fn a_config_that_names_its_module_replaces_the_module_file_whenever_the_first_run_is_killed() {
    let finished = [("a.yaml", "new config"), ("a.wasm.previous", "old module"), ("a.yaml.previous", "old config")];
    for kill in 0..6 {
        let fixture = Fixture::new(&[&OLD, CANDIDATES[4]].concat());
        let promotion = Promotion::new(fixture.0.path(), "a").removing_module(true);
        let files: &[(&str, &[u8])] = &[(CONFIG, b"new config")];
        promotion.plan(files)[..kill].iter().for_each(|step| promotion.take(step).unwrap());
        let has_moved = promotion.recover().unwrap();
        promotion.carry_out(if has_moved { &[] } else { files }).unwrap();
        assert_eq!(fixture.on_disk(), listing(&finished), "killed after {kill} steps");
    }
}

/// As a rollback to `abc` and an empty config leaves it.
const ROLLBACK: &str = concat!(
    r#"{"version":2,"digests":["sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad","#,
    r#""sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"],"replaces":null,"revision":7}"#,
);

#[test]
fn the_record_of_a_rollback_is_written_as_stored() {
    let fixture = Fixture::new(&[("a.wasm", "old")]);
    let promotion = Promotion::new(fixture.0.path(), "a");
    promotion.plan_rollback(7, Some(b"abc"), b"")[..5].iter().for_each(|step| promotion.take(step).unwrap());
    assert_eq!(fixture.on_disk()["a.promotion"], ROLLBACK);
    assert_eq!(fixture.enforced(), ["abc", ""]);
}

#[test]
fn a_rollback_that_is_killed_leaves_one_whole_version_and_the_candidate_and_can_be_finished() {
    for (module, config) in
        [(Some("first module"), "first config"), (Some("first module"), "old config"), (None, "first config")]
    {
        let first = [module.unwrap_or("old module"), config];
        let (module, config) = (module.map(str::as_bytes), config.as_bytes());
        for kill in 0..6 + usize::from(module.is_some()) {
            let fixture = Fixture::new(&[&OLD, CANDIDATES[0]].concat());
            let promotion = Promotion::new(fixture.0.path(), "a");
            promotion.plan_rollback(7, module, config)[..kill].iter().for_each(|step| promotion.take(step).unwrap());
            let is_committed = fixture.enforced() == first;
            assert!(is_committed || fixture.enforced() == ["old module", "old config"], "{:?}", fixture.on_disk());

            assert_eq!(promotion.recover().unwrap(), is_committed, "killed after {kill} steps");
            assert_eq!(promotion.unfinished_rollback().unwrap(), is_committed.then_some(7));
            if is_committed { promotion.carry_out(&[]) } else { promotion.roll_back(7, module, config) }.unwrap();
            let kept = [("a.wasm.previous", "old module"), ("a.yaml.previous", "old config")];
            let finished = [&[("a.wasm", first[0]), ("a.yaml", first[1])], &kept, CANDIDATES[0]].concat();
            assert_eq!(fixture.on_disk(), listing(&finished), "killed after {kill} steps");
        }
    }
}
