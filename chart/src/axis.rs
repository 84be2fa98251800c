//! Axes: which scale, over what span, and where the ticks go.

use crate::text;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    /// Logarithmic where the values are positive and spread over decades.
    #[default]
    Auto,
    Linear,
    Log,
}

#[derive(Clone, Debug, Default)]
pub struct Axis {
    pub name: String,
    pub scale: Scale,
    /// Where there are any, a value is a place in this list.
    pub categories: Vec<String>,
}

impl Axis {
    pub fn new(name: impl Into<String>, scale: Scale) -> Self {
        Self { name: name.into(), scale, categories: Vec::new() }
    }
}

/// An axis as it is laid out: the values at its ends, and the pixels at which they lie.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Span {
    pub low: f64,
    pub high: f64,
    pub is_log: bool,
    pub from: f64,
    pub to: f64,
    #[serde(skip)]
    is_whole: bool,
}

pub(crate) struct Tick {
    pub value: f64,
    pub label: String,
}

/// What one pass over an axis's finite values finds.
struct Extent {
    low: f64,
    high: f64,
    least_positive: f64,
    is_whole: bool,
}

impl Span {
    /// `margin` is the share of the span that is added at each end.
    pub(crate) fn of<I: Iterator<Item = f64>>(axis: &Axis, values: impl Fn() -> I, margin: f64) -> Self {
        let span = |low, high, is_log, is_whole| Self { low, high, is_log, is_whole, from: 0.0, to: 1.0 };
        if !axis.categories.is_empty() {
            return span(-0.5, axis.categories.len() as f64 - 0.5, false, true);
        }
        let finite = || values().filter(|value| value.is_finite());
        let empty = Extent { low: f64::MAX, high: f64::MIN, least_positive: f64::MAX, is_whole: true };
        let Extent { low, high, least_positive, is_whole } = finite().fold(empty, |extent, value| Extent {
            low: extent.low.min(value),
            high: extent.high.max(value),
            least_positive: if value > 0.0 {
                extent.least_positive.min(value)
            } else {
                extent.least_positive
            },
            is_whole: extent.is_whole && value == value as i64 as f64,
        });
        if low > high {
            return span(0.0, 1.0, false, true);
        }
        // An accuracy that starts near zero also spans decades, but it spends its time near the top.
        let is_mostly_low = || 2 * finite().filter(|value| *value <= high / 4.0).count() >= finite().count();
        let is_log = match axis.scale {
            Scale::Auto => low > 0.0 && high / low >= 99.0 && is_mostly_low(),
            Scale::Linear => false,
            Scale::Log => high > 0.0,
        };
        if is_log {
            let decades = high.log10() - least_positive.log10();
            let factor = if decades > 1e-12 { 10f64.powf(decades * margin) } else { 2.0 };
            let low = (least_positive / factor).max(f64::MIN_POSITIVE.min(least_positive));
            return span(low, (high * factor).min(f64::MAX), true, false);
        }
        let size = low.abs().max(high.abs());
        let room = match high / 2.0 - low / 2.0 {
            half if half > size * 1e-14 && half > 1e-300 => half * margin * 2.0,
            _ if size < 1e-290 || is_whole && size < 1e6 => 1.0,
            _ => size / 10.0,
        };
        span((low - room).max(f64::MIN), (high + room).min(f64::MAX), false, is_whole)
    }

    pub(crate) fn between(self, from: f64, to: f64) -> Self {
        Self { from, to, ..self }
    }

    pub(crate) fn can_show(&self, value: f64) -> bool {
        value.is_finite() && (!self.is_log || value > 0.0)
    }

    /// The function from a value to its pixel.
    pub(crate) fn placer(&self) -> impl Fn(f64) -> f64 + use<> {
        let Self { is_log, from, to, .. } = *self;
        // Halved, so that the difference of any two numbers is finite.
        let measure = move |value: f64| if is_log { value.log10() } else { value / 2.0 };
        let (low, length) = (measure(self.low), measure(self.high) - measure(self.low));
        move |value| from + (measure(value) - low) / length * (to - from)
    }

    /// No two are nearer than the `room` that either's label takes.
    pub(crate) fn ticks(&self, axis: &Axis, room: impl Fn(&str) -> f64) -> Vec<Tick> {
        let (place, length) = (self.placer(), (self.to - self.from).abs());
        let fit = |ticks: &Vec<Tick>| {
            ticks.windows(2).all(|pair| {
                let apart = (place(pair[0].value) - place(pair[1].value)).abs();
                apart >= room(&pair[0].label).max(room(&pair[1].label))
            })
        };
        if !axis.categories.is_empty() {
            let every = (44.0 * axis.categories.len() as f64 / length).ceil().max(1.0);
            let room = length / axis.categories.len() as f64 * every - 6.0;
            let tick = |(index, name): (usize, &String)| Tick {
                value: index as f64,
                label: text::fitted(name, crate::layout::SMALL, room),
            };
            return axis.categories.iter().enumerate().step_by(every as usize).map(tick).collect();
        }
        let decades = if self.is_log { self.decades() } else { Vec::new() };
        let mut choices = decades.into_iter().filter(|ticks| ticks.len() > 1).chain(self.even_steps());
        choices.find(fit).unwrap_or_default()
    }

    /// Choices of ticks for a logarithmic axis, the densest first.
    fn decades(&self) -> Vec<Vec<Tick>> {
        let powers = self.low.log10().floor() as i32..=self.high.log10().ceil() as i32;
        let ticks = |digits: &[u8], every: i32| {
            let powers = powers.clone().filter(|power| power % every == 0);
            let texts = powers.flat_map(|power| digits.iter().map(move |digit| format!("{digit}e{power}")));
            let values = texts.filter_map(|text| text.parse().ok());
            labelled(values.filter(|value| (self.low..=self.high).contains(value)).collect())
        };
        let sparse = [1, 2, 3, 5, 10, 20, 50, 100, 200].map(|every| ticks(&[1], every));
        [ticks(&[1, 2, 5], 1), ticks(&[1, 3], 1)].into_iter().chain(sparse).collect()
    }

    /// Choices of evenly spaced ticks, the densest first.
    fn even_steps(&self) -> impl Iterator<Item = Vec<Tick>> {
        let finest = (self.high / 20.0 - self.low / 20.0).log10().floor() as i32;
        let steps =
            (finest..finest + 4).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
        steps.filter(|step| !self.is_whole || *step >= 1.0).map(|step| {
            let first = (self.low / step).ceil();
            let values = (0..=200).map(|count| (first + f64::from(count)) * step);
            labelled(values.filter(|value| *value <= self.high && self.can_show(*value)).collect())
        })
    }
}

/// With as many digits as tell the values apart.
fn labelled(values: Vec<f64>) -> Vec<Tick> {
    let is_round = |unit: f64| values.iter().all(|value| value % unit == 0.0 && value.abs() < unit * 1e4);
    let largest = values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let unit = units.into_iter().find(|(unit, _)| largest >= 1e4 && is_round(*unit));
    let label = |value: f64| match unit {
        Some((unit, letter)) if value != 0.0 => format!("{}{letter}", value / unit),
        _ if largest >= 1e7 && value.abs() >= 1e4 => {
            let near: f64 = text::rounded(value, 15).parse().unwrap_or(value);
            format!("{near:e}")
        }
        _ => text::rounded(value, 15),
    };
    values.iter().map(|&value| Tick { value, label: label(value) }).collect()
}
