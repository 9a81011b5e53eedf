//! Writing a program around a delegate's bytes.

use ethos::Accelerator;
use graph::Grid;
use itertools::Itertools;
use lower::Target;

use super::method::{Method, ValueId};
use super::{CACHE_KEY, DEQUANTIZE, ETHOS_U_BACKEND, QUANTIZE, SOURCE_KEY, VGF_BACKEND, blocks, operators};
use crate::array::ElementType;
use crate::binary::{Binary, Unit};
use crate::error::{Error, Result};
use crate::interface::{Interface, Port, State, Wiring};

pub(crate) enum Delegate<'a> {
    EthosU { binary: &'a Binary, accelerator: Accelerator },
    Vgf { file: &'a [u8], target: Target },
}

#[derive(Clone, Copy)]
pub(crate) struct Ports {
    /// Whether they keep the file's types, and nothing is converted.
    pub(crate) as_integers: bool,
    /// Whether the state is inside, and has no ports.
    pub(crate) keeps_state: bool,
}

/// Its inputs and outputs are in PyTorch's order, and then come those of the state. `source` is the hash of what it was
/// made from. Also gives the bytes that its tensors take.
pub(crate) fn write(
    interface: &Interface,
    units: &Wiring<Unit<'_, Delegate<'_>>>,
    source: &str,
    ports: Ports,
) -> Result<(Vec<u8>, usize)> {
    let mut method = Method::default();
    // It stands first, for a program that may have no delegate to carry it.
    if interface.wiring.is_some() {
        method.string(source);
    }
    let kept = |place| interface.state.iter().find(|state| ports.keeps_state && state.input == place);
    let input = |(place, port): (usize, &Port)| match kept(place) {
        Some(state) => method.state(port.dtype, &port.shape, &initial_bytes(state)),
        None => method.tensor(port.dtype, &port.shape),
    };
    let mut wires = units.inputs.iter().enumerate().map(input).collect_vec();

    let (mut placed, mut unread) = (interface.placed_inputs(), interface.unread.iter());
    for is_read in interface.inputs.iter().map(Option::is_some) {
        let input = match is_read {
            true if ports.as_integers => placed.next().map(|(place, _)| wires[place]),
            true => placed.next().map(|(place, port)| encode(&mut method, port, wires[place])),
            false => unread.next().map(|port| method.tensor(port.dtype, &port.shape)),
        };
        method.inputs.extend(input);
    }
    for part in &units.parts {
        let read = part.reads.iter().map(|&wire| wires[wire]).collect_vec();
        wires.extend(match part.body {
            Unit::Cpu(graph) => operators::add(&mut method, graph, &read)?,
            Unit::Npu(delegate) => {
                let made =
                    part.outputs.iter().map(|port| method.tensor(port.dtype, &port.shape)).collect_vec();
                delegate.call(&mut method, source, &[read, made.clone()].concat());
                made
            }
        });
    }
    let result = |place: usize| wires[units.results[place]];
    for (place, port) in interface.placed_outputs() {
        let output = if ports.as_integers { result(place) } else { decode(&mut method, port, result(place)) };
        method.outputs.push(output);
    }
    let is_old_state = |value| interface.state.iter().any(|state| wires[state.input] == value);
    if ports.keeps_state && (0..units.results.len()).map(result).any(is_old_state) {
        let error = Error::unsupported(
            "the model hands on a state unchanged, which a .pte that keeps its state would overwrite",
        );
        return Err(error.help("leave out --keep-state"));
    }
    for state in &interface.state {
        if ports.keeps_state {
            method.cast(result(state.output), wires[state.input]);
        } else {
            method.inputs.push(wires[state.input]);
            method.outputs.push(result(state.output));
        }
    }
    Ok(method.finish())
}

fn initial_bytes(state: &State) -> Vec<u8> {
    let dtype = match state.port.dtype {
        ElementType::Float32 => tosa::DType::Fp32,
        ElementType::Float16 => tosa::DType::Fp16,
        ElementType::Bfloat16 => tosa::DType::Bf16,
        ElementType::Float8E4M3 => tosa::DType::Fp8E4M3,
        ElementType::Float8E5M2 => tosa::DType::Fp8E5M2,
        ElementType::Int32 => tosa::DType::Int32,
        ElementType::Int16 => tosa::DType::Int16,
        _ => tosa::DType::Int8,
    };
    tosa::Tensor::from_floats(dtype, &state.port.shape, state.initial()).to_bytes().to_vec()
}

impl Delegate<'_> {
    fn call(&self, method: &mut Method, source: &str, ports: &[ValueId]) {
        match *self {
            Self::Vgf { file, target } => {
                let specs = [("tosa_spec", target.tosa().to_string()), ("output_format", "vgf".into())];
                method.call_delegate(VGF_BACKEND, &specs, file, ports);
            }
            Self::EthosU { binary, accelerator } => {
                let mut specs = vec![
                    ("tosa_spec", Target::Ethos(accelerator).tosa().to_string()),
                    ("output_format", "vela".into()),
                    ("target", accelerator.to_string()),
                    (SOURCE_KEY, source.into()),
                ];
                specs.extend(binary.cache.map(|bytes| (CACHE_KEY, bytes.to_string())));
                method.call_delegate(ETHOS_U_BACKEND, &specs, &blocks::write(binary), ports);
            }
        }
    }
}

/// The types that a port's value passes through, from PyTorch's to the file's. ExecuTorch quantizes
/// only from float32.
fn conversions(port: &Port) -> Vec<ElementType> {
    let float = port.scale.map(|_| ElementType::Float32);
    [port.torch_dtype.unwrap_or(port.dtype)].into_iter().chain(float).chain([port.dtype]).dedup().collect()
}

/// A value of PyTorch's type, which the method converts into `stored`.
fn encode(method: &mut Method, port: &Port, stored: ValueId) -> ValueId {
    let types = conversions(port);
    let mut values =
        types[..types.len() - 1].iter().map(|&dtype| method.tensor(dtype, &port.shape)).collect_vec();
    values.push(stored);
    for (&from, &to) in values.iter().tuple_windows() {
        match port.grid().filter(|_| to == stored) {
            Some(grid) => {
                let arguments = [&[from], &quantization(method, &grid, port.dtype)[..]].concat();
                method.call(QUANTIZE, &arguments, to);
            }
            None => method.cast(from, to),
        }
    }
    values[0]
}

/// A value of PyTorch's type, which the method makes from `stored`.
fn decode(method: &mut Method, port: &Port, stored: ValueId) -> ValueId {
    conversions(port).into_iter().rev().skip(1).fold(stored, |from, dtype| {
        let to = method.tensor(dtype, &port.shape);
        match port.grid().filter(|_| from == stored) {
            Some(grid) => {
                let result_type = method.none();
                let arguments =
                    [&[from], &quantization(method, &grid, port.dtype)[..], &[result_type]].concat();
                method.call(DEQUANTIZE, &arguments, to);
            }
            None => method.cast(from, to),
        }
        to
    })
}

fn quantization(method: &mut Method, grid: &Grid, dtype: ElementType) -> [ValueId; 5] {
    let scale = method.double(grid.scales[0].into());
    let [zero_point, min, max] = [grid.zero_points[0], grid.min, grid.max].map(|value| method.int(value));
    [scale, zero_point, min, max, method.scalar_type(dtype)]
}
