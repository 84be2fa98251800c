//! A chart that is laid out, and its SVG.

use crate::text::escaped;
use crate::{Span, Trace};
use std::fmt::Write;

pub(crate) type Pixel = [f64; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Paint {
    Ink,
    Faint,
    Grid,
    Warning,
    Colour(u32),
}

impl Paint {
    /// On white.
    pub fn rgb(self) -> u32 {
        match self {
            Self::Ink => 0x1b2230,
            Self::Faint => 0x5f6a7b,
            Self::Grid => 0xe4e7ec,
            Self::Warning => 0xb3261e,
            Self::Colour(rgb) => rgb,
        }
    }

    /// A page with a dark theme paints over these classes.
    fn attributes(self, property: &str) -> String {
        let class = match self {
            Self::Ink => " class=\"ink\"",
            Self::Faint => " class=\"faint\"",
            Self::Grid => " class=\"grid\"",
            Self::Warning => " class=\"warning\"",
            Self::Colour(_) => "",
        };
        format!("{property}=\"#{:06x}\"{class}", self.rgb())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Dashes {
    /// The lengths of strokes and gaps in turn. None for a solid line.
    pub pattern: Vec<f64>,
    pub offset: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone, Debug)]
pub(crate) enum Mark {
    Lines {
        lines: Vec<Vec<Pixel>>,
        paint: Paint,
        width: f64,
        dashes: Dashes,
    },
    /// Translucent, with an edge, so that a band of no height still shows.
    Band {
        outline: Vec<Pixel>,
        paint: Paint,
    },
    Dot {
        at: Pixel,
        radius: f64,
        paint: Paint,
        is_ring: bool,
    },
    Text {
        at: Pixel,
        text: String,
        size: f64,
        paint: Paint,
        anchor: Anchor,
    },
}

impl Mark {
    pub fn solid(lines: Vec<Vec<Pixel>>, paint: Paint, width: f64) -> Self {
        Self::Lines { lines, paint, width, dashes: Dashes::default() }
    }
}

pub(crate) const BAND_OPACITY: f64 = 0.16;
pub(crate) const EDGE_OPACITY: f64 = 0.35;
pub(crate) const RING_WIDTH: f64 = 1.3;

/// Marks that belong together.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    /// The place in the chart of the series that they show.
    pub series: Option<usize>,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug)]
pub struct Picture {
    pub width: f64,
    pub height: f64,
    pub x: Span,
    pub y: Span,
    /// For each series, the points that are drawn.
    pub traces: Vec<Trace>,
    pub(crate) description: String,
    pub(crate) layers: Vec<Layer>,
}

impl Picture {
    /// To put in a page, whose background shows through.
    pub fn svg(&self) -> String {
        self.svg_on("")
    }

    /// To stand alone, on white.
    pub fn svg_file(&self) -> String {
        self.svg_on("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>") + "\n"
    }

    fn svg_on(&self, background: &str) -> String {
        let Self { width, height, .. } = self;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{}\" \
             font-family=\"Inter, system-ui, sans-serif\" stroke-linejoin=\"round\">{background}",
            escaped(&self.description)
        );
        for layer in &self.layers {
            svg += &layer.series.map_or("<g>".to_owned(), |index| format!("<g data-series=\"{index}\">"));
            svg.extend(layer.marks.iter().map(element));
            svg += "</g>";
        }
        svg + "</svg>"
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

fn path(lines: &[Vec<Pixel>]) -> String {
    let mut data = String::new();
    for line in lines {
        for (index, [x, y]) in line.iter().enumerate() {
            let _ = write!(data, "{}{},{}", if index == 0 { 'M' } else { ' ' }, tenths(*x), tenths(*y));
        }
    }
    data
}

fn element(mark: &Mark) -> String {
    match mark {
        Mark::Lines { lines, paint, width, dashes } => {
            let mut attributes = paint.attributes("stroke");
            if !dashes.pattern.is_empty() {
                let pattern: Vec<String> = dashes.pattern.iter().map(f64::to_string).collect();
                let (pattern, offset) = (pattern.join(" "), dashes.offset);
                attributes += &format!(" stroke-dasharray=\"{pattern}\" stroke-dashoffset=\"{offset}\"");
            }
            format!("<path fill=\"none\" {attributes} stroke-width=\"{width}\" d=\"{}\"/>", path(lines))
        }
        Mark::Band { outline, paint } => format!(
            "<path class=\"band\" {} fill-opacity=\"{BAND_OPACITY}\" {} stroke-opacity=\"{EDGE_OPACITY}\" \
             stroke-width=\"0.6\" d=\"{}Z\"/>",
            paint.attributes("fill"),
            paint.attributes("stroke"),
            path(std::slice::from_ref(outline))
        ),
        Mark::Dot { at: [x, y], radius, paint, is_ring } => {
            let paint = match is_ring {
                true => format!("fill=\"none\" stroke-width=\"{RING_WIDTH}\" {}", paint.attributes("stroke")),
                false => paint.attributes("fill"),
            };
            format!("<circle cx=\"{}\" cy=\"{}\" r=\"{}\" {paint}/>", tenths(*x), tenths(*y), tenths(*radius))
        }
        Mark::Text { at: [x, y], text, size, paint, anchor } => {
            let anchor = match anchor {
                Anchor::Start => "",
                Anchor::Middle => " text-anchor=\"middle\"",
                Anchor::End => " text-anchor=\"end\"",
            };
            let (x, y, paint) = (tenths(*x), tenths(*y), paint.attributes("fill"));
            format!("<text x=\"{x}\" y=\"{y}\" font-size=\"{size}\" {paint}{anchor}>{}</text>", escaped(text))
        }
    }
}
