//! `NAME.yaml`: how the operator configures one plugin.

use reeve_core::{DeletionLimits, Grant, Match};
use reeve_formats::{FileError, FormatVersion};
use reeve_sandbox::Limits;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// How the two kinds of `module` start.
pub const OCI: &str = "oci://";
pub const BUILTIN: &str = "builtin:";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PluginConfig {
    /// With none, it is 1. What holds a plugin config has a version of its own.
    #[serde(skip_serializing)]
    pub version: FormatVersion,
    /// `oci://…` or `builtin:NAME`, in place of a `.wasm` file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    pub mode: Mode,
    /// Which requests it is asked about.
    #[serde(rename = "match", skip_serializing_if = "Match::is_everything")]
    pub scope: Match,
    /// Handed to the plugin.
    #[serde(rename = "config")]
    pub settings: Map<String, Value>,
    pub grant: Grant,
    pub limits: Limits,
    #[serde(skip_serializing_if = "DeletionLimits::is_default")]
    pub guard: DeletionLimits,
    pub on_error: OnError,
    /// The engine is not ready while no version of the plugin loads.
    pub required: bool,
    /// Load these bytes only.
    pub digest: Option<String>,
}

/// Each does less than the one before. Only the first refuses, mutates or writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// A violation is allowed with a warning, and reported.
    Warn,
    /// A violation is allowed silently, and reported.
    Audit,
    /// It is asked after each request has been answered, and its verdicts are only compared.
    Shadow,
    Off,
}

impl Mode {
    /// Whether its verdicts go into denials, metrics and reports.
    pub fn is_reported(self) -> bool {
        self <= Self::Audit
    }

    /// Whether it is reported and not enforced.
    pub fn is_advisory(self) -> bool {
        matches!(self, Self::Warn | Self::Audit)
    }
}

impl std::fmt::Display for Mode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What a decision is when the plugin's call fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Deny,
    Ignore,
}

/// Names the file, the line, the field and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Malformed(#[from] FileError),
    #[error("{place}: {cause}")]
    Invalid { place: String, cause: String },
}

impl ConfigError {
    pub(crate) fn without_line(self, file: &str) -> Self {
        match self {
            Self::Malformed(error) => Self::Malformed(error.without_position()),
            Self::Invalid { cause, .. } => Self::Invalid { place: file.to_owned(), cause },
        }
    }
}

impl PluginConfig {
    pub fn parse(file: &str, bytes: &[u8], reserved_keys: &[String]) -> Result<Self, ConfigError> {
        FormatVersion::of(file, bytes)?;
        let config: Self = reeve_formats::settings(file, bytes)?;
        let invalid = |field: &str, cause: &str| ConfigError::Invalid {
            place: place_of(file, bytes, field),
            cause: format!("{field}: {cause}"),
        };
        if let Err(error) = config.grant.check(reserved_keys) {
            return Err(ConfigError::Invalid {
                place: place_of(file, bytes, &error.field()),
                cause: error.to_string(),
            });
        }
        // Null is unset, and unset is everything: the opposite of what commenting out the last item means.
        let narrows = |path: &String| {
            path.starts_with("grant.") && [".namespaces", ".prefixes", ".domains"].iter().any(|key| path.ends_with(key))
        };
        let nulls = reeve_formats::nulls(bytes);
        if let Some(path) = nulls.iter().find(|path| narrows(path)) {
            return Err(invalid(path, "it has no value; write [] for none, or remove the key for all"));
        }
        // The same goes for `match`, except that a list of exclusions with no items does exclude nothing.
        let is_in_match = |path: &&String| path.split('.').next() == Some("match");
        if let Some(path) = nulls.iter().filter(is_in_match).find(|path| !path.starts_with("match.exclude")) {
            return Err(invalid(path, "it has no value; give it one, or remove the key"));
        }
        config.scope.check().map_err(|error| invalid(&error.field, error.cause))?;
        // A template whose variable is unset must not remove the plugin.
        if nulls.iter().any(|path| path == "module") {
            return Err(invalid("module", "it has no value"));
        }
        if config.module.as_ref().is_some_and(|module| !module.starts_with(OCI) && !module.starts_with(BUILTIN)) {
            return Err(invalid("module", "expected oci://REGISTRY/REPOSITORY:TAG or builtin:NAME"));
        }
        if config.guard.percent > 100 {
            return Err(invalid("guard.percent", "it must be from 0 to 100"));
        }
        let is_digest = |hex: &str| hex.len() == 64 && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        if config.digest.as_ref().is_some_and(|digest| !digest.strip_prefix("sha256:").is_some_and(is_digest)) {
            return Err(invalid("digest", "expected `sha256:` and 64 lower-case hex digits"));
        }
        Ok(config)
    }

    /// Tells configs apart, whatever their layout and comments.
    pub fn hash(&self) -> String {
        reeve_sandbox::digest(&serde_json::to_vec(self).unwrap_or_default())["sha256:".len()..][..16].to_owned()
    }

