//! Values whose length depends on the data. They have the most that it can be, and a count of the rows that are real.

use super::{Builder, Val};
use crate::{Comparison, DType, Length, Port, Span, Tensor};

impl Val<'_> {
    /// Whether each place of `axis` is among the first `count`, in a shape that broadcasts to this value's.
    pub fn real_rows(self, axis: usize, count: Self) -> Self {
        let mut shape = vec![1; self.rank()];
        shape[axis] = self.shape()[axis];
        let places = Tensor::ints(&shape, (0..shape[axis] as i64).collect());
        self.builder.constant(places).compare(Comparison::Lt, count)
    }
}

impl Builder {
    /// Adds an output of which `count`, an int64 scalar, says how much of `axis` is real. It is cut or padded with
    /// zeros to the user's length, and each distinct count becomes one more output, after all others.
    pub fn varying_output<'b>(&'b self, name: &str, value: Val<'b>, axis: usize, count: Val<'b>) {
        let length = value.shape()[axis].min(self.cpu.max_rows);
        let rows = value.slice(axis, Span::new(0, length));
        let zeroed = rows.real_rows(axis, count).select(rows, 0.0);
        let known = self.counts.borrow().iter().position(|&(source, _)| source == count.id);
        let number = known.unwrap_or_else(|| {
            let (mut counts, value) =
                (self.counts.borrow_mut(), count.min(length as f64).cast(DType::I32).id);
            let name = if counts.is_empty() { "count".to_owned() } else { format!("{name}_count") };
            counts.push((count.id, Port { name, value }));
            counts.len() - 1
        });
        let output = self.graph().outputs.len();
        self.graph.borrow_mut().lengths.push(Length { output, axis, count: number });
        self.output(name, zeroed.pad(axis, [0, self.cpu.max_rows - length], 0.0));
    }
}
