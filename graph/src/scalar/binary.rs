//! Arithmetic and comparisons on two elements, as PyTorch defines them.

use crate::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    /// The quotient, rounded down.
    FloorDiv,
    /// The quotient, rounded towards zero.
    TruncDiv,
    /// What `FloorDiv` leaves: it has the divisor's sign.
    Remainder,
    /// What `TruncDiv` leaves: it has the dividend's sign.
    Fmod,
    Pow,
    Atan2,
    /// NaN if either operand is, as is `Max`.
    Min,
    Max,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

impl BinaryOp {
    pub fn accepts(self, dtype: DType) -> bool {
        use BinaryOp::*;
        match self {
            Add | Sub | Mul | FloorDiv | TruncDiv | Remainder | Fmod | Pow | Min | Max => {
                dtype != DType::Bool
            }
            Div | Atan2 => dtype.is_float(),
            And | Or | Xor => !dtype.is_float(),
            ShiftLeft | ShiftRight => dtype.is_integer(),
        }
    }

    /// The result for floats. The bitwise operators take bools, as 0 or 1.
    #[inline]
    pub fn value(self, a: f64, b: f64) -> f64 {
        use BinaryOp::*;
        match self {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            FloorDiv if b == 0.0 => a / b,
            FloorDiv => ((a - a % b) / b).round() - f64::from(crosses_zero(a % b, b)),
            TruncDiv => (a / b).trunc(),
            Remainder if crosses_zero(a % b, b) => a % b + b,
            Remainder | Fmod => a % b,
            Pow => libm::pow(a, b),
            Atan2 => libm::atan2(a, b),
            Min | Max if a.is_nan() || b.is_nan() => f64::NAN,
            Min => a.min(b),
            Max => a.max(b),
            And | Or | Xor | ShiftLeft | ShiftRight => {
                self.integer_value(a as i64, b as i64).map_or(f64::NAN, |x| x as f64)
            }
        }
    }

    /// The result for integers, wrapping at 64 bits. `None` for a division by zero or a float-only operator.
    #[inline]
    pub(crate) fn integer_value(self, a: i64, b: i64) -> Option<i64> {
        use BinaryOp::*;
        let rest = || (b != 0).then(|| a.wrapping_rem(b));
        let shift = u32::try_from(b).ok().filter(|&b| b < i64::BITS);
        Some(match self {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Div | Atan2 => return None,
            FloorDiv => rest().map(|rest| a.wrapping_div(b) - i64::from(crosses_zero(rest, b)))?,
            TruncDiv => rest().map(|_| a.wrapping_div(b))?,
            Remainder => rest().map(|rest| if crosses_zero(rest, b) { rest + b } else { rest })?,
            Fmod => rest()?,
            Pow if a.unsigned_abs() == 1 => a.pow((b & 1) as u32),
            Pow if b < 0 => 0,
            Pow => a.wrapping_pow(u32::try_from(b).unwrap_or(u32::MAX)),
            Min => a.min(b),
            Max => a.max(b),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            ShiftLeft => shift.map_or(0, |shift| a << shift),
            ShiftRight => a >> shift.unwrap_or(i64::BITS - 1),
        })
    }
}

/// Whether a truncating division's remainder lies on the other side of zero from the divisor.
fn crosses_zero<T: PartialOrd + Default>(rest: T, divisor: T) -> bool {
    let zero = T::default();
    rest != zero && (rest < zero) != (divisor < zero)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Comparison {
    #[inline]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
        }
    }

    /// The comparison that says the same with its operands exchanged.
    #[must_use]
    pub fn mirrored(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }
}
