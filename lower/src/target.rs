//! What a model is compiled for.

use std::fmt;
use std::str::FromStr;

use ethos::Accelerator;
use itertools::Itertools;
use quant::Support;
use tosa::{DType, Feature, OpKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Tosa(tosa::Target),
    Ethos(Accelerator),
    Vgf,
}

impl Target {
    /// The profiles and extensions that the target takes.
    pub fn tosa(self) -> tosa::Target {
        match self {
            Self::Tosa(target) => target,
            Self::Ethos(_) => ethos::TOSA,
            Self::Vgf => tosa::Target::INT.with(Feature::Int16).with(Feature::Int4).with(Feature::Fp),
        }
    }

    pub fn has(self, feature: Feature) -> bool {
        self.tosa().has(feature)
    }

    pub fn accelerator(self) -> Option<Accelerator> {
        match self {
            Self::Ethos(accelerator) => Some(accelerator),
            Self::Tosa(_) | Self::Vgf => None,
        }
    }
}

/// How a matrix product takes int16.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WideProducts {
    Native,
    /// Its left operand as two of int8, each in a product of its own.
    ByBytes,
    /// It is valid TOSA, which the NPU runs only as many smaller operators.
    Rebuilt,
}

impl Target {
    pub(crate) fn wide_products(self) -> WideProducts {
        match self.accelerator() {
            _ if !self.has(Feature::Int16) => WideProducts::ByBytes,
            Some(npu) if !ethos::has(npu, OpKind::MatMul, DType::Int16) => WideProducts::Rebuilt,
            Some(_) | None => WideProducts::Native,
        }
    }

    pub(crate) fn int16_tables(self) -> Support {
        match self.accelerator() {
            _ if !self.has(Feature::Int16) => Support::Lacking,
            Some(npu) if !ethos::trusts_int16_tables(npu) => Support::OnRequest,
            Some(_) | None => Support::Doubled,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tosa(target) => target.fmt(f),
            Self::Ethos(accelerator) => accelerator.fmt(f),
            Self::Vgf => f.write_str("vgf"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error(transparent)]
    Tosa(#[from] tosa::TargetError),
    #[error(
        "`{0}` is not a target; choose TOSA-1.0+FP, TOSA-1.0+INT, TOSA-1.0+INT+FP (each with any extensions, \
         as in TOSA-1.0+INT+int16), vgf, {accelerators}",
        accelerators = Accelerator::all().format(", ")
    )]
    Unknown(String),
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let name = text.trim().to_lowercase();
        if name.starts_with("tosa") {
            return Ok(Self::Tosa(text.parse()?));
        }
        let mut named = Accelerator::all().map(Self::Ethos).chain([Self::Vgf]);
        named.find(|target| target.to_string() == name).ok_or_else(|| TargetError::Unknown(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_read_in_any_letter_case() {
        for (typed, name) in
            [("Ethos-U55-128", "ethos-u55-128"), ("VGF", "vgf"), ("tosa-1.0+fp", "TOSA-1.0+FP")]
        {
            assert_eq!(typed.parse::<Target>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_size_that_does_not_exist_lists_those_that_do() {
        assert!("ethos-u55-512".parse::<Target>().unwrap_err().to_string().contains("ethos-u55-256"));
    }
}
