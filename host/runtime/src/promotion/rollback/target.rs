//! Chooses the revision to go back to, and the config to write for it. It does no I/O.

use reeve_engine::{BUILTIN, History, Mode, PluginConfig, Refusal, StoredRevision};
use reeve_formats::{Edit, edited, to_yaml};
use serde_json::json;

use super::{Rollback, RolledBack, grant};
use crate::promotion::Error;

/// What the operator has given the plugin now, which may have yet to reach the replicas.
pub(in crate::promotion) struct Given {
    /// None if it can't be used.
    pub config: Option<PluginConfig>,
    /// Of the module file, if there is one.
    pub digest: Option<String>,
}

impl Given {
    fn names(&self, revision: &StoredRevision) -> bool {
        let has_module = revision.origin.is_some() == self.digest.is_none()
            && self.digest.as_ref().is_none_or(|digest| *digest == revision.digest);
        has_module && self.config.as_ref().is_some_and(|it| *it == revision.config || *it == pinned(revision))
    }
}

pub(in crate::promotion) struct Target {
    pub revision: StoredRevision,
    pub text: String,
    pub config: PluginConfig,
    pub is_in_place: bool,
    /// Its module is a file, and not the one that is there.
    pub needs_module: bool,
    restored_rights: Vec<String>,
    notes: Vec<String>,
}

impl Target {
    /// `parse` reads a config as the engine does.
    pub(in crate::promotion) fn choose(
        rollback: &Rollback,
        history: &History,
        given: &Given,
        parse: impl Fn(&[u8]) -> Result<PluginConfig, Refusal>,
    ) -> Result<Self, Error> {
        let named = history.revisions.all().iter().rfind(|revision| given.names(revision));
        let revision = match rollback.to {
            Some(number) => history.revisions.get(number).ok_or(Error::NoRevision(rollback.plugin.into(), number))?,
            None => by_default(history, named).ok_or(Error::NothingEarlier(rollback.plugin.into()))?,
        };
        let text = pinned_text(revision);
        let config = parse(text.as_bytes())?;
        let is_in_place = named.is_some_and(|named| has_same_files(named, revision));
        if is_in_place && named.is_some_and(|named| named.out_of_service.is_some() && named.digest != revision.digest) {
            return Err(Error::BuiltIn(revision.revision));
        }

        // A config that can't be used has changed nothing, so the last good version's is in force.
        let in_force = given.config.as_ref().or(history.last_good.as_ref().map(|(_, config)| config));
        let restored_rights = grant::beyond(&config.grant, &in_force.map(|it| it.grant.clone()).unwrap_or_default());
        if !restored_rights.is_empty() && !rollback.restores_grant {
            return Err(Error::WidensGrant(revision.revision, restored_rights));
        }
        let needs_module = revision.origin.is_none() && given.digest.as_ref() != Some(&revision.digest);
        if needs_module && !history.modules.contains(&revision.digest) {
            return Err(Error::ModuleGone(revision.revision));
        }
        let notes = notes(history, revision, in_force.map(|config| config.mode));
        Ok(Self { revision: revision.clone(), text, config, is_in_place, needs_module, restored_rights, notes })
    }

    pub(super) fn is_builtin(&self) -> bool {
        is_builtin(&self.revision)
    }

    pub(super) fn outcome(self, more_notes: Vec<String>) -> RolledBack {
        let Self { revision, is_in_place, restored_rights, notes, .. } = self;
        let notes = if is_in_place { Vec::new() } else { [notes, more_notes].concat() };
        RolledBack { revision, has_changed: !is_in_place, restored_rights, object: None, manager: None, notes }
    }
}

/// `named` is the revision that the files are, if they have ever served.
fn by_default<'a>(history: &'a History, named: Option<&'a StoredRevision>) -> Option<&'a StoredRevision> {
    let revisions = &history.revisions;
    let mut good = revisions.all().iter().filter(|revision| revisions.is_good(revision));
    match named {
        None => good.next_back(),
        Some(named) if named.out_of_service.is_some() => revisions.before(named),
        // A rollback is on its way to the replicas, and a second one must not undo it.
        Some(named) if Some(named) != revisions.all().last() => Some(named),
        Some(named) => good.rfind(|revision| !has_same_files(named, revision)),
    }
}

