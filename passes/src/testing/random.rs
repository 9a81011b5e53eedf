//! Random graphs, rich in what the rewrites look for.

use fastrand::Rng;
use graph::{
    BinaryOp, Builder, Comparison, DType, EmptyRow, Function, Graph, Grid, Op, PoolKind, Reduction, Span,
    Tensor, Type, Val, Window,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MAX_SIZE: usize = 600;

pub(crate) fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// Each number decides one node, so a failing case shrinks by losing nodes.
pub(crate) fn graphs() -> impl Strategy<Value = Graph> {
    (any::<u64>(), prop::collection::vec(any::<u64>(), 1..14)).prop_map(|(first, seeds)| {
        let builder = Builder::default();
        let mut dice = Dice(Rng::with_seed(first));
        let shape: Vec<_> = (0..=dice.below(4)).map(|_| dice.pick(&[1, 2, 3, 4, 6])).collect();
        let mut values = vec![builder.input("x", Type::new(DType::F32, shape))];
        for seed in seeds {
            let mut dice = Dice(Rng::with_seed(seed));
            let x = if dice.below(5) == 0 { dice.pick(&values) } else { values[values.len() - 1] };
            let y = dice.step(x, &values);
            values.extend(Some(y).filter(|y| (1..=MAX_SIZE).contains(&y.size())));
        }
        builder.output("last", values[values.len() - 1]);
        if dice.below(3) == 0 {
            builder.output("other", dice.pick(&values));
        }
        builder.finish().expect("random nodes are well-typed").pruned()
    })
}

struct Dice(Rng);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn shuffled(&mut self, mut items: Vec<usize>) -> Vec<usize> {
        self.0.shuffle(&mut items);
        items
    }

    fn constant<'b>(&mut self, beside: Val<'b>, shape: &[usize]) -> Val<'b> {
        let mut element = || self.pick(&[-1.0, 1.0]) * (0.25 + self.below(7) as f32 / 8.0);
        let elements = (0..shape.iter().product()).map(|_| element()).collect();
        beside.builder().constant(Tensor::floats(shape, elements))
    }

    /// A constant that is stored in another order, and perhaps quantized.
    fn weight<'b>(&mut self, beside: Val<'b>, shape: &[usize]) -> Val<'b> {
        let stored = self.shuffled(shape.to_vec());
        let (mut weight, axis) = (self.constant(beside, &stored), self.below(shape.len()));
        if self.below(4) == 0 {
            let scales = (0..stored[axis]).map(|channel| 0.3 / (channel + 1) as f32).collect();
            let grid =
                Grid { axis: Some(axis), scales, zero_points: vec![0; stored[axis]], min: -127, max: 127 };
            weight = weight.apply(Op::FakeQuant(grid));
        }
        weight.permute(&self.shuffled((0..shape.len()).collect())).reshape(shape)
    }

    /// An earlier value or a constant, either of which broadcasts to `x`.
    fn partner<'b>(&mut self, x: Val<'b>, values: &[Val<'b>]) -> Val<'b> {
        let shape = x.shape();
        let fits = |y: &&Val<'b>| {
            y.rank() == x.rank() && y.shape().iter().zip(&shape).all(|(a, b)| *a == 1 || a == b)
        };
        let fitting: Vec<_> = values.iter().filter(fits).copied().collect();
        let alike: Vec<_> = values.iter().filter(|y| y.size() == x.size()).copied().collect();
        match self.below(5) {
            0 => self.pick(&fitting),
            1 => self.pick(&alike).reshape(&shape),
            _ => self.broadcasting_constant(x),
        }
    }

    fn broadcasting_constant<'b>(&mut self, x: Val<'b>) -> Val<'b> {
        let shape: Vec<_> = x.shape().iter().map(|&length| self.pick(&[1, 1, length])).collect();
        self.constant(x, &shape)
    }

    fn step<'b>(&mut self, x: Val<'b>, values: &[Val<'b>]) -> Val<'b> {
        use BinaryOp::{Add, Max, Mul, Sub};
        let (shape, axis) = (x.shape(), self.below(x.rank()));
        let length = shape[axis];
        match self.below(24) {
            0..3 => x.permute(&self.shuffled((0..x.rank()).collect())),
            3..6 => x.reshape(&self.factors(x.size())),
            6..9 => self.convolution(x),
            9 | 10 => x.binary(self.pick(&[Add, Sub, Mul, Max]), self.partner(x, values)),
            11 => self.partner(x, values).binary(self.pick(&[Add, Sub, Mul]), x),
            12 => x / self.broadcasting_constant(x),
            13 => x.map(self.pick(&[
                Function::RELU,
                Function::Neg,
                Function::Tanh,
                Function::Clamp { min: -1.0, max: 2.0 },
            ])),
            14 => {
                let (start, step) = (self.below(length), self.pick(&[1, 1, 2]));
                x.slice(axis, Span { start, length: 1 + self.below((length - start).div_ceil(step)), step })
            }
            15 => x.pad(axis, [self.below(2), self.below(3)], self.pick(&[0.0, 0.0, 1.0])),
            16 => {
                let part = self.partner(x, values).broadcast_to(&shape);
                x.concat(&[part.slice(axis, Span::new(0, self.below(length + 1)))], axis)
            }
            17 => x.reduce(self.pick(&[Reduction::Mean, Reduction::Max, Reduction::Sum]), &[axis]),
            18 => x.broadcast_to(
                &shape.iter().map(|&n| if n == 1 { 1 + self.below(3) } else { n }).collect::<Vec<_>>(),
            ),
            19 => x.apply(self.pick(&[
                Op::Softmax { axis, log: false, empty_row: EmptyRow::Zeros },
                Op::Normalize { axes: vec![axis], centered: true, epsilon: 0.1 },
                Op::Reverse { axis },
                Op::Scan { reduction: Reduction::Sum, axis },
            ])),
            20 => {
                let mut counts = vec![1; x.rank()];
                counts[axis] = 1 + self.below(3);
                let places = (0..counts[axis]).map(|_| self.below(length) as i64).collect();
                x.gather(axis, x.builder().constant(Tensor::ints(&counts, places)))
            }
            21 => {
                self.broadcasting_constant(x).compare(Comparison::Gt, 0.0).select(x, self.partner(x, values))
            }
            22 if x.rank() > 1 => match (self.below(3), &shape[x.rank() - 2..]) {
                (0, last) => x.matmul(self.weight(x, &[last[1], 4])),
                (1, last) => self.weight(x, &[2, last[0]]).matmul(x),
                _ => x.matmul(x.move_axis(x.rank() - 1, x.rank() - 2)).map(Function::Tanh),
            },
            23 if x.rank() > 1 => {
                let windows = vec![self.window(shape[x.rank() - 2])];
                x.apply(Op::Pool { kind: PoolKind::Max, windows })
            }
            _ => x,
        }
    }

    /// A shape of `size` elements.
    fn factors(&mut self, mut size: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.below(5) {
            shape
                .push(self.pick(&(1..=size.min(12)).filter(|&n| size.is_multiple_of(n)).collect::<Vec<_>>()));
            size /= shape[shape.len() - 1];
        }
        shape.push(size);
        self.shuffled(shape)
    }

    fn window(&mut self, length: usize) -> Window {
        let kernel = 1 + self.below(length.min(3));
        let [before, after] = [(); 2].map(|()| self.below(kernel) * self.below(2));
        Window { kernel, stride: self.pick(&[1, 1, 2, kernel]), dilation: 1, before, after }
    }

    /// Half of them take their channels from axis 1, as imported ones do.
    fn convolution<'b>(&mut self, x: Val<'b>) -> Val<'b> {
        let last = x.rank() - 1;
        let channel_axis = self.pick(&[last.min(1), last]);
        let x = x.move_axis(channel_axis, last);
        let (shape, spatial) = (x.shape(), self.below(x.rank().min(3)));
        let windows: Vec<_> = shape[last - spatial..last].iter().map(|&length| self.window(length)).collect();
        let groups = self.pick(&[1, 1, shape[last]]);
        let outputs = groups * self.pick(if groups == 1 { &[1, 2, 4, 6] } else { &[1, 2] });
        let kernel = windows.iter().map(|window| window.kernel);
        let weight_shape: Vec<_> =
            [outputs].into_iter().chain(kernel).chain([shape[last] / groups]).collect();
        let operands = [x, self.weight(x, &weight_shape), self.constant(x, &[outputs])];
        x.builder().add(Op::Convolution { windows, groups }, &operands).move_axis(last, channel_axis)
    }
}
