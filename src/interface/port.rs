//! One input, output or state, and the conversion between PyTorch's values and the file's.

use std::fmt;

use graph::{Grid, Tensor, Type};
use itertools::Itertools;
use lower::Encoding;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Layout;
use crate::array::ElementType;
use crate::error::{Error, Result};

/// An input or an output of a lowered model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the exported model.
    pub name: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The type in the file.
    pub dtype: ElementType,
    /// A quantized port's code stands for `(code - zero_point) * scale`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    /// The code of zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zero_point: Option<i32>,
    /// The lowest code, where the range is narrower than the type's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<i32>,
    /// The highest code, where the range is narrower than the type's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<i32>,
    /// The type in PyTorch, where it is not the file's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torch_dtype: Option<ElementType>,
    /// The order of the axes, where it is not PyTorch's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
    /// Its place among the file's inputs or outputs, where that is not its place in PyTorch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    /// For an output whose length depends on the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub padded: Option<Padding>,
}

/// Says that an output's first rows are real, and that the rest are zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Padding {
    /// The axis of the rows.
    pub axis: usize,
    /// The place, among the outputs, of the one that gives the number of real rows.
    pub count: usize,
}

/// A buffer that leaves the model as an output, and comes back as an input of the next call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct State {
    /// What its input and its output have in common.
    #[serde(flatten)]
    pub port: Port,
    /// Its place among the file's inputs.
    pub input: usize,
    /// Its place among the file's outputs.
    pub output: usize,
    /// One value for all elements, or one for each. JSON has no infinities, so they and NaN are strings.
    initial: Vec<Value>,
}

impl Port {
    pub(crate) fn bare(tensor: &tosa::TensorInfo) -> Self {
        Self::plain(&tensor.name, tensor.shape.clone(), ElementType::of_tosa(tensor.dtype))
    }

    pub(crate) fn plain(name: &str, shape: Vec<usize>, dtype: ElementType) -> Self {
        Self::of(name, &Type::new(dtype.core(), shape), dtype, Encoding::Plain)
    }

    /// The same port, taking and giving what the file holds.
    pub(super) fn raw(&self) -> Self {
        Self { position: self.position, ..Self::plain(&self.name, self.shape.clone(), self.dtype) }
    }

    /// For a value of PyTorch's type `ty`, which the file holds as `dtype`.
    pub(crate) fn of(name: &str, ty: &Type, dtype: ElementType, encoding: Encoding) -> Self {
        let quantization = match encoding {
            Encoding::Plain => None,
            Encoding::Quantized(quantization) => Some(quantization),
        };
        let narrowed = quantization.filter(|q| (q.min, q.max) != (q.width.min_code(), q.width.max_code()));
        Self {
            name: name.to_owned(),
            shape: ty.shape.clone(),
            dtype,
            scale: quantization.map(|quantization| quantization.scale),
            zero_point: quantization.map(|quantization| quantization.zero_point),
            min: narrowed.map(|quantization| quantization.min),
            max: narrowed.map(|quantization| quantization.max),
            torch_dtype: Some(ElementType::of_core(ty.dtype)).filter(|&torch| torch != dtype),
            layout: None,
            position: None,
            padded: None,
        }
    }

    /// With its place in the file, given its place in PyTorch.
    pub(super) fn placed(&self, index: usize) -> (usize, &Self) {
        (self.position.unwrap_or(index), self)
    }

    /// Its size in the file; `None` if that overflows.
    pub(crate) fn bytes(&self) -> Option<usize> {
        self.shape.iter().try_fold(self.dtype.bytes(), |size, &length| size.checked_mul(length))
    }

    /// Whether this is a sound description of a port that the file itself describes as `stored`.
    pub(super) fn suits(&self, stored: &Self) -> bool {
        let quantization = |port: &Self| port.scale.map(|scale| (scale as f32, port.zero_point));
        let sound = |grid: Grid| {
            let codes = self.dtype.core().range().unwrap_or(0..=0);
            grid.scales[0].is_normal()
                && grid.scales[0] > 0.0
                && codes.contains(&grid.zero_points[0])
                && grid.min < grid.max
                && codes.contains(&grid.min)
                && codes.contains(&grid.max)
        };
        self.bytes().is_some_and(|bytes| Some(bytes) == stored.bytes())
            && (self.layout.is_none() || self.shape.len() == 4)
            && self.dtype == stored.dtype
            && (stored.scale.is_none() || quantization(self) == quantization(stored))
            && self.scale.is_some() == self.zero_point.is_some()
            && self.grid().is_none_or(sound)
    }

