//! Curves side by side, as SVG.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

const INK: RGBColor = RGBColor(15, 118, 140);

/// Each curve has its title, and a value for each label.
pub fn draw(path: &Path, axis: &str, labels: &[String], curves: &[(&str, Vec<f64>)]) -> Result<()> {
    let page = SVGBackend::new(path, (340 * curves.len() as u32, 250)).into_drawing_area();
    page.fill(&WHITE)?;
    for (panel, (title, values)) in page.split_evenly((1, curves.len())).iter().zip(curves) {
        let mut chart = ChartBuilder::on(panel)
            .caption(title, ("sans-serif", 17))
            .margin(12)
            .x_label_area_size(38)
            .y_label_area_size(40)
            .build_cartesian_2d(0..labels.len() - 1, 0.0..1.1 * values.iter().copied().fold(0.0, f64::max))?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .label_style(("sans-serif", 14))
            .x_desc(axis)
            .x_label_formatter(&|&index| labels[index].clone())
            .y_labels(6)
            .draw()?;
        let points = values.iter().copied().enumerate();
        chart.draw_series(LineSeries::new(points, INK.filled().stroke_width(2)).point_size(3))?;
    }
    Ok(page.present()?)
}
