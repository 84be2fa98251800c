//! The one way of drawing for `pipe plot`, `pipe ui` and `pipe report`.
//!
//! A [`Chart`] says what to show. It is laid out as a [`Picture`], a list of marks that is written as SVG or
//! PNG. Whatever cannot be drawn is counted in the picture itself. This crate knows nothing of pipelines.

mod axis;
mod graph;
mod layout;
mod legend;
mod picture;
mod png;
mod pool;
mod series;
#[cfg(test)]
mod tests;
mod text;
mod trace;

pub use axis::{Axis, Scale, Span};
pub use graph::{Graph, GraphEdge, GraphNode};
pub use picture::Picture;
pub use series::{Form, Point, Range, Series, colour};
pub use text::{counted, number};
pub use trace::Trace;

#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Printed under the chart, before what the layout has to say itself.
    pub notes: Vec<String>,
}

/// In CSS pixels. A picture grows taller for its title, legend and notes.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub width: f64,
    pub plot_height: f64,
}
