//! Finding a communicator's seat, which an MPI attribute owns and each thread caches.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::seat::Seat;
use crate::abi::{self, Comm, MPI, SUCCESS, call};
use crate::intracomm::Intracomm;

/// Enough for a program that alternates between the world, a row and a column.
const CACHED: usize = 4;

/// The MPI reuses handles, so this changes whenever a communicator is freed. The program must order
/// that before any use of the handle's next communicator.
static GENERATION: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy)]
struct Entry {
    comm: Comm,
    generation: u64,
    /// Null if the communicator's calls are passed on.
    seat: *const Seat,
}

const VACANT: Entry = Entry { comm: Comm(0), generation: 0, seat: ptr::null() };

thread_local! {
    static CACHE: [Cell<Entry>; CACHED] = const { [const { Cell::new(VACANT) }; CACHED] };
    static FREEING: Cell<Option<Comm>> = const { Cell::new(None) };
}

static KEY: LazyLock<Option<c_int>> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the callbacks have the types that MPI gives them.
    let made = unsafe { call!(PMPI_Comm_create_keyval(skip, delete, &mut key, ptr::null_mut())) };
    made.ok().map(|()| key)
});

/// The seat of `comm`, which its first use sets up collectively, unless its calls are passed on.
///
/// # Safety
/// `comm` is null, or stays live for `'a`.
#[inline(always)]
pub(super) unsafe fn seat_of<'a>(comm: Comm) -> Option<&'a Seat> {
    let generation = GENERATION.load(Relaxed);
    let is_hit = |entry: &Entry| entry.comm == comm && entry.generation == generation;
    let cached = CACHE.with(|cache| cache.iter().map(Cell::get).find(is_hit));
    // SAFETY: a seat lives as long as its communicator.
    unsafe {
        match cached {
            Some(entry) => entry.seat.as_ref(),
            None => look_up(comm, generation)?.as_ref(),
        }
    }
}

#[cold]
unsafe fn look_up(comm: Comm, generation: u64) -> Option<*const Seat> {
    if comm == MPI.comm_null || FREEING.get() == Some(comm) || !abi::is_running() {
        return None;
    }
    let (key, mut value, mut is_found) = ((*KEY)?, ptr::null_mut(), 0);
    // SAFETY: the communicator is live, and `delete` takes back the box.
    unsafe {
        call!(PMPI_Comm_get_attr(comm, key, &mut value, &mut is_found)).ok()?;
        if is_found == 0 {
            // Any call that the MPI makes back into this library during set-up is passed on.
            value = ptr::null_mut();
            call!(PMPI_Comm_set_attr(comm, key, value)).ok()?;
            if let Some(seat) = Intracomm::new(comm).ok()?.and_then(Seat::new) {
                value = Box::into_raw(Box::new(seat)).cast();
                call!(PMPI_Comm_set_attr(comm, key, value)).ok()?;
            }
        }
    }
    let seat = value.cast_const().cast();
    CACHE.with(|cache| {
        cache.iter().fold(Entry { comm, generation, seat }, |newer, slot| slot.replace(newer))
    });
    Some(seat)
}

/// Runs `free`, and passes on the collectives that the program's own attribute callbacks make on
/// `comm` meanwhile, since its seat may be gone on some ranks.
pub(super) fn while_freeing(comm: Option<Comm>, free: impl FnOnce() -> c_int) -> c_int {
    GENERATION.fetch_add(1, Relaxed);
    let outer = FREEING.replace(comm);
    let code = free();
    FREEING.set(outer);
    code
}

/// A duplicate of a communicator gets a seat of its own.
unsafe extern "C" fn skip(
    _: Comm,
    _key: c_int,
    _state: *mut c_void,
    _value: *mut c_void,
    _copy: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: the MPI gives a place for the answer.
    unsafe { is_copied.write(0) };
    SUCCESS
}

unsafe extern "C" fn delete(_: Comm, _key: c_int, seat: *mut c_void, _state: *mut c_void) -> c_int {
    GENERATION.fetch_add(1, Relaxed);
    if seat.is_null() {
        return SUCCESS;
    }
    // SAFETY: `look_up` made the box, and no call is using a communicator that is being freed.
    let free = || drop(unsafe { Box::from_raw(seat.cast::<Seat>()) });
    catch_unwind(free).map_or(MPI.err_intern, |()| SUCCESS)
}
