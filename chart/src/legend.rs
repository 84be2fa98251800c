//! The legend under a plot, which never covers a curve.

use crate::layout::{SMALL, dashes};
use crate::picture::{Anchor, Layer, Mark, Paint};
use crate::text::{fitted, width};
use crate::{Form, Series, colour};

const ROW: f64 = 17.0;
const ROWS: usize = 8;
/// The room for a sample of the line, and after the name.
const SAMPLE: f64 = 24.0;
const GAP: f64 = 10.0;

pub(crate) struct Legend {
    pub layers: Vec<Layer>,
    pub height: f64,
    /// How many series found no room.
    pub unnamed: usize,
}

pub(crate) fn legend(all: &[Series], left: f64, right: f64, top: f64) -> Legend {
    let mut legend = Legend { layers: Vec::new(), height: 0.0, unnamed: 0 };
    let named = || all.iter().enumerate().filter(|(_, series)| !series.name.is_empty());
    // Names stand in columns, unless that would leave some without room.
    let widest = named().map(|(_, series)| SAMPLE + width(&series.name, SMALL)).fold(0.0, f64::max);
    let columns = ((right - left + GAP) / (widest + GAP)) as usize;
    let column = if (columns + 1..=columns * ROWS).contains(&named().count()) { widest } else { 0.0 };
    let (mut x, mut row) = (left, 0);
    for (index, series) in named() {
        let text = fitted(&series.name, SMALL, right - left - SAMPLE);
        let length = column.max(SAMPLE + width(&text, SMALL));
        if x > left && x + length > right {
            (x, row) = (left, row + 1);
        }
        if row >= ROWS {
            legend.unnamed += 1;
            continue;
        }
        let (y, paint) = (top + (row as f64 + 0.5) * ROW, Paint::Colour(colour(series.colour)));
        let sample = match series.form {
            Form::Line => {
                let lines = vec![vec![[x, y], [x + SAMPLE - 5.0, y]]];
                Mark::Lines { lines, paint, width: 2.2, dashes: dashes(series.dashes) }
            }
            Form::Dots => Mark::Dot { at: [x + 12.0, y], radius: 3.2, paint, is_ring: false },
        };
        let at = [x + SAMPLE, y + 4.0];
        let name = Mark::Text { at, text, size: SMALL, paint: Paint::Ink, anchor: Anchor::Start };
        legend.layers.push(Layer { series: Some(index), marks: vec![sample, name] });
        legend.height = (row + 1) as f64 * ROW;
        x += length + GAP;
    }
    legend
}
