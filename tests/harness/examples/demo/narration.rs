//! How the demo's lines look.

use std::env;
use std::fmt::Display;
use std::io::{IsTerminal, stdout};
use std::time::Instant;

const BOLD: u8 = 1;
const DIM: u8 = 2;
const GREEN: u8 = 32;

pub(crate) fn heading(title: &str) {
    println!("\n{}", styled(BOLD, title));
}

/// Something that the demo does.
pub(crate) fn act(deed: impl Display) {
    println!("  {} {deed}", styled(DIM, "→"));
}

/// Something that a server has confirmed, and how long after `began`.
pub(crate) fn confirm(began: Instant, fact: impl Display) {
    println!("  {} {fact} {}", styled(GREEN, "✓"), styled(DIM, &format!("({} ms)", began.elapsed().as_millis())));
}

/// A server's own words.
pub(crate) fn quote(words: &str) {
    for line in words.lines() {
        println!("      {}", styled(DIM, line));
    }
}

/// A command for the reader to run.
pub(crate) fn suggest(purpose: &str, commands: &[String]) {
    println!("\n  {}", styled(DIM, &format!("# {purpose}")));
    for command in commands {
        println!("  {command}");
    }
}

fn styled(style: u8, text: &str) -> String {
    let colour = stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
}
