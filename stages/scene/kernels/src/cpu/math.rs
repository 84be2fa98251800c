//! Functions with no branch or call in them, so that loops over them become vector code.

/// Within 2e-7 of eˣ, relatively, for x from −87 to 88. NaN stays NaN.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, which lands in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let x = x.clamp(-87.0, 88.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let power = shifted - ROUND;
    let r = x - power * 0.693_359_4 + power * 2.121_944_4e-4;
    let tail = ((((1.987_569_1e-4 * r + 1.398_199_9e-3) * r + 8.333_452e-3) * r + 4.166_579_6e-2) * r
        + 0.166_666_65)
        * r
        + 0.5;
    (tail * r * r + r + 1.0) * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// ln(1 + eˣ), by the series of artanh.
#[inline(always)]
pub fn softplus(x: f32) -> f32 {
    let small = exp(-x.abs());
    let z = small / (2.0 + small);
    let square = z * z;
    let series = [11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(1.0 / 13.0, |sum, odd| sum * square + 1.0 / odd);
    (if x > 0.0 { x } else { 0.0 }) + 2.0 * z * series
}

/// The sum of `term` over pairs, in an order that depends only on their number.
#[inline(always)]
pub(crate) fn total(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    let mut sum = 0.0;
    for (a, b) in a.chunks(4096).zip(b.chunks(4096)) {
        let ((a, a_rest), (b, b_rest), mut lanes) = (a.as_chunks::<32>(), b.as_chunks::<32>(), [0.0; 32]);
        for (a, b) in a.iter().zip(b) {
            for lane in 0..32 {
                lanes[lane] += term(a[lane], b[lane]);
            }
        }
        for (&a, &b) in a_rest.iter().zip(b_rest) {
            sum += f64::from(term(a, b));
        }
        sum += f64::from(lanes.iter().sum::<f32>());
    }
    sum
}

#[inline(always)]
pub(crate) fn add_scaled(to: &mut [f32], from: &[f32], factor: f32) {
    for (to, from) in to.iter_mut().zip(from) {
        *to += factor * from;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn they_agree_with_double_precision() {
        for x in (-8000..8000).map(|step| step as f32 / 100.0) {
            let exact = f64::from(x).exp();
            assert!((f64::from(super::exp(x)) / exact - 1.0).abs() < 3e-7, "exp {x}");
            assert!((f64::from(super::softplus(x)) / exact.ln_1p() - 1.0).abs() < 5e-7, "softplus {x}");
        }
        assert!(super::softplus(f32::NAN).is_nan());
    }
}
