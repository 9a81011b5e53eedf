//! Lowered values, and conversions between the ways to store them.

use emit::{Emitter, Val};
use graph::Tensor;
use quant::{Quantization, Repr, Width};
use tosa::{DType, Feature};

use crate::Target;
use crate::fixed::{Codes, Wide, WideValue, code_type};

/// How a TOSA tensor holds a core value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Storage {
    /// Also integers on the FP profile alone, which cannot so much as reshape an int32.
    Float(DType),
    Quantized(Quantization),
    Int32,
    Bool,
}

impl Storage {
    pub(crate) const FLOAT32: Self = Self::Float(DType::Fp32);

    /// TOSA does little more with these than move and convert them.
    pub(crate) fn is_float8(self) -> bool {
        matches!(self, Self::Float(DType::Fp8E4M3 | DType::Fp8E5M2))
    }

    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Float(dtype) => dtype,
            Self::Quantized(quantization) => code_type(quantization.width),
            Self::Int32 => DType::Int32,
            Self::Bool => DType::Bool,
        }
    }

    /// The element that stands for `real`.
    pub(crate) fn encode(self, real: f64) -> f64 {
        match self {
            Self::Quantized(quantization) => quantization.code(real).into(),
            Self::Float(DType::Fp8E4M3) => graph::DType::F8E4M3.round(real as f32).into(),
            Self::Float(_) | Self::Int32 => real,
            Self::Bool => (real != 0.0).into(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'e> {
    pub(crate) emitter: &'e Emitter,
    pub(crate) target: Target,
    /// See [`graph::Graph::rounds_as_tflite`].
    pub(crate) rounds_as_tflite: bool,
}

impl<'e> Context<'e> {
    pub(crate) fn storage(self, repr: Repr, dtype: graph::DType) -> Storage {
        match repr {
            Repr::Float => Storage::Float(match dtype {
                graph::DType::F16 => DType::Fp16,
                graph::DType::BF16 => DType::Bf16,
                graph::DType::F8E4M3 => DType::Fp8E4M3,
                graph::DType::F8E5M2 => DType::Fp8E5M2,
                _ => DType::Fp32,
            }),
            Repr::Quantized(quantization) => Storage::Quantized(quantization),
            Repr::Wide => Storage::Int32,
            Repr::Exact => self.integers(),
            Repr::Bool => Storage::Bool,
        }
    }

    pub(crate) fn integers(self) -> Storage {
        if self.target.has(Feature::Int) { Storage::Int32 } else { Storage::Float(DType::Fp32) }
    }

    pub(crate) fn computed(self, val: Val<'e>, storage: Storage) -> Value<'e> {
        Value { context: self, held: Held::Computed(val, storage), wide: None, magnitude: f64::INFINITY }
    }

    pub(crate) fn constant(self, tensor: Tensor) -> Value<'e> {
        Value { context: self, held: Held::Constant(tensor), wide: None, magnitude: f64::INFINITY }
    }

    /// A reader that takes no wide operand finds it in int16. Unless there is one, that form is dropped.
    pub(crate) fn wide(self, value: WideValue<'e>) -> Value<'e> {
        let Codes { val, quantization } = value.in_16_bits();
        Value { wide: Some(value), ..self.computed(val, Storage::Quantized(quantization)) }
    }
}

/// A core value, as its readers find it.
#[derive(Clone)]
pub(crate) struct Value<'e> {
    pub(crate) context: Context<'e>,
    held: Held<'e>,
    /// All of its digits, if the plan keeps it in int32.
    pub(crate) wide: Option<WideValue<'e>>,
    /// For an integer, a bound on its absolute value.
    pub(crate) magnitude: f64,
}

#[derive(Clone)]
enum Held<'e> {
    Computed(Val<'e>, Storage),
    /// Not in the graph yet: each reader stores it in the way that suits it.
    Constant(Tensor),
}

impl<'e> Value<'e> {
    pub(crate) fn bounded(self, magnitude: f64) -> Self {
        Self { magnitude, ..self }
    }

    pub(crate) fn computed(&self) -> Option<Val<'e>> {
        match self.held {
            Held::Computed(val, _) => Some(val),
            Held::Constant(_) => None,
        }
    }

    pub(crate) fn storage(&self) -> Option<Storage> {
        match self.held {
            Held::Computed(_, storage) => Some(storage),
            Held::Constant(_) => None,
        }
    }

    pub(crate) fn constant(&self) -> Option<&Tensor> {
        match &self.held {
            Held::Computed(..) => None,
            Held::Constant(tensor) => Some(tensor),
        }
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        match &self.held {
            Held::Computed(val, _) => val.shape(),
            Held::Constant(tensor) => tensor.shape().to_vec(),
        }
    }

    /// Whether the core value is an integer or a bool, however it is stored.
    pub(crate) fn is_whole(&self) -> bool {
        self.magnitude.is_finite()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// In float32, if it is computed as a float.
    pub(crate) fn widened(&self) -> Self {
        match self.held {
            Held::Computed(val, Storage::Float(_)) => {
                Self { held: Held::Computed(val.cast(DType::Fp32), Storage::FLOAT32), ..*self }
            }
            Held::Computed(..) | Held::Constant(_) => self.clone(),
        }
    }

    pub(crate) fn reshape(&self, shape: &[usize]) -> Self {
        let held = match &self.held {
            Held::Computed(val, storage) => Held::Computed(val.reshape(shape), *storage),
            Held::Constant(tensor) => Held::Constant(tensor.reshape(shape)),
        };
        Self { held, wide: None, ..*self }
    }

    /// The same numbers in another storage: rounded to the nearest, and saturated.
    pub(crate) fn stored_as(&self, storage: Storage) -> Val<'e> {
        match &self.held {
            Held::Computed(val, own) => self.convert(*val, *own, storage),
            Held::Constant(tensor) => {
                let elements = tensor.values().map(|real| storage.encode(real));
                self.context.emitter.constant(tosa::Tensor::from_floats(
                    storage.dtype(),
                    tensor.shape(),
                    elements,
                ))
            }
        }
    }

    fn convert(&self, x: Val<'e>, from: Storage, to: Storage) -> Val<'e> {
        match (from, to) {
            _ if from == to => x,
            (Storage::Float(_), Storage::Float(_)) if !to.is_float8() => x.cast(to.dtype()),
            // PyTorch saturates, where CAST would give NaN.
            (Storage::FLOAT32, Storage::Float(DType::Fp8E4M3)) => {
                let largest = graph::DType::F8E4M3.largest();
                x.clamp(-largest, largest).cast(to.dtype())
            }
            _ if from != Storage::FLOAT32 && (from.is_float8() || to.is_float8()) => {
                self.convert(self.convert(x, from, Storage::FLOAT32), Storage::FLOAT32, to)
            }
            (Storage::Bool, Storage::Int32) => x.cast(DType::Int32),
            (Storage::Bool, _) => {
                x.select(x.emitter().number(to.dtype(), x.rank(), to.encode(1.0)), to.encode(0.0))
            }
            (Storage::Float(_), Storage::Bool) => !x.equal(0.0),
            (Storage::Float(_) | Storage::Int32, Storage::Float(_) | Storage::Int32 | Storage::Bool) => {
                x.cast(to.dtype())
            }
            (Storage::Float(_), Storage::Quantized(to)) => Codes::from_float(x, to).val,
            (Storage::Int32, Storage::Quantized(to)) => {
                Wide { val: x, scale: 1.0, bound: self.magnitude }.narrow(to).val
            }
            (Storage::Quantized(from), Storage::Float(dtype)) => Codes::new(x, from).to_float().cast(dtype),
            (Storage::Quantized(from), Storage::Quantized(to)) => Codes::new(x, from).convert(to).val,
            (Storage::Quantized(from), Storage::Int32) => Codes::new(x, from).widen(1.0).val,
            (Storage::Quantized(from), Storage::Bool) => !Codes::new(x, from).wide().val.equal(0.0),
        }
    }

    /// The value as codes. A constant gets the finest ones of `width`, once it is cut to `±limit`; a float
    /// gets `otherwise`.
    pub(crate) fn codes(&self, width: Width, limit: f64, otherwise: Quantization) -> Codes<'e> {
        let quantization = match &self.held {
            Held::Computed(_, Storage::Quantized(own)) => *own,
            Held::Computed(..) => otherwise,
            Held::Constant(tensor) => {
                finest(tensor, width, limit).unwrap_or(Quantization::new(width, otherwise.scale, 0))
            }
        };
        Codes::new(self.stored_as(Storage::Quantized(quantization)), quantization)
    }
}

/// The finest quantization of a constant that is cut to `±limit`, and that keeps whole numbers whole if it can.
/// `None` if the constant is all zeros.
fn finest(constant: &Tensor, width: Width, limit: f64) -> Option<Quantization> {
    let (low, high) = constant.values().fold((0.0, 0.0), |(low, high), x| (x.min(low), x.max(high)));
    let (low, high) = (low < high).then_some((low.max(-limit), high.min(limit)))?;
    let covering = Quantization::covering(width, low, high);
    if covering.scale > 1.0 || constant.values().any(|x| x.fract() != 0.0) {
        return Some(covering);
    }
    let scale = covering.scale.log2().ceil().exp2();
    let zero_point = match width {
        Width::Int8 => width.min_code() - (low / scale).round() as i32,
        Width::Int16 => 0,
    };
    Some(Quantization::new(width, scale, zero_point))
}
