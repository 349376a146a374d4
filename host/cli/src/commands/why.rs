use std::{
    fmt::Write,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use reeve_console::WhyAnswer;
use reeve_core::{Explanation, Relation, Waking};
use reeve_engine::{ObjectQuery, PluginFinding, WhyReport};
use reeve_formats::Escaped;

use crate::{
    exit::{UsageError, exit_code},
    flags::engine::EngineFlags,
    render::denials,
    terminal::{Output, note},
};

/// It exits with 1 if no plugin has anything to do with the object, and none has recently refused it or warned about it.
#[derive(clap::Args)]
pub(crate) struct Why {
    /// The object, as for kubectl: secret/db, or a kind followed by the name
    #[arg(value_name = "KIND[/NAME]")]
    kind: String,
    name: Option<String>,
    /// The object's namespace [default: none for a cluster-scoped kind, or else default]
    #[arg(short, long)]
    namespace: Option<String>,
    /// For a kind that several sources have [default: kubernetes]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    output: Output,
}

impl Why {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let (kind, name) = match (&self.name, self.kind.split_once('/')) {
            (Some(name), None) => (&*self.kind, &**name),
            (None, Some((kind, name))) if !name.is_empty() => (kind, name),
            _ => bail!(UsageError("name one object, as in `reeve why secret/db -n shop`".into())),
        };
        let query =
            ObjectQuery { source: self.source, kind: kind.into(), namespace: self.namespace, name: name.into() };
        let answer = self.engine.find().await?.why(query).await?;
        let WhyAnswer { report, denials, gaps } = &answer;
        gaps.iter().for_each(note);

        let mut text = match report {
            Some(report) if denials.is_empty() || report.whose.is_some() || !report.findings.is_empty() => {
                render(report)?
            }
            _ => String::new(),
        };
        if !denials.is_empty() {
            let gap = if text.is_empty() { "" } else { "\n" };
            write!(text, "{gap}Recent refusals and warnings:\n\n{}", denials::table(denials))?;
        }
        let is_found = !denials.is_empty() || report.as_ref().is_some_and(|report| !report.findings.is_empty());
        self.output.print(&answer, &text)?;
        Ok(exit_code(is_found))
    }
}

fn render(WhyReport { object, whose, findings }: &WhyReport) -> Result<String> {
    let mut text = Escaped(&object.to_string()).to_string();
    match whose {
        Some(whose) => writeln!(text, " {}.", Escaped(whose))?,
        None if findings.is_empty() => {
            writeln!(text, " is not there, or no plugin watches it. No policy has recently refused it.")?
        }
        None => writeln!(text)?,
    }
    for PluginFinding { plugin, version, digest, explanation } in findings {
        let Explanation { relation, unit, outcome, last_run, last_write, reads, actions, lingers, .. } = explanation;
        let relation = match relation {
            Relation::Owns => "Owned by",
            Relation::WorksFor => "Worked on by",
            Relation::ActsOn => "Acted on by",
        };
        let rows = [
            (relation, vec![format!("{plugin} {version} ({digest})")]),
            ("Unit", vec![unit.join(" > ")]),
            ("Last woken", last_run.iter().map(waking).collect()),
            ("Last wrote", last_write.iter().map(waking).collect()),
            ("Ended", vec![outcome.clone()]),
            ("Still there", Vec::from_iter(lingers.clone())),
            ("Read", reads.clone()),
            ("Actions", actions.clone()),
        ];
        text.push('\n');
        for (heading, lines) in rows {
            for (position, line) in lines.iter().enumerate() {
                writeln!(text, "{:14}{}", if position == 0 { heading } else { "" }, Escaped(line))?;
            }
        }
    }
    Ok(text)
}

fn waking(Waking { unix_ms, cause }: &Waking) -> String {
    format!("{}: {cause}", humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(*unix_ms)))
}
