//! From a lowered model to the file that firmware or an app loads. The file's extension chooses which.

mod blame;
mod board;
mod c;
mod estimate;
mod pte;
mod tflite;
mod tool;
mod vela;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use graph::Origin;
use itertools::Itertools;
use passes::{Accelerator, Target};
use strum::IntoEnumIterator;

pub use self::estimate::{Estimate, LayerEstimate};
use self::pte::Delegate;
use self::tool::{Installed, Tool};
use self::vela::Build;
use crate::error::{Error, Result};
use crate::files;
use crate::interface::{Interface, Port};
use crate::program::Program;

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
    pub fn deploy(&self, path: impl AsRef<Path>, options: &Deployment) -> Result<Option<Estimate>> {
        let (path, mut interface) = (path.as_ref(), self.interface.clone());
        let artifact = Artifact::of(path)?;
        let route = options.route(artifact, self.target())?;
        if let Route::Vela(tool, _) | Route::Converter(tool) = &route {
            interface.tools.insert(tool.name().to_owned(), tool.version());
        }
        let (mut header, mut estimate) = (None, None);
        let tosa = flatbuffer(&self.graph)?;
        let converted = match route {
            Route::Direct => None,
            Route::Converter(converter) => {
                let convert = |graph: &tosa::Graph| converter.convert_to_vgf(graph);
                let vgf =
                    convert(&self.graph)?.map_err(|said| blame::explain(self, &converter, &said, convert))?;
                Some(if artifact == Artifact::Pte {
                    pte::write(self, Delegate::Vgf(&vgf), options)
                } else {
                    vgf
                })
            }
            Route::Vela(vela, accelerator) => {
                let Build { model, estimate: mut costs } = vela::build(self, &vela, accelerator, options)?;
                let bytes = match artifact {
                    Artifact::Tflite => model.with_ports(self),
                    Artifact::Pte => pte::write(self, Delegate::EthosU(&model, accelerator), options),
                    Artifact::C => {
                        let sources = c::write(self, &model, accelerator, path)?;
                        costs.add_to_arena(sources.state_bytes);
                        header = Some((path.with_extension("h"), sources.header));
                        sources.source.into_bytes()
                    }
                    Artifact::Tosa | Artifact::Vgf => tosa.clone(),
                };
                if matches!(artifact, Artifact::Tflite | Artifact::Pte) {
                    costs.flash = bytes.len() as u64;
                }
                costs.check_budgets(options)?;
                estimate = Some(costs);
                Some(bytes)
            }
        };
        let description = Interface::path_beside(path).map(|beside| (beside, interface.to_json(&tosa)));
        let mut all = vec![(path, converted.as_deref().unwrap_or(&tosa))];
        all.extend(description.iter().chain(&header).map(|(path, text)| (path.as_path(), text.as_bytes())));
        files::write_all(&all).map(|()| estimate)
    }

    /// A file that was opened without its interface names none.
    fn target(&self) -> Target {
        self.interface.target.parse().unwrap_or(Target::Tosa(tosa::Target::FULL))
    }

    fn origin(&self, tensor: tosa::TensorId) -> Option<&Arc<Origin>> {
        self.origins.get(&self.graph[tensor].name)
    }

    /// The port of each of the graph's inputs and of each of its outputs, state included.
    fn ports_in_file_order(&self) -> [Vec<Port>; 2] {
        let (graph, interface) = (&self.graph, &self.interface);
        // The interface does not describe the output of a state that nothing reads.
        let [mut inputs, mut outputs] = [graph.inputs(), graph.outputs()]
            .map(|ids| ids.iter().map(|&id| Port::bare(&graph[id])).collect_vec());
        interface.placed_inputs().for_each(|(place, port)| inputs[place] = port.clone());
        interface.placed_outputs().for_each(|(place, port)| outputs[place] = port.clone());
        for state in &interface.state {
            (inputs[state.input], outputs[state.output]) = (state.port.clone(), state.port.clone());
        }
        [inputs, outputs]
    }
}

fn flatbuffer(graph: &tosa::Graph) -> Result<Vec<u8>> {
    graph.to_bytes().map_err(Error::new)
}