    /// Whether a config says `required: true`. A typo elsewhere in it must not undo that. Nor may a typo make a plugin
    /// in `warn` or `audit` hold up requests.
    pub(crate) fn seems_required(bytes: &[u8]) -> bool {
        let text = reeve_formats::decode(bytes).unwrap_or_default();
        let says = |key: &str, holds: fn(Self) -> bool| {
            let mut parts = [&*text].into_iter().chain(text.lines().filter(|line| line.starts_with(key)));
            parts.any(|part| Self::parse("", part.as_bytes(), &[]).is_ok_and(holds))
        };
        says("required", |config| config.required) && !says("mode", |config| config.mode.is_advisory())
    }

    pub(crate) fn seems_off(bytes: &[u8]) -> bool {
        Self::parse("", bytes, &[]).is_ok_and(|config| config.mode == Mode::Off)
    }

    /// Whether a config has the key `module`. None if that can't be told, since it is broken or half-written.
    pub(crate) fn names_a_module(bytes: &[u8]) -> Option<bool> {
        match Self::parse("", bytes, &[]) {
            Ok(config) => (!bytes.is_empty()).then_some(config.module.is_some()),
            Err(_) if reeve_formats::line_of(bytes, "module").is_some() => Some(true),
            Err(_) => reeve_formats::decode(bytes).ok()?.lines().any(|line| line.starts_with("module")).then_some(true),
        }
    }

    /// This config, read from `bytes`, with a built-in plugin's standard config for what those leave out.
    pub(crate) fn over_standard(self, bytes: &[u8], standard: Self) -> Self {
        let given: Map<String, Value> = reeve_formats::settings("", bytes).unwrap_or_default();
        // A grant whose last rule is commented out is empty, and must not turn into the standard one.
        let has_grant = given.contains_key("grant") || reeve_formats::nulls(bytes).iter().any(|path| path == "grant");
        let limits = json!(self.limits);
        let mut merged = json!(standard.limits);
        for key in given.get("limits").and_then(Value::as_object).into_iter().flat_map(Map::keys) {
            merged[key] = limits[key].clone();
        }
        Self {
            settings: standard.settings.into_iter().chain(self.settings).collect(),
            grant: if has_grant { self.grant } else { standard.grant },
            limits: serde_json::from_value(merged).unwrap_or(self.limits),
            required: if given.contains_key("required") { self.required } else { standard.required },
            ..self
        }
    }

    /// This config of an older version, updated with the operator's newest one. A plugin's `module`, `config` and
    /// `digest` belong with its version, but a grant that is withdrawn binds every version.
    pub(crate) fn under(&self, newest: &Self) -> Self {
        let Self { module, settings, limits, digest, required, .. } = self.clone();
        Self { module, settings, limits, digest, required: required || newest.required, ..newest.clone() }
    }
}

