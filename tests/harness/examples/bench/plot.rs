//! Draws the JSON of the benchmark `decide` as an SVG.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;
use serde_json::Value;

/// The colours can be told apart without seeing red or green.
const SERIES: [(&str, &str, RGBColor); 3] = [
    ("reeve_ns", "Reeve, in the sandbox", RGBColor(0, 114, 178)),
    ("cedar_ns", "Cedar, native", RGBColor(230, 159, 0)),
    ("regorus_ns", "regorus, native", RGBColor(120, 120, 120)),
];
const FONT: (&str, u32) = ("sans-serif", 16);

pub(crate) fn decisions(rows: &Value, file: &Path) -> Result<()> {
    let points = |field: &str| {
        let point = |row: &Value| Some((row["roles"].as_f64()?, row[field].as_f64()? / 1000.0));
        let points = rows.as_array().and_then(|rows| rows.iter().map(point).collect::<Option<Vec<_>>>());
        points.with_context(|| format!("the rows lack `roles` or `{field}`"))
    };
    let series = SERIES.iter().map(|(field, ..)| points(field)).collect::<Result<Vec<_>>>()?;
    let (roles, micros) = series.iter().flatten().fold((1.0, 1.0), |(x, y), point| (point.0.max(x), point.1.max(y)));

    let canvas = SVGBackend::new(file, (640, 340)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut frame = ChartBuilder::on(&canvas);
    frame.margin(16).x_label_area_size(48).y_label_area_size(56);
    let mut chart = frame.build_cartesian_2d((5.0..roles * 2.0).log_scale(), 0.0..micros * 1.3)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(FONT)
        .x_label_formatter(&|roles| format!("{roles:.0}"))
        .x_desc("Roles")
        .y_desc("Mean time of a decision, µs")
        .draw()?;
    for ((_, name, colour), points) in SERIES.into_iter().zip(series) {
        let line = colour.filled().stroke_width(2);
        let drawn = chart.draw_series(LineSeries::new(points, line).point_size(3))?;
        drawn.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], line));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).background_style(WHITE).label_font(FONT).draw()?;
    Ok(canvas.present()?)
}
