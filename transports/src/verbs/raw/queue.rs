//! A reliable connected queue pair that carries RDMA writes.

use std::ffi::c_int;
use std::io;
use std::net::Ipv6Addr;
use std::ptr::null_mut;
use std::sync::Arc;

use ibverbs_sys::{self as sys, ibv_qp_attr_mask as Mask, ibv_send_flags as Flags};
use serde::{Deserialize, Serialize};

use super::device::ACCESS;
use super::{Completions, Domain, Owned, Span, check, provided};

/// No verb tells how much a device can inline, so these are tried in turn.
const INLINE_SIZES: [u32; 3] = [256, 64, 0];
/// A packet is sent again after 4.096 µs × 2^18, about a second.
const ACK_TIMEOUT: u8 = 18;
/// The field holds one more, which Soft-RoCE takes for no limit.
const RETRIES: u8 = 6;
/// Stands for no limit. Credit keeps receivers ready, and the socket reports a death.
const NOT_READY_RETRIES: u8 = 7;
/// Stands for 0.64 ms.
const NOT_READY_PAUSE: u8 = 12;
const HOP_LIMIT: u8 = 64;

/// How many work requests a queue pair holds.
#[derive(Clone, Copy, Debug)]
pub(in crate::verbs) struct Depths {
    pub(in crate::verbs) writes: usize,
    pub(in crate::verbs) receives: usize,
}

/// The way to a peer's queue pair.
#[derive(Clone, Copy, Debug)]
pub(in crate::verbs) struct Route {
    pub(in crate::verbs) peer_number: u32,
    pub(in crate::verbs) peer_lid: u16,
    pub(in crate::verbs) peer_gid: Ipv6Addr,
    pub(in crate::verbs) port: u8,
    pub(in crate::verbs) gid_index: u8,
    pub(in crate::verbs) traffic_class: u8,
    /// In bytes, from 256 to 4096.
    pub(in crate::verbs) mtu: u16,
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::verbs) struct Target {
    pub(in crate::verbs) address: u64,
    pub(in crate::verbs) key: u32,
}

impl Target {
    /// The peer's device checks the result, so any sum will do.
    #[inline]
    pub(in crate::verbs) fn offset(self, bytes: usize) -> Self {
        Self { address: self.address.wrapping_add(bytes as u64), ..self }
    }
}

/// One RDMA write.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::verbs) struct Write {
    /// Written one after the other. Empty ones come last.
    pub(in crate::verbs) sources: [Span; 2],
    pub(in crate::verbs) target: Target,
    /// With one, the peer is told of the write.
    pub(in crate::verbs) immediate: Option<u32>,
    /// Whether this rank is told when it has arrived.
    pub(in crate::verbs) is_signalled: bool,
}

type Post<Request> =
    unsafe extern "C" fn(*mut sys::ibv_qp, *mut Request, *mut *mut Request) -> c_int;

pub(in crate::verbs) struct QueuePair {
    pair: Owned<sys::ibv_qp>,
    completions: Completions,
    post_send: Post<sys::ibv_send_wr>,
    post_recv: Post<sys::ibv_recv_wr>,
    max_inline: usize,
    /// Room to build a chain in. Its pointers mean nothing between calls.
    chain: Vec<(sys::ibv_send_wr, [sys::ibv_sge; 2])>,
}

// SAFETY: only `chain` is not `Send` by itself, and its pointers are set anew before each use.
unsafe impl Send for QueuePair {}

impl QueuePair {
    /// A queue pair on `port` that takes receives, but is not yet connected.
    pub(in crate::verbs) fn new(
        domain: &Arc<Domain>,
        port: u8,
        depths: Depths,
    ) -> io::Result<Self> {
        // A broken pair completes every request, signalled or not.
        let completions = Completions::new(domain, depths.writes + depths.receives)?;
        let create = |max_inline_data| {
            let mut wanted = sys::ibv_qp_init_attr {
                send_cq: completions.queue.as_ptr(),
                recv_cq: completions.queue.as_ptr(),
                cap: sys::ibv_qp_cap {
                    max_send_wr: depths.writes as u32,
                    max_recv_wr: depths.receives as u32,
                    max_send_sge: 2,
                    max_recv_sge: 1,
                    max_inline_data,
                },
                qp_type: sys::ibv_qp_type::IBV_QPT_RC,
                ..Default::default()
            };
            // SAFETY: `completions` holds the domain, and is dropped after the pair.
            let pair = unsafe {
                let pair = sys::ibv_create_qp(domain.protection.as_ptr(), &mut wanted);
                Owned::new("ibv_create_qp", pair, sys::ibv_destroy_qp)
            };
            pair.map(|pair| (pair, wanted.cap.max_inline_data as usize))
        };
        let [most, lesser @ ..] = INLINE_SIZES;
        let (pair, max_inline) =
            lesser.into_iter().fold(create(most), |made, size| made.or_else(|_| create(size)))?;
        // SAFETY: the context is open.
        let verbs = unsafe { (*domain.context()).ops };
        let queue = Self {
            pair,
            completions,
            post_send: provided("ibv_post_send", verbs.post_send)?,
            post_recv: provided("ibv_post_recv", verbs.post_recv)?,
            max_inline,
            chain: Vec::new(),
        };
        let initial = sys::ibv_qp_attr {
            qp_state: sys::ibv_qp_state::IBV_QPS_INIT,
            port_num: port,
            qp_access_flags: ACCESS,
            ..Default::default()
        };
        queue.modify(
            initial,
            Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS,
        )?;
        Ok(queue)
    }

