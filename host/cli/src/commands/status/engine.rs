//! One engine's status, as text.

use std::fmt::Write;

use anyhow::Result;
use reeve_console::{Status, installation::short_digest};
use reeve_engine::{
    Differences, Disagreement, ElectionStatus, PluginStatus, ShadowStatus, VerdictAndReason, Verdicts, WatchStatus,
};
use reeve_formats::Escaped;
use reeve_webhooks::registration::WebhookStatus;

use super::policies;
use crate::{render::planned_changes, terminal::table};

pub(super) fn heading(status: &reeve_engine::Status) -> Result<String> {
    let mut text =
        format!("Reeve {} is {}.\n", Escaped(&status.version), if status.ready { "ready" } else { "not ready" });
    if let Some(ElectionStatus { lease, holder, error, .. }) = &status.election {
        let role = match (holder, error) {
            _ if status.leader => format!("It leads, and holds {lease}."),
            (_, Some(error)) => format!("It follows, and can't claim {lease}: {error}"),
            (holder, None) => format!("It follows {}, which holds {lease}.", holder.as_deref().unwrap_or("another")),
        };
        writeln!(text, "{}", Escaped(&role))?;
    }
    Ok(text)
}

pub(super) fn tables(status: &Status) -> String {
    let plugin = |plugin: &PluginStatus| {
        let digest = plugin.digest.as_deref().map_or("-", short_digest);
        let [units, pending, failing] = [plugin.units, plugin.pending, plugin.failing].map(|count| count.to_string());
        [
            plugin.name.clone(),
            plugin.state.to_string(),
            plugin.version.clone().unwrap_or("-".into()),
            digest.into(),
            units,
            pending,
            failing,
            plugin.mode.map_or("-".into(), |mode| mode.to_string()),
        ]
    };
    let watch = |source: &str, watch: &WatchStatus| {
        let synced = match (watch.error.is_none(), watch.synced, watch.absent) {
            (true, true, _) => "yes",
            (true, _, true) => "absent",
            _ => "no",
        };
        [source.into(), format!("{} {}", watch.kind, watch.prefix), synced.into(), watch.objects.to_string()]
    };
    let watches =
        status.engine.sources.iter().flat_map(|source| source.watches.iter().map(|one| watch(&source.name, one)));

    let mut text = "\n".to_owned();
    text += &table(
        ["PLUGIN", "STATE", "VERSION", "DIGEST", "UNITS", "PENDING", "FAILING", "MODE"],
        status.versions().map(plugin),
    );
    let modules = Vec::from_iter(status.versions().filter_map(|it| Some([it.name.clone(), it.module.clone()?])));
    if !modules.is_empty() {
        text += "\n";
        text += &table(["PLUGIN", "MODULE"], modules);
    }
    text += &policies::tables(&status.engine);
    text += "\n";
    text += &table(["SOURCE", "WATCH", "SYNCED", "OBJECTS"], watches);
    if let Some(reports) = status.engine.reports.as_ref().filter(|_| status.engine.leader) {
        let [count, objects, pending] = [reports.reports, reports.objects, reports.pending].map(|it| it.to_string());
        let current = if reports.current { "yes" } else { "no" };
        text += "\n";
        text += &table(["REPORTS", "CURRENT", "OBJECTS", "PENDING"], [[count, current.into(), objects, pending]]);
    }
    if !status.webhooks.is_empty() {
        text += "\n";
        text += &table(["WEBHOOKS", "STATE"], status.webhooks.iter().map(|it| [name(it), it.state.to_string()]));
    }
    text
}

fn name(webhook: &WebhookStatus) -> String {
    format!("{}/{}", webhook.kind, webhook.name)
}

/// A blank line and these lines, or nothing if there are none.
pub(super) fn paragraph(lines: Vec<String>) -> String {
    let text: String = lines.iter().map(|line| format!("{}\n", Escaped(line))).collect();
    if text.is_empty() { text } else { format!("\n{text}") }
}

pub(super) fn shadows(status: &Status, examples: &[Differences]) -> Result<String> {
    let shadows = status.versions().filter_map(|plugin| Some((&*plugin.name, plugin.shadow?)));
    let said = |VerdictAndReason { verdict, reason }: &VerdictAndReason| match reason.as_str() {
        "" => verdict.to_string(),
        reason => format!("{verdict} ({reason})"),
    };
    let mut text = String::new();
    for (name, ShadowStatus { verdicts: Verdicts { compared, differing, dropped }, actions }) in shadows {
        let examples = examples.iter().find(|examples| examples.plugin == name);
        writeln!(text, "\n{} in shadow:", Escaped(name))?;
        if compared + dropped > 0 {
            let missed = if dropped > 0 { format!("; it was too slow for {dropped} more") } else { String::new() };
            writeln!(text, "  {differing} of {compared} verdicts differ{missed}")?;
        }
        for Disagreement { request, serving, shadow } in examples.iter().flat_map(|examples| &examples.verdicts) {
            writeln!(text, "    {}", Escaped(&format!("{request}: {} -> {}", said(serving), said(shadow))))?;
        }
        writeln!(text, "  {actions}")?;
        let shown = examples.map_or(&[][..], |examples| &examples.actions);
        text.extend(shown.iter().map(|planned| planned_changes::render(planned, "    ")));
        if shown.len() < actions.create + actions.update + actions.delete {
            writeln!(text, "    `reeve plan {}` lists them all", Escaped(name))?;
        }
    }
    Ok(text)
}
