//! The buffers that the two ends of a link let each other write to.
//!
//! A rank *shares* a region with a peer before it names a place in it. A failed call cannot take such
//! a place back, so the registration stays, and keeps the pages, even after the buffer is dropped.
//! The rank then *retires* the region. The credit for that frame comes after the peer's last write.

use std::io;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::raw::{Domain, Registration, Target};
use crate::ending::violation;
use crate::{Landing, Limits, Region};

/// The most regions that one end shares at a time, so that one frame can retire them all. The data of
/// any others is copied.
const MAX_SHARED: usize = Limits::CONTROL / size_of::<u64>();

/// The regions that a rank has registered, so that all of its links use one registration.
#[derive(Default)]
pub(super) struct Registry(Mutex<HashMap<u64, Weak<Registration>>>);

impl Registry {
    pub(super) fn register(
        &self,
        domain: &Arc<Domain>,
        region: &Region,
    ) -> io::Result<Arc<Registration>> {
        let mut known = self.0.lock();
        if let Some(registration) = known.get(&region.id()).and_then(Weak::upgrade) {
            return Ok(registration);
        }
        known.retain(|_, registration| registration.strong_count() > 0);
        let pages = region.addresses();
        // SAFETY: the region is mapped, and peers are given places in it only while a request owns it.
        let registration = Arc::new(unsafe {
            Registration::new(domain, pages.start, pages.end.addr() - pages.start.addr())
        }?);
        known.insert(region.id(), Arc::downgrade(&registration));
        Ok(registration)
    }
}

struct Own {
    region: Weak<Region>,
    /// `None` if the device refused, in which case it is not asked again.
    registration: Option<Arc<Registration>>,
}

#[derive(Default)]
pub(super) struct Regions {
    own: HashMap<u64, Own>,
    /// The one retirement under way, and the cost whose credit ends it.
    retiring: Option<(u64, Vec<Own>)>,
    theirs: HashMap<u64, Target>,
}

impl Regions {
    pub(super) fn knows(&self, region: &Region) -> bool {
        self.own.contains_key(&region.id())
    }

    pub(super) fn is_full(&self) -> bool {
        self.own.len() >= MAX_SHARED
    }

    pub(super) fn registration(&self, region: &Region) -> Option<&Registration> {
        self.own.get(&region.id())?.registration.as_deref()
    }

    /// Returns the payload that shares the region, if it was registered.
    pub(super) fn add(
        &mut self,
        region: &Arc<Region>,
        registration: Option<Arc<Registration>>,
    ) -> Option<[u64; 3]> {
        let target = registration.as_ref().map(|registration| registration.target(0));
        self.own.insert(region.id(), Own { region: Arc::downgrade(region), registration });
        target.map(|Target { address, key }| [region.id(), address, key.into()].map(u64::to_le))
    }

    /// Has `send` retire the regions whose buffers are gone. It returns the cost of all frames so far.
    pub(super) fn retire(&mut self, send: impl FnOnce(&[u8]) -> Option<u64>) {
        let is_gone = |(&id, own): (&u64, &Own)| (own.region.strong_count() == 0).then_some(id);
        let ids: Vec<u64> = self.own.iter().filter_map(is_gone).collect();
        let payload: Vec<u8> = ids.iter().flat_map(|id| id.to_le_bytes()).collect();
        if !ids.is_empty()
            && self.retiring.is_none()
            && let Some(cost) = send(&payload)
        {
            self.retiring = Some((cost, ids.iter().filter_map(|id| self.own.remove(id)).collect()));
        }
    }

    #[inline]
    pub(super) fn handle_credit(&mut self, credited: u64) {
        self.retiring.take_if(|(cost, _)| *cost <= credited);
    }

    pub(super) fn handle_share(&mut self, payload: &[u8]) -> io::Result<()> {
        let words = bytemuck::try_pod_read_unaligned::<[u64; 3]>(payload).ok();
        let words = words.filter(|_| self.theirs.len() < MAX_SHARED);
        let [id, address, key] = words.ok_or_else(|| violation("a bad buffer"))?.map(u64::from_le);
        self.theirs.insert(id, Target { address, key: key as u32 });
        Ok(())
    }

    pub(super) fn handle_retire(&mut self, payload: &[u8]) {
        for &id in payload.as_chunks().0 {
            self.theirs.remove(&u64::from_le_bytes(id));
        }
    }

    /// The place that the peer means, unless it has retired that region.
    pub(super) fn target(&self, landing: Landing) -> Option<Target> {
        Some(self.theirs.get(&landing.region)?.offset(landing.offset as usize))
    }
}
