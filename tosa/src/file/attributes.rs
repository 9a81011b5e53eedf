//! Each operator's attribute table, and the sizes and constants that tensors have too, both ways.

use itertools::Itertools;

use super::error::{Fault, WriteError};
use super::schema::{ALIGNMENT, Coded};
use crate::flat::{Field, Offset, Table, Writer};
use crate::tensor::element_count;
use crate::{DType, Op, OpKind, Tensor};

/// `dtype` is the result's, which CLAMP's bounds share. `regions` are the names of the operator's own.
pub(super) fn write(
    out: &mut Writer,
    op: &Op,
    dtype: DType,
    regions: &[String],
) -> Result<Offset, WriteError> {
    fn coded(member: &impl Coded) -> Field {
        Field::Int(member.code())
    }
    fn list(out: &mut Writer, values: &[impl Copy + TryInto<i32>]) -> Result<Field, WriteError> {
        let values: Vec<_> = values.iter().copied().map(int32).try_collect()?;
        Ok(out.vector(&values).into())
    }
    let convolution =
        |out: &mut Writer, [pad, stride, dilation]: [&[usize]; 3], local_bound: bool, acc_type| {
            Ok(vec![
                list(out, pad)?,
                list(out, stride)?,
                list(out, dilation)?,
                local_bound.into(),
                coded(acc_type),
            ])
        };
    let int = |value: &usize| int32(*value).map(Field::Int);
    let fields = match op {
        Op::ArgMax { axis, nan_mode }
        | Op::ReduceMax { axis, nan_mode }
        | Op::ReduceMin { axis, nan_mode } => {
            vec![int(axis)?, coded(nan_mode)]
        }
        Op::AvgPool2d { kernel, stride, pad, acc_type } => {
            vec![list(out, kernel)?, list(out, stride)?, list(out, pad)?, coded(acc_type)]
        }
        Op::MaxPool2d { kernel, stride, pad, nan_mode } => {
            vec![list(out, kernel)?, list(out, stride)?, list(out, pad)?, coded(nan_mode)]
        }
        Op::Conv2d { pad, stride, dilation, acc_type, local_bound }
        | Op::DepthwiseConv2d { pad, stride, dilation, acc_type, local_bound } => {
            convolution(out, [pad, stride, dilation], *local_bound, acc_type)?
        }
        Op::Conv3d { pad, stride, dilation, acc_type, local_bound } => {
            convolution(out, [pad, stride, dilation], *local_bound, acc_type)?
        }
        Op::TransposeConv2d { out_pad, stride, acc_type, local_bound } => {
            vec![list(out, out_pad)?, list(out, stride)?, (*local_bound).into(), coded(acc_type)]
        }
        Op::Clamp { min, max, nan_mode } => {
            let mut bound =
                |value| out.bytes(&Tensor::filled(dtype, &[], value).to_bytes(), ALIGNMENT).into();
            vec![bound(*min), bound(*max), coded(nan_mode)]
        }
        Op::ArithmeticRightShift { round } => vec![(*round).into()],
        Op::Maximum { nan_mode } | Op::Minimum { nan_mode } => vec![coded(nan_mode)],
        Op::ReduceAll { axis }
        | Op::ReduceAny { axis }
        | Op::ReduceProduct { axis }
        | Op::ReduceSum { axis }
        | Op::Concat { axis }
        | Op::Reverse { axis } => vec![int(axis)?],
        Op::Transpose { perms } => vec![list(out, perms)?],
        Op::Resize { mode } => vec![coded(mode)],
        Op::Rescale { scale32, rounding, per_channel, input_unsigned, output_unsigned } => vec![
            (*scale32).into(),
            coded(rounding),
            (*per_channel).into(),
            (*input_unsigned).into(),
            (*output_unsigned).into(),
        ],
        Op::Fft2d { inverse, local_bound } => vec![(*inverse).into(), (*local_bound).into()],
        Op::Rfft2d { local_bound } => vec![(*local_bound).into()],
        Op::CondIf | Op::WhileLoop => regions.iter().map(|name| out.string(name).into()).collect(),
        _ => vec![],
    };
    Ok(out.table(&fields))
}

/// Reads an attribute table's fields one after another. Only an operator with attributes needs one.
struct Fields<'r, 'a> {
    table: Option<Table<'r, 'a>>,
    index: u16,
}

impl<'r, 'a> Fields<'r, 'a> {
    fn next(&mut self) -> Result<(Table<'r, 'a>, u16), Fault> {
        self.index += 1;
        Ok((self.table.ok_or("its attributes are missing".to_owned())?, self.index - 1))
    }

    fn int(&mut self) -> Result<i32, Fault> {
        let (table, index) = self.next()?;
        Ok(table.scalar(index, 0)?)
    }

    fn flag(&mut self) -> Result<bool, Fault> {
        let (table, index) = self.next()?;
        Ok(table.flag(index)?)
    }

    fn coded<T: Coded>(&mut self) -> Result<T, Fault> {
        Ok(T::from_code(self.int()?)?)
    }

    fn axis(&mut self) -> Result<usize, Fault> {
        let axis = self.int()?;
        Ok(axis.try_into().map_err(|_| format!("axis {axis} is negative"))?)
    }

    fn list<T: TryFrom<i32>>(&mut self, name: &str) -> Result<Vec<T>, Fault> {
        let (table, index) = self.next()?;
        sizes(name, &table.numbers(index)?)
    }

