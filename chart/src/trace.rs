//! From a series to the points that are drawn of it. Thinning keeps every spike.

use crate::picture::Pixel;
use crate::{Form, Point, Range, Series, Span};

/// Of the points in a strip of this many pixels, the first, least, greatest and last are kept.
const STRIP: f64 = 1.5;
/// A line whose x goes back more often than this is no log with resumes, and is drawn as dots.
const RESUMES: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Stretches of real points. A line breaks between two.
    pub stretches: Vec<Vec<Point>>,
    /// The points whose y is NaN or infinite, no two of them within a few pixels.
    pub unsound: Vec<Point>,
    pub(crate) form: Form,
    pub(crate) ranges: Vec<Range>,
    pub(crate) unsound_count: usize,
    /// How many points have no place on the axes.
    pub(crate) off_axis: usize,
    /// How often x goes back.
    pub(crate) returns: usize,
}

struct Strip {
    number: i64,
    /// Places in the series.
    first: usize,
    least: usize,
    greatest: usize,
    last: usize,
}

impl Trace {
    pub(crate) fn of(series: &Series, x: &Span, y: &Span) -> Self {
        let returns = series.points.windows(2).filter(|pair| pair[1].x < pair[0].x).count();
        let form = if returns > RESUMES { Form::Dots } else { series.form };
        let mut trace = Self { form, stretches: vec![Vec::new()], ..Self::default() };
        match form {
            Form::Line => {
                trace.returns = returns;
                trace.follow(&series.points, x, y);
            }
            Form::Dots => trace.scatter(&series.points, x, y),
        }
        trace.stretches.retain(|stretch| !stretch.is_empty());
        trace.ranges = thin_ranges(series, x, y);
        trace
    }

    /// Whether a point has a place. One that has none is counted.
    fn admit(&mut self, point: Point, x: &Span, y: &Span) -> bool {
        if x.can_show(point.x) && y.can_show(point.y) {
            return true;
        }
        if x.can_show(point.x) && !point.y.is_finite() {
            self.unsound_count += 1;
            let place = x.placer();
            if self.unsound.last().is_none_or(|last| (place(last.x) - place(point.x)).abs() >= 8.0) {
                self.unsound.push(point);
            }
        } else {
            self.off_axis += 1;
        }
        false
    }

    fn follow(&mut self, points: &[Point], x: &Span, y: &Span) {
        let (place, mut open) = (x.placer(), None::<Strip>);
        // Values that are NaN by turns would otherwise give a stretch each.
        let mut broken = false;
        for (index, point) in points.iter().enumerate() {
            if !self.admit(*point, x, y) {
                broken = true;
                continue;
            }
            let number = (place(point.x) / STRIP) as i64;
            let goes_back = open.as_ref().is_some_and(|strip| point.x < points[strip.last].x);
            match &mut open {
                Some(strip) if strip.number == number && !goes_back => {
                    strip.last = index;
                    if point.y < points[strip.least].y {
                        strip.least = index;
                    } else if point.y > points[strip.greatest].y {
                        strip.greatest = index;
                    }
                }
                _ => {
                    let next = Strip { number, first: index, least: index, greatest: index, last: index };
                    self.keep(open.replace(next), points);
                    if broken || goes_back {
                        self.stretches.push(Vec::new());
                    }
                }
            }
            broken = false;
        }
        self.keep(open, points);
    }

    fn keep(&mut self, strip: Option<Strip>, points: &[Point]) {
        let (Some(strip), Some(stretch)) = (strip, self.stretches.last_mut()) else { return };
        let mut kept = vec![strip.first, strip.least, strip.greatest, strip.last];
        kept.sort_unstable();
        kept.dedup();
        stretch.extend(kept.into_iter().map(|index| points[index]));
    }

    /// Of dots that fall on one pixel, the first is kept.
    fn scatter(&mut self, points: &[Point], x: &Span, y: &Span) {
        let (across, up, mut taken) = (x.placer(), y.placer(), std::collections::HashSet::new());
        for point in points {
            if self.admit(*point, x, y) && taken.insert([across(point.x) as i32, up(point.y) as i32]) {
                self.stretches[0].push(*point);
            }
        }
    }

    pub(crate) fn pixels(&self, x: &Span, y: &Span) -> Vec<Vec<Pixel>> {
        let (across, up) = (x.placer(), y.placer());
        let pixel = |point: &Point| [across(point.x), up(point.y)];
        self.stretches.iter().map(|stretch| stretch.iter().map(pixel).collect()).collect()
    }
}

/// A band keeps the least and greatest of each strip. On a logarithmic axis it ends at the bottom.
fn thin_ranges(series: &Series, x: &Span, y: &Span) -> Vec<Range> {
    let (place, mut kept) = (x.placer(), Vec::<Range>::new());
    let strip = |range: &Range| (place(range.x) / STRIP) as i64;
    for range in series.ranges.iter().filter(|range| x.can_show(range.x) && y.can_show(range.high)) {
        let range = Range { low: range.low.max(y.low), ..*range };
        match kept.last_mut() {
            Some(last) if series.form == Form::Line && strip(last) == strip(&range) => {
                (last.low, last.high) = (last.low.min(range.low), last.high.max(range.high));
            }
            _ => kept.push(range),
        }
    }
    kept
}

/// A line's height at even steps across the plot. NaN where it does not reach.
pub(crate) struct Profile([f64; Profile::STEPS]);

impl Profile {
    const STEPS: usize = 96;

    pub fn of(lines: &[Vec<Pixel>], x: &Span) -> Self {
        let mut heights = [f64::NAN; Self::STEPS];
        let step = |pixel: f64| (pixel - x.from) / (x.to - x.from) * (Self::STEPS - 1) as f64;
        for pair in lines.iter().flat_map(|line| line.windows(2)) {
            let (from, to) = (step(pair[0][0]), step(pair[1][0]));
            for (index, height) in
                heights.iter_mut().enumerate().take(to as usize + 1).skip(from.ceil() as usize)
            {
                let share = if to > from { (index as f64 - from) / (to - from) } else { 0.0 };
                *height = pair[0][1] + share * (pair[1][1] - pair[0][1]);
            }
        }
        Self(heights)
    }

    /// Whether most of this line would be hidden by another.
    pub fn lies_under(&self, other: &Self) -> bool {
        let reached = self.0.iter().filter(|height| !height.is_nan()).count();
        let hidden = self.0.iter().zip(&other.0).filter(|(own, theirs)| (*own - *theirs).abs() < 1.2).count();
        reached > 0 && 5 * hidden >= 4 * reached
    }
}
