//! Vela's `.tflite`: one custom operator for the NPU. It holds all that the other artifacts need.

mod read;
mod write;

pub(super) use self::read::read;
pub(crate) use self::write::complete;

pub(super) const IDENTIFIER: &str = "TFL3";
/// The model's description ends in these words and the hash of the TOSA graph.
const BEFORE_SOURCE: &str = ", by tosaic from ";

/// The places of fields in the TensorFlow Lite schema.
mod field {
    pub(super) const MODEL_OPERATOR_CODES: u16 = 1;
    pub(super) const MODEL_SUBGRAPHS: u16 = 2;
    pub(super) const MODEL_DESCRIPTION: u16 = 3;
    pub(super) const MODEL_BUFFERS: u16 = 4;
    pub(super) const MODEL_METADATA: u16 = 6;
    pub(super) const OPERATOR_CODE_CUSTOM: u16 = 1;
    pub(super) const SUBGRAPH_TENSORS: u16 = 0;
    pub(super) const SUBGRAPH_INPUTS: u16 = 1;
    pub(super) const SUBGRAPH_OUTPUTS: u16 = 2;
    pub(super) const SUBGRAPH_OPERATORS: u16 = 3;
    pub(super) const OPERATOR_CODE: u16 = 0;
    pub(super) const OPERATOR_INPUTS: u16 = 1;
    pub(super) const TENSOR_SHAPE: u16 = 0;
    pub(super) const TENSOR_TYPE: u16 = 1;
    pub(super) const TENSOR_BUFFER: u16 = 2;
    pub(super) const TENSOR_NAME: u16 = 3;
    pub(super) const TENSOR_QUANTIZATION: u16 = 4;
    pub(super) const TENSOR_IS_VARIABLE: u16 = 5;
    pub(super) const QUANTIZATION_SCALE: u16 = 2;
    pub(super) const QUANTIZATION_ZERO_POINT: u16 = 3;
    pub(super) const METADATA_NAME: u16 = 0;
    pub(super) const METADATA_BUFFER: u16 = 1;
    pub(super) const BUFFER_DATA: u16 = 0;
}
