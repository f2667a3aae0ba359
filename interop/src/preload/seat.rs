//! The allhands communicator behind an MPI communicator.
//!
//! The first communicator of all of `MPI_COMM_WORLD`'s ranks to be used starts the engine that later
//! ones share. One that is used before that, or reaches beyond those ranks, has an engine of its own.

use std::env;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use allhands::primitives::Context;
use allhands::{Communicator, Config, LinkKind, Result, Signature};

use super::report::notify;
use crate::abi::{Comm, Group, MPI, call};
use crate::bootstrap;
use crate::channel::Channel;
use crate::intracomm::Intracomm;

/// The world's engine, or `None` if it failed to start. It is never dropped, since callbacks may make
/// collective calls until the very end of `MPI_Finalize`.
static SHARED: OnceLock<Option<Arc<Engine>>> = OnceLock::new();

/// Ranks that have been connected together.
struct Engine {
    /// The name of the set-up that started it.
    name: i64,
    all: Communicator,
    channel: Channel,
}

pub(super) struct Seat {
    communicator: Communicator,
    engine: Arc<Engine>,
    pub(super) rank: usize,
    pub(super) size: usize,
}

impl Seat {
    /// Collectively sets one up, unless all ranks are to leave `comm` to the MPI.
    pub(super) fn new(comm: Intracomm) -> Option<Self> {
        static NOTICE: Once = Once::new();
        if comm.size < 2 {
            return None;
        }
        Self::set_up(comm).unwrap_or_else(|error| {
            if comm.rank == 0 {
                NOTICE
                    .call_once(|| notify(format_args!("leaving collectives to the MPI: {error}")));
            }
            None
        })
    }

    fn set_up(comm: Intracomm) -> Result<Option<Self>> {
        let shared = match SHARED.get() {
            Some(Some(engine)) => {
                ranks_in(engine.channel.comm(), comm)?.map(|ranks| (engine, ranks))
            }
            _ => None,
        };
        // Threads that set up at the same time can leave ranks with different shared engines.
        let offer = shared.as_ref().map_or(0, |(engine, _)| engine.name);
        let has_failed = SHARED.get().is_some_and(Option::is_none);
        let [highest, lowest, has_failed, name] =
            maxima(comm, [offer, -offer, has_failed.into(), fresh_name(comm)?])?;
        let (communicator, engine) = match shared {
            _ if has_failed != 0 => return Ok(None),
            Some((engine, ranks)) if highest == -lowest => {
                let made = engine.channel.wait(engine.all.keyed(name).subgroup(&ranks));
                comm.share(made.as_ref().map(|_| &[][..]))?;
                (made?, engine.clone())
            }
            _ => Engine::start(comm, name).map(|engine| (engine.all.clone(), engine))?,
        };
        let seat = Self { communicator, engine, rank: comm.rank, size: comm.size };
        let link = seat.run(Signature::custom("link"), async |ctx| Ok(ctx.team().link()))?;
        // The MPI may have a faster fabric.
        Ok((link != LinkKind::Tcp).then_some(seat))
    }

    /// Makes one collective call, and waits for it.
    #[inline(always)]
    pub(super) fn run<T>(
        &self,
        signature: Signature,
        body: impl AsyncFnOnce(Context<'_>) -> Result<T>,
    ) -> Result<T> {
        self.engine.channel.wait(self.communicator.collective(signature, body))
    }

    /// `root` as a rank, if it is one.
    #[inline]
    pub(super) fn root(&self, root: c_int) -> Option<usize> {
        usize::try_from(root).ok().filter(|&root| root < self.size)
    }

    /// A communicator for local calls whose errors are to be returned.
    #[inline]
    pub(super) fn private(&self) -> Comm {
        self.engine.channel.comm().handle
    }
}

impl Engine {
    fn start(comm: Intracomm, name: i64) -> Result<Arc<Self>> {
        let started = Channel::new(comm).and_then(|channel| {
            Ok(Arc::new(Self { name, all: bootstrap::connect(&channel, config())?, channel }))
        });
        let mut likeness = 0;
        // SAFETY: both communicators are live.
        unsafe { call!(PMPI_Comm_compare(comm.handle, MPI.comm_world, &mut likeness)) }?;
        if likeness != MPI.unequal {
            SHARED.get_or_init(|| started.as_ref().ok().cloned());
        }
        started
    }
}

/// MPI programs expect to wait in silence for as long as it takes, unless the user says otherwise.
fn config() -> Config {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let is_unset = |variable| env::var_os(variable).is_none_or(|text| text.is_empty());
    let mut config = Config::new();
    if is_unset("ALLHANDS_TIMEOUT") {
        config = config.timeout(YEAR);
    }
    if is_unset("ALLHANDS_STALL_WARNING") {
        config = config.stall_warning(YEAR);
    }
    config
}

/// On rank 0 of `comm`, a positive number that no other set-up in its world has. Elsewhere, 0.
fn fresh_name(comm: Intracomm) -> Result<i64> {
    static SET_UPS: AtomicU32 = AtomicU32::new(1);
    if comm.rank != 0 {
        return Ok(0);
    }
    let mut rank = 0;
    // SAFETY: the world is live.
    unsafe { call!(PMPI_Comm_rank(MPI.comm_world, &mut rank)) }?;
    Ok(i64::from(rank) << 32 | i64::from(SET_UPS.fetch_add(1, Relaxed)))
}

/// Collectively, the greatest of each value.
fn maxima<const N: usize>(comm: Intracomm, mine: [i64; N]) -> Result<[i64; N]> {
    let mut maxima = [0; N];
    let (send, recv) = (mine.as_ptr().cast(), maxima.as_mut_ptr().cast());
    // SAFETY: the communicator is live, and both arrays have `N` elements.
    unsafe { call!(PMPI_Allreduce(send, recv, N as c_int, MPI.int64, MPI.max, comm.handle)) }?;
    Ok(maxima)
}

/// The rank in `whole` of each rank of `part`, if they all have one.
fn ranks_in(whole: &Intracomm, part: Intracomm) -> Result<Option<Vec<usize>>> {
    let count = part.size as c_int;
    let (ranks, mut found): (Vec<_>, _) = ((0..count).collect(), vec![0; part.size]);
    let (mut from, mut to) = (Group::default(), Group::default());
    // SAFETY: the communicators are live, and both vectors have `count` elements.
    unsafe {
        call!(PMPI_Comm_group(part.handle, &mut from))?;
        call!(PMPI_Comm_group(whole.handle, &mut to))?;
        call!(PMPI_Group_translate_ranks(from, count, ranks.as_ptr(), to, found.as_mut_ptr()))?;
        call!(PMPI_Group_free(&mut from))?;
        call!(PMPI_Group_free(&mut to))?;
    }
    Ok(found.into_iter().map(|rank| (rank != MPI.undefined).then_some(rank as usize)).collect())
}