    /// The type that PyTorch gives the port.
    pub(crate) fn torch_type(&self) -> Type {
        Type::new(self.torch_dtype.unwrap_or(self.dtype).core(), &self.shape[..])
    }

    pub(crate) fn grid(&self) -> Option<Grid> {
        let (min, max) = self.dtype.core().range().unwrap_or(0..=0).into_inner();
        Some(Grid {
            axis: None,
            scales: vec![self.scale? as f32],
            zero_points: vec![self.zero_point.unwrap_or(0).into()],
            min: self.min.map_or(min, i64::from),
            max: self.max.map_or(max, i64::from),
        })
    }

    /// From PyTorch's values to the file's. Integers given for a float that is quantized are codes already.
    pub(crate) fn encode(
        &self,
        values: &Tensor,
        (dtype, shape): (tosa::DType, &[usize]),
    ) -> Result<tosa::Tensor> {
        let are_codes = self.torch_type().dtype.is_float() && !values.dtype().is_float();
        if let Some(grid) = self.grid().filter(|_| !are_codes) {
            if values.values().any(f64::is_nan) {
                return Err(Error::new(format!("input `{}` is quantized, and cannot hold NaN", self.name)));
            }
            let codes = values.values().map(|x| grid.code(x as f32, 0));
            return Ok(tosa::Tensor::from_ints(dtype, shape, codes));
        }
        if let Some(ints) = values.as_ints() {
            const EXACT_IN_FLOAT32: i64 = 1 << f32::MANTISSA_DIGITS;
            let declared = self.grid().map(|grid| grid.min..=grid.max).or(dtype.range());
            let range = declared.unwrap_or(-EXACT_IN_FLOAT32..=EXACT_IN_FLOAT32);
            if let Some(outlier) = ints.iter().find(|int| !range.contains(*int)) {
                let (name, dtype, (min, max)) = (&self.name, self.dtype, range.into_inner());
                return Err(Error::new(format!(
                    "input `{name}` is {dtype}, from {min} to {max}, and was given {outlier}"
                )));
            }
        }
        Ok(tosa::Tensor::from_floats(dtype, shape, values.values()))
    }

    /// From the file's values to PyTorch's.
    pub(crate) fn decode(&self, stored: &tosa::Tensor) -> Tensor {
        let Type { dtype, shape } = self.torch_type();
        let (scale, zero_point) = (self.scale.unwrap_or(1.0), self.zero_point.unwrap_or(0));
        let reals = stored.to_floats().into_iter().map(|code| (code - f64::from(zero_point)) * scale);
        match dtype.is_float() {
            true => Tensor::floats(&shape, reals.map(|x| x as f32).collect()).cast(dtype),
            false => Tensor::ints(&shape, reals.map(|x| x.round() as i64).collect()).cast(dtype),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name, self.dtype, self.shape)?;
        self.padded.map_or(Ok(()), |padded| {
            write!(f, ", whose valid rows are counted by output {}", padded.count)
        })?;
        match self.scale.zip(self.zero_point) {
            Some((scale, zero_point)) => write!(f, ", scale {}, zero point {zero_point}", scale as f32),
            None => Ok(()),
        }
    }
}

impl State {
    pub(crate) fn new(port: Port, input: usize, output: usize, initial: &Tensor) -> Self {
        let grid = port.grid();
        let stored = |x: f64| match &grid {
            Some(grid) => grid.code(x as f32, 0).into(),
            None if !x.is_finite() => x.to_string().into(),
            None if port.dtype.core().is_float() => x.into(),
            None => Value::from(x as i64),
        };
        let count = if initial.uniform().is_some() { 1 } else { usize::MAX };
        let initial = initial.values().take(count).map(stored).collect_vec();
        Self { port, input, output, initial }
    }

    /// A state whose elements all start as one code.
    pub(crate) fn filled(port: Port, input: usize, output: usize, code: i32) -> Self {
        Self { port, input, output, initial: vec![code.into()] }
    }

    pub(super) fn has_initial_elements(&self) -> bool {
        let codes = self.port.dtype.core().range();
        let fits = |value: &Value| match &codes {
            Some(codes) => value.as_i64().is_some_and(|code| codes.contains(&code)),
            None => number(value).is_some(),
        };
        [1, self.port.torch_type().size()].contains(&self.initial.len()) && self.initial.iter().all(fits)
    }

    /// The row-major elements before the first call, as the file holds them: codes, if the state is quantized.
    pub fn initial(&self) -> Vec<f64> {
        self.initial.iter().filter_map(number).cycle().take(self.port.torch_type().size()).collect()
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}
