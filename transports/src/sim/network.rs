//! The frames that are on their way, and the task that delivers them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::future::poll_fn;
use std::hash::{Hash, Hasher};
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use siphasher::sip::SipHasher13;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, Sleep};

use super::Model;
use crate::local::LocalLink;
use crate::{Header, Link, Rank};

/// Longer than any test waits, and short enough for the clock.
const NEVER: Duration = Duration::from_secs(1 << 30);

#[derive(Clone, Copy)]
pub(super) struct PipeId(usize);

/// One direction of a link.
struct Pipe {
    from: Rank,
    to: Rank,
    /// The host whose network card it leaves by, if it leaves its host.
    card: Option<u32>,
    is_closed: bool,
    /// When its latest parcel is due.
    last_due: Duration,
    /// Dropped when the pipe's end is delivered.
    outlet: Option<LocalLink>,
}

/// A frame, or the end of its pipe.
struct Parcel {
    pipe: PipeId,
    frame: Option<(Header, Vec<u8>)>,
}

/// What frames queue for.
#[derive(PartialEq, Eq, Hash)]
enum Port {
    Memory(Rank),
    Card(u32),
}

#[derive(Default)]
struct Sender {
    frames: watch::Sender<u64>,
    /// How many frames it sends before it crashes.
    lifespan: Option<u64>,
}

impl Sender {
    fn has_crashed(&self) -> bool {
        self.lifespan.is_some_and(|lifespan| *self.frames.borrow() >= lifespan)
    }
}

/// All times count from `origin`.
pub(super) struct Network {
    model: Model,
    runtime: Handle,
    origin: Instant,
    pipes: Vec<Pipe>,
    senders: HashMap<Rank, Sender>,
    busy_until: HashMap<Port, Duration>,
    /// By the millisecond that they are due in, and then in the order that they were posted.
    travelling: BTreeMap<(u64, u64), Parcel>,
    posted: u64,
    held: HashMap<(Rank, Rank), Vec<Parcel>>,
    partitions: Vec<HashSet<Rank>>,
    courier: Option<Waker>,
}

impl Network {
    pub(super) fn start(model: Model) -> Arc<Mutex<Self>> {
        let network = Arc::new(Mutex::new(Self {
            model,
            runtime: Handle::current(),
            origin: Instant::now(),
            pipes: Vec::new(),
            senders: HashMap::new(),
            busy_until: HashMap::new(),
            travelling: BTreeMap::new(),
            posted: 0,
            held: HashMap::new(),
            partitions: Vec::new(),
            courier: None,
        }));
        tokio::spawn(courier(Arc::downgrade(&network)));
        network
    }

    /// Makes a pipe that delivers to `outlet`.
    pub(super) fn lay(
        &mut self,
        from: Rank,
        to: Rank,
        card: Option<u32>,
        outlet: LocalLink,
    ) -> PipeId {
        let (id, last_due) = (PipeId(self.pipes.len()), Duration::ZERO);
        self.pipes.push(Pipe { from, to, card, is_closed: false, last_due, outlet: Some(outlet) });
        self.close_if_cut(id);
        id
    }

    pub(super) fn send(&mut self, pipe: PipeId, header: &Header, payload: &[u8]) {
        let Pipe { from, is_closed: false, .. } = self.pipes[pipe.0] else { return };
        self.post(Parcel { pipe, frame: Some((*header, payload.to_vec())) });
        let sender = self.senders.entry(from).or_default();
        sender.frames.send_modify(|frames| *frames += 1);
        if sender.has_crashed() {
            self.close_all_cut();
        }
    }

    pub(super) fn close(&mut self, pipe: PipeId) {
        if !std::mem::replace(&mut self.pipes[pipe.0].is_closed, true) {
            self.post(Parcel { pipe, frame: None });
        }
    }

    pub(super) fn frames_sent(&mut self, rank: Rank) -> watch::Receiver<u64> {
        self.senders.entry(rank).or_default().frames.subscribe()
    }

    pub(super) fn crash_after(&mut self, rank: Rank, frames: u64) {
        let sender = self.senders.entry(rank).or_default();
        let lifespan = sender.frames.borrow().saturating_add(frames);
        sender.lifespan = Some(sender.lifespan.map_or(lifespan, |known| known.min(lifespan)));
        self.close_all_cut();
    }

