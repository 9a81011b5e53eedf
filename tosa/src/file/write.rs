//! Writing a graph.

use flatbuffers::FLATBUFFERS_MAX_BUFFER_SIZE;
use itertools::Itertools;

use super::attributes::{self, int32};
use super::error::WriteError;
use super::schema::{ALIGNMENT, Coded, IDENTIFIER, MAIN, operator_code};
use crate::flat::{Field, Offset, Writer};
use crate::{DType, Graph, Op, Operator, Tensor, TensorId};

impl Graph {
    /// The graph as a `.tosa` file. Equal graphs give equal bytes. Nothing is validated.
    pub fn to_bytes(&self) -> Result<Vec<u8>, WriteError> {
        let capacity = self.file_size_bound();
        if capacity >= FLATBUFFERS_MAX_BUFFER_SIZE {
            return Err(WriteError::TooLarge(capacity));
        }
        let mut out = Writer::with_capacity(capacity);
        let block = self.write_block(&mut out)?;
        let (name, blocks) = (out.string(MAIN), out.vector(&[block]));
        let region = out.table(&[name.into(), blocks.into()]);
        let regions = out.vector(&[region]);
        let draft = false;
        let version = out.table(&[Field::Int(1), Field::Int(0), Field::Int(0), draft.into()]);
        let root = out.table(&[version.into(), regions.into()]);
        Ok(out.finish(root, IDENTIFIER))
    }

    /// Enough room that the buffer never doubles, which would triple the memory that weights take.
    fn file_size_bound(&self) -> usize {
        const TABLES_PER_TENSOR: usize = 320;
        let tensors =
            self.tensors().map(|(_, info)| TABLES_PER_TENSOR + info.name.len() + 8 * info.shape.len());
        let operators = self.operators().iter().map(|operator| match &operator.op {
            Op::Const(value) => value.dtype().bytes(value.count()),
            Op::ConstShape(values) => size_of_val(&values[..]),
            _ => 4 * operator.inputs.len(),
        });
        tensors.chain(operators).sum::<usize>() + 4 * self.outputs().len() + TABLES_PER_TENSOR
    }

    fn write_block(&self, out: &mut Writer) -> Result<Offset, WriteError> {
        let (mut tensors, mut shapes) = (Vec::new(), Vec::new());
        for &id in self.inputs().iter().chain(self.operators().iter().map(|operator| &operator.output)) {
            match self.shape_constant(id) {
                Some(values) => shapes.push(write_shape(out, &self[id].name, values)?),
                None => tensors.push(self.write_tensor(out, id)?),
            }
        }
        let operators: Vec<_> =
            self.operators().iter().map(|operator| self.write_operator(out, operator)).try_collect()?;
        let fields = [
            out.string(MAIN),
            out.vector(&operators),
            out.vector(&tensors),
            self.write_names(out, self.inputs()),
            self.write_names(out, self.outputs()),
            out.vector(&shapes),
        ];
        Ok(out.table(&fields.map(Field::Offset)))
    }

    fn write_tensor(&self, out: &mut Writer, id: TensorId) -> Result<Offset, WriteError> {
        let info = &self[id];
        let shape: Vec<_> = info.shape.iter().copied().map(int32).try_collect()?;
        let data = self.constant(id).map(Tensor::to_bytes).unwrap_or_default();
        let (name, shape, data) = (out.string(&info.name), out.vector(&shape), out.bytes(&data, ALIGNMENT));
        Ok(out.table(&[name.into(), shape.into(), Field::Int(info.dtype.code()), data.into()]))
    }

    fn write_operator(&self, out: &mut Writer, operator: &Operator) -> Result<Offset, WriteError> {
        let code = operator_code(operator.op.kind());
        let fields = [
            Field::Int(code.into()),
            Field::Byte(code),
            attributes::write(out, &operator.op, self[operator.output].dtype)?.into(),
            self.write_names(out, &operator.inputs).into(),
            self.write_names(out, &[operator.output]).into(),
        ];
        Ok(out.table(&fields))
    }

    fn write_names(&self, out: &mut Writer, ids: &[TensorId]) -> Offset {
        out.strings(ids.iter().map(|&id| self[id].name.as_str()))
    }
}

fn write_shape(out: &mut Writer, name: &str, values: &[i64]) -> Result<Offset, WriteError> {
    let data = Tensor::typed(DType::Shape, &[values.len()], values.to_vec());
    let (name, data) = (out.string(name), out.bytes(&data.to_bytes(), ALIGNMENT));
    Ok(out.table(&[name.into(), Field::Int(int32(values.len())?), data.into()]))
}
