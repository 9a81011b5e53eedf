//! The flags that shape a model's inputs and outputs, for `lower` and `check`.

use super::one_of;
use crate::error::{Error, Result};
use crate::{Layout, Options, Pixels, Precision};

#[derive(Clone, Copy, PartialEq, Eq)]
enum InputType {
    Bytes,
    Codes(Precision),
}

#[derive(clap::Args)]
#[group(id = "ports")]
#[command(next_help_heading = "Inputs and outputs")]
pub(super) struct Args {
    /// The shape of an input whose sizes the model leaves open [default: the example's, or a batch of one]
    #[arg(long, value_name = "NAME=1x3x96x96", value_parser = named_shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// Make an input that never changes, such as a sample rate, a constant
    #[arg(long, value_name = "NAME=VALUE", value_parser = named_value)]
    fix: Vec<(String, f64)>,
    /// Make state of an input and the output that is fed back to it, as in a recurrent ONNX model
    #[arg(long, value_name = "INPUT=OUTPUT", value_parser = named_pair)]
    state: Vec<(String, String)>,
    /// The order of the axes of rank-4 ports; nhwc spares the NPU their transposes
    #[arg(long, value_name = "LAYOUT", default_value = "nchw", ignore_case = true)]
    #[arg(value_parser = one_of(&[("nchw", Layout::Nchw), ("nhwc", Layout::Nhwc)]))]
    io_layout: Layout,
    /// uint8 takes images as bytes, with --mean and --std folded into the first layer; int16 gives the float inputs of
    /// a quantized model finer steps
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = one_of(&[
        ("uint8", InputType::Bytes),
        ("int8", InputType::Codes(Precision::Int8)),
        ("int16", InputType::Codes(Precision::Int16)),
    ]))]
    input_type: Option<InputType>,
    /// The type of a quantized model's float outputs [default: that of --quantize]
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = one_of(&[("int8", Precision::Int8), ("int16", Precision::Int16)]))]
    output_type: Option<Precision>,
    /// The model was given (byte / 255 - MEAN) / STD; one number, or one for each channel. Numbers above 1 are in
    /// bytes: (byte - MEAN) / STD
    #[arg(long, value_name = "R,G,B", default_value = "0", requires = "input_type")]
    #[arg(value_delimiter = ',', value_parser = number, allow_hyphen_values = true)]
    mean: Vec<f64>,
    /// See --mean
    #[arg(long, value_name = "R,G,B", default_value = "1", requires = "input_type")]
    #[arg(value_delimiter = ',', value_parser = number)]
    std: Vec<f64>,
    /// Cut off the head: begin with these layers, and take what they read as the inputs
    #[arg(long, value_name = "LAYER,...", value_delimiter = ',')]
    inputs: Vec<String>,
    /// Cut off the tail: end with these layers, and give their results as the outputs
    #[arg(long, value_name = "LAYER,...", value_delimiter = ',')]
    outputs: Vec<String>,
    /// Run these layers on the CPU, in float; `auto` takes what the NPU cannot run, and sorts
    #[arg(long, value_name = "auto|LAYER,...", value_delimiter = ',')]
    cpu: Vec<String>,
    /// Pad an output whose length depends on the data to this many rows [default: 100]
    #[arg(long, value_name = "COUNT", requires = "cpu")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=Options::MOST_ROWS as i64))]
    max_rows: Option<u32>,
}

impl Args {
    pub(super) fn apply(self, options: &mut Options) -> Result<()> {
        match self.input_type {
            Some(InputType::Bytes) => options.pixels = Some(Pixels::new(self.mean, self.std)),
            Some(InputType::Codes(_)) if self.mean != [0.0] || self.std != [1.0] => {
                let error = Error::new("--mean and --std are for images that enter as bytes");
                return Err(error.help("leave them out, or pass --input-type uint8"));
            }
            Some(InputType::Codes(precision)) => options.input_type = Some(precision),
            None => {}
        }
        options.output_type = self.output_type;
        options.shapes = self.shape;
        options.fixed = self.fix;
        options.state = self.state;
        options.io_layout = self.io_layout;
        options.max_rows = self.max_rows.map_or(options.max_rows, |rows| rows as usize);
        [options.inputs, options.outputs, options.cpu] = [self.inputs, self.outputs, self.cpu]
            .map(|names| names.iter().map(|name| name.trim().to_owned()).collect());
        Ok(())
    }
}

/// An entry of a list that may have been copied from Python, brackets and all.
fn number(text: &str) -> Result<f64, std::num::ParseFloatError> {
    text.trim_matches([' ', '[', ']', '(', ')']).parse()
}

fn named_shape(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let parse = || {
        let (name, shape) = text.rsplit_once('=')?;
        let lengths = shape.split(['x', 'X', ',']).map(|length| length.trim().parse().ok());
        Some((name.trim().to_owned(), lengths.collect::<Option<_>>()?))
    };
    parse().ok_or("write the input's name and its lengths, as in image=1x3x96x96")
}

fn named_pair(text: &str) -> Result<(String, String), &'static str> {
    let pair =
        text.split_once('=').map(|(input, output)| (input.trim().to_owned(), output.trim().to_owned()));
    pair.ok_or("write the input's name and the output's, as in h=h_next")
}

fn named_value(text: &str) -> Result<(String, f64), &'static str> {
    let parse = || {
        let (name, value) = text.rsplit_once('=')?;
        let truth = value.trim().to_lowercase().parse::<bool>().ok().map(f64::from);
        Some((name.trim().to_owned(), truth.or(number(value).ok())?))
    };
    parse().ok_or("write the input's name and one number, as in sr=16000")
}
