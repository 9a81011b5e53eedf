//! What the user asks of the quantizer, and what the target allows.

use std::ops::RangeInclusive;

use graph::Tensor;
use serde::{Deserialize, Serialize};

use crate::{Settings, Width};

#[derive(Clone, Debug)]
pub struct Options {
    /// The width of every value that nothing else decides.
    pub activations: Width,
    /// Within [`Self::WEIGHT_BITS`].
    pub weight_bits: u32,
    pub effort: Effort,
    pub settings: Settings,
    /// The signal-to-noise ratio in dB that every output is to reach, by raising the precision of some layers.
    pub min_sqnr: Option<f64>,
    /// The inputs that the model was exported with. They stand in for samples where a model that arrives
    /// quantized leaves a value out.
    pub example: Option<Vec<Tensor>>,
}

impl Options {
    pub const WEIGHT_BITS: RangeInclusive<u32> = 4..=8;

    pub(crate) fn validate(&self, abilities: Abilities) -> Result<(), String> {
        let (wanted, bits) = (self.weight_bits, Self::WEIGHT_BITS);
        if let Some(help) = abilities.lack(self.activations.into()) {
            Err(format!("the target has no int16 activations\n  help: {help}"))
        } else if !bits.contains(&wanted) {
            Err(format!("weights cannot have {wanted} bits; choose from {} to {}", bits.start(), bits.end()))
        } else if self.min_sqnr.is_some_and(|least| !least.is_finite()) {
            Err("the least SQNR must be a finite number of decibels".to_owned())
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
            settings: Settings::default(),
            min_sqnr: None,
            example: None,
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

/// What the target can do beyond int8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// Whether int16 values can be moved, convolved and looked up. Arithmetic can always read them.
    pub int16: bool,
    /// Whether an int16 matrix product runs natively.
    pub int16_matmul: bool,
    /// Whether int16 tables may be used where the user did not ask for int16.
    pub int16_tables: bool,
    pub float: bool,
}

/// How finely a float value is stored, from the coarsest to the finest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    Int8,
    Int16,
    Float,
}

impl Precision {
    pub(crate) fn width(self) -> Option<Width> {
        match self {
            Self::Int8 => Some(Width::Int8),
            Self::Int16 => Some(Width::Int16),
            Self::Float => None,
        }
    }
}

impl From<Width> for Precision {
    fn from(width: Width) -> Self {
        match width {
            Width::Int8 => Self::Int8,
            Width::Int16 => Self::Int16,
        }
    }
}

impl Abilities {
    /// What to do, if the target cannot compute in this precision.
    pub(crate) fn lack(self, precision: Precision) -> Option<&'static str> {
        match precision {
            Precision::Int16 if !self.int16 => Some("choose a target with int16, such as TOSA-1.0+INT+int16"),
            Precision::Float if !self.float => Some("choose a target with floats: vgf or TOSA-1.0+INT+FP"),
            _ => None,
        }
    }
}
