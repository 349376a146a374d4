//! A backtest's report: what was compared, the groups, their examples, and what could not be judged.

use reeve_backtest::{Example, Group, Report, Unjudged, Version};
use reeve_formats::Escaped;

use super::planned_changes::field;
use crate::terminal::table;

pub(crate) fn render(report: &Report) -> String {
    let groups = (!report.groups.is_empty()).then(|| {
        let row = |Group { policy, namespace, user, count, .. }: &Group, change| {
            let namespace = if namespace.is_empty() { "-" } else { namespace };
            [policy.clone(), namespace.to_owned(), user.clone(), change, count.to_string()]
        };
        table(["POLICY", "NAMESPACE", "USER", "CHANGE", "REQUESTS"], report.groups.iter().map(|it| row(it, change(it))))
    });
    let examples = report.groups.iter().filter(|group| !group.examples.is_empty()).map(|group| text(examples(group)));
    let parts = [text(heading(report))].into_iter().chain(groups).chain(examples).chain([text(summary(report))]);
    Vec::from_iter(parts).join("\n")
}

fn text(lines: Vec<String>) -> String {
    lines.iter().map(|line| format!("{}\n", Escaped(line))).collect()
}

fn heading(Report { serving, candidate, requests_from, reads_from, first, last, .. }: &Report) -> Vec<String> {
    let version = |Version { origin, digest, mode, .. }: &Version| {
        format!("{origin} ({}, {mode})", digest.get(.."sha256:".len() + 12).unwrap_or(digest))
    };
    let period = first.as_ref().zip(last.as_ref()).map(|(first, last)| format!(", from {first} to {last}"));
    vec![
        format!("Serving:    {}", serving.as_ref().map_or("nothing".into(), version)),
        format!("Candidate:  {}", version(candidate)),
        format!("Requests:   {requests_from}{}", period.unwrap_or_default()),
        format!("Reads:      {reads_from}"),
    ]
}

fn change(Group { before, after, .. }: &Group) -> String {
    if before == after { "another patch".into() } else { format!("{before} -> {after}") }
}

fn examples(group: &Group) -> Vec<String> {
    let Group { policy, namespace, user, .. } = group;
    let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
    let mut lines = vec![format!("{policy}, for {user}{place}: {}", change(group))];
    for Example { id, time, request, dry_run, before, after, fields } in &group.examples {
        let time = time.as_ref().map(|time| format!("{time}  ")).unwrap_or_default();
        lines.push(format!("  {time}{request}{}  [{id}]", if *dry_run { " (dry run)" } else { "" }));
        let reasons = [("serving", before), ("candidate", after)].into_iter().filter(|(_, reason)| !reason.is_empty());
        lines.extend(reasons.map(|(version, reason)| format!("    {version}: {reason}")));
        lines.extend(fields.iter().map(field));
    }
    lines
}

fn summary(
    Report { requests, not_asked, judged, changed, judged_as_sent, unjudged, ungrouped, .. }: &Report,
) -> Vec<String> {
    let mut lines = vec![match (changed, judged) {
        (_, 0) => format!("Requests: {requests}, of which none was judged."),
        (0, _) => format!("Requests: {requests}. Of the {judged} that were judged, none would change."),
        _ => format!("Requests: {requests}. Of the {judged} that were judged, {changed} would change."),
    }];
    lines.extend(
        (*ungrouped > 0).then(|| format!("There are too many groups, so {ungrouped} of those are not listed.")),
    );
    lines.extend(
        (*judged_as_sent > 0)
            .then(|| format!("Judged as the client sent them, without other plugins' mutations: {judged_as_sent}.")),
    );
    lines.extend((*not_asked > 0).then(|| format!("Neither version would be asked about {not_asked}.")));
    let total: u64 = unjudged.iter().map(|it| it.count).sum();
    lines.extend((total > 0).then(|| format!("Could not judge {total}:")));
    let width = total.to_string().len();
    lines.extend(unjudged.iter().map(|Unjudged { message, count, .. }| format!("  {count:width$}  {message}")));
    lines
}
