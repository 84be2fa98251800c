//! One section's charts, each laid out to fit a phone.

use super::words::some;
use pipe_chart::{Chart, Size, counted};
use serde::Serialize;

const SIZE: Size = Size { width: 358.0, plot_height: 170.0 };
const MOST: usize = 90;

#[derive(Default, Serialize)]
pub(super) struct Charts {
    /// As SVG.
    charts: Vec<String>,
    /// What is left out.
    pub notes: Vec<String>,
}

impl Charts {
    /// Draws the first `most` of the things that a file has to show, and names the rest. `chart` takes a place
    /// in `names`.
    pub fn add(&mut self, file: &str, names: &[&str], most: usize, chart: impl Fn(usize) -> Chart) {
        let (drawn, left_out) = names.split_at(most.min(MOST - self.charts.len()).min(names.len()));
        self.charts.extend((0..drawn.len()).map(|place| chart(place).lay_out(SIZE).svg()));
        if !left_out.is_empty() {
            let names = some(left_out.iter().map(|name| format!("`{}`", super::words::clipped(name, 80))), 8);
            self.notes.push(format!("{} of `{file}` not drawn: {names}.", counted(left_out.len(), "chart")));
        }
    }
}
