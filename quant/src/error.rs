//! What the quantizer refuses or warns of, and what would help.

use graph::Diagnostic;

use crate::{Figure, Figures, Precision};

/// A refusal or a warning about one layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub diagnostic: Diagnostic,
    /// Another way out, beside the diagnostic's own help.
    pub remedy: Option<Remedy>,
}

/// A change to how the quantizer is called. The caller words it, since it knows how its users ask for that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    Calibrate,
    CalibrateAgain,
    /// Make the layer int16 in the settings.
    WidenLayer,
    MoreWeightBits,
    MoreEffort,
    TargetWith(Precision),
    /// The name that was probably meant.
    Spell(String),
}

#[derive(Debug)]
pub enum Error {
    Layers(Vec<Finding>),
    /// The options, the settings or the plan do not suit the model.
    Invalid {
        problem: String,
        remedy: Option<Remedy>,
    },
    /// They ask for a precision that the target lacks.
    Lacking {
        problem: String,
        precision: Precision,
    },
    /// What the caller's [`Samples`](crate::Samples) or [`Judge`](crate::Judge) gave.
    Caller(Box<dyn std::error::Error + Send + Sync>),
    /// The least SQNR that was asked for, and the most that was reached, in dB.
    OutOfReach {
        wanted: f64,
        reached: f64,
        remedies: Vec<Remedy>,
    },
    /// The plan that came nearest to the goal's limits, and those that it passes.
    NothingFits {
        nearest: Figures,
        binding: Vec<Figure>,
    },
}

impl Finding {
    pub(crate) fn with_remedy(diagnostic: Diagnostic, remedy: Remedy) -> Self {
        Self { diagnostic, remedy: Some(remedy) }
    }
}

impl Error {
    pub(crate) fn invalid(problem: impl Into<String>) -> Self {
        Self::Invalid { problem: problem.into(), remedy: None }
    }

    /// `wrong` is none of the `names`.
    pub(crate) fn misspelt<'n>(problem: String, wrong: &str, names: impl Iterator<Item = &'n str>) -> Self {
        let nearest =
            names.filter(|name| !name.is_empty()).min_by_key(|name| strsim::osa_distance(wrong, name));
        Self::Invalid { problem, remedy: nearest.map(|name| Remedy::Spell(name.to_owned())) }
    }
}

impl From<Diagnostic> for Finding {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostic, remedy: None }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Layers(vec![diagnostic.into()])
    }
}
