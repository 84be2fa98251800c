//! Several runs as one series: their mean, in a band from the least to the greatest.

use crate::{Form, Point, Range, Series};

/// In the order of x. Of a step that was written twice, as after a resume, the later value counts.
fn in_order(run: &[Point]) -> Vec<Point> {
    let mut points: Vec<Point> = run.iter().rev().filter(|point| point.x.is_finite()).copied().collect();
    points.sort_by(|a, b| a.x.total_cmp(&b.x));
    points.dedup_by(|a, b| a.x == b.x);
    points
}

/// Reads a run at places that only go forward.
struct Cursor<'a>(&'a [Point]);

impl Cursor<'_> {
    /// Between two points, the value on the line that joins them. `None` before the first and after the last.
    fn at(&mut self, x: f64) -> Option<f64> {
        while self.0.len() > 1 && self.0[1].x <= x {
            self.0 = &self.0[1..];
        }
        match *self.0 {
            [first, ..] if first.x == x => Some(first.y),
            [before, after, ..] if before.x < x => {
                Some(before.y + (after.y - before.y) * (x - before.x) / (after.x - before.x))
            }
            _ => None,
        }
    }
}

impl Series {
    /// The mean is drawn only where every run has a value, since it would otherwise jump when a bad run stops.
    pub fn pooled(runs: &[&[Point]]) -> Self {
        if let [only] = runs {
            return Self { points: only.to_vec(), ..Self::default() };
        }
        let ordered: Vec<Vec<Point>> = runs.iter().map(|run| in_order(run)).collect();
        let mut places: Vec<f64> = ordered.iter().flatten().map(|point| point.x).collect();
        places.sort_by(f64::total_cmp);
        places.dedup();
        let mut cursors: Vec<Cursor> = ordered.iter().map(|run| Cursor(run)).collect();
        let (mut series, mut values) = (Self::default(), Vec::new());
        for &x in &places {
            values.clear();
            values.extend(cursors.iter_mut().filter_map(|cursor| cursor.at(x)));
            series.ranges.extend(range(x, &values));
            if values.len() == runs.len() || values.iter().any(|value| !value.is_finite()) {
                series.points.push(Point { x, y: mean(&values) });
            }
        }
        if series.points.len() < places.len() {
            series
                .notes
                .push("Runs differ in length: a mean is drawn only where all have a value.".to_owned());
        }
        if ordered.iter().zip(runs).any(|(kept, run)| kept.len() < run.len()) {
            series.notes.push("Where a step repeats, a mean takes its last value.".to_owned());
        }
        series
    }

    /// Adds a dot at the mean of `values`, with a bar through them all.
    pub fn add_pooled_dot(&mut self, x: f64, values: &[f64]) {
        self.form = Form::Dots;
        self.points.push(Point { x, y: mean(values) });
        self.ranges.extend(range(x, values).filter(|_| values.len() > 1));
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().map(|value| value / values.len() as f64).sum()
}

fn range(x: f64, values: &[f64]) -> Option<Range> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    Some(Range { x, low: finite().reduce(f64::min)?, high: finite().reduce(f64::max)? })
}
