//! Reading an Ethos-U program of the form that tosaic writes.

use std::collections::HashMap;

use itertools::{Itertools, izip};
use tosa::flat::{Reader, Table};

use super::blocks::{Blocks, Span};
use super::method::{Call, Kind, ValueId, element_type};
use super::{CACHE_KEY, CAST, DEQUANTIZE, ETHOS_U_BACKEND, IDENTIFIER, QUANTIZE, SOURCE_KEY};
use crate::binary::{Binary, File, Parsed, Placed, at, shape};
use crate::error::Error;
use crate::interface::{Interface, Port, State};

/// The places of fields in ExecuTorch's schema.
mod field {
    pub(super) const PROGRAM_PLANS: u16 = 1;
    pub(super) const PROGRAM_PAYLOADS: u16 = 3;
    pub(super) const PAYLOAD_DATA: u16 = 0;
    pub(super) const PLAN_VALUES: u16 = 2;
    pub(super) const PLAN_INPUTS: u16 = 3;
    pub(super) const PLAN_OUTPUTS: u16 = 4;
    pub(super) const PLAN_CHAINS: u16 = 5;
    pub(super) const PLAN_OPERATORS: u16 = 6;
    pub(super) const PLAN_DELEGATES: u16 = 7;
    pub(super) const CHAIN_INSTRUCTIONS: u16 = 2;
    pub(super) const OPERATOR_NAME: u16 = 0;
    pub(super) const DELEGATE_BACKEND: u16 = 0;
    pub(super) const DELEGATE_SPECS: u16 = 2;
    pub(super) const SPEC_KEY: u16 = 0;
    pub(super) const SPEC_VALUE: u16 = 1;
    /// Of a value and of an instruction, each of which holds one union.
    pub(super) const UNION_KIND: u16 = 0;
    pub(super) const UNION_TABLE: u16 = 1;
    pub(super) const CALL_CALLEE: u16 = 0;
    pub(super) const CALL_ARGUMENTS: u16 = 1;
    pub(super) const NUMBER_VALUE: u16 = 0;
    pub(super) const TENSOR_TYPE: u16 = 0;
    pub(super) const TENSOR_SIZES: u16 = 2;
    pub(super) const TENSOR_DATA: u16 = 5;
    pub(super) const PROGRAM_CONSTANTS: u16 = 5;
    pub(super) const CONSTANTS_STARTS: u16 = 1;
    pub(super) const STRING_VALUE: u16 = 0;
}

struct Method<'r, 'a> {
    values: Vec<Table<'r, 'a>>,
    /// The delegate's inputs, then its outputs.
    stored: Vec<ValueId>,
    /// For a value that is converted to or from a port, the next one on the way to the delegate.
    inward: HashMap<ValueId, Conversion>,
    /// For each state that is kept inside, the value that holds it and the one that is copied there.
    kept: Vec<[ValueId; 2]>,
}

struct Conversion {
    inner: ValueId,
    /// The scale, the zero point, and the lowest and highest code.
    quantization: Option<[ValueId; 4]>,
}

pub(in crate::binary) fn read(bytes: &[u8]) -> Parsed<File> {
    let reader = Reader::new(bytes, IDENTIFIER).ok_or_else(|| Error::new("it is not a .pte"))?;
    let root = reader.root()?;
    let plan = at(&root.tables(field::PROGRAM_PLANS)?, 0)?;
    let delegate = only_delegate(plan)?;
    let [payload] = root.tables(field::PROGRAM_PAYLOADS)?[..] else {
        Err(foreign("it keeps its delegate's bytes in a segment"))?
    };
    let blocks = Blocks::read(payload.bytes(field::PAYLOAD_DATA)?)?;
    let mut specs = HashMap::new();
    for spec in delegate.tables(field::DELEGATE_SPECS)? {
        specs.insert(spec.string(field::SPEC_KEY)?, String::from_utf8_lossy(spec.bytes(field::SPEC_VALUE)?));
    }

    let method = Method::new(plan)?;
    if method.stored.len() != blocks.inputs.len() + blocks.outputs.len() {
        Err("its delegate is called with other ports than it has")?;
    }
    let (given, results) = method.stored.split_at(blocks.inputs.len());
    let (inputs, placed_inputs) =
        method.ports("input", plan.numbers(field::PLAN_INPUTS)?, given, &blocks.inputs)?;
    let (outputs, placed_outputs) =
        method.ports("output", plan.numbers(field::PLAN_OUTPUTS)?, results, &blocks.outputs)?;
    let outputs: Option<_> = outputs.into_iter().collect();
    let binary = Binary {
        commands: blocks.commands.to_vec(),
        weights: blocks.weights.to_vec(),
        arena: blocks.arena,
        cache: specs.get(CACHE_KEY).map(|size| size.parse()).transpose()?,
        inputs: placed_inputs,
        outputs: placed_outputs,
    };
    let mut interface =
        Interface::of_ports(inputs, outputs.ok_or("an output does not come from its delegate")?);
    for &[state, next] in &method.kept {
        let place = |values: &[ValueId], value| {
            values.iter().position(|&it| it == value).ok_or("a state does not meet its delegate")
        };
        let (input, output) = (place(given, state)?, place(results, next)?);
        let port = binary.inputs[input].port.clone();
        let initial = first_value(bytes, root, method.value(state, Kind::Tensor)?, &port)
            .ok_or("a state has no first value")?;
        interface.state.push(State::new(port, input, output, &initial));
    }
    Ok(File { binary, interface, source: specs.get(SOURCE_KEY).map(ToString::to_string) })
}