    fn array<T: TryFrom<i32>, const N: usize>(&mut self, name: &str) -> Result<[T; N], Fault> {
        let wrong = |list: Vec<T>| format!("{name} has {} numbers, not {N}", list.len());
        Ok(self.list(name)?.try_into().map_err(wrong)?)
    }

    fn bound(&mut self, dtype: DType) -> Result<f64, Fault> {
        let (table, index) = self.next()?;
        Ok(constant(dtype, &[], table.bytes(index)?)?.to_floats()[0])
    }
}

/// Each operator's attributes stand in the schema's order, since that is how they are read.
/// `value` is the data stored with the result, which is of type `dtype`.
#[rustfmt::skip]
pub(super) fn read(
    kind: OpKind,
    table: Option<Table<'_, '_>>,
    dtype: DType,
    value: impl FnOnce() -> Result<Tensor, Fault>,
) -> Result<Op, Fault> {
    let mut f = Fields { table, index: 0 };
    macro_rules! ops {
        ($($name:ident $({ $($field:ident: $read:expr),+ })? $(($value:expr))?),+ $(,)?) => {
            match kind {
                $(OpKind::$name => Op::$name $({ $($field: $read?),+ })? $(($value))?),+
            }
        };
    }
    Ok(ops![
        ArgMax { axis: f.axis(), nan_mode: f.coded() },
        AvgPool2d { kernel: f.array("kernel"), stride: f.array("stride"), pad: f.array("pad"), acc_type: f.coded() },
        MaxPool2d { kernel: f.array("kernel"), stride: f.array("stride"), pad: f.array("pad"), nan_mode: f.coded() },
        Conv2d {
            pad: f.array("pad"), stride: f.array("stride"), dilation: f.array("dilation"),
            local_bound: f.flag(), acc_type: f.coded()
        },
        Conv3d {
            pad: f.array("pad"), stride: f.array("stride"), dilation: f.array("dilation"),
            local_bound: f.flag(), acc_type: f.coded()
        },
        DepthwiseConv2d {
            pad: f.array("pad"), stride: f.array("stride"), dilation: f.array("dilation"),
            local_bound: f.flag(), acc_type: f.coded()
        },
        TransposeConv2d {
            out_pad: f.array("out_pad"), stride: f.array("stride"), local_bound: f.flag(), acc_type: f.coded()
        },
        Clamp { min: f.bound(dtype), max: f.bound(dtype), nan_mode: f.coded() },
        ArithmeticRightShift { round: f.flag() },
        Maximum { nan_mode: f.coded() },
        Minimum { nan_mode: f.coded() },
        ReduceAll { axis: f.axis() },
        ReduceAny { axis: f.axis() },
        ReduceMax { axis: f.axis(), nan_mode: f.coded() },
        ReduceMin { axis: f.axis(), nan_mode: f.coded() },
        ReduceProduct { axis: f.axis() },
        ReduceSum { axis: f.axis() },
        Concat { axis: f.axis() },
        Reverse { axis: f.axis() },
        Transpose { perms: f.list("perms") },
        Resize { mode: f.coded() },
        Rescale {
            scale32: f.flag(), rounding: f.coded(), per_channel: f.flag(),
            input_unsigned: f.flag(), output_unsigned: f.flag()
        },
        Fft2d { inverse: f.flag(), local_bound: f.flag() },
        Rfft2d { local_bound: f.flag() },
        Const(value()?),
        ConstShape(value()?.to_ints()),
        MatMul, Erf, Sigmoid, Tanh, Add, BitwiseAnd, BitwiseOr, BitwiseXor, IntDiv, LogicalAnd, LogicalLeftShift,
        LogicalRightShift, LogicalOr, LogicalXor, Mul, Pow, Sub, Table, Abs, BitwiseNot, Ceil, Clz, Cos, Exp, Floor,
        Log, LogicalNot, Negate, Reciprocal, Rsqrt, Sin, Select, Equal, Greater, GreaterEqual, Pad, Reshape, Slice,
        Tile, Gather, Scatter, Cast, Identity, CondIf, WhileLoop, VariableRead, VariableWrite,
    ])
}

/// The names of the regions that an operator runs.
pub(super) fn regions<'a>(kind: OpKind, table: Option<Table<'_, 'a>>) -> Result<Vec<&'a str>, Fault> {
    let count = if matches!(kind, OpKind::CondIf | OpKind::WhileLoop) { 2 } else { 0 };
    let mut fields = Fields { table, index: 0 };
    (0..count).map(|_| fields.next().and_then(|(table, index)| Ok(table.string(index)?))).collect()
}

pub(super) fn sizes<T: TryFrom<i32>>(name: &str, values: &[i32]) -> Result<Vec<T>, Fault> {
    let sizes: Result<_, _> = values.iter().map(|&value| value.try_into()).collect();
    Ok(sizes.map_err(|_| format!("{name} {values:?} has a negative number"))?)
}

/// Some writers pad the data to the alignment, even that of an empty shape.
pub(super) fn constant(dtype: DType, shape: &[usize], data: &[u8]) -> Result<Tensor, Fault> {
    let needed = dtype.bytes(element_count(shape));
    let unpadded = data.get(..needed).filter(|_| data.len() <= needed.max(1).next_multiple_of(ALIGNMENT));
    let value = unpadded.and_then(|bytes| Tensor::from_bytes(dtype, shape, bytes));
    Ok(value
        .ok_or_else(|| format!("{dtype}{shape:?} takes {needed} bytes, and the file has {}", data.len()))?)
}

pub(super) fn int32(value: impl TryInto<i32>) -> Result<i32, WriteError> {
    value.try_into().map_err(|_| WriteError::OutOfRange)
}
