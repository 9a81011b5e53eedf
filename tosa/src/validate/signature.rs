//! The operands that each operator takes: how many, of which rank and type, and which are constants.

use super::{Checked, Operands};
use crate::{DType, Op};

/// What an operand's type must be.
#[derive(Clone, Copy, PartialEq)]
enum Type {
    /// That of every other `Data` operand, which the type table calls the input type.
    Data,
    /// That of every other `Weight` operand.
    Weight,
    Result,
    Fixed(DType),
}

#[derive(Clone, Copy)]
enum Form {
    AnyRank,
    NotScalar,
    Rank(usize),
    /// A CONST of shape `[1]`.
    Single,
    /// A CONST of rank 1.
    List,
    ConstShape,
}

#[derive(Clone, Copy)]
struct Slot(&'static str, Type, Form);

#[rustfmt::skip]
fn slots(op: &Op, count: usize) -> Vec<Slot> {
    use Form::{AnyRank, List, NotScalar, Rank, Single};
    use Type::{Data, Fixed, Result, Weight};
    let input = |form| Slot("input", Data, form);
    let shape = |name| Slot(name, Fixed(DType::Shape), Form::ConstShape);
    let [input_zp, output_zp] = [Slot("input_zp", Data, Single), Slot("output_zp", Result, Single)];
    let [left, right] = [Slot("input1", Data, AnyRank), Slot("input2", Data, AnyRank)];
    let indices = Slot("indices", Fixed(DType::Int32), Rank(2));
    let convolution = |rank| vec![
        input(Rank(rank)), Slot("weight", Weight, Rank(rank)), Slot("bias", Result, Rank(1)),
        input_zp, Slot("weight_zp", Weight, Single),
    ];
    match op {
        Op::Const(_) | Op::ConstShape(_) => vec![],
        Op::Conv2d { .. } | Op::DepthwiseConv2d { .. } | Op::TransposeConv2d { .. } => convolution(4),
        Op::Conv3d { .. } => convolution(5),
        Op::AvgPool2d { .. } => vec![input(Rank(4)), input_zp, output_zp],
        Op::MaxPool2d { .. } => vec![input(Rank(4))],
        Op::MatMul => vec![
            Slot("A", Data, Rank(3)), Slot("B", Data, Rank(3)), Slot("A_zp", Data, Single), Slot("B_zp", Data, Single),
        ],
        Op::Clamp { .. } | Op::Erf | Op::Sigmoid | Op::Tanh | Op::Abs | Op::BitwiseNot | Op::Ceil | Op::Clz | Op::Cos
        | Op::Exp | Op::Floor | Op::Log | Op::LogicalNot | Op::Reciprocal | Op::Rsqrt | Op::Sin | Op::Cast
        | Op::Identity | Op::VariableRead | Op::VariableWrite => vec![input(AnyRank)],
        Op::Fft2d { .. } => vec![Slot("input_real", Data, Rank(3)), Slot("input_imag", Data, Rank(3))],
        Op::Rfft2d { .. } => vec![Slot("input_real", Data, Rank(3))],
        Op::CondIf | Op::WhileLoop => vec![input(AnyRank); count.max(1)],
        Op::Add | Op::ArithmeticRightShift { .. } | Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor | Op::IntDiv
        | Op::LogicalAnd | Op::LogicalLeftShift | Op::LogicalRightShift | Op::LogicalOr | Op::LogicalXor
        | Op::Maximum { .. } | Op::Minimum { .. } | Op::Pow | Op::Sub | Op::Equal | Op::Greater
        | Op::GreaterEqual => vec![left, right],
        Op::Mul => vec![left, right, Slot("shift", Fixed(DType::Int8), Single)],
        Op::Table => vec![input(AnyRank), Slot("table", Data, List)],
        Op::Negate => vec![input(AnyRank), input_zp, output_zp],
        Op::Select => vec![Slot("input1", Fixed(DType::Bool), AnyRank), right, Slot("input3", Data, AnyRank)],
        Op::ArgMax { .. } | Op::ReduceAll { .. } | Op::ReduceAny { .. } | Op::ReduceMax { .. } | Op::ReduceMin { .. }
        | Op::ReduceProduct { .. } | Op::ReduceSum { .. } | Op::Reverse { .. } | Op::Transpose { .. } => {
            vec![input(NotScalar)]
        }
        Op::Concat { .. } => vec![input(NotScalar); count.max(1)],
        Op::Pad => vec![input(NotScalar), shape("padding"), Slot("pad_const", Data, Single)],
        Op::Reshape => vec![input(AnyRank), shape("shape")],
        Op::Slice => vec![input(NotScalar), shape("start"), shape("size")],
        Op::Tile => vec![input(NotScalar), shape("multiples")],
        Op::Gather => vec![Slot("values", Data, Rank(3)), indices],
        Op::Scatter => vec![Slot("values_in", Data, Rank(3)), indices, input(Rank(3))],
        Op::Resize { .. } => vec![input(Rank(4)), shape("scale"), shape("offset"), shape("border")],
        Op::Rescale { scale32, .. } => vec![
            input(AnyRank), Slot("multiplier", Fixed(if *scale32 { DType::Int32 } else { DType::Int16 }), List),
            Slot("shift", Fixed(DType::Int8), List), input_zp, output_zp,
        ],
    }
}

/// The specification's name for an operand.
pub(super) fn name(op: &Op, place: usize) -> &'static str {
    slots(op, place + 1)[place].0
}

