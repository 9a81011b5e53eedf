//! Reading any `.tflite` that Vela compiled whole.

use itertools::Itertools;
use tosa::flat::{Reader, Table};

use super::{BEFORE_SOURCE, IDENTIFIER, MEMORY_PLAN, NPU_OPERATOR, field};
use crate::array::ElementType;
use crate::binary::{Binary, File, Parsed, Placed, at, shape};
use crate::error::Error;
use crate::interface::{Interface, Port, State};

/// The tensors of the model's subgraph, by their index.
struct Tensors<'r, 'a> {
    tables: Vec<Table<'r, 'a>>,
    buffers: Vec<Table<'r, 'a>>,
    /// Negative for one that the memory plan leaves out.
    offsets: Vec<i32>,
}

pub(in crate::binary) fn read(bytes: &[u8]) -> Parsed<File> {
    let reader = Reader::new(bytes, IDENTIFIER).ok_or_else(|| Error::new("it is not a .tflite"))?;
    let root = reader.root()?;
    let subgraph = at(&root.tables(field::MODEL_SUBGRAPHS)?, 0)?;
    let operator = only_operator(root, subgraph)?;
    let tensors = Tensors::new(root, subgraph)?;

    let ports = |side| -> Parsed<Vec<_>> {
        subgraph.numbers(side)?.into_iter().map(|index| tensors.placed(index)).collect()
    };
    // An input that nothing reads may have no place.
    let declared = ports(field::SUBGRAPH_INPUTS)?;
    let mut inputs = declared.iter().flatten().cloned().collect_vec();
    let outputs: Option<Vec<_>> = ports(field::SUBGRAPH_OUTPUTS)?.into_iter().collect();
    let mut outputs = outputs.ok_or("an output has no place in the arena")?;
    let mut places = 0..;
    let positioned = |placed: Option<Placed>| placed.map(|it| Port { position: places.next(), ..it.port });
    let mut interface = Interface::of_ports(
        declared.into_iter().map(positioned).collect(),
        outputs.iter().map(|placed| placed.port.clone()).collect(),
    );

    for variable in tensors.variables()? {
        // TensorFlow Lite Micro starts an int8 variable at its zero point, and clears any other.
        let zero = variable.port.zero_point.filter(|_| variable.port.dtype == ElementType::Int8);
        let state = State::filled(variable.port.clone(), inputs.len(), outputs.len(), zero.unwrap_or(0));
        interface.state.push(state);
        inputs.push(variable.clone());
        outputs.push(variable);
    }
    let binary = tensors.binary(operator, inputs, outputs)?;
    let description = root.string(field::MODEL_DESCRIPTION)?;
    let source = description.split_once(BEFORE_SOURCE).map(|(_, hash)| hash.to_owned());
    Ok(File { binary, interface, source })
}

pub(in crate::binary) fn read_parts(bytes: &[u8]) -> Parsed<(Vec<Binary>, String)> {
    let reader = Reader::new(bytes, IDENTIFIER).ok_or_else(|| Error::new("it is not a .tflite"))?;
    let root = reader.root()?;
    let subgraph = at(&root.tables(field::MODEL_SUBGRAPHS)?, 0)?;
    let (tensors, codes) = (Tensors::new(root, subgraph)?, root.tables(field::MODEL_OPERATOR_CODES)?);
    let mut binaries = Vec::new();
    for operator in subgraph.tables(field::SUBGRAPH_OPERATORS)? {
        if at(&codes, operator.scalar(field::OPERATOR_CODE, 0)?)?.string(field::OPERATOR_CODE_CUSTOM)?
            == NPU_OPERATOR
        {
            let ports = |side, regions| -> Parsed<Vec<_>> {
                let indices = operator.numbers(side)?.into_iter().skip(regions);
                indices
                    .map(|index| Ok(tensors.placed(index)?.ok_or("a port has no place in the arena")?))
                    .collect()
            };
            binaries.push(tensors.binary(
                operator,
                ports(field::OPERATOR_INPUTS, 4)?,
                ports(field::OPERATOR_OUTPUTS, 0)?,
            )?);
        }
    }
    let source =
        root.string(field::MODEL_DESCRIPTION)?.split_once(BEFORE_SOURCE).map_or("", |(_, hash)| hash);
    Ok((binaries, source.to_owned()))
}

