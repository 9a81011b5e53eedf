//! Targets: the profiles and extensions that a device has.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use strum::IntoEnumIterator;

const VERSION: &str = "TOSA-1.0";

/// A profile or an extension of TOSA 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Feature {
    /// The integer profile.
    #[strum(serialize = "INT")]
    Int,
    /// The floating-point profile.
    #[strum(serialize = "FP")]
    Fp,
    /// 16-bit activations, with 48-bit accumulators.
    Int16,
    /// 4-bit weights.
    Int4,
    /// [`Rounding::Double`](crate::Rounding::Double).
    DoubleRound,
    /// [`Rounding::Inexact`](crate::Rounding::Inexact).
    InexactRound,
    /// bfloat16 tensors.
    Bf16,
    /// 8-bit floats with four exponent bits.
    Fp8E4M3,
    /// 8-bit floats with five exponent bits.
    Fp8E5M2,
    /// Fourier transforms.
    Fft,
    /// Tensors that last from one run to the next.
    Variable,
    /// Conditions and loops.
    ControlFlow,
    /// Zero points, tables and shapes that are not constants. No [`Graph`](crate::Graph) needs this extension.
    Dynamic,
}

impl Feature {
    /// The profile that an extension builds on, unless either will do.
    pub(crate) fn profile(self) -> Option<Self> {
        match self {
            Self::Int16 | Self::Int4 | Self::DoubleRound | Self::InexactRound => Some(Self::Int),
            Self::Bf16 | Self::Fp8E4M3 | Self::Fp8E5M2 | Self::Fft => Some(Self::Fp),
            Self::Int | Self::Fp | Self::Variable | Self::ControlFlow | Self::Dynamic => None,
        }
    }
}

/// One or both profiles and any extensions, at the 8K level. Its text is `TOSA-1.0+INT+FP+int16`,
/// read in any letter case.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    features: u32,
}

impl Target {
    /// The integer profile alone.
    pub const INT: Self = Self::NONE.with(Feature::Int);
    /// The floating-point profile alone.
    pub const FP: Self = Self::NONE.with(Feature::Fp);
    /// Both profiles with int16, int4 and doubleround.
    pub const FULL: Self =
        Self::INT.with(Feature::Fp).with(Feature::Int16).with(Feature::Int4).with(Feature::DoubleRound);
    /// [`Target::FULL`] with bf16, fp8e4m3, fp8e5m2, fft, variable and controlflow.
    pub const EXTENDED: Self = Self::FULL
        .with(Feature::Bf16)
        .with(Feature::Fp8E4M3)
        .with(Feature::Fp8E5M2)
        .with(Feature::Fft)
        .with(Feature::Variable)
        .with(Feature::ControlFlow);
    pub(crate) const NONE: Self = Self { features: 0 };

    /// This target and one more feature.
    #[must_use]
    pub const fn with(self, feature: Feature) -> Self {
        Self { features: self.features | 1 << feature as u32 }
    }

    /// Whether the target has a feature.
    pub const fn has(self, feature: Feature) -> bool {
        self.features & 1 << feature as u32 != 0
    }

    /// The features of both.
    pub(crate) const fn union(self, other: Self) -> Self {
        Self { features: self.features | other.features }
    }

    /// The first feature of `other` that this target does not have.
    pub(crate) fn lacks(self, other: Self) -> Option<Feature> {
        other.features().find(|&feature| !self.has(feature))
    }

    /// The target's features, profiles first.
    pub fn features(self) -> impl Iterator<Item = Feature> {
        Feature::iter().filter(move |&feature| self.has(feature))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}+{}", self.features().format("+"))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a text names no [`Target`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// It does not start with `TOSA-1.0`.
    #[error("`{0}` is not {VERSION}; a target looks like {VERSION}+INT+int16")]
    Version(String),
    /// A word is neither a profile nor an extension.
    #[error("{VERSION} has no profile or extension `{0}`; it has {all}", all = Feature::iter().join(", "))]
    Unknown(String),
    /// It names no profile.
    #[error("a target needs a profile: add +INT, +FP or both")]
    NoProfile,
    /// It names an extension (first) without the profile that this builds on (second).
    #[error("the {0} extension needs the {1} profile: add +{1}")]
    Orphan(Feature, Feature),
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let mut words = text.split('+').map(str::trim);
        let version = words.next().unwrap_or_default();
        if !version.eq_ignore_ascii_case(VERSION) {
            return Err(TargetError::Version(version.to_owned()));
        }
        let target = words.try_fold(Self::NONE, |target, word| {
            word.parse()
                .map(|feature| target.with(feature))
                .map_err(|_| TargetError::Unknown(word.to_owned()))
        })?;
        if !target.has(Feature::Int) && !target.has(Feature::Fp) {
            return Err(TargetError::NoProfile);
        }
        for extension in target.features() {
            if let Some(profile) = extension.profile().filter(|&profile| !target.has(profile)) {
                return Err(TargetError::Orphan(extension, profile));
            }
        }
        Ok(target)
    }
}
