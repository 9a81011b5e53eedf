//! Sums over samples, from which the figures are made.

/// Stands for an SQNR without any error, since JSON has no infinity.
pub(crate) const EXACT_DB: f64 = 200.0;

/// The power of a signal and of the error in it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Noise {
    pub(crate) count: usize,
    sum: f64,
    signal: f64,
    error: f64,
    pub(crate) largest: f64,
}

impl Noise {
    /// From pairs of a value and what it should be. An infinite one, as in a mask, has no quantized form to judge.
    pub(crate) fn of(pairs: impl Iterator<Item = (f64, f64)>) -> Self {
        pairs.filter(|(_, expected)| expected.is_finite()).fold(Self::default(), |sum, (got, expected)| {
            let error = if got.is_finite() { (got - expected).abs() } else { f64::from(f32::MAX) };
            sum.merged(Self {
                count: 1,
                sum: expected,
                signal: expected * expected,
                error: error * error,
                largest: error,
            })
        })
    }

    pub(crate) fn merged(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            signal: self.signal + other.signal,
            error: self.error + other.error,
            largest: self.largest.max(other.largest),
        }
    }

    /// Whether this has at least half of the error of `total`.
    pub(crate) fn is_most_of(self, total: Self) -> bool {
        self.error > 0.0 && 2.0 * self.error >= total.error
    }

    /// The SQNR of the signal less its mean.
    pub(crate) fn centred_db(self) -> f64 {
        Self { signal: (self.signal - self.sum * self.sum / self.count as f64).max(0.0), ..self }.sqnr_db()
    }

    /// The SQNR, which for a signal of only zeros is that of one as large as `magnitude`.
    pub(crate) fn sqnr_db_within(self, magnitude: f64) -> f64 {
        let signal = if self.signal == 0.0 { self.count as f64 * magnitude * magnitude } else { self.signal };
        Self { signal, ..self }.sqnr_db()
    }

    pub(crate) fn sqnr_db(self) -> f64 {
        if self.error == 0.0 {
            EXACT_DB
        } else {
            (10.0 * (self.signal / self.error).log10()).clamp(-EXACT_DB, EXACT_DB)
        }
    }
}

/// How many of how many.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    pub(crate) hits: usize,
    pub(crate) all: usize,
}

impl Share {
    pub(crate) fn of(outcomes: impl Iterator<Item = bool>) -> Self {
        outcomes.fold(Self::default(), |sum, hit| sum.merged(Self { hits: hit.into(), all: 1 }))
    }

    pub(crate) fn merged(self, other: Self) -> Self {
        Self { hits: self.hits + other.hits, all: self.all + other.all }
    }

    pub(crate) fn value(self) -> Option<f64> {
        (self.all > 0).then(|| self.hits as f64 / self.all as f64)
    }
}

/// Counts in equal bins from `low` to `high`. The outermost bins also take what lies beyond.
#[derive(Clone, Debug)]
pub(crate) struct Histogram {
    pub(crate) low: f64,
    pub(crate) high: f64,
    pub(crate) counts: [u64; Self::BINS],
}

impl Histogram {
    pub(crate) const BINS: usize = 64;

    pub(crate) fn of([low, high]: [f64; 2], values: impl Iterator<Item = f64>) -> Self {
        let (mut counts, bins_per_unit) = ([0; Self::BINS], Self::BINS as f64 / (high - low));
        for value in values.filter(|value| value.is_finite()) {
            counts[(((value - low) * bins_per_unit) as usize).min(Self::BINS - 1)] += 1;
        }
        Self { low, high, counts }
    }

    pub(crate) fn merged(self, other: &Self) -> Self {
        Self { counts: std::array::from_fn(|bin| self.counts[bin] + other.counts[bin]), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_a_tenth_is_20_db() {
        let noise = Noise::of([(3.3, 3.0), (-4.4, -4.0), (0.0, f64::NEG_INFINITY)].into_iter());
        assert!((noise.sqnr_db() - 20.0).abs() < 1e-9);
        assert!((noise.largest - 0.4).abs() < 1e-9);
    }
}
