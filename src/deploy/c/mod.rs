//! C sources for firmware that has the Ethos-U core driver and no runtime.

mod names;
mod state;

use std::fmt::Write;
use std::path::Path;

use cpu::Timeline;
use itertools::{Itertools, izip};

use self::state::Ports;
use super::board::Board;
use super::trial::{Trial, Trials};
use crate::array::ElementType;
use crate::binary::{Binary, Unit};
use crate::error::{Error, Result};
use crate::interface::{Port, Wiring};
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
    /// The bytes of the constants that the CPU reads.
    pub(super) cpu_constants: usize,
}

/// The pieces of the source that depend on the model, each a run of whole lines.
#[derive(Default)]
struct Pieces {
    arrays: String,
    cpu: String,
    parts: String,
    load_state: String,
    keep_state: String,
    reset_state: String,
    load_test: String,
    compare_test: String,
}

/// Where each wire is in the arena, and the code of each CPU part.
struct Layout {
    wires: Vec<usize>,
    functions: Vec<(String, usize)>,
    size: usize,
}

type Units<'u> = Wiring<Unit<'u, &'u Binary>>;

pub(super) fn write(program: &Program, units: &Units<'_>, board: &Board<'_>, path: &Path) -> Result<Sources> {
    let (name, header) = names::of_model(path)?;
    let (interface, sample, layout) = (&program.interface, test_sample(program)?, Layout::new(units));
    let (mut pieces, mut arena) = (Pieces::default(), layout.size.next_multiple_of(CACHE_LINE));
    let results = units.results.iter().map(|&wire| layout.wires[wire]).collect_vec();
    let (mut kept, ports) = (Vec::new(), layout.ports(units));
    for (number, state) in interface.state.iter().enumerate() {
        let initial = sample.inputs[state.input].to_bytes();
        let place = ports.resting_place(state.input, state.output).unwrap_or_else(|| {
            let end = arena + initial.len().next_multiple_of(CACHE_LINE);
            std::mem::replace(&mut arena, end)
        });
        pieces.arrays += &array(&format!("initial_state_{number}"), &initial);
        pieces.reset_state +=
            &format!("    memcpy(at(arena, {place}), initial_state_{number}, {});\n", initial.len());
        pieces.load_state += &copy(layout.wires[state.input], place, initial.len());
        pieces.keep_state += &copy(place, results[state.output], initial.len());
        kept.push(place);
    }
    if interface.state.is_empty() {
        pieces.reset_state += "    (void)arena;\n";
    }
    for (place, _) in interface.placed_inputs() {
        let data = format!("test_input_{place}");
        pieces.arrays += &test_array(&data, &sample.inputs[place]);
        pieces.load_test +=
            &format!("    memcpy(at(arena, {}), {data}, sizeof {data});\n", layout.wires[place]);
    }
    pieces.add_parts(units, &layout, &sample);
    let ports = declare("input", interface.placed_inputs(), &layout.wires)
        + &declare("output", interface.placed_outputs(), &results)
        + &declare("state", interface.state.iter().map(|state| &state.port).enumerate(), &kept);
    let caches = units
        .parts
        .iter()
        .filter_map(|part| if let Unit::Npu(binary) = part.body { binary.cache } else { None });
    let cache = caches.max().unwrap_or(0).next_multiple_of(CACHE_LINE);

    let fill = |template: &str| {
        // In this order: pieces hold the two names, and the long texts need not be searched.
        let values: [(&str, &str); 20] = [
            ("ports", &ports),
            ("parts", &pieces.parts),
            ("cpu", &pieces.cpu),
            ("compare_test", &pieces.compare_test),
            ("arrays", &pieces.arrays),
            ("name", &name),
            ("NAME", &name.to_uppercase()),
            ("accelerator", &board.accelerator.to_string()),
            ("alignment", &CACHE_LINE.to_string()),
            ("driver_alignment", &DRIVER_ALIGNMENT.to_string()),
            ("system_config", &names::string(board.system)),
            ("memory_mode", &names::string(board.memory)),
            ("arena", &arena.to_string()),
            ("cache", &cache.to_string()),
            ("part_count", &units.parts.len().to_string()),
            ("load_state", &pieces.load_state),
            ("keep_state", &pieces.keep_state),
            ("reset_state", &pieces.reset_state),
            ("load_test", &pieces.load_test),
            ("header", &header),
        ];
        values.iter().fold(template.to_owned(), |text, (key, value)| text.replace(&format!("@{key}@"), value))
    };
    Ok(Sources {
        header: fill(include_str!("model.h.in")),
        source: fill(include_str!("model.c.in")),
        arena,
        cache,
        cpu_constants: layout.functions.iter().map(|(_, bytes)| bytes).sum(),
    })
}

