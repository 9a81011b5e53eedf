//! From a lowered model to the file that firmware or an app loads. The file's extension chooses which.

mod blame;
mod board;
mod c;
mod estimate;
mod estimator;
mod in_place;
mod sram;
mod tool;
mod trial;
mod vela;
mod verify;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ethos::Accelerator;
use graph::{Origin, Trace};
use itertools::Itertools;
use lower::Target;
use strum::IntoEnumIterator;

use self::board::Board;
pub use self::estimate::{Estimate, LayerEstimate};
pub(crate) use self::estimator::Estimator;
use self::tool::{Installed, Tool};
use self::vela::{Build, Room, Vela, unreadable};
use crate::binary::pte::{self, Delegate};
use crate::binary::{Binary, Format, Unit, tflite};
use crate::deployment::Deployment;
use crate::engine::Body;
use crate::error::{Error, Result};
use crate::files;
use crate::interface::{Interface, LayerCycles, Port, Source, Wiring};
use crate::open::{part_path, source_hash};
use crate::program::Program;

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub(crate) enum Artifact {
    Tosa,
    Tflite,
    Pte,
    Vgf,
    C,
}

impl Artifact {
    /// A name without an extension, such as a pipe's, gets the TOSA graph.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().map_or("tosa".into(), |extension| extension.to_string_lossy());
        extension.parse().map_err(|_| {
            Error::new(format!("cannot tell what to write to {}", path.display()))
                .help(format!("end the name in one of {}", Self::iter().join(", ")))
        })
    }

    /// Of a file that holds command streams, and can be read back.
    fn format(self) -> Option<Format> {
        match self {
            Self::Tflite => Some(Format::Tflite),
            Self::Pte => Some(Format::Pte),
            Self::Tosa | Self::Vgf | Self::C => None,
        }
    }
}

impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", <&str>::from(self))
    }
}

/// What a tool's output became.
#[derive(Default)]
struct Made {
    /// `None` where the file is the TOSA graph all the same.
    file: Option<Vec<u8>>,
    header: Option<String>,
    estimate: Option<Estimate>,
}

/// The tool that a file goes through.
enum Route {
    Direct,
    Vela(Installed, Accelerator),
    Converter(Installed),
}

impl Deployment {
    /// Fails as [`Program::deploy`] would if the file does not suit the target or a tool is missing,
    /// so that a model is not lowered in vain.
    pub(crate) fn check(&self, path: &Path, target: crate::Target) -> Result<()> {
        self.route(Artifact::of(path)?, target.0).map(drop)
    }

    fn has_budget(&self) -> bool {
        [self.max_sram, self.max_flash, self.max_cycles].iter().any(Option::is_some)
    }

    fn route(&self, artifact: Artifact, target: Target) -> Result<Route> {
        let describes_board =
            self.vela_config.is_some() || self.system_config.is_some() || self.memory_mode.is_some();
        let asks_vela = self.estimate || describes_board || self.has_budget();
        let unsuited = |what: &dyn fmt::Display, choices: &str| {
            Err(Error::new(format!("{what} is not for the target {target}"))
                .help(format!("choose {choices}")))
        };
        const NPU: &str = "an NPU, as in --target ethos-u55-128";
        match (artifact, target) {
            (_, Target::Tosa(_) | Target::Vgf(_)) if asks_vela => {
                unsuited(&"a board option, a budget or --layer-cycles", NPU)
            }
            (Artifact::Tosa, _) if !asks_vela => Ok(Route::Direct),
            (Artifact::Vgf | Artifact::Pte, Target::Vgf(_)) => {
                Ok(Route::Converter(Tool::CONVERTER.find(self.model_converter.as_deref())?))
            }
            (Artifact::Vgf, _) => unsuited(&"a .vgf file", "--target vgf"),
            (_, Target::Ethos(accelerator)) => {
                Ok(Route::Vela(Tool::VELA.find(self.vela.as_deref())?, accelerator))
            }
            (Artifact::Pte, _) => unsuited(&"a .pte file", &format!("--target vgf, or {NPU}")),
            _ => unsuited(&format!("a {artifact} file"), NPU),
        }
    }
}

