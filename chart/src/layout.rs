//! Laying a chart out: title, axes, series, legend and notes, from the top down.

use crate::axis::Tick;
use crate::legend::legend;
use crate::picture::{Anchor, Dashes, Layer, Mark, Paint, Pixel};
use crate::text::{counted, fitted, number, width, wrapped};
use crate::trace::Profile;
use crate::{Axis, Chart, Form, Picture, Series, Size, Span, Trace, colour};
use std::collections::HashMap;

/// Sizes of text.
pub(crate) const SMALL: f64 = 11.0;
const TITLE: f64 = 13.5;
const EDGE: f64 = 6.0;
/// A line of no more points than this shows each.
const FEW_POINTS: usize = 16;
/// The length of one line's turn, where several take turns on one path.
const TURN: f64 = 7.0;

pub(crate) fn dashes(index: usize) -> Dashes {
    let pattern = match index {
        0 => Vec::new(),
        1 => vec![5.0, 3.0],
        2 => vec![1.5, 2.5],
        _ => [8.0, 2.5].into_iter().chain([1.5, 2.5].repeat(index - 2)).collect(),
    };
    Dashes { pattern, offset: 0.0 }
}

fn text(at: Pixel, text: String, paint: Paint, anchor: Anchor) -> Mark {
    Mark::Text { at, text, size: SMALL, paint, anchor }
}

fn caption(axis: &Axis, span: &Span) -> String {
    match (span.is_log, axis.name.as_str()) {
        (true, "") => "log scale".to_owned(),
        (true, name) => format!("{name} (log scale)"),
        (false, name) => name.to_owned(),
    }
}

impl Chart {
    pub fn lay_out(&self, size: Size) -> Picture {
        let room = size.width - 2.0 * EDGE;
        let (mut marks, mut top) = (Vec::new(), EDGE);
        for line in wrapped(&self.title, TITLE, room) {
            top += 18.0;
            let at = [EDGE, top - 5.0];
            marks.push(Mark::Text { at, text: line, size: TITLE, paint: Paint::Ink, anchor: Anchor::Start });
        }
        let (x, y) = self.spans();
        let y_caption = caption(&self.y, &y);
        if !y_caption.is_empty() {
            top += 15.0;
            marks.push(text([EDGE, top - 3.0], fitted(&y_caption, SMALL, room), Paint::Faint, Anchor::Start));
        }
        top += 12.0;
        let bottom = top + size.plot_height;
        let y = y.between(bottom, top);
        let y_ticks = y.ticks(&self.y, |_| 26.0);
        let label_room = y_ticks.iter().map(|tick| width(&tick.label, SMALL)).fold(20.0, f64::max);
        let x = x.between((EDGE + label_room + 6.0).round(), size.width - EDGE - 6.0);
        let x_ticks = x.ticks(&self.x, |label| (width(label, SMALL) + 18.0).max(44.0));
        marks.extend(grid(&x, &x_ticks, &y, &y_ticks, size.width));
        let x_caption = fitted(&caption(&self.x, &x), SMALL, x.to - x.from);
        marks.push(text([x.from.midpoint(x.to), bottom + 32.0], x_caption, Paint::Faint, Anchor::Middle));

        let traces: Vec<Trace> = self.series.iter().map(|series| Trace::of(series, &x, &y)).collect();
        let plot = Plot::draw(&self.series, &traces, &x, &y);
        let legend = legend(&self.series, EDGE, size.width - EDGE, bottom + 39.0);
        let mut height = bottom + 39.0 + legend.height;
        let mut notes = self.notes(&traces, &x, &y);
        if plot.has_shared_paths {
            notes.push((Paint::Faint, "Lines that coincide are drawn by turns.".to_owned()));
        }
        if legend.unnamed > 0 {
            notes.push((Paint::Faint, format!("{} more series are drawn, but not named.", legend.unnamed)));
        }
        for (paint, note) in &notes {
            for line in wrapped(note, SMALL, room) {
                height += 14.0;
                marks.push(text([EDGE, height - 1.0], line, *paint, Anchor::Start));
            }
        }
        let mut layers = vec![Layer { series: None, marks }];
        layers.extend(plot.layers.into_iter().chain(legend.layers));
        let subject = format!("{} {} against {}.", self.title, self.y.name, self.x.name);
        let description = notes.iter().fold(subject.trim().to_owned(), |all, (_, note)| all + " " + note);
        Picture { width: size.width, height: height + EDGE, x, y, traces, description, layers }
    }