/// Checks all but the types.
pub(super) fn check(op: &Op, operands: Operands<'_>) -> Checked {
    let (slots, count) = (slots(op, operands.ids.len()), operands.ids.len());
    ensure!(Rule, count == slots.len(), "it takes {} operands, not {count}", slots.len());
    for (Slot(name, _, form), &id) in slots.into_iter().zip(operands.ids) {
        let shape = &operands.graph[id].shape;
        ensure!(
            Rule,
            matches!(form, Form::ConstShape) || !shape.contains(&0),
            "{name} {shape:?} has no elements"
        );
        let constant = operands.graph.constant(id).filter(|value| value.shape() == shape);
        match form {
            Form::AnyRank => {}
            Form::NotScalar => ensure!(Rule, !shape.is_empty(), "{name} must have rank 1 or more"),
            Form::Rank(rank) => ensure!(Rule, shape.len() == rank, "{name} {shape:?} must have rank {rank}"),
            Form::Single => {
                ensure!(Rule, *shape == [1], "{name} {shape:?} must have the shape [1]");
                ensure!(Rule, constant.is_some(), "{name} must be a CONST");
            }
            Form::List => {
                ensure!(Rule, shape.len() == 1, "{name} {shape:?} must have rank 1");
                ensure!(Rule, constant.is_some(), "{name} must be a CONST");
            }
            Form::ConstShape => {
                ensure!(Rule, operands.graph.shape_constant(id).is_some(), "{name} must be a CONST_SHAPE");
            }
        }
    }
    Ok(())
}

fn first_type(slots: &[Slot], operands: Operands<'_>, of: Type) -> Option<DType> {
    slots.iter().position(|slot| slot.1 == of).map(|place| operands.info(place).dtype)
}

/// The input and weight types, as the type table means them.
pub(super) fn table_types(op: &Op, operands: Operands<'_>) -> (Option<DType>, Option<DType>) {
    let slots = slots(op, operands.ids.len());
    (first_type(&slots, operands, Type::Data), first_type(&slots, operands, Type::Weight))
}

pub(super) fn check_types(op: &Op, operands: Operands<'_>, result: DType) -> Checked {
    let slots = slots(op, operands.ids.len());
    for (place, &Slot(name, of, _)) in slots.iter().enumerate() {
        let found = operands.info(place).dtype;
        let expected = match of {
            Type::Data | Type::Weight => first_type(&slots, operands, of).unwrap_or(found),
            Type::Result => result,
            Type::Fixed(dtype) => dtype,
        };
        ensure!(Rule, found == expected, "{name} is {found}, and must be {expected}");
    }
    Ok(())
}

/// How many operands, from the first on, an elementwise operator broadcasts together.
pub(super) fn broadcast_operands(op: &Op) -> usize {
    slots(op, 0).iter().take_while(|slot| matches!(slot.2, Form::AnyRank)).count()
}