/// Seeded codes try an NPU best. Floats for the CPU must be plausible, so a calibration sample comes first there.
fn test_sample(program: &Program) -> Result<Trial> {
    let mut trials = Trials::new(program)?;
    let given = program
        .calibration_sample()
        .filter(|_| program.has_cpu_parts())
        .and_then(|sample| trials.given(&sample).ok());
    given
        .map_or_else(|| trials.seeded(), Ok)
        .map_err(|cause| Error::unsupported(format!("found no input for the self-test: {cause}")))
}

impl Layout {
    fn new(units: &Units<'_>) -> Self {
        let (mut timeline, mut functions) = (Timeline::default(), Vec::new());
        let mut wires = units.inputs.iter().map(|port| timeline.buffer(bytes(port))).collect_vec();
        wires.iter().for_each(|&input| timeline.given(input));
        for (number, part) in units.parts.iter().enumerate() {
            let read = part.reads.iter().map(|&wire| wires[wire]).collect_vec();
            match part.body {
                Unit::Npu(binary) => {
                    let made = part.outputs.iter().map(|port| timeline.buffer(bytes(port))).collect_vec();
                    let offsets = binary.inputs.iter().chain(&binary.outputs).map(|placed| placed.offset);
                    timeline.call_npu(binary.arena, izip!(read.iter().chain(&made).copied(), offsets));
                    wires.extend(made);
                }
                Unit::Cpu(graph) => {
                    let function =
                        cpu::c::compile(&format!("cpu_part_{number}"), graph, &read, &mut timeline);
                    // The self-test reads them all when the part has ended.
                    function.outputs.iter().for_each(|&output| timeline.touch(output));
                    wires.extend(&function.outputs);
                    functions.push(function);
                }
            }
        }
        let arena = timeline.finish(&units.results.iter().map(|&wire| wires[wire]).collect_vec());
        let functions =
            functions.iter().map(|function| (function.source(&arena), function.constant_bytes)).collect();
        Self { wires: wires.iter().map(|&wire| arena[wire]).collect(), functions, size: arena.size }
    }

    fn ports(&self, units: &Units<'_>) -> Ports {
        let ports = units.wires();
        let range = |wire: usize| self.wires[wire]..self.wires[wire] + bytes(ports[wire]);
        Ports {
            inputs: (0..units.inputs.len()).map(range).collect(),
            outputs: units.results.iter().copied().map(range).collect(),
        }
    }
}

