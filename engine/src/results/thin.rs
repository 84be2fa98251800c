//! Holding a line that is too long for memory, with its spikes.

use itertools::Itertools;
use pipe_chart::Point;

/// Thinning takes so many points at a time, and keeps two, or three with a NaN.
const STRETCH: usize = 8;

#[derive(Default)]
pub(super) struct Thinned {
    kept: Vec<Point>,
    /// The start of the next stretch.
    waiting: Vec<Point>,
}

/// The least, the greatest and the first that is not finite, in their order.
fn extremes(stretch: &[Point]) -> impl Iterator<Item = Point> {
    let finite = || (0..stretch.len()).filter(|&index| stretch[index].y.is_finite());
    let order = |a: &usize, b: &usize| stretch[*a].y.total_cmp(&stretch[*b].y);
    let unsound = stretch.iter().position(|point| !point.y.is_finite());
    let mut places = [finite().min_by(order), finite().max_by(order), unsound];
    places.sort();
    places.into_iter().flatten().dedup().map(|index| stretch[index])
}

impl Thinned {
    /// The stretch that keeps new points as sparse as [`Thinned::thin`] has left the old.
    pub fn next_stretch(stretch: usize) -> usize {
        STRETCH.max(stretch * STRETCH / 2)
    }

    /// Gives how many more points it holds.
    pub fn push(&mut self, point: Point, stretch: usize) -> usize {
        let before = self.kept.len();
        if stretch == 1 {
            self.kept.push(point);
        } else {
            if self.waiting.len() >= stretch {
                self.kept.extend(extremes(&self.waiting));
                self.waiting.clear();
            }
            self.waiting.push(point);
        }
        self.kept.len() - before
    }

    /// Keeps both ends. Gives how many points it then holds.
    pub fn thin(&mut self) -> usize {
        if let [first, between @ .., last] = &self.kept[..] {
            let between = between.chunks(STRETCH).flat_map(extremes);
            self.kept = [*first].into_iter().chain(between).chain([*last]).collect();
        }
        self.kept.len()
    }

    pub fn into_points(mut self) -> Vec<Point> {
        self.kept.append(&mut self.waiting);
        self.kept
    }
}

#[cfg(test)]
mod tests {
    use super::super::CurveFile;
    use super::super::lines::Wanted;

    #[test]
    fn a_log_past_the_limit_keeps_its_ends_its_spikes_and_its_nan() {
        let loss = |step| match step {
            77 => "99".to_owned(),
            5_003 => "NaN".to_owned(),
            15_001 => "-99".to_owned(),
            _ => (step % 7).to_string(),
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let rows: String = (0..20_000).map(|step| format!("{step},{}\n", loss(step))).collect();
        std::fs::write(&file, "step,loss\n".to_owned() + &rows).unwrap();
        let log = CurveFile::of("l.csv", file.path().to_owned()).unwrap();
        let line = log.lines(Wanted::default(), 1000).unwrap().remove(0);
        assert!((200..1200).contains(&line.points.len()) && line.notes[0].contains("thinned"));
        assert!(line.points.is_sorted_by(|a, b| a.x < b.x));
        assert!(line.points.iter().all(|point| point.y.to_string() == loss(point.x as i32)));
        for step in [0.0, 77.0, 5_003.0, 15_001.0, 19_999.0] {
            assert!(line.points.iter().any(|point| point.x == step), "{step}");
        }
    }
}