fn has_same_files(one: &StoredRevision, other: &StoredRevision) -> bool {
    pinned(one) == pinned(other) && (one.digest == other.digest || is_builtin(one))
}

fn is_builtin(revision: &StoredRevision) -> bool {
    revision.origin.as_ref().is_some_and(|origin| origin.reference.starts_with(BUILTIN))
}

/// Its tag may have moved since it served.
fn pinned(revision: &StoredRevision) -> PluginConfig {
    PluginConfig { module: revision.origin.as_ref().map(|it| it.reference.clone()), ..revision.config.clone() }
}

/// The revision's plugin config, as it was written if that is known.
pub fn config_text(revision: &StoredRevision) -> String {
    match revision.text.as_deref() {
        // An empty file counts as one that is still being written.
        Some("") => "{}\n".into(),
        Some(text) => text.into(),
        None => spelled_out(&revision.config),
    }
}

fn pinned_text(revision: &StoredRevision) -> String {
    let (text, config) = (config_text(revision), pinned(revision));
    if config == revision.config {
        return text;
    }
    let (old, new) = (json!(revision.config.module), json!(config.module));
    let edited = edited(&text, &[Edit { path: String::new(), key: "module", old, new }]);
    let is_right = |text: &String| PluginConfig::parse("", text.as_bytes(), &[]).is_ok_and(|read| read == config);
    edited.filter(is_right).unwrap_or_else(|| spelled_out(&config))
}

fn spelled_out(config: &PluginConfig) -> String {
    let mut keys = json!(config);
    keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    to_yaml(&keys)
}

fn notes(history: &History, revision: &StoredRevision, mode: Option<Mode>) -> Vec<String> {
    let (mut notes, new_mode) = (Vec::new(), revision.config.mode);
    if let Some(mode) = mode.filter(|mode| *mode != new_mode) {
        notes.push(format!("Its mode goes from {mode} to {new_mode}."));
    }
    let mut builtins = history.revisions.all().iter().filter(|other| other.origin == revision.origin);
    if is_builtin(revision) && builtins.next_back().is_some_and(|latest| latest.digest != revision.digest) {
        notes.push("Only its config goes back: the module is built in, and changes with Reeve's own version.".into());
    }
    if let Some(why) = &revision.out_of_service {
        notes.push(format!("That revision was taken out of service, since it failed calls {why}."));
    }
    notes
}

#[cfg(test)]
pub(in crate::promotion) mod tests {
    use reeve_engine::Origin;
    use reeve_sandbox::digest;

    use super::*;

    const SECRETS: &str = "grant: {objects: [{kinds: [Secret], verbs: [read]}]}";
    const TAGGED: &str = "module: oci://registry.example/a:1 # why\n";

    pub(in crate::promotion) fn parse(text: &[u8]) -> Result<PluginConfig, Refusal> {
        Ok(PluginConfig::parse("", text, &[])?)
    }

    /// Each is a module and its config. A module with `!` before it was taken out of service.
    pub(in crate::promotion) fn history(all: &[(&str, &str)]) -> History {
        let revision = |(module, text): &(&str, &str)| {
            let (config, digest) = (parse(text.as_bytes()).unwrap(), digest(module.trim_start_matches('!').as_bytes()));
            let pin =
                |named: &String| if named.starts_with(BUILTIN) { named.clone() } else { format!("{named}@{digest}") };
            let origin = config.module.as_ref().map(|named| Origin { reference: pin(named), signer: None });
            let out_of_service = module.starts_with('!').then(String::new);
            StoredRevision {
                text: Some((*text).into()),
                out_of_service,
                ..StoredRevision::new(&digest, &config, origin)
            }
        };
        let all = Vec::from_iter(all.iter().map(revision));
        History {
            last_good: all.last().map(|last| (last.digest.clone(), last.config.clone())),
            modules: all.iter().map(|it| it.digest.clone()).collect(),
            revisions: all.into_iter().collect(),
        }
    }

