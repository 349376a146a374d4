//! Makes what a watch's table holds, from each object that its source gives.

use reeve_contract::Kind;
use reeve_core::{Collection, Event, Object, Selection, Table};

/// Makes what a watch holds in place of an object. It keeps the name.
pub type Summarize = fn(&Kind, &Object) -> Object;

pub struct Projection {
    kind: Kind,
    selection: Selection,
    summarize: Option<Summarize>,
    table: Box<dyn Fn() -> Table + Send + Sync>,
}

impl Projection {
    pub fn new(collection: &Collection, summarize: Option<Summarize>) -> Self {
        let Collection { kind, selection, .. } = collection.clone();
        Self { kind, selection, summarize, table: Box::new(Table::default) }
    }

    /// Takes a way to see the table as it is now, so that a relist need not hold a second copy of it.
    #[must_use]
    pub fn onto(self, table: impl Fn() -> Table + Send + Sync + 'static) -> Self {
        Self { table: Box::new(table), ..self }
    }

    pub(crate) fn table(&self) -> Table {
        (self.table)()
    }

    /// None if it is not selected.
    pub(crate) fn of_object(&self, object: Object) -> Option<Object> {
        let held = self.selection.held(object)?;
        Some(self.summarize.map(|summarize| summarize(&self.kind, &held)).unwrap_or(held))
    }

    /// An object that a change takes out of the selection is deleted from the table.
    pub(crate) fn of_event(&self, event: Event) -> Event {
        match event {
            Event::Put(object) => {
                let gone = Event::gone(&object);
                self.of_object(object).map_or(gone, Event::Put)
            }
            Event::Reset { objects, revision } => {
                Event::Reset { objects: objects.into_iter().filter_map(|it| self.of_object(it)).collect(), revision }
            }
            Event::Together(events) => Event::Together(events.into_iter().map(|it| self.of_event(it)).collect()),
            Event::Partition(namespace, event) => Event::Partition(namespace, self.of_event(*event).into()),
            other => other,
        }
    }
}