/// The integers that a tensor starts with. They are in the segment, whose start the file's header gives.
fn first_value(
    file: &[u8],
    root: Table<'_, '_>,
    tensor: Table<'_, '_>,
    port: &Port,
) -> Option<graph::Tensor> {
    const SEGMENT_START_AT: usize = 24;
    let starts: Vec<u64> =
        root.table(field::PROGRAM_CONSTANTS).ok()??.numbers(field::CONSTANTS_STARTS).ok()?;
    let start = at(&starts, tensor.scalar(field::TENSOR_DATA, 0).ok()?).ok()?;
    let start = u64::from_le_bytes(*file.get(SEGMENT_START_AT..)?.first_chunk()?).checked_add(start)?;
    let elements = file.get(usize::try_from(start).ok()?..)?.get(..port.bytes()?)?.chunks(port.dtype.bytes());
    Some(graph::Tensor::ints(
        &port.shape,
        elements.map(|bytes| crate::binary::npu::element(port.dtype, bytes)).collect(),
    ))
}

pub(in crate::binary) fn read_parts(bytes: &[u8], ports: &[[Vec<Port>; 2]]) -> Parsed<(Vec<Binary>, String)> {
    let reader = Reader::new(bytes, IDENTIFIER).ok_or_else(|| Error::new("it is not a .pte"))?;
    let root = reader.root()?;
    let plan = at(&root.tables(field::PROGRAM_PLANS)?, 0)?;
    let placed = |ports: &[Port], spans: &[Span]| -> Parsed<Vec<Placed>> {
        if !ports.iter().map(Port::bytes).eq(spans.iter().map(|span| Some(span.bytes))) {
            Err(Error::new("its parts are not those that the .io.json beside it describes")
                .help("lower the model again"))?;
        }
        Ok(izip!(ports, spans)
            .map(|(port, span)| Placed { offset: span.offset, port: port.clone() })
            .collect())
    };
    let mut binaries = Vec::new();
    for (delegate, payload, [inputs, outputs]) in
        izip!(plan.tables(field::PLAN_DELEGATES)?, root.tables(field::PROGRAM_PAYLOADS)?, ports)
    {
        let blocks = Blocks::read(payload.bytes(field::PAYLOAD_DATA)?)?;
        let cache = delegate
            .tables(field::DELEGATE_SPECS)?
            .into_iter()
            .find(|spec| spec.string(field::SPEC_KEY) == Ok(CACHE_KEY));
        binaries.push(Binary {
            commands: blocks.commands.to_vec(),
            weights: blocks.weights.to_vec(),
            arena: blocks.arena,
            cache: cache.and_then(|spec| spec.string(field::SPEC_VALUE).ok()?.parse().ok()),
            inputs: placed(inputs, &blocks.inputs)?,
            outputs: placed(outputs, &blocks.outputs)?,
        });
    }
    let source = member(at(&plan.tables(field::PLAN_VALUES)?, 0)?, Kind::String as u8).ok();
    Ok((binaries, source.map_or(Ok(""), |source| source.string(field::STRING_VALUE))?.to_owned()))
}

fn only_delegate<'r, 'a>(plan: Table<'r, 'a>) -> Parsed<Table<'r, 'a>> {
    let delegates = plan.tables(field::PLAN_DELEGATES)?;
    let [delegate] = delegates[..] else { Err(foreign(&format!("it has {} delegates", delegates.len())))? };
    match delegate.string(field::DELEGATE_BACKEND)? {
        ETHOS_U_BACKEND => Ok(delegate),
        other => {
            Err(Error::unsupported(format!("it is for `{other}`, and tosaic simulates only an Ethos-U"))
                .help("lower the model to a .tosa for the same target, and give that"))?
        }
    }
}

fn foreign(problem: &str) -> Error {
    Error::unsupported(format!("{problem}, and tosaic reads a .pte only in the form that it writes"))
        .help("`tosaic lower MODEL -o MODEL.pte --target ethos-u55-128` writes one")
}

