//! An output's accuracy, in the measures that suit what it is.

use graph::{Interval, OutputKind as Kind, Tensor};
use itertools::{Itertools, izip};
use serde::Serialize;

use crate::tally::{Noise, Share};

/// A shorter row is no embedding.
const SHORTEST_EMBEDDING: usize = 16;
/// A decision that changes is no near tie if it moves this share of its scores' span.
const CLEAR_MARGIN: f64 = 0.1;

/// The error at one output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputReport {
    /// The port's name.
    pub name: String,
    /// Over all samples.
    pub sqnr_db: f64,
    /// The largest difference in any element.
    pub max_error: f64,
    /// For scores of shape `[batch, classes]`, or logits over a sequence: the share of rows in which both models
    /// choose the same class.
    pub top1_agreement: Option<f64>,
    /// For logits over a sequence: the mean KL divergence of the lowered model's softmax from the float one's, in nats.
    pub kl_divergence: Option<f64>,
    /// For what may be embeddings: the mean cosine between the two models' rows.
    pub cosine: Option<f64>,
    /// For integers and bools: the share of elements that are the same.
    pub equal: Option<f64>,
    /// If the data has `labels` that fit: the share of them that the lowered model gives.
    pub accuracy: Option<f64>,
    /// The same for the float model.
    pub float_accuracy: Option<f64>,
}

/// The sums for one output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    pub(crate) noise: Noise,
    /// Of the float model's finite values.
    pub(crate) extent: Interval,
    pub(crate) are_whole: bool,
    /// The elements that round to another whole number.
    pub(crate) miscounted: Share,
    /// The float model's values above a half, and those that clearly went to the other side of it.
    pub(crate) positive: Share,
    pub(crate) flipped: Share,
    same_class: Share,
    /// The rows whose class changed, and not by a near tie.
    pub(crate) misclassified: Share,
    pub(crate) divergence: Mean,
    cosine: Mean,
    /// The labels that the lowered model gives, and the float one.
    right: [Share; 2],
}

impl Score {
    pub(crate) fn of(kind: Kind, got: &Tensor, expected: &Tensor) -> Self {
        let pairs = || got.values().zip(expected.values());
        let (rank, length) = (expected.shape().len(), expected.shape().last().copied().unwrap_or(1));
        let rows = |suits: bool| {
            let [got, expected] =
                [got, expected].map(|it| it.as_floats().filter(|_| suits).unwrap_or_default());
            got.chunks(length.max(1)).zip(expected.chunks(length.max(1)))
        };
        let are_logits = matches!(kind, Kind::Logits { .. });
        let scores = || rows(are_logits || rank == 2 && length > 1);
        let may_embed =
            rank <= 3 && length >= SHORTEST_EMBEDDING && kind != Kind::Logits { is_certain: true };
        Self {
            noise: Noise::of(pairs()),
            extent: Interval::around(expected.values().filter(|x| x.is_finite())),
            are_whole: expected.values().all(|x| x.fract() == 0.0),
            miscounted: Share::of(pairs().map(|(a, b)| a.round() != b)),
            positive: Share::of(expected.values().map(|x| x > 0.5)),
            flipped: Share::of(pairs().map(|(a, b)| (a > 0.5) != (b > 0.5) && (a - b).abs() > CLEAR_MARGIN)),
            same_class: Share::of(
                scores().map(|(a, b)| class(a.iter().copied()) == class(b.iter().copied())),
            ),
            misclassified: Share::of(scores().map(|(a, b)| is_misclassified(a, b))),
            divergence: Mean::of(rows(are_logits).map(|(a, b)| divergence(a, b))),
            cosine: Mean::of(rows(may_embed).filter_map(|(a, b)| cosine(a, b))),
            right: Default::default(),
        }
    }

    /// Counts the labels, if they fit the output. A negative label is left out, as padding is.
    pub(crate) fn labelled(
        self,
        kind: Kind,
        outputs: [&Tensor; 2],
        labels: &[i64],
        channels_last: bool,
    ) -> Self {
        let right = |output| {
            let given = izip!(predictions(kind, output, labels.len(), channels_last), labels);
            Share::of(given.filter(|&(_, &label)| label >= 0).map(|(prediction, &label)| prediction == label))
        };
        Self { right: outputs.map(right), ..self }
    }

    pub(crate) fn merged(self, other: Self) -> Self {
        Self {
            noise: self.noise.merged(other.noise),
            extent: self.extent.hull(other.extent),
            are_whole: self.are_whole && other.are_whole,
            miscounted: self.miscounted.merged(other.miscounted),
            positive: self.positive.merged(other.positive),
            flipped: self.flipped.merged(other.flipped),
            same_class: self.same_class.merged(other.same_class),
            misclassified: self.misclassified.merged(other.misclassified),
            divergence: self.divergence.merged(other.divergence),
            cosine: self.cosine.merged(other.cosine),
            right: [0, 1].map(|model| self.right[model].merged(other.right[model])),
        }
    }

