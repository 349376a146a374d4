//! The log: one line an event, on stderr.

use std::io::IsTerminal;

use serde::Deserialize;
use tracing::Level;
use tracing_subscriber::{
    field::MakeExt, filter::Targets, fmt::format::debug_fn, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::terminal::Plain;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
}

pub(crate) fn start(level: LogLevel) {
    let level = match level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error => Level::ERROR,
    };
    let fields = debug_fn(|out, field, value| {
        let value = format!("{value:?}");
        match field.name() {
            "message" => write!(out, "{}", Plain(&value)),
            name => write!(out, "{name}={}", Plain(&value)),
        }
    });
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .fmt_fields(fields.delimited(" "));
    // Libraries stay silent at every level, since some log the bodies that they handle.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("reeve", level)).init();
}