/// `FILE:LINE`, or only the file if the field's line can't be found.
pub(crate) fn place_of(file: &str, bytes: &[u8], field: &str) -> String {
    match reeve_formats::line_of(bytes, field) {
        Some(line) => format!("{file}:{line}"),
        None => file.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_opens_with_or_without_its_version_and_a_newer_one_is_refused() {
        const STORED: &str = include_str!("../../../tests/released/1/sidecar.yaml");
        let parse = |text: &str| PluginConfig::parse("a.yaml", text.as_bytes(), &[]);
        let config = parse(STORED).unwrap();
        assert_eq!((config.mode, config.on_error, config.guard.percent), (Mode::Shadow, OnError::Ignore, 2));
        assert_eq!(parse(&STORED.replace("version: 1", "")), Ok(config));
        let error = parse(&STORED.replace("version: 1", "novelty: 1\nversion: 2")).unwrap_err().to_string();
        assert!(error.ends_with("version: this Reeve reads version 1; for a later one, upgrade Reeve"), "{error}");
    }

    #[test]
    fn a_built_in_plugin_has_its_standard_config_for_what_is_left_out() {
        let parse = |text: &str| PluginConfig::parse("a.yaml", text.as_bytes(), &[]).unwrap();
        let standard = "required: true\nconfig: {a: 1, b: 2}\nlimits: {memory: 1GiB}\ngrant: {allow: [api]}";
        let merged = |text: &str| parse(text).over_standard(text.as_bytes(), parse(standard));
        assert_eq!(merged("{}"), parse(standard));
        assert_eq!(
            merged("mode: off\nrequired: false\nconfig: {b: 3}\nlimits: {actions: 5}\ngrant: {domains: [api]}"),
            parse("mode: off\nconfig: {a: 1, b: 3}\nlimits: {memory: 1GiB, actions: 5}\ngrant: {domains: [api]}")
        );
        for text in ["grant: {}", "grant:\n  # allow: [api]", "grant:\n  allow:\n  # - api"] {
            assert_eq!(merged(text).grant, Grant::default(), "{text}");
        }
    }

    #[test]
    fn a_module_is_in_a_registry_or_built_in() {
        for (text, cause) in [("module: a.wasm", "expected oci://"), ("module:", "it has no value")] {
            let error = PluginConfig::parse("a.yaml", text.as_bytes(), &[]).unwrap_err().to_string();
            assert!(error.starts_with(&format!("a.yaml:1: module: {cause}")), "{error}");
        }
    }

    #[test]
    fn a_malformed_match_is_refused_with_its_line_and_field() {
        let many = format!("excludeUsers: [{}]", ["ann"; 257].join(","));
        for (keys, start) in [
            ("", "1: match: it has no value"),
            ("namespaces:\n  # - shop", "2: match.namespaces: it has no value"),
            ("namespaces: []", "2: match.namespaces: it is empty"),
            ("namespaces:\n  - shop\n  - Team", "4: match.namespaces[1]: expected a namespace's name"),
            ("namespaces: ['team-.*']", "2: match.namespaces[0]: expected a namespace's name"),
            ("namespaces: ['a, b']", "2: match.namespaces[0]: expected a namespace's name"),
            ("excludeNamespaces: ['']", "2: match.excludeNamespaces[0]: expected a namespace's name"),
            ("excludeGroups: ['admins ']", "2: match.excludeGroups[0]: expected a name on one line"),
            (&many, "2: match.excludeUsers: it has more than 256 entries"),
            ("namespaceSelector:", "2: match.namespaceSelector: it has no value"),
            ("objectSelector:\n    matchLabels:", "3: match.objectSelector.matchLabels: it has no value"),
            ("objectSelector: {matchLabels: {a: b, env: }}", "2: match.objectSelector.matchLabels.env: it has no"),
        ] {
            let error = PluginConfig::parse("a.yaml", format!("match:\n  {keys}\n").as_bytes(), &[]).unwrap_err();
            assert!(error.to_string().starts_with(&format!("a.yaml:{start}")), "{keys}: {error}");
        }
        for (keys, field) in [
            ("namespace: [shop]", "match.namespace"),
            ("excludedNamespaces:", "match.excludedNamespaces"),
            ("namespaces: shop", "match.namespaces"),
            ("excludeUsers: [ann, null]", "match.excludeUsers[1]"),
            ("- namespaces: [shop]", "match"),
            ("namespaceSelector: {env: prod}", "match.namespaceSelector.env"),
            ("namespaceSelector: {matchLabels: {env: 'prod-*'}}", "match.namespaceSelector"),
            ("objectSelector: {matchExpressions: [{key: a, operator: NotIn}]}", "match.objectSelector"),
            ("objectSelector: {matchExpressions: [{key: a, operator: Is}]}", "matchExpressions[0].operator"),
        ] {
            let error = PluginConfig::parse("a.yaml", format!("match:\n  {keys}\n").as_bytes(), &[]).unwrap_err();
            let error = error.to_string();
            assert!(error.starts_with("a.yaml:") && error.contains(&format!("{field}: ")), "{keys}: {error}");
        }
    }

    #[test]
    fn a_match_is_stored_as_it_was_written_and_an_empty_one_changes_no_hash() {
        let parse = |text: &str| PluginConfig::parse("a.yaml", text.as_bytes(), &[]).unwrap();
        let written = json!({
            "namespaces": ["team-*"],
            "excludeNamespaces": ["team-legacy"],
            "namespaceSelector": {"matchLabels": {"env": "prod"}},
            "objectSelector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["test"]}]},
            "excludeUsers": ["ann"],
            "excludeGroups": ["admins"],
        });
        let stored = json!(parse(&json!({"mode": "warn", "match": written}).to_string()));
        assert_eq!((&stored["mode"], &stored["match"]), (&json!("warn"), &written));
        assert_eq!(parse("match:\n  excludeUsers: []\n  excludeGroups:\n").hash(), parse("{}").hash());
        assert_eq!(json!(parse("{}")).get("match"), None);
    }

    #[test]
    fn a_typo_makes_no_plugin_required_that_only_warns_or_audits() {
        let seems_required = |mode| PluginConfig::seems_required(format!("mode: {mode}\nrequired: true\nx").as_bytes());
        assert_eq!(["enforce", "wran", "warn", "audit"].map(seems_required), [true, true, false, false]);
    }

    #[test]
    fn a_list_whose_last_item_is_commented_out_never_widens_a_grant() {
        let rule = "grant:\n  objects:\n    - kinds: [Secret]\n      verbs: [read]\n";
        for (text, start) in [
            (
                format!("{rule}      namespaces:\n      # - a\n"),
                "a.yaml:5: grant.objects[0].namespaces: it has no value",
            ),
            (format!("{rule}      prefixes:\n"), "a.yaml:5: grant.objects[0].prefixes: it has no value"),
            (format!("{rule}  domains:\n"), "a.yaml:5: grant.domains: it has no value"),
        ] {
            let error = PluginConfig::parse("a.yaml", text.as_bytes(), &[]).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
