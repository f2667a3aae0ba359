//! The types that collectives move, and their view as bytes.

use std::any::TypeId;

use bytemuck::{CheckedBitPattern, NoUninit};

/// A type that collectives can move: any [`bytemuck::Pod`] type, and `bool`.
///
/// Types of which some bit patterns are invalid, as with `bool`, are received into a scratch buffer
/// and checked before they reach the caller's.
pub trait Element: NoUninit + CheckedBitPattern + Send + Sync {}

impl<T: NoUninit + CheckedBitPattern + Send + Sync> Element for T {}

/// `data` as bytes that can be overwritten, unless some bit patterns of `T` are invalid.
#[inline]
pub fn writable_bytes<T: Element>(data: &mut [T]) -> Option<&mut [u8]> {
    (TypeId::of::<T>() == TypeId::of::<T::Bits>()).then(|| {
        // SAFETY: `T` is its own `Bits`, so it is `AnyBitPattern`, and it has no padding.
        unsafe { std::slice::from_raw_parts_mut(data.as_mut_ptr().cast(), size_of_val(data)) }
    })
}
