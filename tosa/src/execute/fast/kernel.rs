//! The instruction sets, the choice among them, and the one inner loop that each has its own of.

use std::{array, fmt};

use bytemuck::{Pod, cast};

/// How many output channels a tile has.
pub(super) const LANES: usize = 16;

/// Two weights that follow each other in depth, for each of a tile's channels.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(super) struct Weights(pub(super) [[i16; 2]; LANES]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instructions {
    Plain,
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// A way to compute convolutions, matrix products and RESCALE that this CPU can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Instructions);

impl Kernel {
    /// The specification's loops, one element at a time.
    pub const PLAIN: Self = Self(Instructions::Plain);

    /// Every kernel that this CPU can run, from the plain one to the fastest.
    pub fn available() -> Vec<Self> {
        let candidates = [
            (Instructions::Plain, true),
            (Instructions::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, is_x86_feature_detected!("avx2")),
            #[cfg(target_arch = "x86_64")]
            (
                Instructions::Avx512Vnni,
                is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni"),
            ),
            #[cfg(target_arch = "aarch64")]
            (Instructions::Neon, std::arch::is_aarch64_feature_detected!("neon")),
        ];
        candidates.into_iter().filter(|(_, present)| *present).map(|(set, _)| Self(set)).collect()
    }

    /// The fastest kernel that this CPU can run.
    pub fn best() -> Self {
        Self::available().pop().unwrap_or(Self::PLAIN)
    }

    /// Runs `work` as the compiler vectorises it for this kernel. Only inlined code gains from it.
    #[inline]
    #[allow(unsafe_code)]
    pub(super) fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        match self.0 {
            Instructions::Plain | Instructions::Portable => work(),
            // SAFETY: only `available` makes these kernels, on a CPU that has them; AVX-512 implies AVX2.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 | Instructions::Avx512Vnni => unsafe { x86::with_avx2(work) },
            // The compiler uses NEON everywhere.
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => work(),
        }
    }

    /// The products of `ROWS` rows, each as long as `panel`, with the panel's channels.
    #[inline]
    #[allow(unsafe_code)]
    pub(super) fn tile<const ROWS: usize>(
        self,
        rows: &[[i16; 2]],
        panel: &[Weights],
    ) -> [[i32; LANES]; ROWS] {
        match self.0 {
            Instructions::Plain | Instructions::Portable => tile(rows, panel, portable_step),
            // SAFETY: only `available` makes this kernel, on a CPU that has AVX2.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { x86::tile_avx2(rows, panel) },
            // SAFETY: only `available` makes this kernel, on a CPU that has AVX-512 with VNNI.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Vnni => unsafe { x86::tile_vnni(rows, panel) },
            // SAFETY: only `available` makes this kernel, on a CPU that has NEON.
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => unsafe { arm::tile_neon(rows, panel) },
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:?}", self.0).to_lowercase())
    }
}

/// `step` adds a pair of activations times each channel's pair of weights to `Sums`, the 16 lanes.
/// With zero points taken off in 16 bits beforehand, nothing saturates and no sum needs correcting.
#[inline(always)]
fn tile<Sums: Pod, const ROWS: usize>(
    rows: &[[i16; 2]],
    panel: &[Weights],
    step: impl Fn(Sums, [i16; 2], &Weights) -> Sums,
) -> [[i32; LANES]; ROWS] {
    let depth = panel.len();
    let mut starts = [rows; ROWS];
    for (row, start) in starts.iter_mut().enumerate() {
        *start = &rows[row * depth..][..depth];
    }
    let mut sums = [Sums::zeroed(); ROWS];
    for (at, weights) in panel.iter().enumerate() {
        for row in 0..ROWS {
            sums[row] = step(sums[row], starts[row][at], weights);
        }
    }
    array::from_fn(|row| cast(sums[row]))
}

#[inline(always)]
fn portable_step(sums: [i32; LANES], [a, b]: [i16; 2], weights: &Weights) -> [i32; LANES] {
    array::from_fn(|lane| {
        let [first, second] = weights.0[lane];
        sums[lane] + i32::from(a) * i32::from(first) + i32::from(b) * i32::from(second)
    })
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _mm256_add_epi32, _mm256_madd_epi16, _mm256_set1_epi32, _mm512_dpwssd_epi32,
        _mm512_set1_epi32,
    };

    use super::{LANES, Weights, cast, tile};

    #[target_feature(enable = "avx2")]
    pub(super) fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn tile_avx2<const ROWS: usize>(rows: &[[i16; 2]], panel: &[Weights]) -> [[i32; LANES]; ROWS] {
        tile(rows, panel, |sums: [__m256i; 2], pair, weights| {
            let (pairs, weights) = (_mm256_set1_epi32(cast(pair)), cast::<_, [__m256i; 2]>(weights.0));
            let half = |at: usize| _mm256_add_epi32(sums[at], _mm256_madd_epi16(pairs, weights[at]));
            [half(0), half(1)]
        })
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    pub(super) fn tile_vnni<const ROWS: usize>(rows: &[[i16; 2]], panel: &[Weights]) -> [[i32; LANES]; ROWS] {
        tile(rows, panel, |sums, pair, weights| {
            _mm512_dpwssd_epi32(sums, _mm512_set1_epi32(cast(pair)), cast(weights.0))
        })
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::{
        int16x8_t, int32x4_t, vget_low_s16, vmlal_high_n_s16, vmlal_n_s16, vuzp1q_s16, vuzp2q_s16,
    };

    use super::{LANES, Weights, cast, tile};

    #[target_feature(enable = "neon")]
    pub(super) fn tile_neon<const ROWS: usize>(rows: &[[i16; 2]], panel: &[Weights]) -> [[i32; LANES]; ROWS] {
        tile(rows, panel, |sums: [[int32x4_t; 2]; 2], [a, b], weights| {
            let weights = cast::<_, [[int16x8_t; 2]; 2]>(weights.0);
            let half = |at: usize| {
                // NEON has no sum of pairs of products, so the pairs are taken apart, once for all rows.
                let ([low, high], [left, right]) = (sums[at], weights[at]);
                let (first, second) = (vuzp1q_s16(left, right), vuzp2q_s16(left, right));
                [
                    vmlal_n_s16(vmlal_n_s16(low, vget_low_s16(first), a), vget_low_s16(second), b),
                    vmlal_high_n_s16(vmlal_high_n_s16(high, first, a), second, b),
                ]
            };
            [half(0), half(1)]
        })
    }
}
