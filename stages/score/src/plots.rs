//! DET, ROC, reliability and Bayes error plots, as SVG.

use crate::Calibration;
use crate::measure::ratios::BayesError;
use anyhow::Result;
use itertools::Itertools;
use plotters::prelude::*;
use std::ops::Range;
use std::path::Path;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(120, 120, 120),
    RGBColor(0, 0, 0),
];
/// The error rates that the DET plot marks, and spans.
const DET_MARKS: [f64; 8] = [0.0005, 0.002, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95];

type Points = Vec<(f64, f64)>;

/// Drops the points of an error curve that no plot could tell from the one before.
pub fn thin(errors: impl Iterator<Item = (f64, f64)>) -> Points {
    let moved = |from: f64, to: f64| (to - from).abs() > 0.03 * from.min(1.0 - from).max(2e-4);
    let mut kept: Points = Vec::new();
    for (miss, alarm) in errors {
        if kept.last().is_none_or(|&(m, a)| moved(m, miss) || moved(a, alarm)) {
            kept.push((miss, alarm));
        }
    }
    kept.push((0.0, 1.0));
    kept
}

/// Writes the plots of each detector's (miss, false alarm) curve, and of a probability's calibration.
pub fn write(folder: &Path, curves: &[(&str, Points)], calibration: Option<&Calibration>) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let mapped = |map: fn(f64, f64) -> (f64, f64)| -> Vec<(&str, Points)> {
        curves.iter().map(|(name, curve)| (*name, curve.iter().map(|&(m, a)| map(m, a)).collect())).collect()
    };
    let even = fifths(5);
    let normal: Vec<_> =
        DET_MARKS.iter().map(|&rate| (probit(rate), format!("{}%", (rate * 1e4).round() / 1e2))).collect();

    let roc = mapped(|miss, alarm| (alarm, 1.0 - miss));
    draw(
        &folder.join("roc.svg"),
        ["ROC", "false alarms", "hits"],
        [&even, &even],
        SeriesLabelPosition::LowerRight,
        roc,
    )?;
    let det = mapped(|miss, alarm| (probit(alarm), probit(miss)));
    draw(
        &folder.join("det.svg"),
        ["DET", "false alarms", "misses"],
        [&normal, &normal],
        SeriesLabelPosition::UpperRight,
        det,
    )?;
    if let Some(calibration) = calibration {
        let bins = calibration.reliability.iter().filter_map(|bin| bin.confidence.zip(bin.frequency));
        let lines = vec![("probability", bins.collect()), ("calibrated", vec![(0.0, 0.0), (1.0, 1.0)])];
        let titles = ["Reliability", "mean probability", "share of positives"];
        draw(&folder.join("reliability.svg"), titles, [&even, &even], SeriesLabelPosition::UpperLeft, lines)?;
    }
    Ok(())
}

/// Writes the normalised cost of trusting a log-likelihood ratio, at each prior, beside the least that is possible.
pub fn write_bayes_error(folder: &Path, curve: &[BayesError]) -> Result<()> {
    let line = |cost: fn(&BayesError) -> f64| curve.iter().map(|at| (at.log_odds, cost(at))).collect();
    let lines = vec![
        ("llr, actual", line(|at| at.actual)),
        ("llr, minimum", line(|at| at.minimum)),
        ("the prior alone", line(|_| 1.0)),
    ];
    let odds: Vec<_> = (-3..=3).map(|step| (f64::from(2 * step), (2 * step).to_string())).collect();
    let titles = ["Bayes error", "prior log odds", "normalised cost"];
    draw(
        &folder.join("bayes_error.svg"),
        titles,
        [&odds, &fifths(6)],
        SeriesLabelPosition::UpperMiddle,
        lines,
    )
}

/// Marks from 0, a fifth apart.
fn fifths(count: u32) -> Vec<(f64, String)> {
    (0..=count).map(|i| (f64::from(i) / 5.0, format!("{:.1}", f64::from(i) / 5.0))).collect()
}

/// Both axes have as many marks.
fn draw(
    path: &Path,
    [title, across, up]: [&str; 3],
    [x_marks, y_marks]: [&[(f64, String)]; 2],
    legend: SeriesLabelPosition,
    lines: Vec<(&str, Points)>,
) -> Result<()> {
    let [xs, ys]: [Range<f64>; 2] = [x_marks, y_marks].map(|marks| marks[0].0..marks[marks.len() - 1].0);
    let page = SVGBackend::new(path, (480, 480)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption(title, ("sans-serif", 20))
        .margin(18)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(xs.clone(), ys.clone())?;
    let font = ("sans-serif", 15).into_font();
    chart
        .configure_mesh()
        .x_labels(0)
        .y_labels(0)
        .x_desc(across)
        .y_desc(up)
        .axis_desc_style(font.clone())
        .draw()?;
    let width = |text: &str| 7 * text.len() as i32;
    // The order of drawing is in the bytes that seals hold.
    for ((x, x_text), (y, y_text)) in x_marks.iter().zip_eq(y_marks) {
        for ends in [[(*x, ys.start), (*x, ys.end)], [(xs.start, *y), (xs.end, *y)]] {
            chart.draw_series(LineSeries::new(ends, BLACK.mix(0.12)))?;
        }
        let ((x, bottom), (left, y)) =
            (chart.backend_coord(&(*x, ys.start)), chart.backend_coord(&(xs.start, *y)));
        page.draw(&Text::new(x_text.as_str(), (x - width(x_text) / 2, bottom + 7), font.clone()))?;
        page.draw(&Text::new(y_text.as_str(), (left - width(y_text) - 6, y - 5), font.clone()))?;
    }
    for ((name, points), colour) in lines.into_iter().zip(COLOURS.iter().cycle()) {
        let style = colour.stroke_width(2);
        let inside = points.into_iter().map(|(x, y)| (x.clamp(xs.start, xs.end), y.clamp(ys.start, ys.end)));
        let key = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style);
        chart.draw_series(LineSeries::new(inside, style))?.label(name).legend(key);
    }
    chart
        .configure_series_labels()
        .position(legend)
        .background_style(WHITE.mix(0.85))
        .label_font(font)
        .draw()?;
    Ok(page.present()?)
}

/// The normal quantile, to 5e-4 (Abramowitz and Stegun, 26.2.23).
fn probit(p: f64) -> f64 {
    let t = (-2.0 * p.min(1.0 - p).max(1e-9).ln()).sqrt();
    let size = t
        - (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    size.copysign(p - 0.5)
}