    fn choose(history: &History, (module, text): (&str, &str), rollback: &Rollback) -> Result<Target, Error> {
        let config = parse(text.as_bytes()).ok();
        let digest = config.as_ref().is_none_or(|it| it.module.is_none()).then(|| digest(module.as_bytes()));
        Target::choose(rollback, history, &Given { config, digest }, parse)
    }

    pub(in crate::promotion) fn to(to: Option<u64>) -> Rollback<'static> {
        Rollback { plugin: "a", to, restores_grant: false }
    }

    #[test]
    fn by_default_it_undoes_the_last_change_whether_or_not_that_has_served() {
        let (one, two, three) = (("1", "{}"), ("2", "{}"), ("3", "{}"));
        let (builtin, strict) = ("module: builtin:a", "{module: builtin:a, config: {strict: true}}");
        let cases: [(&[_], _, _); 8] = [
            (&[one, two], two, (1, false)),
            (&[one, two], three, (2, false)),
            (&[one, two], ("2", "mode: ["), (2, false)),
            (&[one, two], one, (1, true)),
            (&[one, two, one], one, (2, false)),
            (&[one, ("!2", "{}"), three], three, (1, false)),
            (&[one, ("2", "mode: warn"), ("!2", "{}")], two, (1, false)),
            (&[("1", builtin), ("1", strict), ("2", strict)], ("", strict), (1, false)),
        ];
        for (all, given, expected) in cases {
            let target = choose(&history(all), given, &to(None)).unwrap();
            assert_eq!((target.revision.revision, target.is_in_place), expected, "{all:?} with {given:?}");
        }
        assert!(matches!(choose(&history(&[one]), one, &to(None)), Err(Error::NothingEarlier(_))));
        assert!(matches!(choose(&history(&[one]), one, &to(Some(2))), Err(Error::NoRevision(_, 2))));
    }

    #[test]
    fn a_tag_goes_back_to_the_digest_that_served_and_keeps_its_comment() {
        let all = history(&[("1", TAGGED), ("2", TAGGED)]);
        let target = choose(&all, ("", TAGGED), &to(None)).unwrap();
        assert_eq!(
            target.text.replace('"', ""),
            format!("module: oci://registry.example/a:1@{} # why\n", digest(b"1"))
        );
        assert!(!target.needs_module && choose(&all, ("", &target.text), &to(None)).unwrap().is_in_place);
    }

    #[test]
    fn a_built_in_module_that_is_out_of_service_goes_back_only_with_reeve() {
        let all = history(&[("1", "module: builtin:a"), ("!2", "module: builtin:a")]);
        assert!(matches!(choose(&all, ("", "module: builtin:a"), &to(None)), Err(Error::BuiltIn(1))));
    }

    #[test]
    fn a_right_that_was_withdrawn_comes_back_only_on_request() {
        let all = history(&[("1", SECRETS), ("2", "{}")]);
        for given in [("2", "{}"), ("2", "mode: [")] {
            let error = choose(&all, given, &to(Some(1))).err().unwrap().to_string();
            assert!(error.contains("read Secret") && error.contains("--restore-grant"), "{error}");
        }
        let target = choose(&all, ("2", "{}"), &Rollback { restores_grant: true, ..to(None) }).unwrap();
        assert_eq!(target.restored_rights, ["read Secret"]);
    }

    #[test]
    fn a_module_file_must_still_be_kept_and_a_config_with_no_text_is_spelled_out() {
        let mut all = history(&[("1", SECRETS), ("2", SECRETS)]);
        let without_text = StoredRevision { text: None, ..all.revisions.all()[0].clone() };
        assert_eq!(parse(config_text(&without_text).as_bytes()), Ok(without_text.config));
        all.modules.remove(&digest(b"1"));
        assert!(matches!(choose(&all, ("2", SECRETS), &to(None)), Err(Error::ModuleGone(1))));
    }
}
