//! Devices, their ports, and memory registered with them.

use std::ffi::{CStr, c_int};
use std::io;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::sync::Arc;

use ibverbs::{GidEntry, ibv_access_flags};
use ibverbs_sys as sys;

use super::{Owned, Target, check, failed};
use crate::verbs::choice::{Gid, GidKind, Port};

pub(super) const ACCESS: u32 =
    ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 | ibv_access_flags::IBV_ACCESS_REMOTE_WRITE.0;

/// The ports of this host's devices, and the errors of the devices that would not tell.
pub(in crate::verbs) fn ports() -> (Vec<Port>, Vec<io::Error>) {
    let (mut ports, mut errors) = (Vec::new(), Vec::new());
    // A kernel without RDMA support answers with an error, which means no more than an empty list.
    let Ok(devices) = ibverbs::devices() else { return (ports, errors) };
    for name in devices.iter().filter_map(|device| device.name()) {
        let name = name.to_string_lossy();
        match Context::open(&name).and_then(|context| context.ports(&name)) {
            Ok(found) => ports.extend(found),
            Err(error) => errors.push(io::Error::new(error.kind(), format!("{name}: {error}"))),
        }
    }
    (ports, errors)
}

struct Context(Owned<sys::ibv_context>);

impl Context {
    fn open(name: &str) -> io::Result<Self> {
        let mut count = 0;
        // SAFETY: the list holds `count` devices until it is freed, and a context outlives it.
        unsafe {
            // This fails only if other code has registered memory, and from Linux 5.12 is needless.
            sys::ibv_fork_init();
            let list = sys::ibv_get_device_list(&mut count);
            if list.is_null() {
                return Err(failed("ibv_get_device_list", io::Error::last_os_error()));
            }
            let is_wanted = |&&device: &&*mut sys::ibv_device| {
                CStr::from_ptr(sys::ibv_get_device_name(device)).to_bytes() == name.as_bytes()
            };
            let open = |&device| {
                Owned::new("ibv_open_device", sys::ibv_open_device(device), sys::ibv_close_device)
            };
            let context =
                std::slice::from_raw_parts(list, count as usize).iter().find(is_wanted).map(open);
            sys::ibv_free_device_list(list);
            context.unwrap_or_else(|| Err(io::Error::other("the device has gone"))).map(Self)
        }
    }

    fn ports(&self, name: &str) -> io::Result<Vec<Port>> {
        let mut device = sys::ibv_device_attr::default();
        // SAFETY: the context is open, and points at its device for as long.
        let (status, transport) = unsafe {
            let context = self.0.as_ptr();
            (sys::ibv_query_device(context, &mut device), (*(*context).device).transport_type)
        };
        check("ibv_query_device", status)?;
        if transport != sys::IBV_TRANSPORT_IB {
            return Err(io::Error::other("it is neither InfiniBand nor RoCE"));
        }
        (1..=device.phys_port_cnt).map(|number| self.port(name, number)).collect()
    }

    fn port(&self, device: &str, number: u8) -> io::Result<Port> {
        let mut port = sys::ibv_port_attr::default();
        // SAFETY: the exported symbol fills in a prefix of the full struct.
        let status =
            unsafe { sys::ibv_query_port(self.0.as_ptr(), number, (&raw mut port).cast()) };
        check("ibv_query_port", status)?;
        // An address names its GID in one byte, so later entries are of no use.
        let indexes = (0..=u8::MAX).take(port.gid_tbl_len as usize);
        Ok(Port {
            device: device.to_owned(),
            number,
            is_active: port.state == sys::ibv_port_state::IBV_PORT_ACTIVE,
            mtu: 128 << port.active_mtu.clamp(sys::IBV_MTU_256, sys::IBV_MTU_4096),
            lid: port.lid,
            gids: indexes.filter_map(|index| self.gid(number, index)).collect(),
        })
    }

