//! Random valid operators and graphs.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRng};
use strum::IntoEnumIterator;
use tosaic_tosa::DType::{Bool, Fp16, Fp32, Int4, Int8, Int16, Int32, Int48};
use tosaic_tosa::{DType, Graph, NanMode, Op, OpKind, ResizeMode, Rounding, Target, Tensor, TensorId};

use crate::case::{Arg, Case, case, filled, list, shape, zero};

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Debug)]
pub(crate) struct Dice(pub(crate) TestRng);

impl Dice {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0.next_u64() as usize % bound
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    fn sizes<const N: usize>(&mut self, least: usize, most: usize) -> [usize; N] {
        [(); N].map(|()| least + self.below(most - least + 1))
    }

    /// Half of an integer tensor's elements are at the ends of its range, where kernels go wrong.
    pub(crate) fn tensor(&mut self, dtype: DType, shape: &[usize]) -> Tensor {
        let elements = 0..shape.iter().product();
        let Some((min, max)) = dtype.range().map(|range| range.into_inner()) else {
            return Tensor::from_floats(
                dtype,
                shape,
                elements.map(|_: usize| self.below(129) as f64 / 32.0 - 2.0),
            );
        };
        let element = |_| {
            let [a, b] = [(); 2].map(|()| min + self.below((max - min + 1) as usize) as i64);
            self.pick(&[min, max, a, b])
        };
        Tensor::from_ints(dtype, shape, elements.map(element))
    }

    pub(crate) fn constant(&mut self, dtype: DType, shape: &[usize]) -> Arg {
        Arg::Const(self.tensor(dtype, shape))
    }

    fn zero_point(&mut self, dtype: DType) -> Arg {
        if dtype == Int8 { self.constant(Int8, &[1]) } else { zero(dtype) }
    }

    fn bias(&mut self, dtype: DType, channels: usize) -> Arg {
        let count = self.pick(&[1, channels, channels]);
        let values = self.tensor(if dtype.is_float() { dtype } else { Int16 }, &[count]).to_floats();
        list(dtype, &values)
    }

    /// One of the convolutions or MATMUL, with channels enough for whole and partial vectors.
    pub(crate) fn product(&mut self, kind: OpKind, input: DType) -> Case {
        let (weight, acc_type) = match input {
            Int8 => (self.pick(&[Int8, Int8, Int4]), Int32),
            Int16 => (Int8, Int48),
            _ => (input, input),
        };
        let ([batch, multiplier], [inputs, outputs]) =
            (self.sizes(1, 2), [1 + self.below(19), 1 + self.below(35)]);
        if kind == OpKind::MatMul {
            let rows = 1 + self.below(30);
            let (a, b) = (
                self.constant(input, &[batch, rows, inputs]),
                self.constant(input, &[batch, inputs, outputs]),
            );
            return case(Op::MatMul, [a, b, self.zero_point(input), self.zero_point(input)], acc_type);
        }
        let [kernel, stride, dilation, steps] = [3, 2, 2, 3].map(|most| self.sizes::<3>(1, most));
        let (mut pad, local_bound) = (self.sizes::<6>(0, 1), self.flag());
        let image = [0, 1, 2].map(|at| {
            let padded = (steps[at] - 1) * stride[at] + (kernel[at] - 1) * dilation[at] + 1;
            if padded < 3 {
                pad[2 * at..][..2].fill(0);
            }
            padded - pad[2 * at] - pad[2 * at + 1]
        });
        let ([kh, kw, kd], [h, w, d], flat_pad) = (kernel, image, [pad[0], pad[1], pad[2], pad[3]]);
        let (flat, filters) = (vec![batch, h, w, inputs], vec![outputs, kh, kw, inputs]);
        let (op, x, filters, outputs) =
            match (kind, flat_pad, [stride[0], stride[1]], [dilation[0], dilation[1]]) {
                (OpKind::Conv3d, ..) => {
                    let op = Op::Conv3d { pad, stride, dilation, acc_type, local_bound };
                    (op, vec![1, h, w, d, multiplier], vec![outputs, kh, kw, kd, multiplier], outputs)
                }
                (OpKind::Conv2d, pad, stride, dilation) => {
                    (Op::Conv2d { pad, stride, dilation, acc_type, local_bound }, flat, filters, outputs)
                }
                (OpKind::DepthwiseConv2d, pad, stride, dilation) => {
                    let op = Op::DepthwiseConv2d { pad, stride, dilation, acc_type, local_bound };
                    (op, flat, vec![kh, kw, inputs, multiplier], inputs * multiplier)
                }
                (_, pad, stride, _) => {
                    let out_pad = [1 - kh as isize, pad[1] as isize, pad[2] as isize, 1 - kw as isize];
                    (
                        Op::TransposeConv2d { out_pad, stride, acc_type, local_bound },
                        vec![1, h, w, inputs],
                        filters,
                        outputs,
                    )
                }
            };
        let (x, filters, bias) =
            (self.constant(input, &x), self.constant(weight, &filters), self.bias(acc_type, outputs));
        case(op, [x, filters, bias, self.zero_point(input), self.zero_point(weight)], acc_type)
    }

