//! From a lowered model to the file that firmware or an app loads. The file's extension chooses which.

mod blame;
mod board;
mod c;
mod estimate;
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
use self::tool::{Installed, Tool};
use self::vela::{Vela, unreadable};
use crate::binary::pte::{self, Delegate};
use crate::binary::{Binary, Format, tflite};
use crate::engine::Code;
use crate::error::{Error, Result};
use crate::files;
use crate::interface::{Interface, Port, sha256};
use crate::program::{Program, bare_ports};

/// How [`Program::deploy`] drives Arm's tools, and what the board has room for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deployment {
    /// Vela's program, if not the `vela` beside this program or on `PATH`.
    pub vela: Option<PathBuf>,
    /// The VGF converter's program, if not the `model-converter` found in the same way.
    pub model_converter: Option<PathBuf>,
    /// The `.ini` file that describes the board, if not the one that comes with Vela.
    pub vela_config: Option<PathBuf>,
    /// A `System_Config` of that file. Each NPU has a default.
    pub system_config: Option<String>,
    /// A `Memory_Mode` of that file. Each NPU has a default.
    pub memory_mode: Option<String>,
    /// The most SRAM that the model may take, in bytes. Vela gives up speed to stay within it.
    pub max_sram: Option<u64>,
    /// The most flash that the model may take, in bytes.
    pub max_flash: Option<u64>,
    /// Whether to run Vela for its estimate even if the file is a `.tosa`, which does not need it.
    pub estimate: bool,
    /// Whether a `.pte` takes and gives what the TOSA graph does, instead of PyTorch's types.
    pub integer_ports: bool,
    /// Whether to trust what Vela makes, and not run it on the simulator against the TOSA graph.
    pub no_verify: bool,
}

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

    fn route(&self, artifact: Artifact, target: Target) -> Result<Route> {
        let describes_board =
            self.vela_config.is_some() || self.system_config.is_some() || self.memory_mode.is_some();
        let asks_vela =
            self.estimate || describes_board || self.max_sram.is_some() || self.max_flash.is_some();
        let unsuited = |what: &dyn fmt::Display, choices: &str| {
            Err(Error::new(format!("{what} is not for the target {target}"))
                .help(format!("choose {choices}")))
        };
        const NPU: &str = "an NPU, as in --target ethos-u55-128";
        match (artifact, target) {
            (_, Target::Tosa(_) | Target::Vgf) if asks_vela => {
                unsuited(&"a board option, a budget or --layer-cycles", NPU)
            }
            (Artifact::Tosa, _) if !asks_vela => Ok(Route::Direct),
            (Artifact::Vgf | Artifact::Pte, Target::Vgf) => {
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
        if let Code::Compiled(_, from) = &self.code {
            let error = Error::new(format!("{} is compiled, and has no TOSA graph to write", from.display()));
            return Err(error.help("lower the model again, or open its .tosa"));
        }
        let mut interface = self.interface.clone();
        let artifact = Artifact::of(path)?;
        let route = options.route(artifact, self.target())?;
        if let Route::Vela(tool, _) | Route::Converter(tool) = &route {
            interface.tools.insert(tool.name().to_owned(), tool.version());
        }
        let tosa = flatbuffer(self.graph())?;
        interface.sha256 = sha256(&tosa);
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

        let description =
            Interface::path_beside(path).map(|beside| (beside, crate::json::pretty(&interface)));
        let header = header.map(|text| (path.with_extension("h"), text));
        let mut all = vec![(path, file.as_deref().unwrap_or(&tosa))];
        all.extend(description.iter().chain(&header).map(|(path, text)| (path.as_path(), text.as_bytes())));
        files::write_all(&all).map(|()| estimate)
    }

    fn through_converter(
        &self,
        converter: &Installed,
        artifact: Artifact,
        options: &Deployment,
    ) -> Result<Made> {
        let convert = |graph: &tosa::Graph| converter.convert_to_vgf(graph);
        let vgf = convert(self.graph())?.map_err(|said| blame::explain(self, converter, &said, convert))?;
        let file = if artifact == Artifact::Pte { self.pte(Delegate::Vgf(&vgf), options) } else { vgf };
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
        // The executor works while Vela does.
        let (build, trials) = rayon::join(
            || trace.stage("vela", || vela.build(self, options.max_sram)),
            || (!options.no_verify).then(|| verify::trials(self)),
        );
        let build = build?;
        let (binary, mut estimate, mut made) = (&build.binary, build.estimate.clone(), Made::default());
        let mut format = None;
        match Artifact::of(path)? {
            Artifact::Tflite => {
                let file = tflite::complete(&build.tflite, self.ports_in_file_order(), source);
                (made.file, format) = (Some(file.map_err(unreadable)?), Some(Format::Tflite));
                // TensorFlow Lite Micro also keeps room for the cache in its arena, at the same offset.
                let cache = binary.cache.unwrap_or(0);
                estimate.reserve(binary.arena.max(cache), cache);
            }
            Artifact::Pte => {
                let delegate = Delegate::EthosU { binary, accelerator: vela.board.accelerator, source };
                (made.file, format) = (Some(self.pte(delegate, options)), Some(Format::Pte));
            }
            Artifact::C => {
                let sources = c::write(self, binary, &vela.board, path)?;
                estimate.reserve(sources.arena, sources.cache);
                (made.file, made.header) = (Some(sources.source.into_bytes()), Some(sources.header));
            }
            Artifact::Tosa | Artifact::Vgf => {}
        }
        let shipped = format.zip(made.file.as_deref());
        estimate.flash = shipped.map_or(estimate.flash, |(_, file)| file.len() as u64);
        estimate.check_budgets(options)?;

        if let Some(trials) = trials {
            let read_back = shipped.map(|(format, file)| self.read_back(format, file)).transpose()?;
            let compile = |graph: &tosa::Graph| vela.compile_like(&build, graph);
            estimate.warnings.extend(trace.stage("verify", || {
                verify::verify(self, read_back.as_ref().unwrap_or(binary), trials, compile)
            })?);
            estimate.verified = estimate.warnings.is_empty();
        }
        Ok(Made { estimate: Some(estimate), ..made })
    }

    /// The binary in a file that is about to be written, as `run` would find it.
    fn read_back(&self, format: Format, file: &[u8]) -> Result<Binary> {
        let binary = format.read(file).map_err(unreadable)?.binary;
        self.interface.check(&binary.ports()).map_err(unreadable).map(|()| binary)
    }

    fn pte(&self, delegate: Delegate<'_>, options: &Deployment) -> Vec<u8> {
        pte::write(&self.interface, self.ports_in_file_order(), delegate, options.integer_ports)
    }

    /// A file that was opened without its interface names none.
    fn target(&self) -> Target {
        self.interface.target.parse().unwrap_or(Target::Tosa(tosa::Target::FULL))
    }

    fn origin(&self, tensor: tosa::TensorId) -> Option<&Arc<Origin>> {
        self.origins.get(&self.graph()[tensor].name)
    }

    /// The port of each of the graph's inputs and of each of its outputs, state included.
    fn ports_in_file_order(&self) -> [Vec<Port>; 2] {
        let interface = &self.interface;
        // The interface does not describe the output of a state that nothing reads.
        let [mut inputs, mut outputs] = bare_ports(self.graph());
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