impl Pieces {
    fn add_parts(&mut self, units: &Units<'_>, layout: &Layout, sample: &Trial) {
        let (ports, mut first) = (units.wires(), units.inputs.len());
        for (number, part) in units.parts.iter().enumerate() {
            let made = first..first + part.outputs.len();
            first = made.end;
            let call = match part.body {
                Unit::Cpu(_) => format!("    cpu_part_{number}(arena);\n"),
                Unit::Npu(binary) => {
                    let [commands, weights] = ["commands", "weights"].map(|stem| format!("{stem}_{number}"));
                    self.arrays +=
                        &format!("FOR_NPU(@NAME@_COMMANDS_SECTION)\n{}", array(&commands, &binary.commands));
                    self.arrays +=
                        &format!("FOR_NPU(@NAME@_WEIGHTS_SECTION)\n{}", array(&weights, &binary.weights));
                    let load = izip!(&binary.inputs, &part.reads)
                        .map(|(port, &wire)| copy(port.offset, layout.wires[wire], bytes(ports[wire])));
                    let keep = izip!(&binary.outputs, made.clone())
                        .map(|(port, wire)| copy(layout.wires[wire], port.offset, bytes(ports[wire])));
                    let arguments =
                        format!("{commands}, sizeof {commands}, {weights}, {}", binary.weights.len());
                    format!(
                        "{}    status = run_npu(driver, arena, cache, {arguments});\n{}",
                        load.format(""),
                        keep.format("")
                    )
                }
            };
            self.parts += &format!(
                "    case {number}:\n{}        break;\n",
                call.lines().map(|line| format!("    {line}\n")).format("")
            );
            self.compare_test += &format!(
                "    status = status == @NAME@_OK ? run_part({number}, driver, arena, cache) : status;\n"
            );
            for wire in made {
                let (data, port) = (format!("test_output_{wire}"), ports[wire]);
                self.arrays += &test_array(&data, &sample.wires[wire]);
                let arguments = format!("at(arena, {}), {data}, sizeof {data}", layout.wires[wire]);
                self.compare_test += &match part.body {
                    Unit::Cpu(_) if port.torch_type().dtype.is_float() => {
                        format!("    differs |= is_far({arguments}, {});\n", port.dtype.bytes())
                    }
                    _ => format!("    differs |= memcmp({arguments});\n"),
                };
            }
        }
        if !layout.functions.is_empty() {
            let functions = layout.functions.iter().map(|(source, _)| source).join("\n");
            self.cpu = format!("{}{functions}\n", cpu::c::prelude(&functions, "@NAME@_SINGLE_PRECISION"));
        }
        for (call, definition) in
            [("run_npu(", include_str!("npu.c.in")), ("is_far(", include_str!("is_far.c.in"))]
        {
            if self.parts.contains(call) || self.compare_test.contains(call) {
                self.cpu += definition;
            }
        }
    }
}

fn bytes(port: &Port) -> usize {
    port.bytes().unwrap_or_default()
}

/// Between two offsets in the arena.
fn copy(to: usize, from: usize, bytes: usize) -> String {
    let function = match to.abs_diff(from) {
        0 => return String::new(),
        distance if distance < bytes => "memmove",
        _ => "memcpy",
    };
    format!("    {function}(at(arena, {to}), at(arena, {from}), {bytes});\n")
}

/// The macros and the accessor of each port.
fn declare<'p>(direction: &str, ports: impl Iterator<Item = (usize, &'p Port)>, offsets: &[usize]) -> String {
    let ports = ports.collect_vec();
    let identifiers = names::distinct(ports.iter().map(|(_, port)| port.name.as_str()));
    let declaration = |((place, port), identifier): ((usize, &Port), String)| {
        let function = format!("@name@_{direction}_{identifier}");
        let prefix = format!("@NAME@_{direction}_{identifier}").to_uppercase();
        // C has no empty initialiser, so a scalar has the shape {1}.
        let shape = if port.shape.is_empty() { &[1] } else { &port.shape[..] };
        let facts = [
            ("OFFSET", Some(offsets[place].to_string())),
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
        let element = match port.dtype {
            ElementType::Bool => "int8_t".to_owned(),
            ElementType::Float32 => "float".to_owned(),
            dtype => format!("{dtype}_t"),
        };
        format!(
            "\n{}static inline {element} *{function}(void *arena)\n{{\n    \
             return ({element} *)(void *)((uint8_t *)arena + {prefix}_OFFSET);\n}}\n",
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