    fn spans(&self) -> (Span, Span) {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let ranges = || self.series.iter().flat_map(|series| &series.ranges);
        let across = || points().map(|point| point.x).chain(ranges().map(|range| range.x));
        let up = || points().map(|point| point.y).chain(ranges().flat_map(|range| [range.low, range.high]));
        let has_dots = self.series.iter().any(|series| series.form == Form::Dots);
        (Span::of(&self.x, across, if has_dots { 0.05 } else { 0.0 }), Span::of(&self.y, up, 0.05))
    }

    /// Names them, since the crosses of several series may lie on one another.
    fn with_unsound_values(&self, traces: &[Trace]) -> String {
        let unsound = self.series.iter().zip(traces).filter(|(_, trace)| trace.unsound_count > 0);
        let names: Vec<&str> =
            unsound.map(|(series, _)| &*series.name).filter(|name| !name.is_empty()).collect();
        match names.len() {
            0 => String::new(),
            1..=4 => format!(", in {}", names.join("; ")),
            count => format!(", in {} and {} more", names[..3].join("; "), count - 3),
        }
    }

    fn notes(&self, traces: &[Trace], x: &Span, y: &Span) -> Vec<(Paint, String)> {
        let total = |count: fn(&Trace) -> usize| traces.iter().map(count).sum::<usize>();
        let mut notes = Vec::new();
        let unsound = traces.iter().flat_map(|trace| &trace.unsound);
        if let Some(first) = unsound.map(|point| point.x).reduce(f64::min) {
            let at = self.x.categories.get(first as usize).cloned().unwrap_or_else(|| number(first));
            let count = counted(total(|trace| trace.unsound_count), "value");
            let (name, whose) = (&self.x.name, self.with_unsound_values(traces));
            notes.push((
                Paint::Warning,
                format!("× marks NaN or infinity: {count}, first at {name} {at}{whose}."),
            ));
        }
        if let count @ 1.. = total(|trace| trace.off_axis) {
            let why =
                if x.is_log || y.is_log { "a log scale holds only positive numbers" } else { "no finite x" };
            notes.push((Paint::Warning, format!("{} not drawn: {why}.", counted(count, "point"))));
        }
        if let count @ 1.. = total(|trace| trace.returns) {
            let (name, times) = (&self.x.name, counted(count, "time"));
            notes.push((
                Paint::Faint,
                format!("The {name} goes back {times}, as after a resume. Each pass is drawn."),
            ));
        }
        for note in self.notes.iter().chain(self.series.iter().flat_map(|series| &series.notes)) {
            if !notes.iter().any(|(_, earlier)| earlier == note) {
                notes.push((Paint::Faint, note.clone()));
            }
        }
        notes
    }
}

fn grid(x: &Span, x_ticks: &[Tick], y: &Span, y_ticks: &[Tick], full_width: f64) -> Vec<Mark> {
    let (across, up) = (x.placer(), y.placer());
    let (mut marks, mut lines) = (Vec::new(), vec![vec![[x.from, y.from + 0.5], [x.to, y.from + 0.5]]]);
    for Tick { value, label } in y_ticks {
        let height = up(*value).round() + 0.5;
        lines.push(vec![[x.from, height], [x.to, height]]);
        marks.push(text([x.from - 6.0, height + 3.5], label.clone(), Paint::Faint, Anchor::End));
    }
    for Tick { value, label } in x_ticks {
        let place = across(*value).round() + 0.5;
        lines.push(vec![[place, y.to], [place, y.from + 4.0]]);
        let inside = place.min(full_width - width(label, SMALL) / 2.0);
        marks.push(text([inside, y.from + 16.0], label.clone(), Paint::Faint, Anchor::Middle));
    }
    marks.push(Mark::solid(lines, Paint::Grid, 1.0));
    marks
}

/// The marks of all series.
struct Plot {
    layers: Vec<Layer>,
    has_shared_paths: bool,
}