    /// Now and then a shift is too small for some value.
    pub(crate) fn rescale(&mut self) -> Case {
        let (from, shape) = (self.pick(&[Int8, Int16, Int32]), self.sizes::<2>(1, 40));
        let least_shift = from.bits() - self.pick(&[0, 0, 0, 1]);
        self.rescale_of(from, &shape, least_shift)
    }

    pub(crate) fn rescale_of(&mut self, from: DType, shape: &[usize], least: usize) -> Case {
        let to = self.pick(&[Int8, Int16, Int32]);
        let unsigned = if from == Int32 || to == Int32 { 0 } else { self.below(3) };
        let (channels, per_channel) = (shape[shape.len() - 1], self.flag());
        let rounding = self.pick(&[Rounding::Single, Rounding::Double]);
        let count = if per_channel { channels } else { 1 };
        let multipliers =
            self.tensor(Int32, &[count]).to_ints().into_iter().map(|value| value & i64::from(i32::MAX));
        let shifts = Vec::from_iter((0..count).map(|_| (least + self.below(63 - least)) as i32));
        let operands = [
            self.constant(from, shape),
            Arg::Const(Tensor::from_ints(Int32, &[count], multipliers)),
            list(Int8, &shifts),
            self.zero_point(from),
            self.zero_point(to),
        ];
        let (input_unsigned, output_unsigned) = (unsigned == 1, unsigned == 2);
        case(
            Op::Rescale { scale32: true, rounding, per_channel, input_unsigned, output_unsigned },
            operands,
            to,
        )
    }

