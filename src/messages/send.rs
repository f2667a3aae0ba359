//! Sending a message.

use allhands_algorithms::Context;
use allhands_transports::{Posted, Rank};
use bytes::Bytes;

use super::errand::{Errand, message};
use crate::{Communicator, Element, Error, Result};

impl Communicator {
    /// Posts the message now, and returns the rest of the send.
    pub(super) fn start_send<'a, T: Element>(
        &self,
        data: &'a [T],
        peer: usize,
        tag: u64,
    ) -> impl Future<Output = Result<()>> + Send + use<'a, T> {
        let (signature, bytes) = (message::<T>(data.len()), bytemuck::cast_slice(data));
        let started = Errand::begin(self, signature, Some(peer)).and_then(|errand| {
            let other = errand.peer.filter(|_| peer != self.rank());
            Ok((post(&errand, other, tag, bytes)?, errand))
        });
        async move {
            let (posted, errand) = started?;
            match posted {
                None => {}
                Some(Posted::Whole(mut sending)) => {
                    errand.wait(|mail, branch| mail.poll_posted(&mut sending, branch)).await?;
                }
                Some(Posted::Offered) => {
                    while let Some(context) =
                        errand.wait(|mail, branch| mail.poll_pull(branch)).await?
                    {
                        let send = async |ctx: Context<'_>| ctx.send(peer, bytes).await;
                        Box::pin(errand.move_body(context, signature.pack(), peer, send)).await?;
                    }
                }
            }
            errand.call.end(None);
            Ok(())
        }
    }
}

/// Posts `bytes` to the `other` rank or, if there is none, a copy to this one.
fn post(errand: &Errand, other: Option<Rank>, tag: u64, bytes: &[u8]) -> Result<Option<Posted>> {
    let mail = errand.call.operation();
    if let Some(other) = other {
        return mail.post(other, tag, bytes).map(Some).map_err(|fault| errand.error(*fault));
    }
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).map_err(|_| {
        let call = errand.signature;
        Error::invalid(format!("{call} to this rank itself: expected no more than it can copy"))
    })?;
    copy.extend_from_slice(bytes);
    mail.post_to_self(tag, Bytes::from(copy).into()).map_err(|fault| errand.error(*fault))?;
    Ok(None)
}
