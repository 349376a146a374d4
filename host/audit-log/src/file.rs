//! The events of one file, which may be compressed, and may end in the middle of one.

use std::{
    collections::VecDeque,
    fmt,
    io::{self, BufRead, BufReader, ErrorKind, Read},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::{Error, event::Event};

/// A write's event has two objects of at most 3 MiB. Only the response to a list is longer.
pub const MAX_LINE_BYTES: usize = 32 << 20;
/// A file that has no event in this many bytes is something else.
const MAX_BYTES_BEFORE_AN_EVENT: u64 = 2 * MAX_LINE_BYTES as u64;
const BUFFER_BYTES: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// What could not be read of one file. It displays as a sentence.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub file: String,
    /// Lines that are no event.
    pub malformed: u64,
    /// Lines that are longer than [`MAX_LINE_BYTES`].
    pub too_long: u64,
    /// The number of the first line of either sort.
    pub first_line: Option<u64>,
    /// The file ends in the middle of a line or of its compressed stream, or that stream is corrupt from there on.
    pub is_cut_off: bool,
}

pub(crate) struct LogFile {
    /// None once it has ended.
    reader: Option<BufReader<Box<dyn Read>>>,
    text: Vec<u8>,
    line_number: u64,
    /// The rest of an `EventList`.
    batch: VecDeque<Event>,
    /// None once there has been an event.
    bytes_without_event: Option<u64>,
    damage: Damage,
}

impl LogFile {
    pub(crate) fn new(name: String, mut content: Box<dyn Read + Send>) -> Result<Self, Error> {
        let mut start = Vec::new();
        let read = content.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start);
        read.map_err(|error| Error::Read(name.clone(), error))?;
        let is_compressed = start == GZIP_MAGIC;
        let content = io::Cursor::new(start).chain(content);
        let content: Box<dyn Read> =
            if is_compressed { Box::new(MultiGzDecoder::new(content)) } else { Box::new(content) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(content);
        Ok(Self {
            reader: Some(BufReader::with_capacity(BUFFER_BYTES, Box::new(text))),
            text: Vec::new(),
            line_number: 0,
            batch: VecDeque::new(),
            bytes_without_event: Some(0),
            damage: Damage { file: name, ..Damage::default() },
        })
    }

    pub(crate) fn next(&mut self) -> Result<Option<Event>, Error> {
        while self.batch.is_empty() && self.reader.is_some() {
            let first_line = self.line_number + 1;
            let fits = self.read_value()?;
            let text = self.text.trim_ascii();
            if fits && (text.is_empty() || parse(text, &mut self.batch)) {
                self.bytes_without_event.take_if(|_| !text.is_empty());
            } else if fits && self.reader.is_none() && (self.bytes_without_event.is_none() || text.starts_with(b"{\""))
            {
                self.damage.is_cut_off = true;
            } else {
                *if fits { &mut self.damage.malformed } else { &mut self.damage.too_long } += 1;
                self.damage.first_line.get_or_insert(first_line);
            }
            self.text.clear();
            self.text.shrink_to(BUFFER_BYTES);
        }
        if self.bytes_without_event.is_some() && self.damage.malformed > 0 {
            return Err(Error::NoEvents(self.damage.file.clone()));
        }
        Ok(self.batch.pop_front())
    }

    /// Reads a line, or all the lines of a value that a tool such as jq has indented. False if that is too long.
    fn read_value(&mut self) -> Result<bool, Error> {
        let mut fits = self.read_line()?;
        if fits && matches!(self.text.trim_ascii_end(), b"{" | b"[") {
            let (is_object, first_line) = (self.text.starts_with(b"{"), self.line_number);
            while self.reader.is_some() {
                let start = self.text.len();
                let line_fits = self.read_line()?;
                // An indented object has no such line, so its brace was a stray one.
                if is_object && self.text[start..].starts_with(b"{\"") {
                    self.text.drain(..start);
                    self.damage.malformed += 1;
                    self.damage.first_line.get_or_insert(first_line);
                    return Ok(line_fits);
                }
                let is_last = matches!(self.text.get(start), Some(b'}' | b']'));
                fits &= line_fits;
                if !fits {
                    self.text.clear();
                }
                if is_last {
                    break;
                }
            }
        }
        Ok(fits)
    }

    /// Adds a line to the text, or as much of it as the limit allows. False if that is not all of it.
    fn read_line(&mut self) -> Result<bool, Error> {
        self.line_number += 1;
        let (start, mut fits) = (self.text.len(), true);
        while let Some(reader) = &mut self.reader {
            let room = (MAX_LINE_BYTES + 1).saturating_sub(self.text.len()).max(BUFFER_BYTES) as u64;
            let read = match reader.take(room).read_until(b'\n', &mut self.text) {
                Ok(read) => read as u64,
                // These are the decompressor's. What came before them is sound.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData
                    ) =>
                {
                    (self.damage.is_cut_off, self.reader) = (true, None);
                    break;
                }
                Err(error) => return Err(Error::Read(self.damage.file.clone(), error)),
            };
            self.bytes_without_event = self.bytes_without_event.map(|bytes| bytes + read);
            if self.bytes_without_event.is_some_and(|bytes| bytes > MAX_BYTES_BEFORE_AN_EVENT) {
                return Err(Error::NoEvents(self.damage.file.clone()));
            }
            let has_ended = read > 0 && self.text.ends_with(b"\n");
            if self.text.len() > MAX_LINE_BYTES {
                fits = false;
                self.text.truncate(start + 1);
            }
            if has_ended {
                break;
            }
            self.reader.take_if(|_| read < room);
        }
        Ok(fits)
    }

    pub(crate) fn into_damage(self) -> Option<Damage> {
        (self.damage.first_line.is_some() || self.damage.is_cut_off).then_some(self.damage)
    }
}

/// Takes an event, an `EventList` or an array of events. False if the text is none of them.
fn parse(text: &[u8], events: &mut VecDeque<Event>) -> bool {
    let Ok(text) = str::from_utf8(text) else { return false };
    let is_event = |event: &Event| event.stage.is_some() && !event.verb.is_empty();
    let parsed = match text.starts_with('[') {
        true => serde_json::from_str(text).map(|items| Event { items: Some(items), ..Event::default() }),
        false => serde_json::from_str(text),
    };
    match parsed {
        Ok(event) if is_event(&event) => events.push_back(event),
        Ok(Event { items: Some(items), .. }) if items.iter().all(is_event) => events.extend(items),
        _ => return false,
    }
    true
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, malformed, too_long, first_line, is_cut_off } = self;
        f.write_str(file)?;
        match (first_line, malformed + too_long) {
            (Some(line), 1) => write!(f, ":{line}: this line was skipped")?,
            (Some(line), count) => write!(f, ":{line}: this line and {} more were skipped", count - 1)?,
            (None, _) => {}
        }
        match (is_cut_off, first_line) {
            (true, Some(_)) => f.write_str(", and the file's end is cut off or corrupt"),
            (true, None) => f.write_str(": its end is cut off or corrupt; all before that was read"),
            (false, _) => Ok(()),
        }
    }
}
