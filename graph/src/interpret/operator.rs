//! One operator on known tensors.

use super::element::Element;
use super::error::EvalError;
use super::{fourier, linear, movement, pointwise, routines, rows, spatial};
use crate::{Interpreter, Loop, Op, Tensor, Type};

impl Op {
    pub fn evaluate(&self, operands: &[&Tensor]) -> Result<Tensor, EvalError> {
        let types: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
        let ty = self.result_type(&types.iter().collect::<Vec<_>>())?;
        apply(self, operands.iter().copied().cloned().collect(), &ty)
    }
}

/// The operands obey the operator's rules, and `ty` is the result's type.
pub(super) fn apply(op: &Op, mut operands: Vec<Tensor>, ty: &Type) -> Result<Tensor, EvalError> {
    // Works on whichever kind of element the result has, with `$data` as the way to read an operand.
    macro_rules! moved {
        (|$data:ident| $values:expr) => {
            if ty.dtype.is_float() {
                let $data = f32::data;
                f32::tensor(ty, $values)
            } else {
                let $data = i64::data;
                i64::tensor(ty, $values)
            }
        };
    }
    match op {
        Op::Input(_) | Op::Opaque(..) => return Err(EvalError::Unknown),
        Op::Loop(repeated) => return repeat(repeated, operands),
        Op::Constant(tensor) => return Ok(tensor.clone()),
        _ if ty.size() == 0 => return Ok(Tensor::full(ty.dtype, &ty.shape, 0.0)),
        _ => {}
    }
    let x = operands.remove(0);
    let (rest, from, to) = (&operands[..], &x.shape().to_vec()[..], &ty.shape[..]);
    Ok(match op {
        Op::Input(_) | Op::Constant(_) | Op::Opaque(..) | Op::Loop(_) => {
            unreachable!("these have their results")
        }
        Op::Map(function) => pointwise::map(function, x),
        Op::Binary(op) => pointwise::binary(*op, &x, &rest[0], ty)?,
        Op::Compare(comparison) => pointwise::compare(*comparison, &x, &rest[0], ty),
        Op::Select => moved!(|data| {
            let [a, b] = [0, 1].map(|branch| (data(&rest[branch]), rest[branch].shape()));
            pointwise::select(&x, a, b, to)
        }),
        Op::Cast(dtype) => x.cast(*dtype),
        Op::FakeQuant(grid) => pointwise::fake_quant(grid, x),
        Op::Convolution { windows, groups } => {
            f32::tensor(ty, linear::Filter::new(&rest[0], *groups).convolve(&x, &rest[1], windows, to))
        }
        Op::MatMul => f32::tensor(ty, linear::matmul(&x, &rest[0], to)),
        Op::Pool { kind, windows } => f32::tensor(ty, spatial::pool(*kind, windows, &x)),
        Op::Resize { interpolation, samplings } => {
            f32::tensor(ty, spatial::resize(*interpolation, samplings, &x))
        }
        Op::Reduce { reduction, axes } => rows::reduce(*reduction, axes, &x, ty),
        Op::Scan { reduction, axis } => rows::scan(*reduction, *axis, &x),
        Op::ArgMax { axis } => i64::tensor(ty, rows::arg_max(*axis, &x)),
        Op::Softmax { axis, log, empty_row } => rows::softmax(*axis, *log, *empty_row, &x, rest.first()),
        Op::Normalize { axes, centered, epsilon } => rows::normalize(axes, *centered, *epsilon, &x),
        Op::Routine(routine) => routines::run(*routine, &x, rest, ty)?,
        Op::Fourier(transform) => f32::tensor(ty, fourier::transform(*transform, &x)),
        Op::Reshape(shape) => x.reshape(shape),
        Op::Permute(order) => moved!(|data| movement::permute(data(&x), from, order)),
        Op::Slice(spans) => moved!(|data| movement::slice(data(&x), from, spans)),
        Op::Concat { axis } => moved!(|data| {
            let parts: Vec<_> = [&x].into_iter().chain(rest).map(data).collect();
            movement::concat(&parts, to[..*axis].iter().product())
        }),
        Op::Pad { amounts, value } => {
            let filler = Tensor::full(ty.dtype, &[], *value);
            moved!(|data| movement::pad(data(&x), from, amounts, data(&filler)[0], to))
        }
        Op::Tile(copies) => moved!(|data| movement::tile(data(&x), from, copies)),
        Op::Reverse { axis } => moved!(|data| movement::reverse(data(&x), from, *axis)),
        Op::Gather { axis } => {
            let places = movement::places(from, &rest[0], *axis)?;
            moved!(|data| places.iter().map(|&place| data(&x)[place]).collect())
        }
        Op::Scatter { axis, accumulate } => {
            let places = movement::places(from, &rest[0], *axis)?;
            moved!(|data| movement::scatter(data(&x), &places, data(&rest[1]), *accumulate))
        }
    })
}

fn repeat(Loop { regions, result }: &Loop, mut carried: Vec<Tensor>) -> Result<Tensor, EvalError> {
    const MAX_ITERATIONS: usize = 1_000_000;
    let [condition, body] = regions.each_ref().map(Interpreter::new);
    let run = |region: &Interpreter<'_>, values: &[Tensor]| {
        region.run(values).map_err(|inner| EvalError::InLoop(inner.into()))
    };
    for _ in 0..=MAX_ITERATIONS {
        if run(&condition, &carried)?[0].uniform() == Some(0.0) {
            return Ok(carried.swap_remove(*result));
        }
        carried = run(&body, &carried)?;
    }
    Err(EvalError::Endless(MAX_ITERATIONS))
}
