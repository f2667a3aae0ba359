//! The pairs of MPI datatype and operator that allhands has kernels for.

use allhands::op::{self, And, Max, Min, Or, Prod, Sum, Xor};
use allhands::primitives::Reducer;
use allhands::{CallKind, Complex, Element, Signature};

use crate::abi::{Datatype, Family, Op, Operator};

/// An operator on one type of element.
pub(super) struct Kernel {
    pub(super) signature: Signature,
    pub(super) reducer: &'static dyn Reducer,
}

impl Kernel {
    /// The kernel for a call of `kind`, if MPI defines the pair and allhands has it.
    #[inline(always)]
    pub(super) fn find(kind: CallKind, datatype: Datatype, op: Op) -> Option<Self> {
        let (datatype, operator) = (datatype.predefined()?, op.operator()?);
        macro_rules! among {
            ($type:ty: $($class:ident)+) => { None$(.or_else(|| $class!($type)))+ };
        }
        macro_rules! choose {
            ($type:ty: $($operator:ident => $op:expr),+) => {
                match operator {
                    $(Operator::$operator => Some(Self::new::<$type>(kind, const { &$op })),)+
                    _ => None,
                }
            };
        }
        macro_rules! arithmetic {
            ($type:ty) => { choose!($type: Sum => Sum, Prod => Prod) };
        }
        macro_rules! order {
            ($type:ty) => { choose!($type: Max => Max, Min => Min) };
        }
        macro_rules! bits {
            ($type:ty) => { choose!($type: BitAnd => And, BitOr => Or, BitXor => Xor) };
        }
        macro_rules! logic {
            ($type:ty) => {
                choose!($type:
                    LogicalAnd => op::commutative("LAND", |a: $type, b| ((a != 0) & (b != 0)).into()),
                    LogicalOr => op::commutative("LOR", |a: $type, b| ((a != 0) | (b != 0)).into()),
                    LogicalXor => op::commutative("LXOR", |a: $type, b| ((a != 0) ^ (b != 0)).into())
                )
            };
        }
        match (datatype.family, datatype.size) {
            (Family::Float, 4) => among!(f32: arithmetic order),
            (Family::Float, 8) => among!(f64: arithmetic order),
            (Family::Signed, 1) => among!(i8: arithmetic order bits logic),
            (Family::Signed, 2) => among!(i16: arithmetic order bits logic),
            (Family::Signed, 4) => among!(i32: arithmetic order bits logic),
            (Family::Signed, 8) => among!(i64: arithmetic order bits logic),
            (Family::Unsigned, 1) => among!(u8: arithmetic order bits logic),
            (Family::Unsigned, 2) => among!(u16: arithmetic order bits logic),
            (Family::Unsigned, 4) => among!(u32: arithmetic order bits logic),
            (Family::Unsigned, 8) => among!(u64: arithmetic order bits logic),
            (Family::Complex, 8) => arithmetic!(Complex<f32>),
            (Family::Complex, 16) => arithmetic!(Complex<f64>),
            (Family::Logical, 1) => logic!(u8),
            (Family::Byte, 1) => bits!(u8),
            _ => None,
        }
    }

    #[inline(always)]
    fn new<T: Element>(kind: CallKind, op: &'static impl op::Op<T>) -> Self {
        Self {
            signature: Signature::new(kind).of::<T>().operator(op.name()),
            reducer: op.reducer(),
        }
    }
}
