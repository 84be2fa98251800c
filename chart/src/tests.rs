use crate::picture::{Anchor, Mark};
use crate::*;

const SIZE: Size = Size { width: 360.0, plot_height: 170.0 };

fn points(values: impl IntoIterator<Item = f64>) -> Vec<Point> {
    values.into_iter().enumerate().map(|(step, y)| Point { x: step as f64, y }).collect()
}

fn chart(lines: Vec<Vec<Point>>) -> Chart {
    let series =
        |(colour, points)| Series { name: format!("run {colour}"), points, colour, ..Series::default() };
    let series = lines.into_iter().enumerate().map(series).collect();
    Chart { x: Axis::new("step", Scale::Linear), series, ..Chart::default() }
}

fn marks(picture: &Picture) -> impl Iterator<Item = &Mark> {
    picture.layers.iter().flat_map(|layer| &layer.marks)
}

#[test]
fn thinning_keeps_a_spike_of_one_step_either_way() {
    let mut line = points((0..100_000).map(|step| 1.0 + f64::from(step % 7) / 100.0));
    (line[31_337].y, line[77_001].y) = (9.0, -3.0);
    let picture = chart(vec![line.clone()]).lay_out(SIZE);
    let drawn = &picture.traces[0].stretches[0];
    assert!(drawn.len() < 1000);
    assert!([0, 31_337, 77_001, 99_999].iter().all(|step| drawn.contains(&line[*step])));
}

#[test]
fn nan_breaks_the_line_and_is_marked_and_counted_up_to_the_last_step() {
    let picture = chart(vec![points([3.0, 2.0, f64::NAN, 1.0, 0.5, f64::INFINITY, f64::NAN])]).lay_out(SIZE);
    assert_eq!((picture.traces[0].stretches.len(), picture.traces[0].unsound.len()), (2, 3));
    assert_eq!(picture.x.high, 6.0);
    assert!(picture.description.contains("3 values, first at step 2, in run 0."));
}

#[test]
fn steps_that_repeat_are_not_joined_backwards() {
    let line = [points([4.0, 3.0, 2.0, 1.0]), points([4.0, 3.1, 2.1])[1..].to_vec()].concat();
    let picture = chart(vec![line]).lay_out(SIZE);
    assert_eq!(picture.traces[0].stretches.iter().map(Vec::len).collect::<Vec<_>>(), [4, 2]);
    assert!(picture.description.contains("goes back 1 time"));
}

#[test]
fn an_axis_over_decades_is_logarithmic_and_a_forced_one_counts_what_it_drops() {
    let is_log = |values: &[f64]| chart(vec![points(values.to_vec())]).lay_out(SIZE).y.is_log;
    assert!(is_log(&[1e-4, 1e-3, 1e-2]));
    assert!(!is_log(&[0.001, 0.8, 0.9, 0.95]) && !is_log(&[0.0, 1.0, 1000.0]) && !is_log(&[1.0, 2.0, 30.0]));
    let forced = Chart { y: Axis::new("", Scale::Log), ..chart(vec![points([1.0, 0.0, -1.0, 5.0])]) };
    assert!(forced.lay_out(SIZE).description.contains("2 points not drawn"));
}

#[test]
fn lines_that_coincide_each_get_a_turn() {
    let line = points((0..50).map(f64::from));
    let picture = chart(vec![line.clone(), line.clone(), line, points([9.0; 50])]).lay_out(SIZE);
    let dashes = |mark: &Mark| match mark {
        Mark::Lines { lines, dashes, .. } if lines[0].len() == 50 => {
            Some((dashes.pattern.clone(), dashes.offset))
        }
        _ => None,
    };
    let expected = [(vec![], 0.0), (vec![7.0, 14.0], 7.0), (vec![7.0, 14.0], 14.0), (vec![], 0.0)];
    assert_eq!(marks(&picture).filter_map(dashes).collect::<Vec<_>>(), expected);
}

