//! `reeve plugin grant -f`: fills in the `grant` of each Plugin in a file of manifests.

use std::path::Path;

use anyhow::{Context, Result};
use reeve_core::Grant;
use reeve_engine::Loader;
use reeve_formats::{Edit, Escaped, Manifest, manifests_with_nulls};
use reeve_runtime::{
    plugin_objects::PluginObject,
    settings::{Settings, user_cache},
};
use serde_json::json;

use super::{files, rights};
use crate::{exit::UsageError, flags::policies::Policies, terminal::print};

/// Where the grants are in a manifest, in the order of [`PluginObject::plugins`].
const PLACES: [(&str, &str); 2] = [("spec", "/spec"), ("spec.candidate", "/spec/candidate")];

pub(super) fn run(path: &Path, is_dry_run: bool, policies: Option<&Policies>, settings: &Settings) -> Result<()> {
    let file = path.display().to_string();
    let bytes = reeve_formats::read_small(path).map_err(|error| UsageError(format!("{file}: {error}")))?;
    let manifests = manifests_with_nulls(&file, &bytes).map_err(UsageError::of)?;
    if manifests.iter().all(|manifest| PluginObject::of_manifest(manifest).is_none()) {
        return Err(UsageError(format!("{file} has no Plugin of reeve.dev")).into());
    }
    let (loader, old_text) = (settings.loader(user_cache())?, reeve_formats::decode(&bytes)?);
    let (mut text, mut wanted, mut leaves_a_choice) = (old_text.clone(), manifests.clone(), false);
    let cannot_edit = || format!("{file} is laid out in a way that this command can't edit; add the rights by hand");
    // From the end, so that an edit moves no manifest that is still to come.
    for manifest in wanted.iter_mut().rev() {
        // The plugin goes first, since a candidate may inherit its new grant.
        for (position, (place, pointer)) in PLACES.into_iter().enumerate() {
            let line = manifest.line;
            let grant =
                widened(manifest, position, &loader, policies, settings).with_context(|| format!("{file}:{line}"))?;
            let Some((grant, config)) = grant.zip(manifest.value.pointer_mut(pointer)) else { continue };
            leaves_a_choice |= grant.objects.iter().any(|rule| rule.prefixes.as_ref().is_some_and(Vec::is_empty));
            let old = std::mem::replace(&mut config["grant"], json!(grant));
            if !is_dry_run {
                let edit = Edit { path: place.into(), key: "grant", old, new: json!(grant) };
                text = with_edit(&text, line, edit).with_context(cannot_edit)?;
            }
        }
    }
    if text == old_text {
        return Ok(());
    }
    let values = |manifests: Vec<Manifest>| Vec::from_iter(manifests.into_iter().map(|manifest| manifest.value));
    let read_back = manifests_with_nulls(&file, text.as_bytes()).ok().map(values);
    read_back.filter(|read| *read == values(wanted)).with_context(cannot_edit)?;
    files::rewrite(path, &text).with_context(|| format!("can't write {file}"))?;
    let choice = if leaves_a_choice { " It gets no keys until you fill in `prefixes: []` there." } else { "" };
    print(&format!("Granted in {}.{choice}\n", Escaped(&file)))
}

/// Prints what a plugin or its candidate asks for beyond its grant, and returns a grant that has that too.
fn widened(
    manifest: &Manifest,
    position: usize,
    loader: &Loader,
    policies: Option<&Policies>,
    settings: &Settings,
) -> Result<Option<Grant>> {
    let Some(mut object) = PluginObject::of_manifest(manifest) else { return Ok(None) };
    // A plugin that is off can be granted ahead of time.
    object.spec.remove("mode");
    let Some(files) = object.plugins("")?.into_iter().nth(position) else { return Ok(None) };
    let config = loader.config(&files)?;
    let mut grant = config.grant.clone();
    let described = loader.describe(&files.paths, loader.spec(&files, config)?)?;
    let (mut missing, label) = (rights::beyond(&grant, &described.description)?, Escaped(&files.paths.label));
    if let Some(policies) = policies {
        missing.extend(policies.beyond_grant(&described, settings)?);
    }
    if missing.is_empty() {
        let held = rights::listed(&grant);
        let more = if held.is_empty() { "" } else { " Its grant lets it:" };
        return print(&format!("{label} has all that it asks for.{more}\n{held}")).map(|()| None);
    }
    print(&format!("{label} asks to:\n{}", rights::listed(&missing)))?;
    grant.extend(missing);
    grant.check(&settings.reserved_keys()).context("that can't be granted")?;
    Ok(Some(grant))
}

/// Edits the document that has this line, which counts from 1.
fn with_edit(text: &str, line: usize, edit: Edit) -> Option<String> {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let is_separator = |line: &&str| line.strip_prefix("---").is_some_and(|rest| rest.starts_with(char::is_whitespace));
    let start = lines.get(..line - 1)?.iter().rposition(is_separator).map_or(0, |separator| separator + 1);
    let end = lines.get(line..)?.iter().position(is_separator).map_or(lines.len(), |separator| line + separator);
    let document = reeve_formats::edited(&lines[start..end].concat(), &[edit])?;
    Some([lines[..start].concat(), document, lines[end..].concat()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_one_document_changes() {
        let (first, last) = ("spec:\n  module: a # first\n---\n", "--- # last\nspec:\n  module: c\n");
        let text = format!("{first}# why\nspec:\n  module: b # kept\n{last}");
        let edit = Edit { path: "spec".into(), key: "grant", old: json!(null), new: json!({"allow": ["api"]}) };
        let expected = format!("{first}# why\nspec:\n  module: b # kept\n  grant: {{allow: [api]}}\n{last}");
        assert_eq!(with_edit(&text, 5, edit), Some(expected));
    }
}
