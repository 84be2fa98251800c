//! What is drawn: series of points, and their colours.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub x: f64,
    /// May be NaN or infinite, and is then marked.
    pub y: f64,
}

/// The least and greatest value of several runs at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub x: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Line,
    Dots,
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    /// A series with no name is not in the legend.
    pub name: String,
    pub form: Form,
    /// A line's are in the order in which they were written.
    pub points: Vec<Point>,
    /// A band around a line, or bars through dots.
    pub ranges: Vec<Range>,
    /// For [`colour`].
    pub colour: usize,
    /// Tells apart lines of one colour: 0 is solid.
    pub dashes: usize,
    /// What pooling had to leave out of it.
    pub notes: Vec<String>,
}

/// Each stands out on white and on near-black.
const COLOURS: [u32; 10] =
    [0x3b7ddd, 0xe8710a, 0x1fa37a, 0xd6468f, 0x8b66e0, 0xc29b00, 0x1bb0c9, 0xd93f3f, 0x96704a, 0x7d8794];

/// As 0xRRGGBB. Past the first ten, hues go round by the golden angle, so that none comes again.
pub fn colour(index: usize) -> u32 {
    if let Some(&chosen) = COLOURS.get(index) {
        return chosen;
    }
    let hue = (index as f64 * 137.507_764).rem_euclid(360.0);
    let lightness: f64 = [0.42, 0.62, 0.52][index % 3];
    let reach = 0.62 * lightness.min(1.0 - lightness);
    let channel = |offset: f64| {
        let turn = (offset + hue / 30.0) % 12.0;
        let share = lightness - reach * (turn - 3.0).min(9.0 - turn).clamp(-1.0, 1.0);
        (share * 255.0).round() as u32
    };
    channel(0.0) << 16 | channel(8.0) << 8 | channel(4.0)
}
