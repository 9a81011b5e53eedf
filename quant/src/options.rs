//! What the user asks of the quantizer.

use graph::Interval;

use crate::{Error, Figure, Precision, Quantization, Target, Width};

#[derive(Clone, Debug)]
pub struct Options {
    /// The width of every value that nothing else decides.
    pub activations: Width,
    /// One of [`Self::WEIGHT_BITS`].
    pub weight_bits: u32,
    pub effort: Effort,
    /// The width of the float inputs, and of the float outputs, unless a rule says otherwise.
    pub input_width: Option<Width>,
    pub output_width: Option<Width>,
    /// The signal-to-noise ratio in dB that every output is to reach, by raising the precision of some layers.
    pub min_sqnr: Option<f64>,
    /// What to search for, among the plans that keep `min_sqnr` and the goal's budgets.
    pub goal: Option<Goal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goal {
    /// The one to make least.
    pub figure: Figure,
    pub max_cycles: Option<u64>,
    /// In bytes.
    pub max_flash: Option<u64>,
    pub max_sram: Option<u64>,
}

impl Options {
    pub const WEIGHT_BITS: [u32; 6] = [4, 5, 6, 7, 8, 16];
    pub(crate) const WEIGHT_BITS_ADVICE: &str = "choose from 4 to 8, or 16";

    pub(crate) fn validate(&self, target: &dyn Target) -> Result<(), Error> {
        let (wanted, bits, precision) = (self.weight_bits, Self::WEIGHT_BITS, self.activations.into());
        if !target.has(precision) {
            Err(Error::Lacking { problem: format!("the target has no {precision} activations"), precision })
        } else if [self.input_width, self.output_width].contains(&Some(Width::Int16))
            && !target.has(Precision::Int16)
        {
            Err(Error::Lacking {
                problem: "the target has no int16 ports".into(),
                precision: Precision::Int16,
            })
        } else if !bits.contains(&wanted) {
            Err(Error::invalid(format!("weights cannot have {wanted} bits; {}", Self::WEIGHT_BITS_ADVICE)))
        } else if self.min_sqnr.is_some_and(|least| !least.is_finite()) {
            Err(Error::invalid("the least SQNR must be a finite number of decibels"))
        } else {
            Ok(())
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            activations: Width::Int8,
            weight_bits: 8,
            effort: Effort::default(),
            input_width: None,
            output_width: None,
            min_sqnr: None,
            goal: None,
        }
    }
}

/// How much time is spent on accuracy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    Low,
    #[default]
    Normal,
    High,
}

/// What the settings or a saved plan say of one value. Its precision and range stand at its group's leader.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Override {
    pub precision: Option<Precision>,
    pub weight_bits: Option<u32>,
    pub range: Option<Interval>,
    /// Only a saved plan gives this.
    pub quantization: Option<Quantization>,
}

impl Override {
    pub(crate) fn has_range(self) -> bool {
        self.range.is_some() || self.quantization.is_some()
    }
}
