//! An ExecuTorch program: one delegate, between the operators that convert its ports to PyTorch's types.

mod blocks;
mod method;

use graph::Grid;
use itertools::{Itertools, izip};
use passes::{Accelerator, Target};

use self::method::{Method, ValueId};
use super::Deployment;
use super::tflite::Model;
use crate::array::ElementType;
use crate::interface::Port;
use crate::program::Program;

pub(super) enum Delegate<'a> {
    EthosU(&'a Model, Accelerator),
    Vgf(&'a [u8]),
}

/// Its inputs and outputs are in PyTorch's order, and then come those of the state.
pub(super) fn write(program: &Program, delegate: Delegate<'_>, options: &Deployment) -> Vec<u8> {
    let (interface, [inputs, outputs]) = (&program.interface, program.ports_in_file_order());
    let mut method = Method::default();
    let mut stored =
        |ports: &[Port]| ports.iter().map(|port| method.tensor(port.dtype, &port.shape)).collect_vec();
    let (given, results) = (stored(&inputs), stored(&outputs));

    let (mut placed, mut unread) = (interface.placed_inputs(), interface.unread.iter());
    for is_read in interface.inputs.iter().map(Option::is_some) {
        let input = match is_read {
            true if options.integer_ports => placed.next().map(|(place, _)| given[place]),
            true => placed.next().map(|(place, port)| encode(&mut method, port, given[place])),
            false => unread.next().map(|port| method.tensor(port.dtype, &port.shape)),
        };
        method.inputs.extend(input);
    }
    method.call_delegate(&[&given[..], &results[..]].concat());
    for (place, port) in interface.placed_outputs() {
        let output =
            if options.integer_ports { results[place] } else { decode(&mut method, port, results[place]) };
        method.outputs.push(output);
    }
    method.inputs.extend(interface.state.iter().map(|state| given[state.input]));
    method.outputs.extend(interface.state.iter().map(|state| results[state.output]));

    match delegate {
        Delegate::Vgf(vgf) => {
            let specs = [("tosa_spec", Target::Vgf.tosa().to_string()), ("output_format", "vgf".into())];
            method.finish("VgfBackend", &specs, vgf)
        }
        Delegate::EthosU(model, accelerator) => {
            let ports =
                [izip!(&model.inputs, &inputs).collect_vec(), izip!(&model.outputs, &outputs).collect_vec()];
            let specs = [
                ("tosa_spec", Target::Ethos(accelerator).tosa().to_string()),
                ("output_format", "vela".into()),
                ("target", accelerator.to_string()),
            ];
            method.finish("EthosUBackend", &specs, &blocks::write(model, ports))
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
                method.call("quantized_decomposed::quantize_per_tensor", &arguments, to);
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
                method.call("quantized_decomposed::dequantize_per_tensor", &arguments, to);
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
    method.call("dim_order_ops::_to_dim_order_copy", &[from, non_blocking, dim_order], to);
}
