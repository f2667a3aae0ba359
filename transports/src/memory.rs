//! Anonymous memory files that can be handed to another process.

use std::io;
use std::os::fd::OwnedFd;

use memmap2::{Advice, MmapRaw};
use rustix::fs::{self, MemfdFlags, SealFlags};

use crate::ending::violation;

/// A zeroed file of exactly `length` bytes, which can never shrink.
pub(crate) fn create(name: &str, length: usize) -> io::Result<OwnedFd> {
    let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, length as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Maps a file from [`create`]. Without its seal, a peer could turn any access into a `SIGBUS`.
pub(crate) fn map(file: &OwnedFd) -> io::Result<MmapRaw> {
    if !fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK) {
        return Err(violation("memory that can shrink"));
    }
    let map = MmapRaw::map_raw(file)?;
    map.advise(Advice::DontDump)?;
    Ok(map)
}
