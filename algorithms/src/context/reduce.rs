//! Primitives that reduce straight out of the link's memory.

use allhands_transports::Limits;

use super::{Context, both};
use crate::{Reducer, Result};

/// Which operand the arriving data is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The left one: it stands for lower ranks than this rank's data does.
    Lower,
    /// The right one.
    Higher,
}

impl Operand {
    #[inline]
    fn fold(self, reducer: &dyn Reducer, own: &mut [u8], theirs: &[u8]) {
        match self {
            Self::Lower => reducer.prepend(own, theirs),
            Self::Higher => reducer.append(own, theirs),
        }
    }
}

/// Recuts a message's pieces at element boundaries, for widths that do not divide the link's grain.
#[derive(Default)]
struct Elements {
    partial: Vec<u8>,
}

impl Elements {
    /// Is given each piece of a message of `length` bytes.
    #[inline(always)]
    fn feed(
        &mut self,
        reducer: &dyn Reducer,
        length: usize,
        (at, piece): (usize, &[u8]),
        mut visit: impl FnMut(usize, &[u8]),
    ) {
        if piece.len() == length {
            visit(0, piece);
        } else {
            self.recut(reducer, at, piece, visit);
        }
    }

    #[inline(never)]
    fn recut(
        &mut self,
        reducer: &dyn Reducer,
        mut at: usize,
        mut piece: &[u8],
        mut visit: impl FnMut(usize, &[u8]),
    ) {
        let width = reducer.width();
        if !self.partial.is_empty() {
            let (head, rest) = piece.split_at(piece.len().min(width - self.partial.len()));
            self.partial.extend_from_slice(head);
            (at, piece) = (at + head.len(), rest);
            if self.partial.len() == width {
                visit(at - width, &self.partial);
                self.partial.clear();
            }
        }
        let (whole, tail) = piece.split_at(piece.len() - piece.len() % width);
        visit(at, whole);
        self.partial.extend_from_slice(tail);
    }
}

impl Context<'_> {
    /// The operand that `peer`'s own data is, beside this rank's.
    #[inline(always)]
    pub fn operand_of(self, peer: usize) -> Operand {
        if peer < self.rank() { Operand::Lower } else { Operand::Higher }
    }

    /// As [`recv_with`](Self::recv_with), with pieces that hold whole elements of `reducer`.
    #[inline(always)]
    pub fn recv_elements(
        self,
        peer: usize,
        length: usize,
        reducer: &dyn Reducer,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> impl Future<Output = Result<()>> {
        let mut elements = Elements::default();
        self.recv_with(peer, length, move |at, piece| {
            elements.feed(reducer, length, (at, piece), &mut visit)
        })
    }

    /// Receives as many bytes as `data` has, and reduces them into it as the `theirs` operand.
    #[inline(always)]
    pub fn recv_reduce(
        self,
        peer: usize,
        data: &mut [u8],
        reducer: &dyn Reducer,
        theirs: Operand,
    ) -> impl Future<Output = Result<()>> {
        self.recv_elements(peer, data.len(), reducer, move |at, piece| {
            theirs.fold(reducer, &mut data[at..][..piece.len()], piece);
        })
    }

    /// Leaves both this rank and `peer` with the reduction of their `data`, the lower rank's first.
    #[inline(always)]
    pub fn exchange_reduce(
        self,
        peer: usize,
        data: &mut [u8],
        reducer: &dyn Reducer,
    ) -> impl Future<Output = Result<()>> {
        let (mut elements, theirs) = (Elements::default(), self.operand_of(peer));
        self.exchange_at(peer, data, move |data, at, piece| {
            elements.feed(reducer, data.len(), (at, piece), move |at, piece| {
                theirs.fold(reducer, &mut data[at..][..piece.len()], piece)
            });
        })
    }

    /// Has the effect of [`exchange_reduce`](Self::exchange_reduce) on `lent` and `kept` together,
    /// with half the arithmetic: `peer` reduces `lent`, which is its own `kept`, and the reverse.
    #[inline]
    pub fn round_trip_reduce(
        self,
        peer: usize,
        lent: &mut [u8],
        kept: &mut [u8],
        reducer: &dyn Reducer,
    ) -> impl Future<Output = Result<()>> {
        self.round_trip_reduce_along(peer, lent, peer, kept, reducer)
    }

    /// As [`round_trip_reduce`](Self::round_trip_reduce), but `lent` is the `kept` of the rank `to`,
    /// and `kept` is the `lent` of the rank `from`.
    pub async fn round_trip_reduce_along(
        self,
        to: usize,
        lent: &mut [u8],
        from: usize,
        kept: &mut [u8],
        reducer: &dyn Reducer,
    ) -> Result<()> {
        let theirs = self.operand_of(from);
        if !Limits::GRAIN.is_multiple_of(reducer.width()) {
            // Half an element cannot be answered.
            return Box::pin(async {
                both(self.send(to, lent), self.recv_reduce(from, kept, reducer, theirs)).await?;
                self.sendrecv(from, kept, to, lent).await
            })
            .await;
        }
        let answer = self.answer(from, kept.len(), |at, piece| {
            let own = &mut kept[at..][..piece.len()];
            match theirs {
                Operand::Lower => reducer.combine_both(piece, own),
                Operand::Higher => reducer.combine_both(own, piece),
            }
        });
        self.ask_beside(to, lent, answer).await
    }
}
