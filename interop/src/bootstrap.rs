//! Starting allhands through the MPI.
//!
//! A [`Bootstrap`] runs on the engine's thread, but only the caller's may use the MPI. So the
//! bootstrap posts its requests to the caller, who serves them until connecting ends.

use std::pin::pin;

use allhands::{Bootstrap, Communicator, Config, Error, Result};
use async_trait::async_trait;
use futures::FutureExt;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::{Either, select};

use crate::channel::Channel;

/// Collectively connects the ranks of `channel`. Either all succeed, or all get the same error.
pub(crate) fn connect(channel: &Channel, config: Config) -> Result<Communicator> {
    let comm = *channel.comm();
    let (rank, size) = (comm.rank, comm.size);
    let (requests, mut inbox) = mpsc::unbounded();
    // The environment's rank and size, if it has them, belong to some other job.
    let config = config.rank(rank).size(size).bootstrap(Proxy { rank, size, requests });
    let mut connecting = pin!(config.connect());
    // Each pass is one exchange, so a rank that fails early meets the others in their next one.
    loop {
        match channel.wait(select(connecting.as_mut(), inbox.next()).map(Ok))? {
            Either::Left((outcome, _)) => {
                comm.share(outcome.as_ref().map(|_| &[][..]))?;
                return outcome;
            }
            Either::Right((request, _)) => {
                let Request { mine, reply } = request.expect("`config` holds the sender");
                // If start-up has stopped listening, the next pass says why.
                let _ = reply.send(comm.share(Ok(&mine))?);
            }
        }
    }
}

struct Request {
    mine: Vec<u8>,
    reply: oneshot::Sender<Vec<Vec<u8>>>,
}

struct Proxy {
    rank: usize,
    size: usize,
    requests: mpsc::UnboundedSender<Request>,
}

#[async_trait]
impl Bootstrap for Proxy {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    /// The program trusts the MPI with all of its data.
    fn is_private(&self) -> bool {
        true
    }

    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (reply, replied) = oneshot::channel();
        // A request that is refused drops its `reply`.
        let _ = self.requests.unbounded_send(Request { mine: mine.to_vec(), reply });
        replied.await.map_err(Error::startup)
    }
}
