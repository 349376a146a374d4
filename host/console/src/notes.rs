//! What a status says is wrong, or waits for the operator.

use std::fmt;

use reeve_core::Hold;
use reeve_engine::{ExemptionState, ExemptionStatus};

use crate::Status;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub topic: Topic,
    /// The plugin, source, webhook configuration, exemption or lease that it is about, if any.
    pub subject: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// A plugin's newest files are not serving.
    Refused,
    /// A plugin is idle.
    Waiting,
    /// Some of a plugin's work fails.
    Failing,
    Held,
    Reports,
    LostWatch,
    Source,
    FailedWebhook,
    Webhook,
    Engine,
    Exemption,
    Election,
}

impl Note {
    pub(crate) fn new(topic: Topic, subject: &str, text: &str) -> Self {
        Self { topic, subject: subject.to_owned(), text: text.to_owned() }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, subject, text } = self;
        match topic {
            Topic::Engine | Topic::Exemption => f.write_str(text),
            Topic::Reports => write!(f, "reports: {text}"),
            Topic::Election => write!(f, "can't claim {subject}: {text}"),
            _ => write!(f, "{subject}: {text}"),
        }
    }
}

impl Status {
    pub fn notes(&self) -> Vec<Note> {
        let (engine, mut notes) = (&self.engine, Vec::new());
        let mut add = |topic, subject: &str, texts: &[String]| {
            notes.extend(texts.iter().map(|text| Note::new(topic, subject, text)));
        };
        for plugin in self.versions() {
            add(Topic::Refused, &plugin.name, plugin.error.as_slice());
            add(Topic::Waiting, &plugin.name, plugin.waiting.as_slice());
            add(Topic::Failing, &plugin.name, &plugin.problems);
            let held = plugin.held.iter().flat_map(Hold::each).map(|hold| explain_hold(&plugin.name, hold));
            add(Topic::Held, &plugin.name, &Vec::from_iter(held));
        }
        engine.reports.iter().for_each(|reports| add(Topic::Reports, "", &reports.problems));
        for source in &engine.sources {
            let lost = source.watches.iter().filter_map(|it| Some(format!("{}: {}", it.kind, it.error.as_ref()?)));
            add(Topic::LostWatch, &source.name, &Vec::from_iter(lost));
            add(Topic::Source, &source.name, &source.problems);
        }
        for webhook in &self.webhooks {
            let name = format!("{}/{}", webhook.kind, webhook.name);
            add(Topic::FailedWebhook, &name, webhook.error.as_slice());
            add(Topic::Webhook, &name, &webhook.warnings);
        }
        add(Topic::Engine, "", &engine.problems);
        // A plugin's name that is misspelt would otherwise go unnoticed until something is refused.
        let active = engine.exemptions.iter().filter(|exemption| exemption.state == ExemptionState::Active);
        for ExemptionStatus { name, plugins, .. } in active {
            for plugin in plugins.iter().filter(|named| engine.plugins.iter().all(|plugin| plugin.name != **named)) {
                let text = format!("the exemption {name} names {plugin}, and there is no such plugin");
                add(Topic::Exemption, name, &[text]);
            }
        }
        notes
    }
}

pub fn explain_hold(plugin: &str, Hold { id, policy, deletions, undecided, owned, .. }: &Hold) -> String {
    let subject = policy.as_ref().map_or("This version".into(), ToString::to_string);
    let more = if *undecided > 0 { format!(", and has yet to account for {undecided} more") } else { String::new() };
    format!(
        "{subject} would delete {deletions} of the {owned} objects that it owns{more}. The deletion guard holds \
         that until you put the old version or policy back, or run `reeve plugin release {plugin} --id {id}`"
    )
}
