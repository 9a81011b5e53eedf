//! The questions that rules ask of a value.

use graph::{BinaryOp, DType, Function, Grid, Op, Tensor, Val};

pub(crate) trait Pattern<'b>: Sized {
    fn operand(self, index: usize) -> Self;

    /// The first operand, if this value's operator is `op`.
    fn under(self, op: &Op) -> Option<Self>;

    fn mapped(self, function: Function) -> Option<Self>;

    fn pair(self, op: BinaryOp) -> Option<[Self; 2]>;

    /// The first match among the operands in their order and exchanged.
    fn either<T>(self, op: BinaryOp, matches: impl Fn(Self, Self) -> Option<T>) -> Option<T>;

    /// `x` and `n` of `x op n`. Simplification puts a constant on the right where the order is free.
    fn with_number(self, op: BinaryOp) -> Option<(Self, f64)>;

    /// `x` and `n` of `x * n`, however that is spelt.
    fn scaled(self) -> Option<(Self, f64)>;

    /// The bool that this one is the opposite of.
    fn negated(self) -> Option<Self>;

    /// The element of a constant that has only one.
    fn number(self) -> Option<f64>;

    /// Whether `number` is `expected`, to the precision of this value's type.
    fn rounds_to(self, number: f64, expected: f64) -> bool;

    /// Whether this is a constant, bare or under the `FakeQuant` that a quantized model keeps it in.
    fn holds_constant(self) -> bool;

    /// Works out an expression of constants alone.
    fn evaluated(self) -> Option<Tensor>;

    /// The grid, with one scale, that this value was rounded to before it was moved about.
    fn grid(self) -> Option<Grid>;

    /// A node that takes this one's place in the user's model, and so keeps its origin.
    fn redo(self, op: Op, operands: &[Self]) -> Self;
}

impl<'b> Pattern<'b> for Val<'b> {
    fn operand(self, index: usize) -> Self {
        self.operands()[index]
    }

    fn under(self, op: &Op) -> Option<Self> {
        let found = self.builder().graph()[self.id()].op == *op;
        found.then(|| self.operand(0))
    }

    fn mapped(self, function: Function) -> Option<Self> {
        self.under(&Op::Map(function))
    }

    fn pair(self, op: BinaryOp) -> Option<[Self; 2]> {
        Some([self.under(&Op::Binary(op))?, self.operand(1)])
    }

    fn either<T>(self, op: BinaryOp, matches: impl Fn(Self, Self) -> Option<T>) -> Option<T> {
        let [a, b] = self.pair(op)?;
        matches(a, b).or_else(|| matches(b, a))
    }

    fn with_number(self, op: BinaryOp) -> Option<(Self, f64)> {
        let [x, number] = self.pair(op)?;
        Some((x, number.number()?))
    }

    fn scaled(self) -> Option<(Self, f64)> {
        (self.with_number(BinaryOp::Mul))
            .or_else(|| self.with_number(BinaryOp::Div).map(|(x, divisor)| (x, divisor.recip())))
            .or_else(|| self.mapped(Function::Neg).map(|x| (x, -1.0)))
    }

    fn negated(self) -> Option<Self> {
        let (x, flip) = self.with_number(BinaryOp::Xor)?;
        (self.dtype() == DType::Bool && flip != 0.0).then_some(x)
    }

    fn number(self) -> Option<f64> {
        self.as_constant().filter(|_| self.size() == 1)?.values().next()
    }

    fn rounds_to(self, number: f64, expected: f64) -> bool {
        let precision = if self.dtype() == DType::F16 { 1e-3 } else { 3e-7 };
        (number - expected).abs() <= precision * expected.abs()
    }

    fn holds_constant(self) -> bool {
        self.builder().graph().holds_constant(self.id())
    }

    fn evaluated(self) -> Option<Tensor> {
        let operands: Vec<_> = self.operands().into_iter().map(Self::evaluated).collect::<Option<_>>()?;
        self.op().evaluate(&operands.iter().collect::<Vec<_>>()).ok()
    }

    fn grid(mut self) -> Option<Grid> {
        let mut padded = false;
        loop {
            match self.op() {
                Op::FakeQuant(grid) if grid.axis.is_none() => {
                    return (!padded || grid.round(0.0, 0) == 0.0).then_some(grid);
                }
                Op::Pad { value: 0.0, .. } => padded = true,
                op if op.only_moves() => {}
                _ => return None,
            }
            self = self.operand(0);
        }
    }

    fn redo(self, op: Op, operands: &[Self]) -> Self {
        let builder = self.builder();
        let current = builder.origin();
        builder.set_origin(&self.origin());
        let value = builder.add(op, operands);
        builder.set_origin(&current);
        value
    }
}
