//! Objects, indexes, read tracking, the queue, grants and plans, with no I/O.

mod guest;
mod object;
mod table;
mod write;

pub use guest::{Guest, SharedHost};
pub use object::{Meta, Name, Object, Unnamed};
pub use table::{Collection, Event, SyncState, Table};
pub use write::{Failure, Guard, Operation, Write};