    pub(super) fn partition(&mut self, side: HashSet<Rank>) {
        self.partitions.push(side);
        self.close_all_cut();
    }

    pub(super) fn hold(&mut self, from: Rank, to: Rank) {
        self.held.entry((from, to)).or_default();
    }

    pub(super) fn release(&mut self, from: Rank, to: Rank) {
        self.held.remove(&(from, to)).into_iter().flatten().for_each(|parcel| self.deliver(parcel));
    }

    fn close_all_cut(&mut self) {
        (0..self.pipes.len()).for_each(|pipe| self.close_if_cut(PipeId(pipe)));
    }

    fn close_if_cut(&mut self, pipe: PipeId) {
        let Pipe { from, to, .. } = &self.pipes[pipe.0];
        let has_crashed = |rank| self.senders.get(rank).is_some_and(Sender::has_crashed);
        let divides = |side: &HashSet<Rank>| side.contains(from) != side.contains(to);
        if has_crashed(from) || has_crashed(to) || self.partitions.iter().any(divides) {
            self.close(pipe);
        }
    }

    fn now(&self) -> Duration {
        let _runtime = self.runtime.enter();
        self.origin.elapsed()
    }

    fn post(&mut self, parcel: Parcel) {
        let (now, jitter, pipe) = (self.now(), self.jitter(), &mut self.pipes[parcel.pipe.0]);
        let (port, path) = match pipe.card {
            None => (Port::Memory(pipe.from), self.model.within_hosts),
            Some(host) => (Port::Card(host), self.model.between_hosts),
        };
        let bytes = Header::BYTES + parcel.frame.as_ref().map_or(0, |(_, payload)| payload.len());
        let nanos = (bytes as u64 * 1_000_000_000).checked_div(path.bandwidth);
        let left = self.busy_until.entry(port).or_default();
        *left = now.max(*left) + nanos.map_or(NEVER, Duration::from_nanos);
        let due = left.saturating_add(path.latency).saturating_add(jitter);
        pipe.last_due = due.clamp(pipe.last_due, NEVER);

        self.posted += 1;
        let key = (pipe.last_due.as_millis() as u64, self.posted);
        if self.travelling.first_key_value().is_none_or(|(first, _)| key < *first) {
            self.courier.iter().for_each(Waker::wake_by_ref);
        }
        self.travelling.insert(key, parcel);
    }

    fn jitter(&self) -> Duration {
        let mut hasher = SipHasher13::new_with_keys(self.model.seed, 0);
        self.posted.hash(&mut hasher);
        self.model.jitter.min(NEVER).mul_f64(hasher.finish() as f64 / u64::MAX as f64)
    }

    fn deliver(&mut self, parcel: Parcel) {
        let pipe = &mut self.pipes[parcel.pipe.0];
        match (self.held.get_mut(&(pipe.from, pipe.to)), &parcel.frame, &mut pipe.outlet) {
            (Some(held), ..) => held.push(parcel),
            (None, Some((header, payload)), Some(outlet)) => _ = outlet.send(header, payload),
            (None, _, outlet) => *outlet = None,
        }
    }

    /// Delivers what is due, and sets `timer` for what is next.
    fn deliver_due(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) {
        self.courier = Some(cx.waker().clone());
        let now = self.now();
        while let Some(next) = self.travelling.first_entry() {
            let due = Duration::from_millis(next.key().0);
            if due > now {
                timer.as_mut().reset(self.origin + due);
                if timer.as_mut().poll(cx).is_pending() {
                    return;
                }
            }
            let parcel = next.remove();
            self.deliver(parcel);
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.courier.take().into_iter().for_each(Waker::wake);
    }
}

/// Delivers parcels for as long as the network exists.
async fn courier(network: Weak<Mutex<Network>>) {
    let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
    poll_fn(|cx| match network.upgrade() {
        Some(network) => {
            network.lock().deliver_due(cx, timer.as_mut());
            Poll::Pending
        }
        None => Poll::Ready(()),
    })
    .await;
}
