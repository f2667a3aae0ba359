//! Reductions of what several peers send, and into a buffer apart from the input.

use crate::{Context, Operand, Reducer, Result};

impl Context<'_> {
    /// Receives as many bytes as `own` has, and writes their reduction with it to `output`.
    #[inline]
    pub fn recv_combine(
        self,
        peer: usize,
        own: &[u8],
        output: &mut [u8],
        reducer: &dyn Reducer,
    ) -> impl Future<Output = Result<()>> {
        let theirs = self.operand_of(peer);
        self.recv_elements(peer, own.len(), reducer, move |at, piece| {
            let (output, own) = (&mut output[at..][..piece.len()], &own[at..][..piece.len()]);
            match theirs {
                Operand::Lower => reducer.combine(output, piece, own),
                Operand::Higher => reducer.combine(output, own, piece),
            }
        })
    }

    /// Writes to `output` the reduction of `own` and of a message from each of `peers` in turn.
    #[inline]
    pub(crate) async fn collect(
        self,
        mut peers: impl Iterator<Item = usize>,
        own: &[u8],
        output: &mut [u8],
        reducer: &dyn Reducer,
    ) -> Result<()> {
        let Some(first) = peers.next() else { return self.copy(own, output).await };
        self.recv_combine(first, own, output, reducer).await?;
        self.absorb(peers, output, reducer).await
    }

    /// Reduces into `data` a message from each of `peers` in turn. That keeps rank order if each
    /// stands for ranks next to those that `data` stands for by then.
    #[inline]
    pub(crate) async fn absorb(
        self,
        peers: impl Iterator<Item = usize>,
        data: &mut [u8],
        reducer: &dyn Reducer,
    ) -> Result<()> {
        for peer in peers {
            self.recv_reduce(peer, data, reducer, self.operand_of(peer)).await?;
        }
        Ok(())
    }
}
