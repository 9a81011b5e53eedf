//! How the predicted figures have compared with the measured ones.

use crate::{Figure, Figures};

/// Each trial's predicted and measured figures, in order. There is at least one.
pub(super) struct Record(Vec<[Figures; 2]>);

impl Record {
    pub(super) fn new(predicted: Figures, measured: Figures) -> Self {
        Self(vec![[predicted, measured]])
    }

    pub(super) fn add(&mut self, predicted: Figures, measured: Figures) {
        self.0.push([predicted, measured]);
    }

    /// What must be predicted, if `wanted` is to be measured.
    pub(super) fn to_predict(&self, figure: Figure, wanted: f64) -> f64 {
        let points = self.0.iter().map(|pair| pair.map(|figures| figures[figure]));
        let by_measure = |a: &[f64; 2], b: &[f64; 2]| a[1].total_cmp(&b[1]);
        let below = points.clone().filter(|&[_, measured]| measured <= wanted).max_by(by_measure);
        let above = points.filter(|&[_, measured]| measured > wanted).min_by(by_measure);
        let [predicted, measured] = self.0[self.0.len() - 1].map(|figures| figures[figure]);
        match (below.zip(above), figure) {
            (Some((below, above)), _) if below[0] < above[0] => {
                below[0] + (above[0] - below[0]) * (wanted - below[1]) / (above[1] - below[1])
            }
            // What else the flash holds stays the same.
            (_, Figure::Flash) => wanted - (measured - predicted),
            (_, Figure::Noise | Figure::Cycles | Figure::Sram) => {
                wanted * (predicted / measured).max(f64::MIN_POSITIVE)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycles(cycles: f64) -> Figures {
        Figures { cycles, ..Figures::default() }
    }

    #[test]
    fn one_trial_gives_a_ratio_and_two_around_the_aim_give_a_line() {
        let mut record = Record::new(cycles(100.0), cycles(200.0));
        assert_eq!(record.to_predict(Figure::Cycles, 150.0), 75.0);
        record.add(cycles(80.0), cycles(120.0));
        assert_eq!(record.to_predict(Figure::Cycles, 150.0), 87.5);
    }
}