    pub(in crate::verbs) fn number(&self) -> u32 {
        // SAFETY: the pair is alive.
        unsafe { (*self.pair.as_ptr()).qp_num }
    }

    #[inline]
    pub(in crate::verbs) fn completions(&self) -> &Completions {
        &self.completions
    }

    pub(in crate::verbs) fn connect(&self, route: &Route) -> io::Result<()> {
        let receiving = sys::ibv_qp_attr {
            qp_state: sys::ibv_qp_state::IBV_QPS_RTR,
            path_mtu: route.mtu.clamp(256, 4096).ilog2() - 7,
            dest_qp_num: route.peer_number,
            min_rnr_timer: NOT_READY_PAUSE,
            ah_attr: sys::ibv_ah_attr {
                grh: sys::ibv_global_route {
                    dgid: sys::ibv_gid { raw: route.peer_gid.octets() },
                    sgid_index: route.gid_index,
                    hop_limit: HOP_LIMIT,
                    traffic_class: route.traffic_class,
                    flow_label: 0,
                },
                // RoCE needs the global header, and InfiniBand allows it.
                is_global: 1,
                dlid: route.peer_lid,
                port_num: route.port,
                ..Default::default()
            },
            ..Default::default()
        };
        let path = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN;
        let responder = Mask::IBV_QP_RQ_PSN | Mask::IBV_QP_MAX_DEST_RD_ATOMIC;
        self.modify(receiving, path | responder | Mask::IBV_QP_MIN_RNR_TIMER)?;
        let sending = sys::ibv_qp_attr {
            qp_state: sys::ibv_qp_state::IBV_QPS_RTS,
            timeout: ACK_TIMEOUT,
            retry_cnt: RETRIES,
            rnr_retry: NOT_READY_RETRIES,
            ..Default::default()
        };
        let retries = Mask::IBV_QP_TIMEOUT | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY;
        self.modify(sending, retries | Mask::IBV_QP_SQ_PSN | Mask::IBV_QP_MAX_QP_RD_ATOMIC)
    }

    fn modify(&self, mut attributes: sys::ibv_qp_attr, mask: Mask) -> io::Result<()> {
        let mask = (mask | Mask::IBV_QP_STATE).0 as c_int;
        // SAFETY: the pair is alive, and the attributes hold no pointer.
        check("ibv_modify_qp", unsafe {
            sys::ibv_modify_qp(self.pair.as_ptr(), &mut attributes, mask)
        })
    }

    /// Posts `COUNT` receives in one chain. They have no memory, since a write brings its own address.
    pub(in crate::verbs) fn post_receives<const COUNT: usize>(&mut self) -> io::Result<()> {
        let mut chain = [sys::ibv_recv_wr::default(); COUNT];
        let first = chain.as_mut_ptr();
        // SAFETY: each request points at the next within `chain`, which outlives the call.
        check("ibv_post_recv", unsafe {
            (1..COUNT).for_each(|at| (*first.add(at - 1)).next = first.add(at));
            (self.post_recv)(self.pair.as_ptr(), first, &mut null_mut())
        })
    }

    /// Posts `writes` in one chain, the short ones inline.
    ///
    /// # Safety
    /// Every source must stay registered until its write has arrived or the pair is dropped.
    #[inline(always)]
    pub(in crate::verbs) unsafe fn post(&mut self, writes: &[Write]) -> io::Result<()> {
        let chain = if let [write] = writes {
            &mut [request(write, self.max_inline)][..]
        } else {
            self.chain.clear();
            self.chain.extend(writes.iter().map(|write| request(write, self.max_inline)));
            &mut self.chain
        };
        let mut first = null_mut();
        for (request, sources) in chain.iter_mut().rev() {
            (request.sg_list, request.next) = (sources.as_mut_ptr(), first);
            first = request;
        }
        // SAFETY: the chain stays in place during the call, and the caller vouches for its sources.
        check("ibv_post_send", unsafe {
            (self.post_send)(self.pair.as_ptr(), first, &mut null_mut())
        })
    }
}

#[inline(always)]
fn request(write: &Write, max_inline: usize) -> (sys::ibv_send_wr, [sys::ibv_sge; 2]) {
    let [first, second] = write.sources;
    let mut request = sys::ibv_send_wr {
        num_sge: c_int::from(first.length > 0) + c_int::from(second.length > 0),
        opcode: match write.immediate {
            Some(_) => sys::ibv_wr_opcode::IBV_WR_RDMA_WRITE_WITH_IMM,
            None => sys::ibv_wr_opcode::IBV_WR_RDMA_WRITE,
        },
        ..Default::default()
    };
    if write.is_signalled {
        request.send_flags |= Flags::IBV_SEND_SIGNALED.0;
    }
    if (1..=max_inline).contains(&(first.length + second.length)) {
        request.send_flags |= Flags::IBV_SEND_INLINE.0;
    }
    request.__bindgen_anon_1.imm_data = write.immediate.unwrap_or(0).to_be();
    request.wr.rdma.remote_addr = write.target.address;
    request.wr.rdma.rkey = write.target.key;
    let entry = |span: Span| sys::ibv_sge {
        addr: span.address,
        length: span.length as u32,
        lkey: span.key,
    };
    (request, [entry(first), entry(second)])
}