impl Plot {
    fn draw(all: &[Series], traces: &[Trace], x: &Span, y: &Span) -> Self {
        let pixels: Vec<Vec<Vec<Pixel>>> = traces.iter().map(|trace| trace.pixels(x, y)).collect();
        let turns = turns(traces, &pixels, x);
        let (mut bands, mut layers, mut dots) = (Vec::new(), Vec::new(), Dots::default());
        for (index, lines) in pixels.into_iter().enumerate() {
            let (series, trace) = (&all[index], &traces[index]);
            let (paint, mut marks) = (Paint::Colour(colour(series.colour)), Vec::new());
            bands
                .push(Layer { series: Some(index), marks: ranges(trace, paint, x, y).into_iter().collect() });
            let count: usize = lines.iter().map(Vec::len).sum();
            if trace.form == Form::Dots {
                let radius = if count > 300 { 1.8 } else { 3.2 };
                marks.extend(lines.iter().flatten().map(|at| dots.add(*at, radius, paint)));
            } else {
                let shown = lines.iter().filter(|line| count <= FEW_POINTS || line.len() == 1).flatten();
                marks.extend(shown.map(|at| dots.add(*at, 2.3, paint)));
                let dashes = turns[index].clone().unwrap_or_else(|| dashes(series.dashes));
                marks.push(Mark::Lines {
                    lines,
                    paint,
                    width: if all.len() > 12 { 1.1 } else { 1.7 },
                    dashes,
                });
            }
            marks.extend(crosses(trace, paint, x, y));
            layers.push(Layer { series: Some(index), marks });
        }
        bands.retain(|band| !band.marks.is_empty());
        bands.extend(layers);
        Self { layers: bands, has_shared_paths: turns.iter().any(Option::is_some) }
    }
}

/// For each line that would hide earlier ones, dashes through which they show.
fn turns(traces: &[Trace], pixels: &[Vec<Vec<Pixel>>], x: &Span) -> Vec<Option<Dashes>> {
    let profile = |(trace, lines): (&Trace, &Vec<Vec<Pixel>>)| {
        Profile::of(if trace.form == Form::Line { lines } else { &[] }, x)
    };
    let profiles: Vec<Profile> = traces.iter().zip(pixels).map(profile).collect();
    let turn = |(index, own): (usize, &Profile)| {
        let hidden = profiles[..index].iter().filter(|earlier| earlier.lies_under(own)).count();
        let hiding = profiles[index + 1..].iter().filter(|later| own.lies_under(later)).count();
        let (others, offset) = ((hidden + hiding) as f64, hidden as f64 * TURN);
        (hidden > 0).then(|| Dashes { pattern: vec![TURN, others * TURN], offset })
    };
    profiles.iter().enumerate().map(turn).collect()
}

/// A dot that would hide one of another colour becomes a ring around it.
#[derive(Default)]
struct Dots(HashMap<[i32; 2], Vec<Paint>>);

impl Dots {
    fn add(&mut self, at: Pixel, radius: f64, paint: Paint) -> Mark {
        let here = self.0.entry(at.map(|pixel| (pixel / 2.0).round() as i32)).or_default();
        let depth = here.iter().position(|earlier| *earlier == paint).unwrap_or(here.len());
        if depth == here.len() {
            here.push(paint);
        }
        Mark::Dot { at, radius: radius + 1.4 * depth.min(5) as f64, paint, is_ring: depth > 0 }
    }
}

fn ranges(trace: &Trace, paint: Paint, x: &Span, y: &Span) -> Option<Mark> {
    let (across, up) = (x.placer(), y.placer());
    let lows = trace.ranges.iter().map(|range| [across(range.x), up(range.low)]);
    let highs = trace.ranges.iter().map(|range| [across(range.x), up(range.high)]);
    match trace.form {
        _ if trace.ranges.is_empty() => None,
        Form::Line => Some(Mark::Band { outline: highs.chain(lows.rev()).collect(), paint }),
        Form::Dots => {
            Some(Mark::solid(lows.zip(highs).map(|ends| vec![ends.0, ends.1]).collect(), paint, 1.3))
        }
    }
}

/// Above the plot, where no value could be taken to lie.
fn crosses(trace: &Trace, paint: Paint, x: &Span, y: &Span) -> Option<Mark> {
    let (across, height) = (x.placer(), y.to - 5.0);
    let cross = |middle: f64| {
        [3.0, -3.0].map(|slant| vec![[middle - 3.0, height - slant], [middle + 3.0, height + slant]])
    };
    let lines: Vec<Vec<Pixel>> = trace.unsound.iter().flat_map(|point| cross(across(point.x))).collect();
    (!lines.is_empty()).then(|| Mark::solid(lines, paint, 1.6))
}
