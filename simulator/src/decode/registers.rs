//! The registers that a stream sets between its commands, by the names and numbers of Arm's interface.
//!
//! A register's number is the opcode that sets it. Those from `WIDE` up take a second word.

use crate::accelerator::{Accelerator, Family};
use crate::arithmetic::Type;
use crate::fault::Problem;
use crate::memory::{Region, Span};

pub(super) const WIDE: u16 = 0x4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::FromRepr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[repr(u16)]
pub(crate) enum Register {
    IfmPadTop = 0x100,
    IfmPadLeft,
    IfmPadRight,
    IfmPadBottom,
    IfmDepthM1,
    IfmPrecision,
    IfmUpscale = 0x107,
    IfmBroadcast,
    IfmZeroPoint,
    IfmWidth0M1,
    IfmHeight0M1,
    IfmHeight1M1,
    IfmIbEnd,
    IfmRegion = 0x10f,
    OfmWidthM1 = 0x111,
    OfmHeightM1,
    OfmDepthM1,
    OfmPrecision,
    OfmBlkWidthM1,
    OfmBlkHeightM1,
    OfmBlkDepthM1,
    OfmZeroPoint,
    OfmWidth0M1 = 0x11a,
    OfmHeight0M1,
    OfmHeight1M1,
    OfmRegion = 0x11f,
    KernelWidthM1,
    KernelHeightM1,
    KernelStride,
    ParallelMode,
    AccFormat,
    Activation,
    ActivationMin,
    ActivationMax,
    WeightRegion,
    ScaleRegion,
    ResizeXScaleNM1,
    ResizeYScaleNM1,
    ResizeXOffset,
    ResizeYOffset,
    WeightFormat,
    Blockdep,
    Dma0SrcRegion,
    Dma0DstRegion,
    Dma0Size0,
    Dma0Size1,
    Dma0IdxRegion,
    Ifm2Broadcast = 0x180,
    Ifm2Scalar,
    Ifm2Precision = 0x185,
    Ifm2ZeroPoint = 0x189,
    Ifm2Width0M1,
    Ifm2Height0M1,
    Ifm2Height1M1,
    Ifm2IbStart,
    Ifm2Region = 0x18f,

    IfmBase0 = WIDE,
    IfmBase1,
    IfmBase2,
    IfmBase3,
    IfmStrideX,
    IfmStrideY,
    IfmStrideC,
    OfmBase0 = WIDE + 0x10,
    OfmBase1,
    OfmBase2,
    OfmBase3,
    OfmStrideX,
    OfmStrideY,
    OfmStrideC,
    WeightBase = WIDE + 0x20,
    WeightLength,
    ScaleBase,
    ScaleLength,
    OfmScale,
    IfmScale,
    Ifm2Scale,
    OpScalar,
    Dma0Src = WIDE + 0x30,
    Dma0Dst,
    Dma0Len,
    Dma0SrcStride0,
    Dma0SrcStride1,
    Dma0DstStride0,
    Dma0DstStride1,
    Dma0Idx,
    Dma0IdxMax,
    Dma0IdxSkip1,
    Ifm2Base0 = WIDE + 0x80,
    Ifm2Base1,
    Ifm2Base2,
    Ifm2Base3,
    Ifm2StrideX,
    Ifm2StrideY,
    Ifm2StrideC,
    Weight1Base = WIDE + 0x90,
    Weight1Length,
    Weight2Base,
    Weight2Length,
    Weight3Base,
    Weight3Length,
    ResizeX,
    ResizeY,
}

/// What a U55 or U65 keeps at numbers that a U85 uses otherwise.
impl Register {
    pub(super) const AB_START: Self = Self::ResizeYOffset;
    pub(super) const OPA_SCALE: Self = Self::IfmScale;
    pub(super) const OPB_SCALE: Self = Self::Ifm2Scale;
    pub(super) const DMA0_SKIP0: Self = Self::Dma0SrcStride0;
    pub(super) const DMA0_SKIP1: Self = Self::Dma0SrcStride1;
    pub(super) const SCALE1_BASE: Self = Self::Weight2Base;
    pub(super) const SCALE1_LENGTH: Self = Self::Weight2Length;

    /// Narrow numbers lie in 0x100..0x200, and the low bits of wide ones below that.
    fn slot(self) -> usize {
        usize::from(self as u16 & !WIDE)
    }
}

/// The 16 bits that follow an opcode, and above them the second word if there is one.
#[derive(Clone, Copy)]
pub(super) struct Bits(pub(super) u64);

impl Bits {
    pub(super) fn field(self, from: u32, width: u32) -> u32 {
        (self.0 >> from & ((1 << width) - 1)) as u32
    }

    pub(super) fn flag(self, at: u32) -> bool {
        self.field(at, 1) == 1
    }

    pub(super) fn word(self) -> u32 {
        self.field(16, 32)
    }
}

pub(super) struct Registers {
    pub(super) accelerator: Accelerator,
    values: [Option<Bits>; 0x200],
}

impl Registers {
    /// Registers keep what the last inference left in them, so one that was not set cannot be read.
    pub(super) fn unset(accelerator: Accelerator) -> Self {
        Self { accelerator, values: [None; _] }
    }

    pub(super) fn family(&self) -> Family {
        self.accelerator.family
    }

    pub(super) fn set(&mut self, register: Register, value: Bits) {
        self.values[register.slot()] = Some(value);
    }

    pub(super) fn get(&self, register: Register) -> Result<Bits, Problem> {
        self.values[register.slot()].ok_or_else(|| Problem::malformed(format!("{register} was never set")))
    }

    pub(super) fn number(&self, register: Register) -> Result<usize, Problem> {
        Ok(self.get(register)?.field(0, 16) as usize)
    }

    /// From a register that holds one less.
    pub(super) fn size(&self, register: Register) -> Result<usize, Problem> {
        Ok(self.number(register)? + 1)
    }

    /// A 16-bit value, which has a sign if `ty` has.
    pub(super) fn value(&self, register: Register, ty: Type) -> Result<i64, Problem> {
        Ok(Type { bits: 16, ..ty }.wrap(self.number(register)? as i64))
    }

    /// An address or a stride. A reversed axis has a negative one.
    pub(super) fn offset(&self, register: Register) -> Result<i64, Problem> {
        let bits = self.get(register)?;
        let width = match self.family() {
            Family::U55 => 32,
            Family::U65 | Family::U85 => 40,
        };
        Ok(Type::signed(width).wrap(i64::from(bits.field(0, 8)) << 32 | i64::from(bits.word())))
    }

    /// The driver is given the bases of three regions, in this order.
    pub(super) fn region(&self, register: Register) -> Result<Region, Problem> {
        match self.get(register)?.field(0, 3) {
            0 => Ok(Region::Constants),
            1 => Ok(Region::Arena),
            2 => Ok(Region::Cache),
            other => Err(Problem::Access(format!("{register} is {other}, and there is no such region"))),
        }
    }

    /// The bytes that a pair of registers points to. An empty stream needs no base.
    pub(super) fn stream(&self, region: Register, [base, length]: [Register; 2]) -> Result<Span, Problem> {
        let len = self.get(length)?.word() as usize;
        Ok(Span { region: self.region(region)?, start: if len == 0 { 0 } else { self.offset(base)? }, len })
    }
}

/// For a field that has a value with no meaning that we know.
pub(super) fn unknown(register: Register, field: &str, value: u32) -> Problem {
    Problem::unknown(format!("{field} {value} of {register}"))
}