    /// One entry of a port's table, unless that is a hole.
    fn gid(&self, port: u8, index: u8) -> Option<Gid> {
        let (mut entry, size) = (sys::ibv_gid_entry::default(), size_of::<sys::ibv_gid_entry>());
        // SAFETY: the call writes at most `size` bytes.
        let status = unsafe {
            sys::_ibv_query_gid_ex(self.0.as_ptr(), port.into(), index.into(), &mut entry, 0, size)
        };
        let GidEntry { gid, gid_type, .. } = (status == 0).then(|| entry.into())?;
        let kind = match gid_type {
            sys::IBV_GID_TYPE_ROCE_V2 => GidKind::RoceV2,
            sys::IBV_GID_TYPE_ROCE_V1 => GidKind::RoceV1,
            _ => GidKind::InfiniBand,
        };
        let bits = u128::from(gid.subnet_prefix()) << 64 | u128::from(gid.interface_id());
        Some(Gid { index, kind, address: Ipv6Addr::from_bits(bits) })
    }
}

/// An open device, and a protection domain in it.
pub(in crate::verbs) struct Domain {
    pub(super) protection: Owned<sys::ibv_pd>,
    context: Context,
}

impl Domain {
    pub(in crate::verbs) fn open(device: &str) -> io::Result<Arc<Self>> {
        let context = Context::open(device)?;
        // SAFETY: the context is open, and is dropped after the domain.
        let protection = unsafe {
            Owned::new("ibv_alloc_pd", sys::ibv_alloc_pd(context.0.as_ptr()), sys::ibv_dealloc_pd)
        }?;
        Ok(Arc::new(Self { protection, context }))
    }

    pub(super) fn context(&self) -> *mut sys::ibv_context {
        self.context.0.as_ptr()
    }
}

/// Memory that the device may read and write.
pub(in crate::verbs) struct Registration {
    _region: Owned<sys::ibv_mr>,
    _domain: Arc<Domain>,
    whole: Span,
    remote_key: u32,
}

impl Registration {
    /// # Safety
    /// The `length` bytes at `start` must be mapped, and every use of them must allow for writes by
    /// the peers that learn a [`target`](Self::target). The device keeps the pages, not the addresses,
    /// so they may be unmapped meanwhile.
    pub(in crate::verbs) unsafe fn new(
        domain: &Arc<Domain>,
        start: *mut u8,
        length: usize,
    ) -> io::Result<Self> {
        // SAFETY: the caller's promise covers the memory, and the domain is dropped last.
        let (region, sys::ibv_mr { lkey, rkey, .. }) = unsafe {
            let protection = domain.protection.as_ptr();
            let region = sys::ibv_reg_mr(protection, start.cast(), length, ACCESS as c_int);
            let region = Owned::new("ibv_reg_mr", region, sys::ibv_dereg_mr)?;
            let keys = *region.as_ptr();
            (region, keys)
        };
        let whole = Span { address: start.expose_provenance() as u64, length, key: lkey };
        Ok(Self { _region: region, _domain: domain.clone(), whole, remote_key: rkey })
    }

    /// # Panics
    /// If `range` reaches beyond the memory.
    #[inline]
    pub(in crate::verbs) fn span(&self, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= self.whole.length);
        Span { address: self.whole.address + range.start as u64, length: range.len(), ..self.whole }
    }

    /// What a peer calls the byte at `offset`.
    pub(in crate::verbs) fn target(&self, offset: usize) -> Target {
        Target { address: self.whole.address, key: self.remote_key }.offset(offset)
    }
}

/// A piece of registered memory, as this rank's device knows it.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::verbs) struct Span {
    pub(in crate::verbs) address: u64,
    pub(in crate::verbs) length: usize,
    pub(super) key: u32,
}

impl Span {
    /// Grows to the end of a span that follows it.
    #[inline]
    pub(in crate::verbs) fn join(&mut self, next: Self) {
        self.length = (next.address - self.address) as usize + next.length;
    }
}
