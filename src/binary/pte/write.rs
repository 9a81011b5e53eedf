//! Writing a program around a delegate's bytes.

use ethos::Accelerator;
use graph::Grid;
use itertools::Itertools;
use lower::Target;

use super::method::{Method, ValueId};
use super::{CACHE_KEY, CAST, DEQUANTIZE, ETHOS_U_BACKEND, QUANTIZE, SOURCE_KEY, VGF_BACKEND, blocks};
use crate::array::ElementType;
use crate::binary::Binary;
use crate::interface::{Interface, Port};

pub(crate) enum Delegate<'a> {
    /// `source` is the hash of the TOSA graph.
    EthosU {
        binary: &'a Binary,
        accelerator: Accelerator,
        source: &'a str,
    },
    Vgf(&'a [u8]),
}

/// Its inputs and outputs are in PyTorch's order, and then come those of the state. The ports that are given are the
/// delegate's. With `integer_ports`, nothing is converted.
pub(crate) fn write(
    interface: &Interface,
    [inputs, outputs]: [Vec<Port>; 2],
    delegate: Delegate<'_>,
    integer_ports: bool,
) -> Vec<u8> {
    let mut method = Method::default();
    let mut stored =
        |ports: &[Port]| ports.iter().map(|port| method.tensor(port.dtype, &port.shape)).collect_vec();
    let (given, results) = (stored(&inputs), stored(&outputs));

    let (mut placed, mut unread) = (interface.placed_inputs(), interface.unread.iter());
    for is_read in interface.inputs.iter().map(Option::is_some) {
        let input = match is_read {
            true if integer_ports => placed.next().map(|(place, _)| given[place]),
            true => placed.next().map(|(place, port)| encode(&mut method, port, given[place])),
            false => unread.next().map(|port| method.tensor(port.dtype, &port.shape)),
        };
        method.inputs.extend(input);
    }
    method.call_delegate(&[&given[..], &results[..]].concat());
    for (place, port) in interface.placed_outputs() {
        let output = if integer_ports { results[place] } else { decode(&mut method, port, results[place]) };
        method.outputs.push(output);
    }
    method.inputs.extend(interface.state.iter().map(|state| given[state.input]));
    method.outputs.extend(interface.state.iter().map(|state| results[state.output]));

    match delegate {
        Delegate::Vgf(vgf) => {
            let specs = [("tosa_spec", Target::Vgf.tosa().to_string()), ("output_format", "vgf".into())];
            method.finish(VGF_BACKEND, &specs, vgf)
        }
        Delegate::EthosU { binary, accelerator, source } => {
            let mut specs = vec![
                ("tosa_spec", Target::Ethos(accelerator).tosa().to_string()),
                ("output_format", "vela".into()),
                ("target", accelerator.to_string()),
                (SOURCE_KEY, source.into()),
            ];
            specs.extend(binary.cache.map(|bytes| (CACHE_KEY, bytes.to_string())));
            method.finish(ETHOS_U_BACKEND, &specs, &blocks::write(binary))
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
            None => cast(method, from, to),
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
            None => cast(method, from, to),
        }
        to
    })
}

fn quantization(method: &mut Method, grid: &Grid, dtype: ElementType) -> [ValueId; 5] {
    let scale = method.double(grid.scales[0].into());
    let [zero_point, min, max] = [grid.zero_points[0], grid.min, grid.max].map(|value| method.int(value));
    [scale, zero_point, min, max, method.scalar_type(dtype)]
}

fn cast(method: &mut Method, from: ValueId, to: ValueId) {
    let (non_blocking, dim_order) = (method.bool(false), method.none());
    method.call(CAST, &[from, non_blocking, dim_order], to);
}
