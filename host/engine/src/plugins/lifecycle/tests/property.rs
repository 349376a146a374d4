//! Random sequences of file changes, failures, kills and restarts.

use super::*;

const MODULES: [&str; 11] =
    ["v1", "v2", "modest", "broken", "slow", "missing", "@v1", "@v3", "@modest", "@broken", "@down"];

/// What the operator has on disk, and what they have asked for so far.
struct Operator {
    files: Option<(&'static str, String)>,
    /// A version has enforced, and since then nothing has removed it or taken a right from it.
    relies_on_it: bool,
    /// Every whole version that was ever on disk: a module with its own settings.
    written: Vec<(&'static str, u32)>,
    /// What the history says is out of service.
    removal: Option<Event>,
}

fn mark_of(spec: &PluginSpec) -> u32 {
    spec.config.settings.get("mark").and_then(|mark| mark.as_u64()).map_or(0, |mark| mark as u32)
}

impl Operator {
    /// `is_gentle` leaves out the edits that may rightly stop a plugin which is not required.
    fn edit(&mut self, random: &mut fastrand::Rng, is_required: bool, is_gentle: bool) {
        let (module, mark) = (random.choice(MODULES).unwrap(), random.u32(1..4));
        let settings = format!("required: {is_required}\nconfig: {{mark: {mark}}}");
        self.written.push((module.trim_start_matches('@'), mark));
        let config = match random.u8(0..12) {
            0 => format!("{settings}\nmode: ["),
            1 if self.relies_on_it => String::new(),
            2 if !is_gentle => settings,
            choice @ 3..6 => {
                self.relies_on_it = false;
                if choice == 3 {
                    self.files = None;
                    return;
                }
                format!("{settings}\n{GRANT}\nmode: {}", if choice == 4 { "off" } else { "shadow" })
            }
            _ => format!("{settings}\n{GRANT}"),
        };
        self.files = Some((module, config));
    }

    fn event(&self) -> Event {
        self.files.as_ref().map_or(Event::FilesGone, |(module, config)| files(module, config))
    }
}

fn check(fixture: &Fixture, operator: &mut Operator, seed: u64) {
    let lifecycle = &fixture.lifecycle;
    let enforces = fixture.serving.as_ref().is_some_and(|spec| spec.config.mode == Mode::Enforce);
    assert!(enforces || lifecycle.is_awaited() || !operator.relies_on_it, "seed {seed}: the policy was lifted");
    operator.relies_on_it |= enforces && lifecycle.config().mode == Mode::Enforce;

    for spec in fixture.serving.iter().chain(&fixture.stored) {
        let is_whole = operator.written.iter().any(|written| *written == (module_of(spec), mark_of(spec)));
        assert!(is_whole, "seed {seed}: a module is paired with another version's settings");
    }
    if let Some(Event::TakenOutOfService(removal)) = &operator.removal {
        let Removal { failed, .. } = &**removal;
        let accepted = lifecycle.accepted().map(|(spec, _)| spec);
        assert!(accepted.is_none_or(|spec| !failed.has_files_of(spec)), "seed {seed}: a failed version is accepted");
        // As in the history, it ends once other files have served.
        if accepted.is_some() || operator.files.is_none() {
            operator.removal = None;
        }
    }
    let is_restricting = lifecycle.timer() == Some(Timer::Deadline);
    if let Some(running) = lifecycle.state().running().filter(|_| !is_restricting) {
        let is_granted = running.rights_under(lifecycle.config(), &fixture.secret_fields).is_some();
        assert!(is_granted, "seed {seed}: a version outlives its grant, with no deadline");
        assert!(!enforces || lifecycle.config().mode == Mode::Enforce, "seed {seed}: it enforces against its mode");
        let is_loading = lifecycle.state().load().is_some();
        let is_fetching = lifecycle.state().fetch().is_some_and(|fetch| !fetch.is_slow);
        assert!(is_loading || is_fetching || fixture.is_writing, "seed {seed}: it has settled, and does not reconcile");
        assert!(is_loading || !running.is_outdated_by(&fixture.secret_fields), "seed {seed}: it sees a secret");
    }
}

#[test]
fn no_request_is_decided_without_a_policy_that_was_not_removed_nor_by_half_of_two_versions() {
    let (mut steps_relied_on, mut removals) = (0, 0);
    for seed in 0..400 {
        // A required plugin holds through anything. Any other holds while its last good version can load.
        let is_required = seed % 2 == 0;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut operator = Operator { files: None, relies_on_it: false, written: vec![("v0", 0)], removal: None };
        let mut fixture = Fixture::new(Role::Added, None);
        for _ in 0..60 {
            match random.u8(0..11) {
                0..3 => {
                    operator.edit(&mut random, is_required, !is_required);
                    fixture.send(operator.event());
                }
                3 => {
                    fixture = Fixture::new(Role::FromStart, fixture.stored);
                    if random.bool() {
                        operator.edit(&mut random, is_required, !is_required);
                    }
                    operator.removal.iter().for_each(|removal| drop(fixture.send(removal.clone())));
                    check(&fixture, &mut operator, seed);
                    fixture.send(operator.event());
                }
                4 => drop(fixture.send(Event::SecretFieldsChanged(marked_fields()))),
                5 if is_required => drop(
                    fixture
                        .send(Event::LoadFailed(Refusal::new(LoadPhase::Describe, "it timed out").transient_if(true))),
                ),
                6 if is_required || fixture.lifecycle.timer() != Some(Timer::Deadline) => {
                    drop(fixture.send(Event::TimerFired))
                }
                7 => drop(fixture.send(Event::Waiting("for etcd".into()))),
                8 if let Some((module, config)) = &operator.files
                    && ["v1", "v2"].contains(module)
                    && fixture.lifecycle.accepted().is_some() =>
                {
                    fixture.send(operator.removal.insert(removal(module, config, "v0")).clone());
                    removals += 1;
                }
                _ if fixture.is_busy() => drop(fixture.end_load()),
                _ => {}
            }
            check(&fixture, &mut operator, seed);
            steps_relied_on += usize::from(operator.relies_on_it);
        }
        fixture.end_all_loads();
        check(&fixture, &mut operator, seed);
    }
    assert!(steps_relied_on > 2000, "too few steps had a policy to lose: {steps_relied_on}");
    assert!(removals > 20, "too few versions were taken out of service: {removals}");
}
