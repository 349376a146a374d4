//! Go's ways of writing durations and times, which policies for engines written in Go use.

pub mod duration;
pub mod layout;
