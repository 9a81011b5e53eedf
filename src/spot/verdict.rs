//! Whether an output is far from the float model's, by the measure that suits it.

use graph::{Interval, OutputKind as Kind};

use crate::Port;
use crate::score::Score;
use crate::tally::Share;

/// Here the error is a quarter of the signal.
const LEAST_SQNR_DB: f64 = 12.0;
/// Values near zero have a poor ratio in any quantization. So the error must be this share of the range, unless the
/// values themselves reach the next.
const LEAST_ERROR_OF_RANGE: f64 = 1.0 / 64.0;
const LEAST_REACH_OF_RANGE: f64 = 1.0 / 4.0;
/// Fewer values say little about how much an output varies.
const FEWEST_TO_VARY: usize = 16;
/// In nats. It raises a perplexity by about a sixth.
const MOST_DIVERGENCE: f64 = 0.15;
/// Fewer wrong answers may be chance.
const FEWEST_WRONG: usize = 3;
/// Near ties change some whole numbers, such as an argmax.
const MOST_MISCOUNTED: f64 = 0.25;
const MOST_CLEARLY_WRONG: f64 = 0.1;

/// The figure that shows it, if the output is far off.
pub(super) fn fault(port: &Port, kind: Kind, score: &Score) -> Option<String> {
    // One row more or fewer moves all that follow it.
    port.padded.is_none().then_some(())?;
    let wrong = |Share { hits, all }: Share, most: f64, of: usize, what: &str| {
        (hits >= FEWEST_WRONG && hits as f64 > most * of as f64).then(|| format!("{hits} of {all} {what}"))
    };
    let miscounted =
        || wrong(score.miscounted, MOST_MISCOUNTED, score.miscounted.all, "whole numbers differ");
    if kind == Kind::Integers {
        return miscounted();
    }
    let are_shares = Interval::new(0.0, 1.0).contains(score.extent);
    // Whole numbers that are further apart than the port's steps, such as pixels, are not meant to be exact.
    let are_counts = score.are_whole && port.scale.is_some_and(|step| step <= 1.0);
    let logits = || {
        let divergence = score.divergence.value().filter(|_| kind == Kind::Logits { is_certain: true })?;
        (divergence > MOST_DIVERGENCE).then(|| format!("a KL divergence of {divergence:.2}"))
    };
    // A detector that never fires is right most of the time, so its errors count against the rarer answer.
    let rarer = score.positive.hits.min(score.positive.all - score.positive.hits);
    let decisions =
        || wrong(score.flipped, MOST_CLEARLY_WRONG, rarer, "decisions at 0.5 differ").filter(|_| are_shares);
    let classes =
        || wrong(score.misclassified, MOST_CLEARLY_WRONG, score.misclassified.all, "rows have another class");
    logits()
        .or_else(decisions)
        .or_else(|| miscounted().filter(|_| are_counts))
        .or_else(|| noise(port, score, are_shares))
        .or_else(classes)
}

fn noise(port: &Port, Score { noise, extent, .. }: &Score, are_shares: bool) -> Option<String> {
    let steps = port.dtype.core().range().map(|codes| (codes.end() - codes.start()) as f64);
    let range = port.scale.zip(steps).map_or(extent.magnitude(), |(scale, steps)| scale * steps);
    let is_large = noise.largest > LEAST_ERROR_OF_RANGE * range;
    let is_typical = noise.count >= FEWEST_TO_VARY && extent.magnitude() > LEAST_REACH_OF_RANGE * range;
    if noise.sqnr_db() < LEAST_SQNR_DB && (is_large || is_typical) {
        return Some(format!("{:.1} dB", noise.sqnr_db()));
    }
    // An offset, as of a temperature in kelvin, would hide the error.
    let centred = noise.centred_db();
    (is_typical && !are_shares && extent.low < extent.high && centred < LEAST_SQNR_DB)
        .then(|| format!("{centred:.1} dB, leaving out its mean"))
}

#[cfg(test)]
mod tests {
    use graph::Tensor;

    use super::*;
    use crate::ElementType;

    /// For 64 values in an int8 port with this step.
    fn judge(kind: Kind, step: f64, expected: impl Fn(f32) -> f32, spoil: impl Fn(f32) -> f32) -> String {
        let port = Port { scale: Some(step), ..Port::plain("y", vec![1, 8, 8], ElementType::Int8) };
        let expected: Vec<_> = (0..64u8).map(f32::from).map(expected).collect();
        let got = Tensor::floats(&port.shape, expected.iter().copied().map(spoil).collect());
        fault(&port, kind, &Score::of(kind, &got, &Tensor::floats(&port.shape, expected))).unwrap_or_default()
    }

    #[test]
    fn a_detector_is_judged_by_its_decisions() {
        let speech = |at: f32| if at < 8.0 { 0.3 } else { 0.9 };
        assert_eq!(judge(Kind::Activations, 0.004, speech, |x| x + 0.02), "");
        assert_eq!(
            judge(Kind::Activations, 0.004, speech, |x| x.max(0.6)),
            "8 of 64 decisions at 0.5 differ"
        );
        assert_eq!(judge(Kind::Activations, 0.004, |_| 0.001, |_| 0.0), "");
    }

    #[test]
    fn counts_in_a_float_must_be_exact() {
        assert_eq!(judge(Kind::Other, 0.5, |at| at, |x| x + 0.25), "");
        assert_eq!(judge(Kind::Other, 0.5, |at| at, |x| x + 1.0), "64 of 64 whole numbers differ");
    }

    #[test]
    fn logits_with_a_good_ratio_may_be_far_off() {
        let (kind, logits) = (Kind::Logits { is_certain: true }, |at: f32| at - 100.5);
        assert_eq!(judge(kind, 0.5, logits, |x| x + 1.0), "");
        assert!(judge(kind, 0.5, logits, |x| (x / 8.0).round() * 8.0).starts_with("a KL divergence"));
    }

    #[test]
    fn an_offset_hides_no_error() {
        let pressure = |at: f32| 1013.0 + at / 16.0;
        assert_eq!(judge(Kind::Other, 4.0, pressure, |x| x + 0.01), "");
        assert!(
            judge(Kind::Other, 4.0, pressure, |x| (x / 4.0).round() * 4.0).ends_with("leaving out its mean")
        );
    }
}
