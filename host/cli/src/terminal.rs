//! Printing to stdout and stderr.

use std::io::{self, ErrorKind, Write as _};

use anyhow::Result;
use reeve_formats::Escaped;

#[derive(clap::Args)]
pub(crate) struct Output {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table", value_parser = ["table", "json"])]
    output: String,
    /// The same as -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

impl Output {
    pub(crate) fn is_json(&self) -> bool {
        self.json || self.output == "json"
    }

    /// Prints the value if JSON was asked for, and otherwise the text.
    pub(crate) fn print(&self, value: &impl serde::Serialize, text: &str) -> Result<()> {
        if self.is_json() { print(&(serde_json::to_string_pretty(value)? + "\n")) } else { print(text) }
    }
}

/// Writes to stdout. A reader that has seen enough, like `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    print_unless_closed(text).map(drop)
}

/// Like [`print`]. It returns false if the reader has gone.
pub(crate) fn print_unless_closed(text: &str) -> Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// Writes a line to stderr.
pub(crate) fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "reeve: {}", Escaped(text.as_ref()));
}

/// Columns as kubectl lays them out.
pub(crate) fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| Escaped(&cell).to_string()));
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_on_its_line_and_in_its_column() {
        let rows = [["é\n\x1b[2J".into(), "1".into()], ["b".into(), String::new()]];
        assert_eq!(table(["NAME", "N"], rows), "NAME           N\né\\n\\u{1b}[2J   1\nb\n");
    }
}
