//! Reads the commands under a heading of the manual, and runs them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::real_cluster::RealCluster;

pub struct Section {
    heading: String,
    text: String,
}

impl Section {
    /// `page` is a path in the checkout.
    pub(super) fn whole(page: &str) -> Result<Self> {
        let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(page))?;
        Ok(Self { heading: page.into(), text })
    }

    /// The text from this heading to the next.
    pub fn of(page: &str, heading: &str) -> Result<Self> {
        let whole = Self::whole(page)?.text;
        let (_, text) =
            whole.split_once(&format!("# {heading}\n")).with_context(|| format!("{page} lacks {heading:?}"))?;
        Ok(Self { heading: heading.into(), text: text.split("\n##").next().unwrap_or_default().into() })
    }

    /// Fills in a placeholder, such as `NAME`.
    pub(super) fn with(mut self, placeholder: &str, value: &str) -> Self {
        self.text = self.text.replace(placeholder, value);
        self
    }

    /// The fenced blocks in this language, without the indent that they have in a list.
    pub fn blocks(&self, language: &str) -> Vec<String> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        let unindented = |block: &str| {
            let (lines, indent) = block.strip_prefix(language)?.strip_prefix('\n')?.rsplit_once('\n')?;
            Some(lines.lines().map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))).collect())
        };
        fenced.filter_map(unindented).collect()
    }

    /// Runs all its commands in one shell, and returns what they printed. That must have the lines that the section
    /// shows, in order. A command must succeed, unless its comment says that it fails.
    pub(super) async fn follow(&self, cluster: &RealCluster) -> Result<String> {
        self.follow_after("", cluster).await
    }

    pub(super) async fn follow_after(&self, setup: &str, cluster: &RealCluster) -> Result<String> {
        eprintln!("Following {:?}", self.heading);
        let checked = |line: &str| match line.strip_suffix("# fails") {
            Some(command) => format!("if {command}; then exit 1; fi\n"),
            None => format!("{line}\n"),
        };
        let script: String = self.blocks("sh").concat().lines().map(checked).collect();
        ensure!(!script.is_empty(), "{:?} has no commands", self.heading);
        let printed = cluster.sh(&format!("exec 2>&1\n{setup}\n{script}")).await?;
        let mut lines = printed.lines();
        for shown in self.blocks("text").concat().lines() {
            ensure!(lines.any(|line| fits(shown, line)), "{shown:?} is not in its place in:\n{printed}");
        }
        Ok(printed)
    }
}

/// `...` stands for any text, and a table's columns may have any width.
fn fits(shown: &str, line: &str) -> bool {
    let [shown, line] = [shown, line].map(|text| Vec::from_iter(text.split_whitespace()).join(" "));
    shown.split("...").try_fold(&*line, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}
