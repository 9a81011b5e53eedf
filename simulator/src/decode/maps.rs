//! The three feature maps of an operation: IFM and IFM2, which it reads, and OFM, which it writes.

use super::registers::Register::{self, *};
use super::registers::{Registers, unknown};
use crate::accelerator::Family;
use crate::arithmetic::Type;
use crate::command::{FeatureMap, Format, Input, Shape, Source, Storage};
use crate::fault::Problem;

/// One feature map's registers.
pub(super) struct Port {
    precision: Register,
    /// Where in `precision` the width of an element is.
    width_field: u32,
    zero_point: Register,
    region: Register,
    bases: [Register; 4],
    tiles: [Register; 3],
    strides: [Register; 3],
}

pub(super) const IFM: Port = Port {
    precision: IfmPrecision,
    width_field: 2,
    zero_point: IfmZeroPoint,
    region: IfmRegion,
    bases: [IfmBase0, IfmBase1, IfmBase2, IfmBase3],
    tiles: [IfmWidth0M1, IfmHeight0M1, IfmHeight1M1],
    strides: [IfmStrideY, IfmStrideX, IfmStrideC],
};

pub(super) const IFM2: Port = Port {
    precision: Ifm2Precision,
    width_field: 2,
    zero_point: Ifm2ZeroPoint,
    region: Ifm2Region,
    bases: [Ifm2Base0, Ifm2Base1, Ifm2Base2, Ifm2Base3],
    tiles: [Ifm2Width0M1, Ifm2Height0M1, Ifm2Height1M1],
    strides: [Ifm2StrideY, Ifm2StrideX, Ifm2StrideC],
};

pub(super) const OFM: Port = Port {
    precision: OfmPrecision,
    width_field: 1,
    zero_point: OfmZeroPoint,
    region: OfmRegion,
    bases: [OfmBase0, OfmBase1, OfmBase2, OfmBase3],
    tiles: [OfmWidth0M1, OfmHeight0M1, OfmHeight1M1],
    strides: [OfmStrideY, OfmStrideX, OfmStrideC],
};

impl Port {
    pub(super) fn ty(&self, registers: &Registers) -> Result<Type, Problem> {
        let precision = registers.get(self.precision)?;
        Ok(Type { bits: 8 << precision.field(self.width_field, 2), signed: precision.flag(0) })
    }

    pub(super) fn input(&self, registers: &Registers, shape: Shape) -> Result<Input, Problem> {
        self.input_from(registers, shape, Source::Stored(self.storage(registers)?))
    }

    pub(super) fn scalar(&self, registers: &Registers, bits: u32) -> Result<Input, Problem> {
        self.input_from(registers, [1; 3], Source::Scalar(self.ty(registers)?.wrap(bits.into())))
    }

    fn input_from(&self, registers: &Registers, shape: Shape, source: Source) -> Result<Input, Problem> {
        let ty = self.ty(registers)?;
        // TFLite's int8 softmax leaves a zero point on an int32 input, where it must not count.
        let zero_point = if ty.bits < 32 { registers.value(self.zero_point, ty)? } else { 0 };
        Ok(Input { ty, zero_point, shape, source })
    }

    pub(super) fn storage(&self, registers: &Registers) -> Result<Storage, Problem> {
        match (registers.family(), registers.get(self.precision)?.field(14, 2)) {
            (Family::U55 | Family::U65, _) | (Family::U85, 0) => self.map(registers).map(Storage::Memory),
            (Family::U85, 2) => Ok(Storage::Chain(registers.get(self.region)?.field(0, 3) as u8)),
            (Family::U85, other) => Err(unknown(self.precision, "storage", other)),
        }
    }

    fn map(&self, registers: &Registers) -> Result<FeatureMap, Problem> {
        let [a, b, c, d] = self.bases.map(|base| registers.offset(base));
        let [width, left_height, right_height] = self.tiles.map(|size| registers.size(size));
        let [row_stride, pixel_stride, brick_stride] = self.strides.map(|stride| registers.offset(stride));
        Ok(FeatureMap {
            region: registers.region(self.region)?,
            bases: [a?, b?, c?, d?],
            left_width: width?,
            top_heights: [left_height?, right_height?],
            row_stride: row_stride?,
            format: match registers.get(self.precision)?.field(6, 2) {
                0 => Format::Linear { pixel_stride: pixel_stride? },
                1 => Format::Bricks { brick_stride: brick_stride? },
                other => return Err(unknown(self.precision, "format", other)),
            },
        })
    }
}

/// Of the results. The inputs have no height and width of their own: theirs follow from these.
pub(super) fn result_shape(registers: &Registers) -> Result<Shape, Problem> {
    Ok([registers.size(OfmHeightM1)?, registers.size(OfmWidthM1)?, registers.size(OfmDepthM1)?])
}

/// Of the part of the results that the NPU works on at a time.
pub(super) fn block_shape(registers: &Registers) -> Result<Shape, Problem> {
    Ok([registers.size(OfmBlkHeightM1)?, registers.size(OfmBlkWidthM1)?, registers.size(OfmBlkDepthM1)?])
}
