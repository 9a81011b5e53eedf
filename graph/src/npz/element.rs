//! NumPy's element types, and their bytes.
//!
//! NumPy lacks bfloat16 and the 8-bit floats. Arm's tools store their bits: bfloat16 as `V2`, float8_e4m3fn as `V1` and
//! float8_e5m2 as `u1`. The `ml_dtypes` package calls the last one `f1`, which NumPy itself cannot load.

use float8::F8E4M3;
use half::{bf16, f16};
use ndarray::ArrayD;

use crate::{DType, Tensor};

/// A numeric type as a header spells it, such as `<f4`.
#[derive(Clone, Copy)]
pub(super) struct Element {
    dtype: DType,
    pub(super) size: usize,
    big_endian: bool,
    decode: Decode,
}

/// From little-endian bytes.
#[derive(Clone, Copy)]
enum Decode {
    Floats(fn(&[u8]) -> Vec<f32>),
    Ints(fn(&[u8]) -> Vec<i64>),
}

impl Element {
    pub(super) fn parse(descriptor: &str) -> Option<Self> {
        use Decode::{Floats, Ints};
        let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
        let (dtype, decode) = match code {
            "b1" => (DType::Bool, Ints(|bytes| each(bytes, |[byte]| (byte != 0).into()))),
            "u1" => (DType::U8, Ints(|bytes| each(bytes, |b| u8::from_le_bytes(b).into()))),
            "u2" => (DType::I32, Ints(|bytes| each(bytes, |b| u16::from_le_bytes(b).into()))),
            "u4" => (DType::I64, Ints(|bytes| each(bytes, |b| u32::from_le_bytes(b).into()))),
            "u8" => (
                DType::I64,
                Ints(|bytes| each(bytes, |b| 0i64.saturating_add_unsigned(u64::from_le_bytes(b)))),
            ),
            "i1" => (DType::I8, Ints(|bytes| each(bytes, |b| i8::from_le_bytes(b).into()))),
            "i2" => (DType::I16, Ints(|bytes| each(bytes, |b| i16::from_le_bytes(b).into()))),
            "i4" => (DType::I32, Ints(|bytes| each(bytes, |b| i32::from_le_bytes(b).into()))),
            "i8" => (DType::I64, Ints(|bytes| each(bytes, i64::from_le_bytes))),
            "f2" => (DType::F16, Floats(|bytes| each(bytes, |b| f16::from_le_bytes(b).to_f32()))),
            "V2" => (DType::BF16, Floats(|bytes| each(bytes, |b| bf16::from_le_bytes(b).to_f32()))),
            "V1" => (DType::F8E4M3, Floats(|bytes| each(bytes, |[bits]| F8E4M3::from_bits(bits).to_f32()))),
            "f1" => {
                (DType::F8E5M2, Floats(|bytes| each(bytes, |[bits]| f16::from_le_bytes([0, bits]).to_f32())))
            }
            "f4" => (DType::F32, Floats(|bytes| each(bytes, f32::from_le_bytes))),
            "f8" => (DType::F32, Floats(|bytes| each(bytes, |b| f64::from_le_bytes(b) as f32))),
            _ => return None,
        };
        Some(Self { dtype, size: code[1..].parse().ok()?, big_endian: descriptor.starts_with('>'), decode })
    }

    pub(super) fn dtype(self) -> DType {
        self.dtype
    }

    /// `bytes` holds one element for each place of `shape`.
    pub(super) fn decode(self, mut bytes: Vec<u8>, shape: &[usize], fortran: bool) -> Tensor {
        fn array<T>(values: Vec<T>, shape: &[usize], fortran: bool) -> ArrayD<T> {
            let shape = ndarray::ShapeBuilder::set_f(shape, fortran);
            ArrayD::from_shape_vec(shape, values).expect("the bytes fill the shape")
        }
        if self.big_endian {
            bytes.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        }
        match self.decode {
            Decode::Floats(decode) => Tensor::from_floats(self.dtype, array(decode(&bytes), shape, fortran)),
            Decode::Ints(decode) => Tensor::from_ints(self.dtype, array(decode(&bytes), shape, fortran)),
        }
    }
}

fn each<T, const N: usize>(bytes: &[u8], element: impl Fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&chunk| element(chunk)).collect()
}

/// A tensor's type descriptor and its bytes.
pub(super) fn encode(tensor: &Tensor) -> (&'static str, Vec<u8>) {
    let floats = tensor.as_floats().unwrap_or_default().iter();
    let low_bytes = |size| {
        let ints = tensor.as_ints().unwrap_or_default().iter();
        ints.flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect()
    };
    match tensor.dtype() {
        DType::Bool => ("|b1", low_bytes(1)),
        DType::U8 => ("|u1", low_bytes(1)),
        DType::I8 => ("|i1", low_bytes(1)),
        DType::I16 => ("<i2", low_bytes(2)),
        DType::I32 => ("<i4", low_bytes(4)),
        DType::I64 => ("<i8", low_bytes(8)),
        DType::F16 => ("<f2", floats.flat_map(|&x| f16::from_f32(x).to_le_bytes()).collect()),
        DType::BF16 => ("<V2", floats.flat_map(|&x| bf16::from_f32(x).to_le_bytes()).collect()),
        DType::F8E4M3 => ("<V1", floats.map(|&x| F8E4M3::from_f32(x).to_bits()).collect()),
        DType::F8E5M2 => ("|u1", floats.map(|&x| f16::from_f32(x).to_le_bytes()[1]).collect()),
        DType::F32 => ("<f4", floats.flat_map(|x| x.to_le_bytes()).collect()),
    }
}
