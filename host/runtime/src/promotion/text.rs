//! Edits a plugin config for its promotion.

use reeve_engine::{Mode, PluginConfig};
use reeve_formats::{Edit, decode, edited};
use serde_json::{Map, Value, json};

use super::Error;

/// The text with `mode: enforce` in place of `mode: shadow`, and with `module` replaced by the reference that it was
/// resolved to. Nothing else changes. None if its layout defeats the editor.
pub fn promoted_text(bytes: &[u8], resolved: Option<&str>) -> Option<String> {
    let old = PluginConfig::parse("", bytes, &[]).ok()?;
    let module = old.module.as_deref().map(|named| resolved.unwrap_or(named).to_owned());
    let mode = if old.mode == Mode::Shadow { Mode::Enforce } else { old.mode };
    let new = PluginConfig { mode, module, ..old.clone() };
    let edits = [("mode", json!(old.mode), json!(new.mode)), ("module", json!(old.module), json!(new.module))];
    let edits = edits.into_iter().filter(|(_, old, new)| old != new);
    let edits = Vec::from_iter(edits.map(|(key, old, new)| Edit { path: String::new(), key, old, new }));
    let text = decode(bytes).ok()?;
    if edits.is_empty() {
        return Some(text);
    }
    edited(&text, &edits).filter(|text| PluginConfig::parse("", text.as_bytes(), &[]).is_ok_and(|read| read == new))
}

/// A candidate's config replaces the plugin's whole. Leaving `mode` out of it must not enforce a policy that so far
/// only warns or audits.
pub fn check_mode_is_chosen(file: &str, candidate: &[u8], serving: Option<Mode>) -> Result<(), Error> {
    let keys: Map<String, Value> = reeve_formats::settings(file, candidate).unwrap_or_default();
    match serving {
        Some(mode) if mode.is_advisory() && !keys.contains_key("mode") => Err(Error::NoMode(file.into(), mode)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_promotion_enforces_nothing_by_omission() {
        let check = |text: &str, mode| check_mode_is_chosen("a.candidate.yaml", text.as_bytes(), Some(mode));
        let error = check("config: {mode: warn}", Mode::Audit).unwrap_err().to_string();
        assert!(error.starts_with("a.candidate.yaml has no `mode`, so the plugin would go from `audit`"), "{error}");
        assert!(check("mode: enforce", Mode::Warn).is_ok() && check("mode: warn", Mode::Warn).is_ok());
        assert!(check("{}", Mode::Enforce).is_ok());
    }

    #[test]
    fn only_the_mode_and_the_module_change() {
        let resolved = format!("oci://registry.example/a:1@sha256:{}", "a".repeat(64));
        let text = "# since May\nmode: shadow # for now\nmodule: oci://registry.example/a:1\nconfig: {mode: shadow}\n";
        let promoted = promoted_text(text.as_bytes(), Some(&resolved)).unwrap().replace('"', "");
        assert_eq!(
            promoted,
            format!("# since May\nmode: enforce # for now\nmodule: {resolved}\nconfig: {{mode: shadow}}\n")
        );
        assert_eq!(promoted_text(b"config: {a: 1}  # as it is", None).unwrap(), "config: {a: 1}  # as it is");
        assert_eq!(promoted_text(b"mode: warn", None).unwrap(), "mode: warn");
    }
}