#[test]
fn a_mean_stops_with_the_shortest_run_and_shows_any_runs_nan() {
    let pooled = Series::pooled(&[&points([1.0, 2.0, 3.0]), &points([3.0, 6.0])]);
    assert_eq!(pooled.points, points([2.0, 4.0]));
    assert_eq!(
        pooled.ranges[1..],
        [Range { x: 1.0, low: 2.0, high: 6.0 }, Range { x: 2.0, low: 3.0, high: 3.0 }]
    );
    assert_eq!(pooled.notes.len(), 1);
    assert!(Series::pooled(&[&points([1.0, f64::NAN]), &points([1.0])]).points[1].y.is_nan());
    let sparse = [Point { x: 0.0, y: 0.0 }, Point { x: 2.0, y: 4.0 }];
    assert_eq!(Series::pooled(&[&sparse, &points([0.0; 3])]).points, points([0.0, 1.0, 2.0]));
}

#[test]
fn no_two_of_five_hundred_colours_are_the_same() {
    assert_eq!((0..500).map(colour).collect::<std::collections::HashSet<_>>().len(), 500);
}

#[test]
fn any_span_has_ticks_and_no_text_collides_or_leaves_the_picture() {
    let spans = [
        [0.0, 0.0],
        [5.0, 5.0],
        [0.9999991, 0.9999997],
        [1e-300, 1e300],
        [f64::MIN, f64::MAX],
        [1.7e9, 1.7e9 + 90.0],
        [-0.003, 0.001],
        [0.0, 100_000.0],
        [5e-324, 1e-323],
        [0.1 + 0.2, 0.3],
        [2.0, 3.0],
    ];
    for (ends, scale) in spans.into_iter().flat_map(|ends| [(ends, Scale::Auto), (ends, Scale::Log)]) {
        let line = ends.map(|end| Point { x: end, y: end }).to_vec();
        let (x, y) = (Axis::new("x".repeat(99), scale), Axis::new("y", scale));
        let picture = Chart { x, y, title: "a long title ".repeat(9), ..chart(vec![line; 40]) }.lay_out(SIZE);
        assert!(!picture.svg().contains("NaN") && !picture.svg().contains("inf"), "{ends:?}");
        let mut boxes: Vec<[f64; 3]> = Vec::new();
        let mut labels = 0;
        for mark in marks(&picture) {
            let Mark::Text { at: [x, y], text, size, anchor, .. } = mark else { continue };
            let length = text::width(text, *size);
            let left = x - length * [0.0, 0.5, 1.0][*anchor as usize];
            assert!(
                left >= 0.0 && left + length <= SIZE.width + 0.01 && *y < picture.height,
                "{ends:?}: {text}"
            );
            let collides =
                |[from, to, at]: &[f64; 3]| (at - y).abs() < 10.0 && *from < left + length && left < *to;
            assert!(!boxes.iter().any(collides), "{ends:?}: {text}");
            boxes.push([left, left + length, *y]);
            labels += usize::from(*anchor == Anchor::End);
        }
        assert!(labels >= 2, "{ends:?} {scale:?}");
    }
}

#[test]
fn names_stay_text_and_both_formats_are_written() {
    let picture =
        Chart { title: "<script>\"&\u{1b}".to_owned(), ..chart(vec![points([1.0, 2.0])]) }.lay_out(SIZE);
    assert!(picture.svg_file().contains(">&lt;script&gt;&quot;&amp;\u{fffd}</text>"));
    let pixmap = tiny_skia::Pixmap::decode_png(&picture.png().unwrap()).unwrap();
    let rgb = |pixel: &tiny_skia::PremultipliedColorU8| {
        u32::from_be_bytes([0, pixel.red(), pixel.green(), pixel.blue()])
    };
    assert_eq!(pixmap.width(), 720);
    assert!(pixmap.pixels().iter().filter(|pixel| rgb(pixel) == colour(0)).count() > 500);
}
