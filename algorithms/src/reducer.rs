//! An operator with its element type erased.

/// Applies one operator to slices of one element type, given as bytes.
///
/// The slices of a call are equally long, hold whole elements, and may have any alignment. In
/// `a ∘ b`, `a` stands for the lower ranks. Every method gives the same bits for the same `a` and
/// `b`, NaNs included, wherever in a slice they are: two ranks that combine the same values agree.
pub trait Reducer: Send + Sync {
    /// The size of an element in bytes, which is not zero.
    fn width(&self) -> usize;

    /// Whether operands may be combined out of rank order.
    fn is_commutative(&self) -> bool;

    /// `own = own ∘ higher`.
    fn append(&self, own: &mut [u8], higher: &[u8]);

    /// `own = lower ∘ own`.
    fn prepend(&self, own: &mut [u8], lower: &[u8]);

    /// `output = lower ∘ higher`.
    fn combine(&self, output: &mut [u8], lower: &[u8], higher: &[u8]);

    /// Writes `lower ∘ higher` to both, in one pass.
    fn combine_both(&self, lower: &mut [u8], higher: &mut [u8]);

    /// Fills `output` with the operator's identity, or returns `false` if it has none.
    fn fill_identity(&self, output: &mut [u8]) -> bool;

    /// Whether [`finish`](Self::finish) does anything.
    fn needs_finish(&self) -> bool {
        false
    }

    /// Turns the combination of `ranks` contributions into the result, as an average divides.
    /// The caller of an algorithm does this, once.
    fn finish(&self, _data: &mut [u8], _ranks: usize) {}
}