fn only_operator<'r, 'a>(root: Table<'r, 'a>, subgraph: Table<'r, 'a>) -> Parsed<Table<'r, 'a>> {
    let (codes, operators) =
        (root.tables(field::MODEL_OPERATOR_CODES)?, subgraph.tables(field::SUBGRAPH_OPERATORS)?);
    let mut on_npu = 0;
    for operator in &operators {
        let code = at(&codes, operator.scalar(field::OPERATOR_CODE, 0)?)?;
        on_npu += usize::from(code.string(field::OPERATOR_CODE_CUSTOM)? == NPU_OPERATOR);
    }
    let refusal = match (on_npu, operators.len() - on_npu) {
        (1, 0) => return Ok(operators[0]),
        (0, _) => Error::new("it has no operator for an Ethos-U")
            .help("compile it with Vela, as in `vela MODEL.tflite --accelerator-config ethos-u55-128`"),
        (_, 0) => Error::unsupported(format!("it has {on_npu} operators for the NPU, and tosaic runs one")),
        (_, on_cpu) => Error::unsupported(format!(
            "Vela left {on_cpu} of its operators to the CPU, and tosaic simulates only the NPU"
        ))
        .help(
            "`vela --show-cpu-operations` names them; give the model integer ports, and only NPU operators",
        ),
    };
    Err(refusal.into())
}

impl<'r, 'a> Tensors<'r, 'a> {
    fn new(root: Table<'r, 'a>, subgraph: Table<'r, 'a>) -> Parsed<Self> {
        let buffers = root.tables(field::MODEL_BUFFERS)?;
        let mut metadata = root.tables(field::MODEL_METADATA)?.into_iter();
        let plan = metadata.find(|entry| entry.string(field::METADATA_NAME) == Ok(MEMORY_PLAN));
        let plan = plan.ok_or("it has no memory plan")?.scalar(field::METADATA_BUFFER, 0)?;
        let (words, _) = at(&buffers, plan)?.bytes(field::BUFFER_DATA)?.as_chunks();
        // A version, a subgraph's number and a count come before each tensor's offset.
        let offsets = words.iter().skip(3).map(|&word| i32::from_le_bytes(word)).collect();
        Ok(Self { tables: subgraph.tables(field::SUBGRAPH_TENSORS)?, buffers, offsets })
    }

    fn binary(&self, operator: Table<'_, '_>, inputs: Vec<Placed>, outputs: Vec<Placed>) -> Parsed<Binary> {
        let [commands, weights, arena, cache, ..] = operator.numbers(field::OPERATOR_INPUTS)?[..] else {
            Err("its operator lacks a region")?
        };
        Ok(Binary {
            commands: self.data(commands)?.to_vec(),
            weights: self.data(weights)?.to_vec(),
            arena: self.region_size(arena)?,
            cache: Some(if cache == arena { 0 } else { self.region_size(cache)? }),
            inputs,
            outputs,
        })
    }

    fn data(&self, index: i32) -> Parsed<&'a [u8]> {
        let buffer = at(&self.tables, index)?.scalar(field::TENSOR_BUFFER, 0)?;
        Ok(at(&self.buffers, buffer)?.bytes(field::BUFFER_DATA)?)
    }

    fn region_size(&self, index: i32) -> Parsed<usize> {
        let sizes = shape(at(&self.tables, index)?.numbers(field::TENSOR_SHAPE)?)?;
        Ok(sizes.into_iter().fold(1, usize::saturating_mul))
    }

    fn placed(&self, index: i32) -> Parsed<Option<Placed>> {
        let Ok(offset) = at(&self.offsets, index)?.try_into() else { return Ok(None) };
        Ok(Some(Placed { offset, port: port(at(&self.tables, index)?)? }))
    }

    /// Vela lists a variable again for each operation that writes it.
    fn variables(&self) -> Parsed<Vec<Placed>> {
        let mut variables = Vec::new();
        for (index, tensor) in (0..).zip(&self.tables) {
            if tensor.flag(field::TENSOR_IS_VARIABLE)? {
                variables.extend(self.placed(index)?);
            }
        }
        Ok(variables.into_iter().unique_by(|placed| (placed.offset, placed.port.bytes())).collect())
    }
}

fn port(tensor: Table<'_, '_>) -> Parsed<Port> {
    let name = tensor.string(field::TENSOR_NAME)?;
    let dtype = match tensor.scalar(field::TENSOR_TYPE, 0u8)? {
        2 => ElementType::Int32,
        3 => ElementType::Uint8,
        4 => ElementType::Int64,
        6 => ElementType::Bool,
        7 => ElementType::Int16,
        9 => ElementType::Int8,
        _ => Err(Error::unsupported(format!("its port `{name}` is not bool, uint8 or a signed integer")))?,
    };
    let port = Port::plain(name, shape(tensor.numbers(field::TENSOR_SHAPE)?)?, dtype);
    let Some(quantization) = tensor.table(field::TENSOR_QUANTIZATION)? else { return Ok(port) };
    let scales = quantization.numbers::<f32>(field::QUANTIZATION_SCALE)?;
    let zero_points = quantization.numbers::<i64>(field::QUANTIZATION_ZERO_POINT)?;
    Ok(match scales[..] {
        // A scale of zero is the schema's way of giving none.
        [scale] if scale != 0.0 && dtype != ElementType::Bool => Port {
            scale: Some(scale.into()),
            zero_point: Some(zero_points.first().copied().unwrap_or(0).try_into()?),
            torch_dtype: Some(ElementType::Float32),
            ..port
        },
        _ => port,
    })
}
