//! An ExecuTorch program: a delegate for each NPU part, among the operators of the CPU parts and those
//! that convert its ports to PyTorch's types.

mod blocks;
mod method;
mod operators;
mod read;
mod write;

pub(super) use self::read::{read, read_parts};
pub(crate) use self::write::{Delegate, Ports, write};

pub(super) const IDENTIFIER: &str = "ET12";

const ETHOS_U_BACKEND: &str = "EthosUBackend";
const VGF_BACKEND: &str = "VgfBackend";

/// Keys of the delegate's specification that only tosaic reads.
const SOURCE_KEY: &str = "tosa_sha256";
const CACHE_KEY: &str = "fast_scratch_size";

const QUANTIZE: &str = "quantized_decomposed::quantize_per_tensor";
const DEQUANTIZE: &str = "quantized_decomposed::dequantize_per_tensor";
const CAST: &str = "dim_order_ops::_to_dim_order_copy";
