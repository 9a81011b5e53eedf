//! The parts of PyTorch's export schema that tosaic reads.

use std::collections::{BTreeMap, HashMap};

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::scalar_type::ScalarType;

#[derive(Deserialize)]
pub(crate) struct Program {
    pub(crate) graph_module: Module,
    #[serde(default)]
    pub(crate) range_constraints: BTreeMap<String, Range>,
    /// Python conditions on the inputs' sizes that tracing relied on.
    #[serde(default)]
    pub(crate) guards_code: Vec<String>,
    pub(super) schema_version: Version,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub(super) major: u32,
}

#[derive(Deserialize)]
pub(crate) struct Range {
    pub(crate) min_val: Option<f64>,
    pub(crate) max_val: Option<f64>,
}

#[derive(Deserialize)]
pub(crate) struct Module {
    pub(crate) graph: Graph,
    pub(crate) signature: Signature,
    #[serde(default)]
    pub(crate) module_call_graph: Vec<Call>,
}

#[derive(Deserialize)]
pub(crate) struct Call {
    pub(crate) signature: Option<CallSignature>,
}

#[derive(Deserialize)]
pub(crate) struct CallSignature {
    /// A version and a `Tree`, as JSON within the JSON.
    pub(crate) out_spec: String,
}

/// How tuples, lists and dictionaries nest around a call's tensors.
#[derive(Deserialize)]
pub(crate) struct Tree {
    #[serde(rename = "type")]
    pub(crate) container: Option<String>,
    /// For a dictionary, its keys as JSON.
    pub(crate) context: serde_json::Value,
    pub(crate) children_spec: Vec<Tree>,
}

#[derive(Deserialize)]
pub(crate) struct Graph {
    pub(crate) inputs: Vec<Argument>,
    pub(crate) outputs: Vec<Argument>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) tensor_values: HashMap<String, TensorMeta>,
    pub(crate) sym_int_values: HashMap<String, Recorded>,
    pub(crate) sym_bool_values: HashMap<String, Recorded>,
    #[serde(default)]
    pub(crate) sym_float_values: HashMap<String, Recorded>,
}

#[derive(Deserialize)]
pub(crate) struct Node {
    pub(crate) target: String,
    pub(crate) inputs: Vec<NamedArgument>,
    pub(crate) outputs: Vec<Argument>,
    pub(crate) metadata: Metadata,
    pub(crate) name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    pub(crate) stack_trace: String,
    pub(crate) nn_module_stack: String,
}

#[derive(Deserialize)]
pub(crate) struct NamedArgument {
    pub(crate) name: String,
    pub(crate) arg: Argument,
    kind: Option<u8>,
}

impl NamedArgument {
    pub(crate) fn is_keyword(&self) -> bool {
        self.kind == Some(2)
    }
}

#[derive(Deserialize)]
pub(crate) struct Named {
    pub(crate) name: String,
}

#[derive(Deserialize)]
pub(crate) enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor(Named),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_floats")]
    Floats(Vec<Float>),
    #[serde(rename = "as_complex")]
    Complex { real: Float, imag: Float },
    #[serde(rename = "as_string")]
    Text(String),
    /// A number that another node computes.
    #[serde(rename = "as_name")]
    Symbolic(String),
    #[serde(
        rename = "as_sym_int",
        alias = "as_sym_bool",
        alias = "as_sym_float",
        alias = "as_optional_tensor"
    )]
    Either(Box<Argument>),
    #[serde(
        rename = "as_sym_ints",
        alias = "as_sym_bools",
        alias = "as_sym_floats",
        alias = "as_optional_tensors"
    )]
    List(Vec<Argument>),
    #[serde(rename = "as_graph")]
    Graph(Box<Subgraph>),
    #[serde(rename = "as_scalar_type", alias = "as_memory_format", alias = "as_layout", alias = "as_device")]
    #[serde(alias = "as_strings", alias = "as_custom_obj", alias = "as_operator")]
    #[serde(alias = "as_nested_tensors", alias = "as_int_lists", alias = "as_float_lists")]
    #[serde(alias = "as_string_to_argument")]
    Other(IgnoredAny),
}

impl Argument {
    /// The names of the tensors and the computed numbers in this argument.
    pub(crate) fn names(&self) -> Vec<&str> {
        match self {
            Self::Tensor(Named { name }) | Self::Symbolic(name) => vec![name],
            Self::Tensors(tensors) => tensors.iter().map(|tensor| tensor.name.as_str()).collect(),
            Self::Either(inner) => inner.names(),
            Self::List(items) => items.iter().flat_map(Self::names).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Subgraph {
    pub(crate) name: String,
    pub(crate) graph: Graph,
}

/// JSON has no infinities and no NaN, so those are strings.
#[derive(Clone, Copy)]
pub(crate) struct Float(pub(crate) f64);

impl<'de> Deserialize<'de> for Float {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Number(f64),
            Text(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Number(number) => Ok(Self(number)),
            Written::Text(text) => text.parse().map(Self).map_err(serde::de::Error::custom),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct TensorMeta {
    pub(crate) dtype: ScalarType,
    pub(crate) sizes: Vec<Recorded>,
    pub(crate) strides: Vec<Recorded>,
    pub(crate) storage_offset: Recorded,
}

/// A number, or a formula in the dynamic sizes.
#[derive(Deserialize)]
pub(crate) enum Recorded {
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_expr")]
    Formula {
        expr_str: String,
        /// Its value for the example inputs.
        hint: Option<Box<Recorded>>,
    },
}

#[derive(Deserialize)]
pub(crate) struct Signature {
    pub(crate) input_specs: Vec<InputSpec>,
    pub(crate) output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
pub(crate) enum InputSpec {
    #[serde(rename = "user_input")]
    User { arg: Argument },
    #[serde(rename = "parameter", alias = "buffer", alias = "tensor_constant")]
    Weight {
        arg: Named,
        #[serde(rename = "parameter_name", alias = "buffer_name", alias = "tensor_constant_name")]
        path: String,
    },
    /// A number, a string or `None` among the user's inputs.
    #[serde(rename = "constant_input")]
    Constant(IgnoredAny),
    #[serde(rename = "custom_obj", alias = "token")]
    Other(IgnoredAny),
}

#[derive(Deserialize)]
pub(crate) enum OutputSpec {
    #[serde(rename = "user_output", alias = "loss_output")]
    User { arg: Argument },
    #[serde(rename = "buffer_mutation", alias = "parameter_mutation", alias = "user_input_mutation")]
    Mutation {
        arg: Named,
        #[serde(rename = "buffer_name", alias = "parameter_name", alias = "user_input_name")]
        target: String,
    },
    #[serde(rename = "gradient_to_parameter", alias = "gradient_to_user_input")]
    Gradient(IgnoredAny),
    #[serde(rename = "token")]
    Token(IgnoredAny),
}

#[derive(Deserialize)]
pub(super) struct Payloads {
    pub(super) config: BTreeMap<String, Payload>,
}

#[derive(Deserialize)]
pub(super) struct Payload {
    pub(super) path_name: String,
    pub(super) use_pickle: bool,
    pub(super) tensor_meta: Option<TensorMeta>,
}
