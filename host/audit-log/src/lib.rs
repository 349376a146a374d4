//! Reads the API server's audit log, and works out what Reeve would have been asked.
//!
//! An [`AuditLog`] merges its files by time, and gives each request once. Its memory does not grow with the log.

mod event;
mod file;
mod objects;
mod question;
mod recent;
mod request;
mod selector;
mod stages;
mod write;

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use reeve_contract::Admits;

use self::{event::Event, file::LogFile, objects::Objects, stages::Stages};
pub use self::{
    file::{Damage, MAX_LINE_BYTES},
    request::{Gap, LoggedRequest},
    write::LoggedWrite,
};

/// It quotes nothing of the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't read {0}: {1}")]
    Read(String, io::Error),
    #[error("{0} has no event of audit.k8s.io; it needs the API server's log with --audit-log-format=json")]
    NoEvents(String),
    #[error("standard input can be read only once; give - once")]
    StandardInputTwice,
}

pub struct AuditLog {
    files: Vec<(String, Box<dyn Read + Send>)>,
}

impl AuditLog {
    /// The files may be in any order. `-` is standard input. It reads nothing yet.
    pub fn open(paths: &[PathBuf]) -> Result<Self, Error> {
        let is_standard_input = |path: &Path| path == Path::new("-");
        if paths.iter().filter(|path| is_standard_input(path)).count() > 1 {
            return Err(Error::StandardInputTwice);
        }
        let mut files = Vec::<(String, Box<dyn Read + Send>)>::new();
        for path in paths {
            let name = path.display().to_string();
            files.push(match is_standard_input(path) {
                true => ("standard input".into(), Box::new(io::stdin())),
                false => (name.clone(), Box::new(File::open(path).map_err(|error| Error::Read(name, error))?)),
            });
        }
        Ok(Self { files })
    }

    /// Each file's name and content.
    pub fn of_contents(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let files = files.into_iter().map(|(name, bytes)| (name, Box::new(io::Cursor::new(bytes)) as _));
        Self { files: files.collect() }
    }

    /// Gives each request to `each`, and returns what was wrong with the files. It works out old objects only for the
    /// resources that `rules` name. Blocks.
    pub fn read(
        self,
        rules: &[Admits],
        mut each: impl FnMut(LoggedRequest) -> ControlFlow<()>,
    ) -> Result<Vec<Damage>, Error> {
        let mut events = Merged::new(self.files)?;
        let (mut stages, mut objects) = (Stages::default(), Objects::new(rules));
        let mut give = |mut event: Event| {
            let old_object = objects.follow(&event);
            // The response to a read may be large, and requests wait in queues.
            event.response_object.take_if(|_| matches!(&*event.verb, "get" | "list" | "watch"));
            each(LoggedRequest { event, old_object })
        };
        while let Some(event) = events.next()? {
            if stages.add(event, &mut give).is_break() {
                return Ok(events.damage());
            }
        }
        _ = stages.unfinished().try_for_each(give);
        Ok(events.damage())
    }
}

/// The events of several files by time, as if one server had written them to one file.
struct Merged {
    /// Each with its next event.
    files: Vec<(LogFile, Option<Event>)>,
    /// The time of that event, and the file's position.
    due: BinaryHeap<Reverse<(String, usize)>>,
}

impl Merged {
    fn new(files: Vec<(String, Box<dyn Read + Send>)>) -> Result<Self, Error> {
        let mut merged = Self { files: Vec::new(), due: BinaryHeap::new() };
        for (position, (name, content)) in files.into_iter().enumerate() {
            merged.files.push((LogFile::new(name, content)?, None));
            merged.advance(position)?;
        }
        Ok(merged)
    }

    fn next(&mut self) -> Result<Option<Event>, Error> {
        let Some(Reverse((_, position))) = self.due.pop() else { return Ok(None) };
        self.advance(position)
    }

    /// Returns the event that was the file's next.
    fn advance(&mut self, position: usize) -> Result<Option<Event>, Error> {
        let (file, upcoming) = &mut self.files[position];
        let next = file.next()?;
        // The API server writes these in UTC and with six decimals, so they sort as text.
        self.due.extend(next.as_ref().map(|event| Reverse((event.stage_timestamp.clone(), position))));
        Ok(std::mem::replace(upcoming, next))
    }

    fn damage(self) -> Vec<Damage> {
        self.files.into_iter().filter_map(|(file, _)| file.into_damage()).collect()
    }
}
