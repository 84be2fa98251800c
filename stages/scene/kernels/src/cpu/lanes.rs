//! Choosing the instruction set at run time.

#![allow(unsafe_code)]

use glam::Vec4;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// A register of floats. A value of the type proves that the processor has its instructions.
pub(crate) trait Lanes: Copy {
    const WIDTH: usize;
    type Vector: Copy;

    fn splat(self, value: f32) -> Self::Vector;
    /// `a × b + c`.
    fn fma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    fn sum(self, vector: Self::Vector) -> f32;

    /// # Safety
    /// `WIDTH` floats must be readable there.
    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    /// # Safety
    /// `WIDTH` floats must be writable there.
    #[inline(always)]
    unsafe fn store(self, to: *mut f32, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::Vector>().write_unaligned(vector) }
    }

    /// The sum of four pairs of neighbours by their `shares`, of which each pair's second takes `across`.
    ///
    /// # Safety
    /// Two must be readable at each of `pairs` from `first`.
    #[inline(always)]
    unsafe fn blend(self, first: *const Vec4, pairs: [usize; 4], shares: [f32; 4], across: f32) -> Vec4 {
        let mut sums = [Vec4::ZERO; 2];
        for (pair, share) in pairs.into_iter().zip(shares) {
            // SAFETY: the caller's promise.
            sums = unsafe { [sums[0] + *first.add(pair) * share, sums[1] + *first.add(pair + 1) * share] };
        }
        sums[0] + (sums[1] - sums[0]) * across
    }

    /// The transpose of [`Lanes::blend`].
    ///
    /// # Safety
    /// Two must be writable at each of `pairs` from `first`.
    #[inline(always)]
    unsafe fn spread(self, first: *mut Vec4, pairs: [usize; 4], shares: [f32; 4], across: f32, value: Vec4) {
        for (pair, share) in pairs.into_iter().zip(shares) {
            // SAFETY: the caller's promise.
            unsafe {
                *first.add(pair) += (value - value * across) * share;
                *first.add(pair + 1) += value * across * share;
            }
        }
    }
}

/// Code that is generic over the registers. `ROWS` says how many rows of three of them it can keep.
pub(crate) trait Tiled {
    fn run<L: Lanes, const ROWS: usize>(self, lanes: L);
}

#[derive(Clone, Copy)]
struct Portable;

impl Lanes for Portable {
    const WIDTH: usize = 4;
    type Vector = [f32; 4];

    #[inline(always)]
    fn splat(self, value: f32) -> [f32; 4] {
        [value; 4]
    }

    #[inline(always)]
    fn fma(self, a: [f32; 4], b: [f32; 4], c: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|i| {
            if cfg!(target_arch = "aarch64") { a[i].mul_add(b[i], c[i]) } else { a[i] * b[i] + c[i] }
        })
    }

    #[inline(always)]
    fn sum(self, [a, b, c, d]: [f32; 4]) -> f32 {
        (a + c) + (b + d)
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! x86 {
    ($name:ident, $width:literal, $vector:ty, $splat:ident, $fma:ident, $sum:expr) => {
        #[derive(Clone, Copy)]
        struct $name;

        impl Lanes for $name {
            const WIDTH: usize = $width;
            type Vector = $vector;

            #[inline(always)]
            fn splat(self, value: f32) -> $vector {
                // SAFETY: `self` proves the instructions.
                unsafe { $splat(value) }
            }

            #[inline(always)]
            fn fma(self, a: $vector, b: $vector, c: $vector) -> $vector {
                // SAFETY: as above.
                unsafe { $fma(a, b, c) }
            }

            #[inline(always)]
            fn sum(self, vector: $vector) -> f32 {
                // SAFETY: as above.
                unsafe { $sum(vector) }
            }

            #[inline(always)]
            unsafe fn blend(
                self,
                first: *const Vec4,
                pairs: [usize; 4],
                shares: [f32; 4],
                across: f32,
            ) -> Vec4 {
                // SAFETY: `self` proves the instructions, and the caller the memory.
                unsafe {
                    let mut sum =
                        _mm256_mul_ps(_mm256_loadu_ps(first.add(pairs[0]).cast()), _mm256_set1_ps(shares[0]));
                    for pair in 1..4 {
                        sum = _mm256_fmadd_ps(
                            _mm256_loadu_ps(first.add(pairs[pair]).cast()),
                            _mm256_set1_ps(shares[pair]),
                            sum,
                        );
                    }
                    let low = _mm256_castps256_ps128(sum);
                    _mm_fmadd_ps(_mm_sub_ps(_mm256_extractf128_ps::<1>(sum), low), _mm_set1_ps(across), low)
                        .into()
                }
            }

            #[inline(always)]
            unsafe fn spread(
                self,
                first: *mut Vec4,
                pairs: [usize; 4],
                shares: [f32; 4],
                across: f32,
                value: Vec4,
            ) {
                // SAFETY: as above.
                unsafe {
                    let both = _mm256_set_m128((value * across).into(), (value - value * across).into());
                    for pair in 0..4 {
                        let to = first.add(pairs[pair]).cast();
                        _mm256_storeu_ps(
                            to,
                            _mm256_fmadd_ps(both, _mm256_set1_ps(shares[pair]), _mm256_loadu_ps(to)),
                        );
                    }
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
x86!(Avx512, 16, __m512, _mm512_set1_ps, _mm512_fmadd_ps, _mm512_reduce_add_ps);
#[cfg(target_arch = "x86_64")]
x86!(Avx2, 8, __m256, _mm256_set1_ps, _mm256_fmadd_ps, sum_of_eight);

#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn sum_of_eight(vector: __m256) -> f32 {
    // SAFETY: both types are eight floats.
    let eight: [f32; 8] = unsafe { std::mem::transmute(vector) };
    Portable.sum(std::array::from_fn(|i| eight[i] + eight[i + 4]))
}

/// The widest registers to use, in floats. `PIPE_LANES` narrows them, to test the other paths.
#[cfg(target_arch = "x86_64")]
fn width() -> usize {
    static WIDTH: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            let widest = if is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512dq") {
                16
            } else {
                8
            };
            return std::env::var("PIPE_LANES")
                .ok()
                .and_then(|text| text.parse().ok())
                .unwrap_or(widest)
                .min(widest);
        }
        4
    });
    *WIDTH
}

/// Runs `body` compiled for the widest registers. It, and all that it calls, must be `#[inline(always)]`.
#[inline(always)]
pub fn wide<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512vl,avx512dq,avx2,fma")]
        fn avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        match width() {
            // SAFETY: `width` found these instructions.
            16 => return unsafe { avx512(body) },
            // SAFETY: as above.
            8 => return unsafe { avx2(body) },
            _ => {}
        }
    }
    body()
}

pub(crate) fn tiled(code: impl Tiled) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512vl,avx512dq,avx2,fma")]
        fn avx512(code: impl Tiled) {
            code.run::<_, 8>(Avx512);
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2(code: impl Tiled) {
            code.run::<_, 4>(Avx2);
        }
        match width() {
            // SAFETY: `width` found these instructions.
            16 => return unsafe { avx512(code) },
            // SAFETY: as above.
            8 => return unsafe { avx2(code) },
            _ => {}
        }
    }
    code.run::<_, 4>(Portable);
}
