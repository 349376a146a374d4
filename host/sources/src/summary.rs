//! Puts summaries in place of a watch's objects.

use reeve_contract::Kind;
use reeve_core::Event;

use crate::Summarize;

pub(crate) fn of_event(event: Event, kind: &Kind, summarize: Summarize) -> Event {
    match event {
        Event::Put(object) => Event::Put(summarize(kind, &object)),
        Event::Reset { objects, revision } => {
            Event::Reset { objects: objects.iter().map(|object| summarize(kind, object)).collect(), revision }
        }
        Event::Together(events) => {
            Event::Together(events.into_iter().map(|it| of_event(it, kind, summarize)).collect())
        }
        Event::Partition(namespace, event) => Event::Partition(namespace, of_event(*event, kind, summarize).into()),
        other => other,
    }
}
