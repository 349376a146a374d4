//! A benchmark's results, as a table or as JSON.

use std::fmt;

use serde::Serialize;

use crate::machine::Machine;

#[derive(Serialize)]
pub struct Report {
    pub benchmark: &'static str,
    pub machine: Machine,
    pub figures: Vec<Figure>,
}

#[derive(Serialize)]
pub struct Figure {
    /// For scripts: it stays when the description is reworded.
    id: &'static str,
    description: String,
    value: f64,
    unit: Unit,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    samples: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Target>,
    #[serde(skip_serializing_if = "Option::is_none")]
    met: Option<bool>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Milliseconds,
    Mebibytes,
    Ratio,
    Count,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
    Exactly(f64),
}

impl Figure {
    pub fn new(id: &'static str, description: impl Into<String>, unit: Unit, value: f64) -> Self {
        Self { id, description: description.into(), value, unit, samples: Vec::new(), target: None, met: None }
    }

    pub fn median(id: &'static str, description: impl Into<String>, unit: Unit, samples: Vec<f64>) -> Self {
        let value = median(&samples);
        Self { samples, ..Self::new(id, description, unit, value) }
    }

    pub fn with_target(self, target: Target) -> Self {
        Self { target: Some(target), met: Some(target.is_met_by(self.value)), ..self }
    }

    pub fn is_missed(&self) -> bool {
        self.met == Some(false)
    }

    pub fn value(&self) -> f64 {
        self.value
    }

    fn cells(&self) -> [String; 4] {
        let show = |value| self.unit.show(value);
        let (lowest, highest) = (self.samples.iter().copied().reduce(f64::min), highest(&self.samples));
        let range = lowest.map(|lowest| format!("{} to {}", show(lowest), show(highest)));
        let target = self.target.map(|target| {
            let (words, limit) = match target {
                Target::AtLeast(limit) => ("at least ", limit),
                Target::AtMost(limit) => ("at most ", limit),
                Target::Under(limit) => ("under ", limit),
                Target::Exactly(wanted) => ("", wanted),
            };
            format!("{words}{}: {}", show(limit), target.verdict(self.value))
        });
        [self.description.clone(), show(self.value), range.unwrap_or_default(), target.unwrap_or_default()]
    }
}

impl Target {
    fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtLeast(limit) => value >= limit,
            Self::AtMost(limit) => value <= limit,
            Self::Under(limit) => value < limit,
            Self::Exactly(wanted) => value == wanted,
        }
    }

    pub fn verdict(self, value: f64) -> &'static str {
        if self.is_met_by(value) { "met" } else { "MISSED" }
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds => format!("{value:.2} s"),
            Self::Milliseconds => format!("{value:.2} ms"),
            Self::Mebibytes => format!("{value:.1} MiB"),
            Self::Ratio => format!("{value:.2}×"),
            Self::Count => format!("{value}"),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = [self.benchmark, "Result", "Range", "Target"].map(String::from);
        let rows = [heading].into_iter().chain(self.figures.iter().map(Figure::cells)).map(Vec::from).collect();
        writeln!(f, "{}", table(rows))?;
        if self.figures.iter().any(|figure| !figure.samples.is_empty()) {
            writeln!(f, "A result with a range is the median of its rounds.")?;
        }
        writeln!(f, "{}", self.machine)
    }
}

/// A Markdown table under its first row, which reads well in a terminal and pastes into the docs.
pub fn table(mut rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn highest(samples: &[f64]) -> f64 {
    samples.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_order_and_outliers() {
        assert_eq!(median(&[90.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[4.0, 90.0, 1.0, 2.0]), 3.0);
    }

    #[test]
    fn a_target_is_judged_before_rounding() {
        let verdict = |value, target| Figure::new("", "", Unit::Ratio, value).with_target(target).cells()[3].clone();
        assert_eq!(verdict(2.0, Target::AtMost(2.0)), "at most 2.00×: met");
        assert_eq!(verdict(2.001, Target::AtMost(2.0)), "at most 2.00×: MISSED");
        assert_eq!(verdict(2.0, Target::Under(2.0)), "under 2.00×: MISSED");
        assert_eq!(verdict(0.0, Target::Exactly(1.0)), "1.00×: MISSED");
    }
}
