//! The sandbox, with real guests built from `tests/guests/`.

mod cache;
mod calls;
mod edits;
mod guests;
mod limits;
mod loading;
mod released;
mod settings;
mod slots;
mod wasi;
mod world;
