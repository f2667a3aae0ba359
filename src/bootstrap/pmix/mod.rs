//! PMIx, which Open MPI's `mpirun` and `srun --mpi=pmix` serve. Its library is loaded at run time.

mod client;

use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;

use self::client::Client;
use super::{Bootstrap, Channel, Launcher, Place, on_thread};
use crate::config::Settings;
use crate::{Error, Result};

const LIBRARY: &str = "libpmix.so.2";

pub(super) async fn open(settings: &Settings) -> Result<Channel> {
    let path = settings.pmix_library.clone().unwrap_or(LIBRARY.into());
    let client = blocking(move || Client::connect(&path)).await?;
    let place = Place { rank: client.rank(), size: blocking(move || client.job_size()).await? };
    Ok(Box::new(Pmix { client, place: Launcher::Pmix.confirm(place, settings)? }))
}

/// Every PMIx call blocks.
async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    on_thread(call).await.map_err(Error::startup)?
}

struct Pmix {
    client: Client,
    place: Place,
}

#[async_trait]
impl Bootstrap for Pmix {
    fn rank(&self) -> usize {
        self.place.rank
    }

    fn size(&self) -> usize {
        self.place.size
    }

    fn is_private(&self) -> bool {
        true
    }

    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        // Keys last as long as the job, in which a process may connect several times.
        static ROUND: AtomicU64 = AtomicU64::new(0);
        let key = format!("allhands.{}", ROUND.fetch_add(1, Relaxed));
        let key = CString::new(key).map_err(Error::startup)?;
        let (client, size, mine) = (self.client, self.place.size, mine.to_vec());
        blocking(move || {
            client.put(&key, &mine)?;
            client.fence()?;
            (0..size).map(|rank| client.get_bytes(rank, &key)).collect()
        })
        .await
    }

    /// `mpirun` counts a process that ends without this as failed.
    async fn finish(&mut self) -> Result<()> {
        let client = self.client;
        blocking(move || client.finalize()).await
    }
}
