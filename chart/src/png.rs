//! A picture as a PNG, set in the built-in font so that it needs nothing of the machine.

use crate::Picture;
use crate::picture::{Anchor, BAND_OPACITY, EDGE_OPACITY, Mark, Paint, Pixel, RING_WIDTH};
use crate::text::{FONT, advance, width};
use ab_glyph::{Font, OutlineCurve};
use tiny_skia::{Color, FillRule, LineJoin, Path, PathBuilder, Pixmap, Stroke, StrokeDash, Transform};

/// Pixels of the file for each of the layout.
const DENSITY: f32 = 2.0;

impl Picture {
    pub fn png(&self) -> Result<Vec<u8>, String> {
        let side = |length: f64| (length as f32 * DENSITY).ceil() as u32;
        let pixmap = Pixmap::new(side(self.width), side(self.height)).ok_or("the picture is too large")?;
        let mut canvas = Canvas(pixmap);
        canvas.0.fill(Color::WHITE);
        self.layers.iter().flat_map(|layer| &layer.marks).for_each(|mark| canvas.draw(mark));
        canvas.0.encode_png().map_err(|error| error.to_string())
    }
}

struct Canvas(Pixmap);

impl Canvas {
    fn draw(&mut self, mark: &Mark) {
        let pen =
            |width: f64| Stroke { width: width as f32, line_join: LineJoin::Round, ..Stroke::default() };
        match mark {
            Mark::Lines { lines, paint, width, dashes } => {
                let pattern = dashes.pattern.iter().map(|length| *length as f32).collect();
                let dash = StrokeDash::new(pattern, dashes.offset as f32);
                self.stroke(joined(lines), *paint, 1.0, &Stroke { dash, ..pen(*width) });
            }
            Mark::Band { outline, paint } => {
                let path = joined(std::slice::from_ref(outline));
                self.fill(path.clone(), *paint, BAND_OPACITY);
                self.stroke(path, *paint, EDGE_OPACITY, &pen(0.6));
            }
            Mark::Dot { at: [x, y], radius, paint, is_ring } => {
                let circle = PathBuilder::from_circle(*x as f32, *y as f32, *radius as f32);
                match is_ring {
                    true => self.stroke(circle, *paint, 1.0, &pen(RING_WIDTH)),
                    false => self.fill(circle, *paint, 1.0),
                }
            }
            Mark::Text { at: [x, y], text, size, paint, anchor } => {
                let before = match anchor {
                    Anchor::Start => 0.0,
                    Anchor::Middle => width(text, *size) / 2.0,
                    Anchor::End => width(text, *size),
                };
                self.fill(lettering(text, *size, [x - before, *y]), *paint, 1.0);
            }
        }
    }

    fn fill(&mut self, path: Option<Path>, paint: Paint, opacity: f64) {
        let Some(path) = path else { return };
        let scale = Transform::from_scale(DENSITY, DENSITY);
        self.0.fill_path(&path, &brush(paint, opacity), FillRule::Winding, scale, None);
    }

    fn stroke(&mut self, path: Option<Path>, paint: Paint, opacity: f64, pen: &Stroke) {
        let Some(path) = path else { return };
        self.0.stroke_path(&path, &brush(paint, opacity), pen, Transform::from_scale(DENSITY, DENSITY), None);
    }
}

fn brush(paint: Paint, opacity: f64) -> tiny_skia::Paint<'static> {
    let [_, red, green, blue] = paint.rgb().to_be_bytes();
    let mut brush = tiny_skia::Paint::default();
    brush.set_color_rgba8(red, green, blue, (opacity * 255.0) as u8);
    brush
}

fn joined(lines: &[Vec<Pixel>]) -> Option<Path> {
    let mut path = PathBuilder::new();
    for line in lines {
        for (index, &[x, y]) in line.iter().enumerate() {
            if index == 0 { path.move_to(x as f32, y as f32) } else { path.line_to(x as f32, y as f32) }
        }
    }
    path.finish()
}

/// The outlines of `text`, which starts at `[left, baseline]`.
fn lettering(text: &str, size: f64, [mut left, baseline]: Pixel) -> Option<Path> {
    let (mut path, scale) = (PathBuilder::new(), size as f32 / FONT.units_per_em()?);
    for letter in text.chars() {
        let (x, y) = (|x: f32| left as f32 + x * scale, |y: f32| baseline as f32 - y * scale);
        let mut pen = None;
        for curve in FONT.outline(FONT.glyph_id(letter)).map(|outline| outline.curves).unwrap_or_default() {
            let (OutlineCurve::Line(start, end)
            | OutlineCurve::Quad(start, _, end)
            | OutlineCurve::Cubic(start, _, _, end)) = curve;
            if pen.replace(end) != Some(start) {
                path.move_to(x(start.x), y(start.y));
            }
            match curve {
                OutlineCurve::Line(..) => path.line_to(x(end.x), y(end.y)),
                OutlineCurve::Quad(_, a, _) => path.quad_to(x(a.x), y(a.y), x(end.x), y(end.y)),
                OutlineCurve::Cubic(_, a, b, _) => {
                    path.cubic_to(x(a.x), y(a.y), x(b.x), y(b.y), x(end.x), y(end.y));
                }
            }
        }
        left += advance(letter, size);
    }
    path.finish()
}
