//! A comparison as a table for the terminal.

use std::fmt;

use itertools::Itertools;

use super::{Comparison, LayerReport, OutputReport};
use crate::tally::EXACT_DB;

pub(super) fn decibels(sqnr: f64) -> String {
    if sqnr < EXACT_DB { format!("{sqnr:.1} dB") } else { "exact".into() }
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

pub(super) fn span([low, high]: [f64; 2]) -> String {
    format!("{} to {}", short(low), short(high))
}

/// With three significant digits.
pub(super) fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e6).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

impl fmt::Display for OutputReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "output `{}`: {}, largest error {}",
            self.name,
            decibels(self.sqnr_db),
            short(self.max_error)
        )?;
        self.measures().try_for_each(|measure| write!(f, ", {measure}"))
    }
}

impl OutputReport {
    /// Those that suit this output, in words.
    pub(super) fn measures(&self) -> impl Iterator<Item = String> {
        let accuracy = self.accuracy.zip(self.float_accuracy);
        let measures = [
            self.top1_agreement.map(|share| format!("top-1 agreement {}", percent(share))),
            self.kl_divergence.map(|nats| format!("KL divergence {}", short(nats))),
            self.cosine.map(|cosine| format!("cosine {cosine:.4}")),
            self.equal.map(|share| format!("{} equal", percent(share))),
            accuracy.map(|(own, float)| format!("accuracy {} (float {})", percent(own), percent(float))),
        ];
        measures.into_iter().flatten()
    }
}

pub(super) const TITLES: [&str; 7] = ["layer", "operator", "type", "range", "own", "so far", "clipped"];
/// The columns from this one on are figures.
pub(super) const FIRST_FIGURE: usize = 4;

impl LayerReport {
    /// Under [`TITLES`].
    pub(super) fn cells(&self) -> [String; 7] {
        [
            self.layer.clone(),
            [self.operator.trim_start_matches("aten.")].into_iter().chain(self.step.as_deref()).join(": "),
            self.dtype.to_string(),
            span(self.range),
            decibels(self.own_sqnr_db),
            decibels(self.sqnr_db),
            percent(self.clipped),
        ]
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outputs.iter().try_for_each(|output| writeln!(f, "{output}"))?;
        let shown = &self.layers[..f.precision().unwrap_or(usize::MAX).min(self.layers.len())];
        if shown.is_empty() {
            return Ok(());
        }
        writeln!(
            f,
            "\n{} of {} layers over {} samples, worst first:",
            shown.len(),
            self.layers.len(),
            self.samples
        )?;
        let rows: Vec<_> =
            [TITLES.map(String::from)].into_iter().chain(shown.iter().map(LayerReport::cells)).collect();
        let widths: [usize; 7] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
        });
        for row in rows {
            for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
                if column < FIRST_FIGURE {
                    write!(f, "  {cell:<width$}")
                } else {
                    write!(f, "  {cell:>width$}")
                }?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