impl Program {
    /// [`Program::deploy`] with the default settings.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.deploy(path, &Deployment::default()).map(drop)
    }

    /// Writes a `.tosa`, `.tflite`, `.pte`, `.vgf` or `.c` (with its `.h`), and the `.io.json` beside it;
    /// or, on any failure, nothing. Gives Vela's estimate if Vela was run.
    ///
    /// What Vela makes is run on the simulator, and it is a failure if the outputs are not the TOSA graph's.
    pub fn deploy(&self, path: impl AsRef<Path>, options: &Deployment) -> Result<Option<Estimate>> {
        self.deploy_traced(path.as_ref(), options, &Trace::default())
    }

    pub(crate) fn deploy_traced(
        &self,
        path: &Path,
        options: &Deployment,
        trace: &Trace,
    ) -> Result<Option<Estimate>> {
        if let Some((_, from)) = self.code.binaries().next() {
            let error = Error::new(format!("{} is compiled, and has no TOSA graph to write", from.display()));
            return Err(error.help("lower the model again, or open its .tosa"));
        }
        let mut interface = self.interface.clone();
        let artifact = Artifact::of(path)?;
        let route = options.route(artifact, self.target())?;
        if let Route::Vela(tool, _) | Route::Converter(tool) = &route {
            interface.tools.insert(tool.name().to_owned(), tool.version());
        }
        let further = self.code.graphs().skip(1);
        let graphs: Vec<_> = [self.graph()].into_iter().chain(further).map(flatbuffer).try_collect()?;
        let graphs = graphs.iter().map(Vec::as_slice).collect_vec();
        interface.sha256 = source_hash(&graphs, interface.wiring.as_ref());
        let Made { file, header, estimate } = match &route {
            Route::Direct => Made::default(),
            Route::Converter(converter) => {
                trace.stage("model-converter", || self.through_converter(converter, artifact, options))?
            }
            Route::Vela(tool, accelerator) => {
                let vela = Vela { tool, board: Board::new(*accelerator, options)? };
                self.through_vela(&vela, path, &interface.sha256, options, trace)?
            }
        };
        interface.system_config = estimate.as_ref().map(|estimate| estimate.system_config.clone());
        interface.memory_mode = estimate.as_ref().map(|estimate| estimate.memory_mode.clone());

        if let Some(estimate) = estimate.as_ref().filter(|_| self.has_origins()) {
            let layers = estimate.layers.iter().map(|layer| (layer.name.clone(), layer.cycles));
            interface.cycles = Some(LayerCycles::new(Source::Vela, layers));
        }

        let description =
            Interface::path_beside(path).map(|beside| (beside, crate::json::pretty(&interface)));
        let header = header.map(|text| (path.with_extension("h"), text));
        let paths = self.files(path);
        let mut all = paths
            .iter()
            .map(PathBuf::as_path)
            .zip(file.as_deref().map_or(graphs, |file| vec![file]))
            .collect_vec();
        all.extend(description.iter().chain(&header).map(|(path, text)| (path.as_path(), text.as_bytes())));
        files::write_all(&all).map(|()| estimate)
    }

    /// What is written for the model at `path`, but for a header and the `.io.json`.
    pub(crate) fn files(&self, path: &Path) -> Vec<PathBuf> {
        let count =
            if matches!(Artifact::of(path), Ok(Artifact::Tosa)) { self.code.graphs().count() } else { 1 };
        (0..count.max(1)).map(|part| part_path(path, part)).collect()
    }

    fn through_converter(
        &self,
        converter: &Installed,
        artifact: Artifact,
        options: &Deployment,
    ) -> Result<Made> {
        if self.has_cpu_parts() {
            return Err(Error::unsupported("a model for VGF cannot have layers on the CPU")
                .help("leave out --cpu, or cut the model with --inputs and --outputs"));
        }
        let convert = |graph: &tosa::Graph| converter.convert_to_vgf(graph);
        let vgf = convert(self.graph())?.map_err(|said| blame::explain(self, converter, &said, convert))?;
        let file = if artifact == Artifact::Pte {
            let target = self.interface.target.parse().unwrap_or(Target::VGF);
            self.pte(&[Delegate::Vgf { file: &vgf, target }], &self.interface.sha256, options)?.0
        } else {
            vgf
        };
        Ok(Made { file: Some(file), ..Made::default() })
    }

    /// `source` is the hash of the TOSA graph.
    fn through_vela(
        &self,
        vela: &Vela<'_>,
        path: &Path,
        source: &str,
        options: &Deployment,
        trace: &Trace,
    ) -> Result<Made> {
        let (parts, room) = (self.npu_parts(), Room::new(self, options.max_sram));
        let build = || {
            // Only C has an arena that lasts from one run to the next.
            let is_c = matches!(Artifact::of(path), Ok(Artifact::C));
            let in_place = is_c.then(|| vela.build_in_place(self, room)).flatten();
            match in_place.filter(|build| verify::is_right(self, &build.binary)) {
                Some(build) => Ok(vec![build]),
                None => vela.build_all(&parts, room),
            }
        };
        // The executor works while Vela does.
        let (builds, trials): (Result<Vec<_>>, Vec<_>) = rayon::join(
            || trace.stage("vela", build),
            || parts.iter().filter(|_| !options.no_verify).map(verify::trials).collect(),
        );
        let builds = builds?;
        let (made, mut estimate) = self.package(vela, &builds, path, source, options)?;
        estimate.check_budgets(options, self)?;

        if !options.no_verify {
            let shipped = Artifact::of(path)?.format().zip(made.file.as_deref());
            let binaries = builds.iter().map(|build| &build.binary).collect_vec();
            let read_back = shipped.map(|(format, file)| self.read_back(format, file, &parts)).transpose()?;
            let binaries = read_back.as_ref().map_or(binaries, |all| all.iter().collect());
            for (part, build, binary, trials) in itertools::izip!(&parts, &builds, binaries, trials) {
                let compile = |graph: &tosa::Graph| vela.compile_like(build, graph);
                estimate
                    .warnings
                    .extend(trace.stage("verify", || verify::verify(part, binary, trials, compile))?);
            }
            estimate.verified = estimate.warnings.is_empty();
        }
        Ok(Made { estimate: Some(estimate), ..made })
    }

    /// The file for `path` around what Vela made of each NPU part, and what that file costs.
    fn package(
        &self,
        vela: &Vela<'_>,
        builds: &[Build],
        path: &Path,
        source: &str,
        options: &Deployment,
    ) -> Result<(Made, Estimate)> {
        let mut made = Made::default();
        let binaries = builds.iter().map(|build| &build.binary).collect_vec();
        let estimate = builds.iter().map(|build| build.estimate.clone()).reduce(Estimate::then);
        let mut estimate = estimate.map_or_else(|| vela.idle(), Ok)?;
        let cache = binaries.iter().filter_map(|binary| binary.cache).max().unwrap_or(0);
        let artifact = Artifact::of(path)?;
        match artifact {
            Artifact::Tflite => {
                let (file, arena) = match self.has_cpu_parts() {
                    true => tflite::in_parts(&self.units(&binaries), source)?,
                    false => (
                        tflite::complete(&builds[0].tflite, self.ports_in_file_order(), source)
                            .map_err(unreadable)?,
                        binaries[0].arena,
                    ),
                };
                made.file = Some(file);
                // TensorFlow Lite Micro also keeps room for the cache in its arena, at the same offset.
                estimate.reserve(arena.max(cache), cache);
            }
            Artifact::Pte => {
                let accelerator = vela.board.accelerator;
                let delegates =
                    binaries.iter().map(|binary| Delegate::EthosU { binary, accelerator }).collect_vec();
                let (file, tensors) = self.pte(&delegates, source, options)?;
                made.file = Some(file);
                if self.has_cpu_parts() {
                    estimate.reserve(
                        binaries.iter().map(|binary| binary.arena).max().unwrap_or(0) + tensors,
                        cache,
                    );
                }
            }
            Artifact::C => {
                let sources = c::write(self, &self.units(&binaries), &vela.board, path)?;
                estimate.reserve(sources.arena, sources.cache);
                estimate.flash += sources.cpu_constants as u64;
                (made.file, made.header) = (Some(sources.source.into_bytes()), Some(sources.header));
            }
            // The CPU parts' memory is counted as it would be in C.
            Artifact::Tosa | Artifact::Vgf if self.has_cpu_parts() => {
                let sources = c::write(self, &self.units(&binaries), &vela.board, "model".as_ref())?;
                estimate.reserve(sources.arena, sources.cache);
                estimate.flash += sources.cpu_constants as u64;
            }
            Artifact::Tosa | Artifact::Vgf => {}
        }
        let shipped = artifact.format().zip(made.file.as_deref());
        estimate.flash = shipped.map_or(estimate.flash, |(_, file)| file.len() as u64);
        Ok((made, estimate))
    }

    /// The binaries in a file that is about to be written, as `run` would find them.
    fn read_back(&self, format: Format, file: &[u8], parts: &[Self]) -> Result<Vec<Binary>> {
        if self.has_cpu_parts() {
            let ports = parts.iter().map(|part| part.code.ports()).collect_vec();
            return format.read_parts(file, &ports).map(|(binaries, _)| binaries).map_err(unreadable);
        }
        let binary = format.read(file).map_err(unreadable)?.binary;
        self.interface.check(&binary.ports()).map_err(unreadable).map(|()| vec![binary])
    }

    /// The program with what was made of each NPU part, and with its own ports as the interface has them.
    fn units<'p, Made>(&'p self, made: &'p [Made]) -> Wiring<Unit<'p, Made>> {
        let mut made = made.iter();
        let mut units = self.code.map(|part| match &part.body {
            Body::Cpu(graph) => Unit::Cpu(graph),
            Body::Tosa(..) | Body::Compiled(..) => Unit::Npu(made.next().expect("each NPU part was built")),
        });
        if !self.has_cpu_parts() {
            [units.inputs, units.parts[0].outputs] = self.ports_in_file_order();
        }
        units
    }

    /// The file, and the bytes of its tensors.
    fn pte(
        &self,
        delegates: &[Delegate<'_>],
        source: &str,
        options: &Deployment,
    ) -> Result<(Vec<u8>, usize)> {
        let ports = pte::Ports { as_integers: options.integer_ports, keeps_state: options.keep_state };
        pte::write(&self.interface, &self.units(delegates), source, ports)
    }

    /// A file that was opened without its interface names none.
    fn target(&self) -> Target {
        self.interface.target.parse().unwrap_or(Target::Tosa(tosa::Target::FULL))
    }

    /// A file that was opened has none.
    fn has_origins(&self) -> bool {
        self.code.parts.iter().any(|part| matches!(&part.body, Body::Tosa(_, origins) if !origins.is_empty()))
    }

    fn origin(&self, tensor: tosa::TensorId) -> Option<&Arc<Origin>> {
        let Body::Tosa(graph, origins) = &self.code.parts.first()?.body else { return None };
        origins.get(&graph[tensor].name)
    }

    /// The port of each of the graph's inputs and of each of its outputs, state included.
    fn ports_in_file_order(&self) -> [Vec<Port>; 2] {
        let interface = &self.interface;
        // The interface does not describe the output of a state that nothing reads.
        let [mut inputs, mut outputs] = self.code.ports();
        interface.placed_inputs().for_each(|(place, port)| inputs[place] = port.clone());
        interface.placed_outputs().for_each(|(place, port)| outputs[place] = port.clone());
        for state in &interface.state {
            (inputs[state.input], outputs[state.output]) = (state.port.clone(), state.port.clone());
        }
        [inputs, outputs]
    }
}

fn flatbuffer(graph: &tosa::Graph) -> Result<Vec<u8>> {
    graph.to_bytes().map_err(Error::unsupported)
}