    /// An operator of this kind on types from the type table.
    fn case(&mut self, kind: OpKind) -> Case {
        use OpKind as K;
        let types = [Bool, Int8, Int16, Int32, Int48, Fp16, Fp32];
        let pairs = types.into_iter().flat_map(|from| types.map(|to| (from, to)));
        let pairs = Vec::from_iter(pairs.filter(|&(from, to)| Target::FULL.allows(kind, from, to)));
        let (from, to) = self.pick(&pairs);
        let (dims, axis) = (self.sizes::<4>(2, 3), self.below(4));
        let (nan_mode, x) = (self.pick(&[NanMode::Propagate, NanMode::Ignore]), self.constant(from, &dims));
        let other = self.constant(from, &[dims[0], 1, dims[2], 1]);
        let (kernel, stride, pad) = (self.sizes(2, 2), [1, 1], self.sizes(0, 1));
        let (op, rest) = match kind {
            K::Conv2d | K::Conv3d | K::DepthwiseConv2d | K::TransposeConv2d | K::MatMul => {
                return self.product(kind, from);
            }
            K::Rescale => return self.rescale(),
            K::Const => return case(Op::Const(self.tensor(to, &dims)), [], to),
            K::Select => return case(Op::Select, [self.constant(Bool, &dims), x, other], to),
            K::Gather | K::Scatter => {
                let operands =
                    [self.constant(to, &[2, 3, 2]), filled(Int32, &[2, 1], 2), self.constant(to, &[2, 1, 2])];
                return if kind == K::Gather {
                    case(Op::Gather, &operands[..2], to)
                } else {
                    case(Op::Scatter, operands, to)
                };
            }
            K::AvgPool2d => {
                let acc_type = if from.is_float() { Fp32 } else { Int32 };
                (
                    Op::AvgPool2d { kernel, stride, pad, acc_type },
                    vec![self.zero_point(from), self.zero_point(to)],
                )
            }
            K::Resize => {
                let blends = from != to || from.is_float() && self.flag();
                let mode = if blends { ResizeMode::Bilinear } else { ResizeMode::Nearest };
                (Op::Resize { mode }, vec![shape(&[4, 2, 3, 1]), shape(&[-1, 0]), shape(&[1, 2])])
            }
            K::MaxPool2d => (Op::MaxPool2d { kernel, stride, pad, nan_mode }, vec![]),
            K::ArgMax => (Op::ArgMax { axis, nan_mode }, vec![]),
            K::Clamp => (Op::Clamp { min: -1.0, max: axis as f64, nan_mode }, vec![]),
            K::ArithmeticRightShift => {
                (Op::ArithmeticRightShift { round: self.flag() }, vec![filled(from, &[1; 4], 3)])
            }
            K::Maximum => (Op::Maximum { nan_mode }, vec![other]),
            K::Minimum => (Op::Minimum { nan_mode }, vec![other]),
            K::Mul => (Op::Mul, vec![other, zero(Int8)]),
            K::Table => (Op::Table, vec![self.constant(from, &[if from == Int8 { 256 } else { 513 }])]),
            K::Negate => (Op::Negate, vec![self.zero_point(from), self.zero_point(to)]),
            K::ReduceAll => (Op::ReduceAll { axis }, vec![]),
            K::ReduceAny => (Op::ReduceAny { axis }, vec![]),
            K::ReduceMax => (Op::ReduceMax { axis, nan_mode }, vec![]),
            K::ReduceMin => (Op::ReduceMin { axis, nan_mode }, vec![]),
            K::ReduceProduct => (Op::ReduceProduct { axis }, vec![]),
            K::ReduceSum => (Op::ReduceSum { axis }, vec![]),
            K::Concat => (Op::Concat { axis }, vec![x.clone()]),
            K::Pad => {
                (Op::Pad, vec![shape(&self.sizes::<8>(0, 1).map(|pad| pad as i64)), self.constant(to, &[1])])
            }
            K::Reshape => (Op::Reshape, vec![shape(&[dims.iter().product::<usize>() as i64, 1])]),
            K::Reverse => (Op::Reverse { axis }, vec![]),
            K::Slice => (Op::Slice, vec![shape(&[1, 0, 0, 1]), shape(&[1, 2, 1, 1])]),
            K::Tile => (Op::Tile, vec![shape(&[1, 2, 1, 3])]),
            K::Transpose => (Op::Transpose { perms: (0..4).map(|at| (at + axis) % 4).collect() }, vec![]),
            _ => match UNARY.into_iter().find(|op| op.kind() == kind) {
                Some(op) => (op, vec![]),
                None => (BINARY.into_iter().find(|op| op.kind() == kind).unwrap(), vec![other]),
            },
        };
        case(op, [vec![x], rest].concat(), to)
    }

    /// A few operators of any kinds of the two profiles. Each takes an earlier result where one fits, or else a graph
    /// input, as its first operand.
    pub(crate) fn graph(&mut self) -> Graph {
        let kinds = Vec::from_iter(OpKind::iter().take_while(|&kind| kind != OpKind::ConstShape));
        let mut graph = Graph::new();
        for _ in 0..1 + self.below(5) {
            let kind = self.pick(&kinds);
            let mut case = self.case(kind);
            if let Some(Arg::Const(value)) = case.args.first() {
                case.args[0] = Arg::Made(source(&mut graph, value));
            }
            let output = case.add_to(&mut graph);
            graph.add_output(output);
        }
        graph
    }
}

fn source(graph: &mut Graph, like: &Tensor) -> TensorId {
    let fits = |&id: &TensorId| graph[id].dtype == like.dtype() && graph[id].shape == like.shape();
    let earlier = graph.outputs().iter().copied().find(fits);
    earlier.unwrap_or_else(|| graph.add_input("x", like.dtype(), like.shape()))
}

#[rustfmt::skip]
const UNARY: [Op; 17] = [
    Op::Erf, Op::Sigmoid, Op::Tanh, Op::Abs, Op::BitwiseNot, Op::Ceil, Op::Clz, Op::Cos, Op::Exp, Op::Floor, Op::Log,
    Op::LogicalNot, Op::Reciprocal, Op::Rsqrt, Op::Sin, Op::Cast, Op::Identity,
];

#[rustfmt::skip]
const BINARY: [Op; 15] = [
    Op::Add, Op::BitwiseAnd, Op::BitwiseOr, Op::BitwiseXor, Op::IntDiv, Op::LogicalAnd, Op::LogicalLeftShift,
    Op::LogicalRightShift, Op::LogicalOr, Op::LogicalXor, Op::Pow, Op::Sub, Op::Equal, Op::Greater, Op::GreaterEqual,
];

pub(crate) fn dice() -> impl Strategy<Value = Dice> {
    Just(()).prop_perturb(|(), rng| Dice(rng))
}
