//! The flags that shape a model's inputs and outputs, for `lower` and `check`.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{Layout, Options};

#[derive(clap::Args)]
#[group(id = "ports")]
#[command(next_help_heading = "Inputs and outputs")]
pub(super) struct Args {
    /// The shape of an input that was exported with dynamic sizes [default: the example's]
    #[arg(long, value_name = "NAME=1x3x96x96", value_parser = named_shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// The order of the axes of rank-4 ports; nhwc spares the NPU their transposes
    #[arg(long, value_name = "LAYOUT", default_value = "nchw", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["nchw", "nhwc"]).try_map(|name| name.parse::<Layout>()))]
    io_layout: Layout,
}

impl Args {
    pub(super) fn apply(self, options: &mut Options) {
        options.shapes = self.shape;
        options.io_layout = self.io_layout;
    }
}

fn named_shape(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let parse = || {
        let (name, shape) = text.rsplit_once('=')?;
        let lengths = shape.split(['x', 'X', ',']).map(|length| length.trim().parse().ok());
        Some((name.trim().to_owned(), lengths.collect::<Option<_>>()?))
    };
    parse().ok_or("write the input's name and its lengths, as in image=1x3x96x96")
}