    pub(crate) fn report(&self, name: &str, kind: Kind) -> OutputReport {
        OutputReport {
            name: name.to_owned(),
            sqnr_db: self.noise.sqnr_db(),
            max_error: self.noise.largest,
            top1_agreement: self.same_class.value(),
            kl_divergence: self.divergence.value(),
            cosine: self.cosine.value(),
            equal: self.miscounted.value().filter(|_| kind == Kind::Integers).map(|share| 1.0 - share),
            accuracy: self.right[0].value(),
            float_accuracy: self.right[1].value(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mean {
    total: f64,
    count: usize,
}

impl Mean {
    /// Of the finite values.
    fn of(values: impl Iterator<Item = f64>) -> Self {
        values
            .filter(|x| x.is_finite())
            .fold(Self::default(), |sum, total| sum.merged(Self { total, count: 1 }))
    }

    fn merged(self, other: Self) -> Self {
        Self { total: self.total + other.total, count: self.count + other.count }
    }

    pub(crate) fn value(self) -> Option<f64> {
        (self.count > 0).then(|| self.total / self.count as f64)
    }
}

/// The first maximum, as in argmax.
fn class(scores: impl Iterator<Item = f32>) -> usize {
    scores.position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0)
}

fn is_misclassified(got: &[f32], expected: &[f32]) -> bool {
    let Interval { low, high } = Interval::around(expected.iter().map(|&x| f64::from(x)));
    high - f64::from(expected[class(got.iter().copied())]) > CLEAR_MARGIN * (high - low)
}

fn divergence(got: &[f32], expected: &[f32]) -> f64 {
    let log_softmax = |row: &[f32]| {
        let top = f64::from(row.iter().copied().fold(f32::NEG_INFINITY, f32::max));
        let log_sum = top + row.iter().map(|&x| (f64::from(x) - top).exp()).sum::<f64>().ln();
        row.iter().map(|&x| f64::from(x) - log_sum).collect_vec()
    };
    let terms = izip!(log_softmax(expected), log_softmax(got)).filter(|(p, _)| p.is_finite());
    terms.map(|(p, q)| p.exp() * (p - q)).sum()
}

/// `None` where the float row has no direction.
fn cosine(got: &[f32], expected: &[f32]) -> Option<f64> {
    let dot = |a: &[f32], b: &[f32]| izip!(a, b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    let lengths = (dot(got, got) * dot(expected, expected)).sqrt().max(f64::MIN_POSITIVE);
    expected.iter().any(|&x| x != 0.0).then(|| dot(got, expected) / lengths)
}

/// The `count` classes that an output stands for; none if it does not have that many.
fn predictions(kind: Kind, output: &Tensor, count: usize, channels_last: bool) -> Vec<i64> {
    let (shape, size) = (output.shape(), output.ty().size());
    let Some(scores) = output.as_floats() else {
        return output.as_ints().filter(|_| size == count).unwrap_or_default().to_vec();
    };
    if size == count && (shape.len() <= 1 || shape[1..].contains(&1)) {
        let threshold = if kind == Kind::Activations { 0.5 } else { 0.0 };
        return scores.iter().map(|&score| i64::from(score > threshold)).collect();
    }
    let last = shape.len().saturating_sub(1);
    let axes = if shape.len() >= 4 && !channels_last { [1, last] } else { [last, 1] };
    let fits = |&axis: &usize| shape.get(axis).is_some_and(|&classes| classes > 1 && classes * count == size);
    let Some(axis) = axes.into_iter().find(fits) else { return Vec::new() };
    let (classes, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let first = |row: usize| row / inner * inner * classes + row % inner;
    (0..count)
        .map(|row| class(scores[first(row)..].iter().copied().step_by(inner).take(classes)) as i64)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(kind: Kind, shape: &[usize], got: &[f32], expected: &[f32]) -> OutputReport {
        let [got, expected] = [got, expected].map(|values| Tensor::floats(shape, values.to_vec()));
        Score::of(kind, &got, &expected).report("y", kind)
    }

    #[test]
    fn a_tie_goes_to_the_first_class_as_in_argmax() {
        let (got, expected) = ([5.0, 5.0, 0.0, 5.0, 5.0, 0.0], [5.1, 5.0, 0.0, 5.0, 5.1, 0.0]);
        assert_eq!(report(Kind::Other, &[2, 3], &got, &expected).top1_agreement, Some(0.5));
    }

    #[test]
    fn logits_are_judged_by_their_softmax() {
        // The first row's shares go from a quarter and three quarters to halves, and the second is only shifted.
        let (got, expected) = ([0.0, 0.0, 8.0, 9.0], [0.0, 3f32.ln(), 1.0, 2.0]);
        let report = report(Kind::Logits { is_certain: true }, &[1, 2, 2], &got, &expected);
        let first = 0.25 * 0.5f64.ln() + 0.75 * 1.5f64.ln();
        assert!((report.kl_divergence.unwrap() - first / 2.0).abs() < 1e-6);
        assert_eq!(report.top1_agreement, Some(0.5));
    }

    #[test]
    fn an_embedding_has_its_cosine() {
        let quarter = [[3.0; 4], [0.0; 4], [0.0; 4], [0.0; 4]].concat();
        assert_eq!(report(Kind::Other, &[1, 16], &quarter, &[1.0; 16]).cosine, Some(0.5));
    }

    #[test]
    fn the_classes_of_an_image_are_its_channels() {
        let scores = Tensor::floats(&[1, 2, 1, 2], vec![1.0, 0.5, 2.0, 0.0]);
        assert_eq!(predictions(Kind::Other, &scores, 2, false), [1, 0]);
        let scores = Tensor::floats(&[1, 2, 1, 2], vec![1.0, 0.0, 3.0, 2.0]);
        assert_eq!(predictions(Kind::Other, &scores, 2, false), [1, 1]);
        assert!(predictions(Kind::Other, &scores, 3, false).is_empty());
    }
}
