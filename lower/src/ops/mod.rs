//! Each core operator has one function here, which chooses a float, fixed-point or integer form by how its result
//! is stored. It asks for its operands in the storage that it needs, so any plan can be lowered.

mod arithmetic;
mod convolution;
mod distance;
mod fourier;
mod indexing;
mod integer;
mod matmul;
mod movement;
mod normalize;
mod operation;
mod pointwise;
mod pool;
mod ports;
mod reduce;
mod resize;
mod short_softmax;
mod softmax;
mod wide;
mod wide_convolution;
mod window;

use emit::Val;
use graph::{DType, Diagnostic, Node, Op, Tensor, ValueId};
use quant::{Plan, Repr};

pub(crate) use self::distance::Distances;
pub(crate) use self::operation::Operation;
pub use self::ports::Encoding;
pub(crate) use self::ports::{declare_inputs, declare_output, is_variable};
use crate::value::{Storage, Value};

/// The error is boxed because it is rare and large.
type Lowering<T> = Result<T, Box<Diagnostic>>;

impl<'e> Operation<'_, 'e> {
    pub(crate) fn lower(&self, id: ValueId, plan: &Plan, inputs: &ports::Inputs<'e>) -> Lowering<Value<'e>> {
        if let Some(constant) = self.fold()? {
            return Ok(constant);
        }
        let is_wide = plan.values[id] == Repr::Wide;
        let plainly = |operation: &Operation<'_, 'e>| operation.plainly(id, plan, inputs);
        match is_wide || self.operands.iter().any(|operand| operand.wide.is_some()) {
            true => self.with_wide_values(is_wide, plan.weights.get(&id), plainly),
            false => plainly(self),
        }
    }

    fn plainly(&self, id: ValueId, plan: &Plan, inputs: &ports::Inputs<'e>) -> Lowering<Value<'e>> {
        if !self.needs_float32(plan) {
            return self.lower_as_stored(id, plan, inputs);
        }
        let operands = self.operands.iter().map(Value::widened).collect();
        let storage = if matches!(self.storage, Storage::Float(_)) { Storage::FLOAT32 } else { self.storage };
        let wide = Self { operands, storage, ..*self }.lower_as_stored(id, plan, inputs)?;
        Ok(self.context.computed(wide.stored_as(self.storage), self.storage))
    }

    /// Whether it is arithmetic on 8-bit floats, or reads a value that a narrowing plan has kept in float32.
    fn needs_float32(&self, plan: &Plan) -> bool {
        let Node { op, operands, .. } = self.node;
        let has_float8 =
            self.operands.iter().filter_map(Value::storage).chain([self.storage]).any(Storage::is_float8);
        let is_kept = |(id, operand): (&ValueId, &Value<'_>)| {
            let is_float32 = operand
                .constant()
                .map_or(operand.storage() == Some(Storage::FLOAT32), |it| it.dtype() == DType::F32);
            is_float32 && plan.values[*id] == Repr::Float && !plan.narrowed.contains_key(id)
        };
        has_float8 && !(op.only_copies() || matches!(op, Op::Input(_) | Op::Cast(_)))
            || !plan.narrowed.is_empty() && operands.iter().zip(&self.operands).any(is_kept)
    }

    /// The operand, if it is a constant of bfloat16 or 8-bit floats that the passes left to be widened as the model runs.
    fn compact_weight(&self) -> Option<&Tensor> {
        self.operands[0]
            .constant()
            .filter(|weight| weight.dtype() == DType::BF16 || weight.dtype().is_float8())
    }

    fn lower_as_stored(&self, id: ValueId, plan: &Plan, inputs: &ports::Inputs<'e>) -> Lowering<Value<'e>> {
        let result: Val<'e> = match &self.node.op {
            Op::Opaque(_, refusal) => return Err(refusal.clone()),
            Op::Loop(_) => unreachable!("the walk lowers a loop, as it does the graphs inside"),
            Op::Routine(_) => return Err(self.refusal("has no TOSA form, and only a CPU can run it").into()),
            Op::Constant(_) => unreachable!("a constant is folded"),
            Op::Input(_) => match inputs.get(&id) {
                Some(&(port, _)) => self.input(port)?,
                None => return Ok(self.context.constant(Tensor::full(self.node.ty.dtype, &[], 0.0))),
            },
            Op::Map(function) => self.pointwise(|operation| Ok(operation.map(function)))?,
            Op::Binary(op) => self.pointwise(|operation| operation.binary(*op))?,
            Op::Compare(comparison) => self.pointwise(|operation| Ok(operation.compare(*comparison)))?,
            Op::Select => self.pointwise(|operation| Ok(operation.select()))?,
            Op::Cast(_) if let Some(weight) = self.compact_weight() => self.widen_weight(weight),
            Op::Cast(_) => match self.port_as_it_is(inputs) {
                Some(port) => port,
                None => self.pointwise(|operation| Ok(operation.cast()))?,
            },
            Op::FakeQuant(grid) => self.fake_quant(grid)?,
            Op::Convolution { windows, groups } => {
                self.convolution(windows, *groups, plan.weights.get(&id))?
            }
            Op::MatMul => self.matmul()?,
            Op::Pool { kind, windows } => self.pool(*kind, windows)?,
            Op::Resize { interpolation, samplings } => self.resize(*interpolation, samplings),
            Op::Reduce { reduction, axes } => self.reduce(*reduction, axes)?,
            Op::Scan { reduction, axis } => self.scan(*reduction, *axis)?,
            Op::ArgMax { axis } => self.argmax(*axis),
            Op::Softmax { axis, log, empty_row } => self.softmax(*axis, *log, *empty_row),
            Op::Normalize { axes, centered, epsilon } => self.normalize(axes, *centered, *epsilon),
            Op::Fourier(fourier) => self.fourier(*fourier),
            Op::Reshape(shape) => self.operand(0).reshape(shape),
            Op::Permute(order) => self.operand(0).transpose(order),
            Op::Slice(spans) => self.slice(spans),
            Op::Concat { axis } => self.concat(*axis),
            Op::Pad { amounts, value } => self.operand(0).pad(amounts, self.storage.encode(*value)),
            Op::Tile(copies) => self.operand(0).tile(copies),
            Op::Reverse { axis } => self.operand(0).reverse(*axis),
            Op::Gather { axis } => self.gather(*axis),
            Op::Scatter { axis, accumulate } => self.scatter(*axis, *accumulate),
        };
        Ok(self.context.computed(result.reshape(&self.node.ty.shape), self.storage))
    }
}
