//! What the user says about a model's inputs: their shapes, and the values of those that are fixed.

use std::collections::HashMap;

use graph::{Builder, CpuChoice, DType, Revision, Tensor, Type, Val};
use itertools::Itertools;

use crate::error::ReadError;

/// Stands for an open size in advice.
const EXAMPLE_LENGTH: usize = 96;

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Shapes, by input name, for a model that leaves sizes open.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The inputs that become constants, each with the value of all its elements.
    pub fixed: Vec<(String, f64)>,
    pub revision: Revision,
    pub cpu: CpuChoice,
    /// Those of bfloat16 and the 8-bit floats that a PyTorch model keeps. bfloat16 is otherwise read as float32, and
    /// the others are refused.
    pub narrow_floats: Vec<DType>,
    /// Whether the target can branch and loop on the data.
    pub control_flow: bool,
}

/// The length that a file states for an axis of an input.
pub(crate) enum Length {
    Fixed(usize),
    /// Axes with one name have one length. It may be empty.
    Open(String),
}

/// An input's name, and its lengths unless even its rank is open.
pub(crate) type Declared<'a> = (&'a str, Option<Vec<Length>>);

impl ImportOptions {
    /// A tensor of the model, in the type that the graph holds it in.
    pub(crate) fn held(&self, tensor: &Tensor) -> Tensor {
        let is_widened = tensor.dtype() == DType::BF16 && !self.narrow_floats.contains(&DType::BF16);
        if is_widened { tensor.cast(DType::F32) } else { tensor.clone() }
    }

    /// A new input, or the constant that takes its place.
    pub(crate) fn input<'b>(&self, builder: &'b Builder, name: &str, ty: Type) -> Result<Val<'b>, ReadError> {
        let Some(&(_, value)) = self.fixed.iter().rfind(|(fixed, _)| fixed == name) else {
            return Ok(builder.input(name, ty));
        };
        let element = Tensor::full(ty.dtype, &[], value);
        let fits = |stored: f64| stored == value || ty.dtype.is_float() && stored.is_finite();
        if !element.values().all(fits) {
            let reason = format!("it is {ty}, which cannot hold {value}");
            return Err(ReadError::Fixed { input: name.to_owned(), reason });
        }
        Ok(builder.constant(element).broadcast_to(&ty.shape))
    }

    /// Refuses a name that is none of the model's `inputs`.
    pub(crate) fn check_names(&self, inputs: &[&str]) -> Result<(), ReadError> {
        let reason = || format!("the model has no such input; it has `{}`", inputs.join("`, `"));
        if let Some((input, _)) = self.shapes.iter().find(|(name, _)| !inputs.contains(&&**name)) {
            return Err(ReadError::Shape { input: input.clone(), reason: reason() });
        }
        match self.fixed.iter().find(|(name, _)| !inputs.contains(&&**name)) {
            Some((input, _)) => Err(ReadError::Fixed { input: input.clone(), reason: reason() }),
            None => Ok(()),
        }
    }

    /// The shape of each input. A first axis that is left open is a batch of one.
    pub(crate) fn shapes_of(
        &self,
        inputs: &[Declared<'_>],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Vec<usize>>, ReadError> {
        self.check_names(&inputs.iter().map(|input| input.0).collect_vec())?;
        let given = |name: &str| self.shapes.iter().rfind(|(given, _)| given == name).map(|(_, shape)| shape);
        let mut named = HashMap::new();
        for (name, lengths) in inputs {
            let (Some(lengths), Some(shape)) = (lengths, given(name)) else { continue };
            let fits =
                |(length, &wanted): (&Length, _)| !matches!(*length, Length::Fixed(own) if own != wanted);
            if lengths.len() != shape.len() || !lengths.iter().zip(shape).all(fits) {
                let reason = format!("the file gives it as {}", spelled(lengths));
                return Err(ReadError::Shape { input: (*name).to_owned(), reason });
            }
            named.extend(
                lengths
                    .iter()
                    .map(Length::name)
                    .zip(shape)
                    .filter_map(|(name, &length)| Some((name?, length))),
            );
        }
        for first in inputs.iter().filter_map(|(_, lengths)| lengths.as_ref()?.first()?.name()) {
            named.entry(first).or_insert(1);
        }

        let length = |(axis, length): (usize, &Length)| match length {
            Length::Fixed(length) => Some(*length),
            Length::Open(name) => named.get(&**name).copied().or((axis == 0).then_some(1)),
        };
        let shape = |(name, lengths): &Declared<'_>| {
            if let Some(shape) = given(name) {
                return Ok(shape.clone());
            }
            let open =
                |lengths, example| ReadError::OpenShape { input: (*name).to_owned(), lengths, example };
            let lengths =
                lengths.as_ref().ok_or_else(|| open("unknown".to_owned(), "1x3x96x96".to_owned()))?;
            let shape: Option<Vec<_>> = lengths.iter().enumerate().map(length).collect();
            let example =
                || lengths.iter().enumerate().map(|it| length(it).unwrap_or(EXAMPLE_LENGTH)).join("x");
            let shape = shape.ok_or_else(|| open(spelled(lengths), example()))?;
            if lengths.iter().any(|length| matches!(length, Length::Open(_))) {
                let shape = shape.iter().join("x");
                notes.push(format!("the input `{name}` has open sizes, and is fixed at {shape}; choose others with --shape {name}={shape}"));
            }
            Ok(shape)
        };
        inputs.iter().map(shape).collect()
    }
}

impl Length {
    fn name(&self) -> Option<&str> {
        match self {
            Self::Open(name) if !name.is_empty() => Some(name),
            Self::Open(_) | Self::Fixed(_) => None,
        }
    }
}

fn spelled(lengths: &[Length]) -> String {
    let each = |length: &Length| match length {
        Length::Fixed(length) => length.to_string(),
        Length::Open(_) => length.name().unwrap_or("?").to_owned(),
    };
    format!("[{}]", lengths.iter().map(each).join(", "))
}
