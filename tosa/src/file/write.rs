//! Writing a graph.

use flatbuffers::FLATBUFFERS_MAX_BUFFER_SIZE;
use itertools::Itertools;

use super::attributes::{self, int32};
use super::error::WriteError;
use super::schema::{ALIGNMENT, Coded, IDENTIFIER, MAIN, operator_code};
use crate::flat::{Field, Offset, Writer};
use crate::{DType, Graph, Op, OpKind, Operator, Tensor, TensorId};

impl Graph {
    /// The graph as a `.tosa` file. Equal graphs give equal bytes. Nothing is validated.
    pub fn to_bytes(&self) -> Result<Vec<u8>, WriteError> {
        let capacity =
            self.with_regions().into_iter().map(Self::file_size_bound).fold(0, usize::saturating_add);
        if capacity >= FLATBUFFERS_MAX_BUFFER_SIZE {
            return Err(WriteError::TooLarge(capacity));
        }
        let mut out = Writer::with_capacity(capacity);
        let regions = self.write_regions(&mut out, MAIN)?;
        let regions = out.vector(&regions);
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
        let variables =
            self.variables().iter().map(|variable| variable.name.len() + self[variable.tensor].bytes());
        let rest = [4 * self.outputs().len(), TABLES_PER_TENSOR];
        tensors.chain(operators).chain(variables).chain(rest).fold(0, usize::saturating_add)
    }

    /// The file lists all regions side by side, each with one block: here this graph's, and then those inside it.
    fn write_regions(&self, out: &mut Writer, name: &str) -> Result<Vec<Offset>, WriteError> {
        let block = self.write_block(out, name)?;
        let fields = [out.string(name).into(), out.vector(&[block]).into()];
        let mut regions = vec![out.table(&fields)];
        for (place, operator) in self.operators().iter().enumerate() {
            for (region, name) in operator.regions.iter().zip(region_names(name, place, operator)) {
                regions.extend(region.write_regions(out, &name)?);
            }
        }
        Ok(regions)
    }

    fn write_block(&self, out: &mut Writer, name: &str) -> Result<Offset, WriteError> {
        let (mut tensors, mut shapes) = (Vec::new(), Vec::new());
        let variables = self.variables().iter().map(|variable| variable.tensor);
        let results =
            self.operators().iter().flat_map(Operator::outputs).filter(|&id| self.variable(id).is_none());
        for id in self.inputs().iter().copied().chain(variables).chain(results) {
            match self.shape_constant(id) {
                Some(values) => shapes.push(write_shape(out, &self[id].name, values)?),
                None => tensors.push(self.write_tensor(out, id)?),
            }
        }
        let write =
            |(place, operator)| self.write_operator(out, operator, &region_names(name, place, operator));
        let operators: Vec<_> = self.operators().iter().enumerate().map(write).try_collect()?;
        let fields = [
            out.string(name),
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
        let variable = self.variable(id);
        let value = variable.map_or(self.constant(id), |variable| variable.initial.as_ref());
        let data = value.map(Tensor::to_bytes).unwrap_or_default();
        let (name, shape, data) = (out.string(&info.name), out.vector(&shape), out.bytes(&data, ALIGNMENT));
        let mut fields = vec![name.into(), shape.into(), Field::Int(info.dtype.code()), data.into()];
        if let Some(variable) = variable {
            fields.extend([true.into(), Field::Absent, out.string(&variable.name).into()]);
        }
        Ok(out.table(&fields))
    }

    fn write_operator(
        &self,
        out: &mut Writer,
        operator: &Operator,
        regions: &[String],
    ) -> Result<Offset, WriteError> {
        let kind = operator.op.kind();
        // Arm's tools read and write a variable by an IDENTITY with the attribute table of the real operator.
        let stated = if matches!(kind, OpKind::VariableRead | OpKind::VariableWrite) {
            OpKind::Identity
        } else {
            kind
        };
        let fields = [
            Field::Int(operator_code(stated).into()),
            Field::Byte(operator_code(kind)),
            attributes::write(out, &operator.op, self[operator.output].dtype, regions)?.into(),
            self.write_names(out, &operator.inputs).into(),
            self.write_names(out, &operator.outputs().collect_vec()).into(),
        ];
        Ok(out.table(&fields))
    }

    fn write_names(&self, out: &mut Writer, ids: &[TensorId]) -> Offset {
        out.strings(ids.iter().map(|&id| self[id].name.as_str()))
    }
}

/// For the regions of the operator at `place` in the region `parent`.
fn region_names(parent: &str, place: usize, operator: &Operator) -> Vec<String> {
    (0..operator.regions.len()).map(|index| format!("{parent}_{place}_{index}")).collect()
}

fn write_shape(out: &mut Writer, name: &str, values: &[i64]) -> Result<Offset, WriteError> {
    let data = Tensor::typed(DType::Shape, &[values.len()], values.to_vec());
    let (name, data) = (out.string(name), out.bytes(&data.to_bytes(), ALIGNMENT));
    Ok(out.table(&[name.into(), Field::Int(int32(values.len())?), data.into()]))
}
