//! The board, its budgets, and the tools that build for it.

use std::path::PathBuf;

/// How [`Program::deploy`](crate::Program::deploy) drives Arm's tools, and what the board has room for.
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
    /// The most cycles that Vela may estimate for one inference.
    pub max_cycles: Option<u64>,
    /// Whether to run Vela for its estimate even if the file is a `.tosa`, which does not need it.
    pub estimate: bool,
    /// Whether a `.pte` takes and gives what the TOSA graph does, instead of PyTorch's types.
    pub integer_ports: bool,
    /// Whether a `.pte` keeps the state inside, instead of taking and giving it after the other ports.
    pub keep_state: bool,
    /// Whether to trust what Vela makes, and not run it on the simulator against the TOSA graph.
    pub no_verify: bool,
}
