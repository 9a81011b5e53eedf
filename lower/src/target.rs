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
    /// With all that it takes, the extensions that were named included.
    Vgf(tosa::Target),
}

/// Those that Arm's converter takes, and its emulation layer runs rightly. The converter refuses branches, loops and
/// variables, and the emulation layer crashes on the transforms of real models.
const VGF_EXTENSIONS: [Feature; 3] = [Feature::Bf16, Feature::Fp8E4M3, Feature::Fp8E5M2];

impl Target {
    /// The plain `vgf`.
    pub const VGF: Self =
        Self::Vgf(tosa::Target::INT.with(Feature::Int16).with(Feature::Int4).with(Feature::Fp));

    /// The target with an extension named after it.
    fn with(self, word: &str) -> Result<Self, TargetError> {
        match (self, word.trim().parse()) {
            (_, Ok(feature)) if self.has(feature) => Ok(self),
            (Self::Vgf(tosa), Ok(feature)) if VGF_EXTENSIONS.contains(&feature) => {
                Ok(Self::Vgf(tosa.with(feature)))
            }
            (Self::Vgf(_), _) => Err(TargetError::NotForVgf(word.to_owned())),
            _ => Err(TargetError::NotForNpu(self.to_string(), word.to_owned())),
        }
    }

    /// The profiles and extensions that the target takes.
    pub fn tosa(self) -> tosa::Target {
        match self {
            Self::Tosa(target) | Self::Vgf(target) => target,
            Self::Ethos(_) => ethos::TOSA,
        }
    }

    pub fn has(self, feature: Feature) -> bool {
        self.tosa().has(feature)
    }

    pub fn accelerator(self) -> Option<Accelerator> {
        match self {
            Self::Ethos(accelerator) => Some(accelerator),
            Self::Tosa(_) | Self::Vgf(_) => None,
        }
    }
}

/// How a matrix product takes int16.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WideProducts {
    Native,
    /// Its left operand as two of int8, each in a product of its own.
    ByBytes,
    /// It is valid TOSA, which the NPU runs only as many smaller operators. A left operand alone goes by bytes.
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
            Self::Vgf(target) => {
                f.write_str("vgf")?;
                VGF_EXTENSIONS
                    .iter()
                    .filter(|&&named| target.has(named))
                    .try_for_each(|named| write!(f, "+{named}"))
            }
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
    #[error("vgf cannot have `+{0}`: Arm's tools run only +{all}", all = VGF_EXTENSIONS.iter().format(", +"))]
    NotForVgf(String),
    #[error(
        "{0} cannot have `+{1}`: an Ethos-U has no floats, and tosaic cannot verify its branches or variables"
    )]
    NotForNpu(String, String),
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let name = text.trim().to_lowercase();
        if name.starts_with("tosa") {
            return Ok(Self::Tosa(text.parse()?));
        }
        let mut named = Accelerator::all().map(Self::Ethos).chain([Self::VGF]);
        let mut words = name.split('+');
        let first = words.next().unwrap_or_default().trim();
        let plain = named.find(|target| target.to_string() == first);
        words.try_fold(plain.ok_or_else(|| TargetError::Unknown(text.to_owned()))?, Self::with)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_read_in_any_letter_case() {
        for (typed, name) in [
            ("Ethos-U55-128", "ethos-u55-128"),
            ("VGF", "vgf"),
            ("vgf+FP8E4M3+int16+bf16", "vgf+bf16+fp8e4m3"),
            ("tosa-1.0+fp", "TOSA-1.0+FP"),
        ] {
            assert_eq!(typed.parse::<Target>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn an_extension_that_a_targets_tools_lack_is_refused() {
        let refusal = |name: &str| name.parse::<Target>().unwrap_err().to_string();
        assert!(refusal("vgf+controlflow").ends_with("only +bf16, +fp8e4m3, +fp8e5m2"));
        assert!(refusal("ethos-u85-256+controlflow").contains("cannot verify its branches"));
    }

    #[test]
    fn a_size_that_does_not_exist_lists_those_that_do() {
        assert!("ethos-u55-512".parse::<Target>().unwrap_err().to_string().contains("ethos-u55-256"));
    }
}
