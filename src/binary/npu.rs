//! A binary on the simulator.

use std::fmt;

use itertools::{Itertools, izip};
use simulator::{Fault, Simulator};

use super::{Binary, Placed};
use crate::array::ElementType;

/// Far beyond any board's, so that a damaged size cannot exhaust this machine.
const MOST_MEMORY: usize = 256 << 20;
/// For a file that does not record its cache: eight times that of Vela's largest memory mode.
const AMPLE_CACHE: usize = 4 << 20;

pub(crate) struct Npu<'b> {
    binary: &'b Binary,
    simulator: Simulator,
}

/// Why the simulator gave no outputs.
pub(crate) enum Failure {
    Fault(Fault),
    TooLarge { bytes: usize },
}

impl<'b> Npu<'b> {
    pub(crate) fn load(binary: &'b Binary) -> Result<Self, Failure> {
        let bytes = binary.arena.saturating_add(binary.cache.unwrap_or(0));
        if bytes > MOST_MEMORY {
            return Err(Failure::TooLarge { bytes });
        }
        Ok(Self { binary, simulator: Simulator::load(&binary.commands, &binary.weights)? })
    }

    /// The target's name.
    pub(crate) fn accelerator(&self) -> String {
        self.simulator.accelerator().to_string()
    }

    /// One inference on fresh memory. Each output is its elements as they lie there: a bool is its whole byte.
    pub(crate) fn run(&self, inputs: &[tosa::Tensor]) -> Result<Vec<Vec<i64>>, Failure> {
        let binary = self.binary;
        let mut memory = self.simulator.memory(binary.arena, binary.cache.unwrap_or(AMPLE_CACHE));
        for (Placed { offset, port }, input) in izip!(&binary.inputs, inputs) {
            let bytes = |int: i64| int.to_le_bytes().into_iter().take(port.dtype.bytes());
            memory.write(*offset, &input.to_ints().into_iter().flat_map(bytes).collect_vec())?;
        }
        self.simulator.run(&mut memory)?;
        let output = |Placed { offset, port }: &Placed| {
            let bytes = memory.read(*offset, port.bytes().expect("the port lies in the arena"))?;
            Ok(bytes.chunks(port.dtype.bytes()).map(|bytes| element(port.dtype, bytes)).collect())
        };
        binary.outputs.iter().map(output).collect()
    }
}

pub(super) fn element(dtype: ElementType, bytes: &[u8]) -> i64 {
    let is_negative = dtype != ElementType::Uint8 && bytes.last().is_some_and(|top| top.cast_signed() < 0);
    bytes.iter().rfold(-i64::from(is_negative), |high, &byte| high << u8::BITS | i64::from(byte))
}

impl Failure {
    /// Whether the simulator falls short, and the binary may well be right.
    pub(crate) fn is_simulators_limit(&self) -> bool {
        match self {
            Self::Fault(fault) => fault.is_unknown_mode(),
            Self::TooLarge { .. } => true,
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => fault.fmt(f),
            Self::TooLarge { bytes } => {
                let [needed, most] = [*bytes, MOST_MEMORY].map(|bytes| crate::units::bytes(bytes as u64));
                write!(f, "the model asks for {needed} of memory, and the simulator has {most}")
            }
        }
    }
}

#[test]
fn an_element_has_the_sign_of_its_type() {
    assert_eq!(element(ElementType::Uint8, &[200]), 200);
    assert_eq!(element(ElementType::Int8, &[200]), -56);
    assert_eq!(element(ElementType::Int16, &[0xff, 0x7f]), 32_767);
    assert_eq!(element(ElementType::Int64, &(-2i64).to_le_bytes()), -2);
}
