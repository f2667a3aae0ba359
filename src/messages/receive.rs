//! Receiving a message.

use allhands_algorithms::{CallKind, Context, Signature};
use allhands_transports::{Envelope, Fault, bulk};

use super::errand::{Errand, message};
use crate::collectives::{Arrivals, Output};
use crate::{Communicator, Element, Error, Result};

impl Communicator {
    /// Joins the line for a message now, and returns the rest of the receive.
    pub(super) fn start_recv<'a, T: Element>(
        &self,
        data: &'a mut [T],
        peer: usize,
        tag: u64,
    ) -> impl Future<Output = Result<()>> + Send + use<'a, T> {
        let count = data.len();
        let signature = Signature::new(CallKind::Recv).of::<T>().count(count);
        let errand = Errand::expect(self, signature, Some(peer), tag);
        async move {
            let (mut errand, mut output) = (errand?, Output::new(data));
            loop {
                let envelope = errand.envelope().await?;
                errand.check::<T>(&envelope, count)?;
                if errand.receive(&envelope, peer, output.bytes()).await? {
                    errand.call.end(None);
                    return output.commit();
                }
            }
        }
    }

    /// As [`start_recv`](Self::start_recv), for a message of any length from anyone.
    pub(super) fn start_recv_any<T: Element>(
        &self,
        tag: u64,
    ) -> impl Future<Output = Result<(usize, Vec<T>)>> + Send + use<T> {
        let errand = Errand::expect(self, Signature::new(CallKind::Recv).of::<T>(), None, tag);
        async move {
            let mut errand = errand?;
            loop {
                let envelope = errand.envelope().await?;
                let count = envelope.length / size_of::<T>().max(1);
                errand.check::<T>(&envelope, count)?;
                let sender = errand.world.scope.group().position(envelope.from);
                let sender =
                    sender.ok_or_else(|| Error::other("a message came from a non-member"))?;
                let mut data = Vec::new();
                let mut arrivals = Arrivals::new(CallKind::Recv, count, &mut data)?;
                if errand.receive(&envelope, sender, arrivals.bytes()).await? {
                    errand.call.end(None);
                    return arrivals.commit().map(|()| (sender, data));
                }
            }
        }
    }
}

impl Errand {
    fn expect(
        world: &Communicator,
        signature: Signature,
        peer: Option<usize>,
        tag: u64,
    ) -> Result<Self> {
        let errand = Self::begin(world, signature, peer)?;
        errand
            .call
            .operation()
            .expect_letter(tag, errand.peer)
            .map_err(|fault| errand.error(*fault))?;
        Ok(errand)
    }

    async fn envelope(&self) -> Result<Envelope> {
        self.wait(|mail, branch| mail.poll_letter(self.peer, branch)).await
    }

    /// Checks that the message is `count` elements of `T`.
    fn check<T>(&self, envelope: &Envelope, count: usize) -> Result<()> {
        if envelope.tag == message::<T>(count).pack() && envelope.length == count * size_of::<T>() {
            return Ok(());
        }
        let own = self.world.scope.group().get(self.world.rank()).unwrap_or_default();
        let (ranks, tags) = ([envelope.from, own], [envelope.tag, self.signature.pack()]);
        Err(self.error(Fault::Mismatch { ranks, tags }))
    }

    /// Fills `bytes` with the message and ends the call, or returns `false` if `sender` gave up.
    async fn receive(
        &mut self,
        envelope: &Envelope,
        sender: usize,
        bytes: &mut [u8],
    ) -> Result<bool> {
        let mail = self.call.operation();
        if let Some(offer) = envelope.offer {
            let recv = async |ctx: Context<'_>| ctx.recv(sender, bytes).await;
            let context = mail.pull(envelope.from, offer);
            if !Box::pin(self.move_body(context, envelope.tag, sender, recv)).await? {
                return Ok(false);
            }
            // This is the poll that had the last byte, so the sender is never told too soon.
            mail.take_letter();
        } else {
            bulk::copy(bytes, &mail.take_letter());
        }
        Ok(true)
    }
}
