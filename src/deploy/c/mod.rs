//! C sources for firmware that has the Ethos-U core driver and no runtime.

mod names;

use std::fmt::Write;
use std::path::Path;

use itertools::{Itertools, izip};

use super::board::Board;
use super::trial::Trials;
use crate::array::ElementType;
use crate::binary::{Binary, Placed};
use crate::error::{Error, Result};
use crate::interface::Port;
use crate::program::Program;

/// What the driver demands of every region.
const DRIVER_ALIGNMENT: usize = 16;
/// The driver's hooks clean and invalidate whole lines of the data cache, so a region must share none with other data.
const CACHE_LINE: usize = 32;

pub(super) struct Sources {
    pub(super) header: String,
    pub(super) source: String,
    /// The sizes that the header asks for. The arena keeps the state too.
    pub(super) arena: usize,
    pub(super) cache: usize,
}

/// The parts of the source that depend on the ports, each a run of whole lines.
#[derive(Default)]
struct Parts {
    arrays: String,
    load_state: String,
    keep_state: String,
    reset_state: String,
    load_test: String,
    compare_test: String,
}

pub(super) fn write(program: &Program, binary: &Binary, board: &Board<'_>, path: &Path) -> Result<Sources> {
    let (name, header) = names::of_model(path)?;
    let (interface, sample) = (&program.interface, Trials::new(program)?.seeded());
    let sample =
        sample.map_err(|cause| Error::unsupported(format!("found no input for the self-test: {cause}")))?;
    let mut parts = Parts::default();
    let mut arena = binary.arena.next_multiple_of(CACHE_LINE);
    let cache = binary.cache.unwrap_or(0).next_multiple_of(CACHE_LINE);
    for (number, state) in interface.state.iter().enumerate() {
        let initial = sample.inputs[state.input].to_bytes();
        let (kept, bytes) = (format!("at(arena, {arena})"), initial.len());
        let [input, output] = [&binary.inputs[state.input], &binary.outputs[state.output]].map(address);
        parts.arrays += &array(&format!("initial_state_{number}"), &initial);
        parts.reset_state += &format!("    memcpy({kept}, initial_state_{number}, {bytes});\n");
        parts.load_state += &format!("    memcpy({input}, {kept}, {bytes});\n");
        parts.keep_state += &format!("    memcpy({kept}, {output}, {bytes});\n");
        arena += bytes.next_multiple_of(CACHE_LINE);
    }
    if interface.state.is_empty() {
        parts.reset_state += "    (void)arena;\n";
    }
    for (place, _) in interface.placed_inputs() {
        let (data, input) = (format!("test_input_{place}"), address(&binary.inputs[place]));
        parts.arrays += &test_array(&data, &sample.inputs[place]);
        parts.load_test += &format!("    memcpy({input}, {data}, sizeof {data});\n");
    }
    for (place, (output, expected)) in izip!(binary.outputs.iter().map(address), &sample.outputs).enumerate()
    {
        let data = format!("test_output_{place}");
        parts.arrays += &test_array(&data, expected);
        parts.compare_test += &format!("    differs |= memcmp({output}, {data}, sizeof {data});\n");
    }
    let ports = declare("input", interface.placed_inputs(), &binary.inputs)
        + &declare("output", interface.placed_outputs(), &binary.outputs);

    let fill = |template: &str| {
        // In this order: parts hold the two names, and the long texts need not be searched.
        let values: [(&str, &str); 20] = [
            ("ports", &ports),
            ("arrays", &parts.arrays),
            ("name", &name),
            ("NAME", &name.to_uppercase()),
            ("accelerator", &board.accelerator.to_string()),
            ("alignment", &CACHE_LINE.to_string()),
            ("driver_alignment", &DRIVER_ALIGNMENT.to_string()),
            ("system_config", &names::string(board.system)),
            ("memory_mode", &names::string(board.memory)),
            ("arena", &arena.to_string()),
            ("cache", &cache.to_string()),
            ("weight_bytes", &binary.weights.len().to_string()),
            ("load_state", &parts.load_state),
            ("keep_state", &parts.keep_state),
            ("reset_state", &parts.reset_state),
            ("load_test", &parts.load_test),
            ("compare_test", &parts.compare_test),
            ("commands", &array("commands", &binary.commands)),
            ("weights", &array("weights", &binary.weights)),
            ("header", &header),
        ];
        values.iter().fold(template.to_owned(), |text, (key, value)| text.replace(&format!("@{key}@"), value))
    };
    Ok(Sources {
        header: fill(include_str!("model.h.in")),
        source: fill(include_str!("model.c.in")),
        arena,
        cache,
    })
}

fn address(port: &Placed) -> String {
    format!("at(arena, {})", port.offset)
}

/// The macros and the accessor of each port.
fn declare<'p>(direction: &str, ports: impl Iterator<Item = (usize, &'p Port)>, placed: &[Placed]) -> String {
    let ports = ports.collect_vec();
    let identifiers = names::distinct(ports.iter().map(|(_, port)| port.name.as_str()));
    let declaration = |((place, port), identifier): ((usize, &Port), String)| {
        let function = format!("@name@_{direction}_{identifier}");
        let prefix = format!("@NAME@_{direction}_{identifier}").to_uppercase();
        // C has no empty initialiser, so a scalar has the shape {1}.
        let shape = if port.shape.is_empty() { &[1] } else { &port.shape[..] };
        let facts = [
            ("OFFSET", Some(placed[place].offset.to_string())),
            ("COUNT", Some(shape.iter().product::<usize>().to_string())),
            ("RANK", Some(shape.len().to_string())),
            ("SHAPE", Some(format!("{{{}}}", shape.iter().format(", ")))),
            ("SCALE", port.scale.map(|scale| format!("{:e}f", scale as f32))),
            ("ZERO_POINT", port.zero_point.map(|zero_point| format!("({zero_point})"))),
            ("MIN", port.grid().map(|grid| format!("({})", grid.min))),
            ("MAX", port.grid().map(|grid| format!("({})", grid.max))),
        ];
        let macros = facts
            .into_iter()
            .filter_map(|(fact, value)| Some(format!("#define {prefix}_{fact} {}\n", value?)));
        let element = if port.dtype == ElementType::Bool { ElementType::Int8 } else { port.dtype };
        format!(
            "\n{}static inline {element}_t *{function}(void *arena)\n{{\n    \
             return ({element}_t *)(void *)((uint8_t *)arena + {prefix}_OFFSET);\n}}\n",
            macros.collect::<String>()
        )
    };
    izip!(ports, identifiers).map(declaration).collect()
}

/// In a section of its own, so that the linker can drop it with the self-test.
fn test_array(name: &str, value: &tosa::Tensor) -> String {
    format!("__attribute__((section(\".rodata.@name@.test\")))\n{}", array(name, &value.to_bytes()))
}

fn array(name: &str, bytes: &[u8]) -> String {
    const PER_LINE: usize = 24;
    // C has no empty array either.
    let bytes = if bytes.is_empty() { &[0] } else { bytes };
    let mut text = format!("static const uint8_t {name}[] = {{\n");
    for line in bytes.chunks(PER_LINE) {
        writeln!(text, "    {},", line.iter().format(",")).expect("a string takes any text");
    }
    text + "};\n"
}
