use super::*;

const SPACE: [Dimension; 4] = [
    Dimension::Log { low: 1e-4, high: 1.0 },
    Dimension::Range { low: -2.0, high: 3.000_000_5 },
    Dimension::Int { low: 2, high: 8 },
    Dimension::Choice(3),
];

fn loss(trial: &[Drawn]) -> Option<f64> {
    let &[Drawn::Float(rate), Drawn::Float(x), Drawn::Int(depth), Drawn::Choice(kind)] = trial else {
        panic!("{trial:?} is not of the space");
    };
    (depth != 8)
        .then(|| (libm::log(rate) + 4.0).abs() + (x - 3.0).abs() + (depth - 5).abs() as f64 + kind as f64)
}

fn search(
    method: Method,
    seed: u64,
    trials: usize,
    loss: impl Fn(usize, &[Drawn]) -> Option<f64>,
) -> Vec<Vec<Drawn>> {
    let mut sampler = Sampler::new(Design { method, space: SPACE.into(), seed, parallel: 4 });
    let (mut drawn, mut losses) = (Vec::new(), Vec::new());
    for trial in 0..trials {
        drawn.push(sampler.draw(&losses));
        losses.push(loss(trial, &drawn[trial]));
    }
    drawn
}

/// If this fails, sealed searches no longer verify. A change needs a new version beside the old.
#[test]
fn the_draws_never_change() {
    let last = |method| format!("{:?}", search(method, 7, 300, |_, trial| loss(trial))[299]);
    assert_eq!(
        [last(Method::Random), last(Method::Tpe)],
        [
            "[Float(0.000213909), Float(2.15559), Int(7), Choice(1)]",
            "[Float(0.0177739), Float(2.98133), Int(5), Choice(0)]"
        ]
    );
}

#[test]
fn a_result_changes_nothing_until_parallel_trials_later() {
    let plain = search(Method::Tpe, 0, 30, |_, trial| loss(trial));
    let delay = |lucky: usize| {
        let changed = search(
            Method::Tpe,
            0,
            30,
            |number, trial| if number == lucky { Some(-9.0) } else { loss(trial) },
        );
        Some(plain.iter().zip(&changed).position(|(a, b)| a != b)? as i64 - lucky as i64)
    };
    assert_eq!((0..26).filter_map(delay).min(), Some(4));
}

#[test]
fn values_stay_in_their_ranges_with_six_digits() {
    for trial in
        [Method::Tpe, Method::Random].into_iter().flat_map(|way| search(way, 1, 300, |_, it| loss(it)))
    {
        let [Drawn::Float(rate), Drawn::Float(x), Drawn::Int(2..=8), Drawn::Choice(0..3)] = trial[..] else {
            panic!("{trial:?}");
        };
        assert!((1e-4..=1.0).contains(&rate) && (-2.0..=3.000_000_5).contains(&x), "{trial:?}");
        assert!(format!("{rate:e}").find('e') <= Some("1.23456".len()), "{rate}");
    }
    let widest = Dimension::Range { low: f64::MIN, high: f64::MAX };
    assert!([0.0, 0.3, 1.0].iter().all(|at| matches!(widest.value(*at), Drawn::Float(x) if x.is_finite())));
}

#[test]
fn tpe_learns() {
    let best = |method, seed| {
        search(method, seed, 80, |_, trial| loss(trial))
            .iter()
            .filter_map(|it| loss(it))
            .fold(f64::MAX, f64::min)
    };
    assert!((0..20).filter(|seed| best(Method::Tpe, *seed) < best(Method::Random, *seed)).count() >= 17);
}

#[test]
fn a_grid_has_each_combination_in_order() {
    let space = vec![Dimension::Choice(2), Dimension::Choice(3)];
    let mut sampler = Sampler::new(Design { method: Method::Grid, space, seed: 0, parallel: 1 });
    for [a, b] in [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]] {
        assert_eq!(sampler.draw(&[]), [Drawn::Choice(a), Drawn::Choice(b)]);
    }
}