impl<'r, 'a> Method<'r, 'a> {
    fn new(plan: Table<'r, 'a>) -> Parsed<Self> {
        let operators = plan.tables(field::PLAN_OPERATORS)?;
        let (mut stored, mut inward, mut kept) = (None::<Vec<ValueId>>, HashMap::new(), Vec::new());
        for instruction in at(&plan.tables(field::PLAN_CHAINS)?, 0)?.tables(field::CHAIN_INSTRUCTIONS)? {
            if stored.is_none()
                && let Ok(call) = member(instruction, Call::Delegate as u8)
            {
                stored = Some(call.numbers(field::CALL_ARGUMENTS)?);
                continue;
            }
            let call = member(instruction, Call::Kernel as u8)?;
            let name = at(&operators, call.scalar(field::CALL_CALLEE, 0)?)?.string(field::OPERATOR_NAME)?;
            let (from, quantization, to) = match (name, &call.numbers(field::CALL_ARGUMENTS)?[..]) {
                (QUANTIZE | DEQUANTIZE, &[from, scale, zero_point, min, max, .., to]) => {
                    (from, Some([scale, zero_point, min, max]), to)
                }
                (CAST, &[from, .., to]) => (from, None, to),
                _ => Err(foreign(&format!("it runs `{name}` on the CPU")))?,
            };
            if stored.as_ref().is_some_and(|stored| stored.contains(&to)) {
                kept.push([to, from]);
                continue;
            }
            let (outer, inner) = if stored.is_none() { (from, to) } else { (to, from) };
            inward.insert(outer, Conversion { inner, quantization });
        }
        let stored = stored.ok_or("it never calls its delegate")?;
        Ok(Self { values: plan.tables(field::PLAN_VALUES)?, stored, inward, kept })
    }

    /// The method's ports on one side, with `None` for one that does not meet the delegate; and the delegate's.
    fn ports(
        &self,
        side: &str,
        outer: Vec<ValueId>,
        stored: &[ValueId],
        spans: &[Span],
    ) -> Parsed<(Vec<Option<Port>>, Vec<Placed>)> {
        let mut placed = Vec::new();
        for (place, (&value, span)) in izip!(stored, spans).enumerate() {
            let port = self.plain(&format!("{side}_{place}"), value)?;
            if port.bytes() != Some(span.bytes) {
                Err(format!("its delegate has another size for `{}`", port.name))?;
            }
            placed.push(Placed { offset: span.offset, port });
        }
        let mut ports = Vec::new();
        for value in outer {
            let way = std::iter::successors(self.inward.get(&value), |step| self.inward.get(&step.inner));
            // A damaged file's conversions may go in a circle.
            let way = way.take(self.inward.len()).collect_vec();
            let inner = way.last().map_or(value, |step| step.inner);
            let Some(place) = stored.iter().position(|&stored| stored == inner) else {
                ports.push(None);
                continue;
            };
            let port = &mut placed[place].port;
            port.torch_dtype = Some(self.plain("", value)?.dtype).filter(|&dtype| dtype != port.dtype);
            if let Some(quantization) = way.iter().find_map(|step| step.quantization) {
                self.quantize(port, quantization)?;
            }
            ports.push(Some(Port { position: Some(place), ..port.clone() }));
        }
        Ok((ports, placed))
    }

    fn plain(&self, name: &str, value: ValueId) -> Parsed<Port> {
        let tensor = self.value(value, Kind::Tensor)?;
        let dtype =
            element_type(tensor.scalar(field::TENSOR_TYPE, 0)?).ok_or("a tensor has an unknown type")?;
        Ok(Port::plain(name, shape(tensor.numbers(field::TENSOR_SIZES)?)?, dtype))
    }

    fn quantize(&self, port: &mut Port, [scale, zero_point, min, max]: [ValueId; 4]) -> Parsed<()> {
        let int = |value| -> Parsed<i32> {
            Ok(self.value(value, Kind::Int)?.scalar(field::NUMBER_VALUE, 0i64)?.try_into()?)
        };
        port.scale = Some(self.value(scale, Kind::Double)?.scalar(field::NUMBER_VALUE, 0.0)?);
        port.zero_point = Some(int(zero_point)?);
        let (min, max) = (int(min)?, int(max)?);
        if port.dtype.core().range() != Some(min.into()..=max.into()) {
            (port.min, port.max) = (Some(min), Some(max));
        }
        Ok(())
    }

    fn value(&self, value: ValueId, kind: Kind) -> Parsed<Table<'r, 'a>> {
        member(at(&self.values, value)?, kind as u8)
    }
}

/// The table in a union, which must be of this kind.
fn member<'r, 'a>(union: Table<'r, 'a>, kind: u8) -> Parsed<Table<'r, 'a>> {
    let is_of_kind = union.scalar(field::UNION_KIND, 0u8)? == kind;
    let table = union.table(field::UNION_TABLE)?.filter(|_| is_of_kind);
    Ok(table.ok_or_else(|| foreign("it has a value or an instruction of another kind"))?)
}
