//! The quantizer's two TOML files, which users keep: settings and saved plans.

mod first_format;
mod replay;
mod saved;
mod settings;

pub(crate) use replay::Replay;
pub use saved::SavedPlan;
pub use settings::Settings;
