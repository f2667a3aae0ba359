//! PMI-1, which Hydra (MPICH, Intel MPI) and `srun --mpi=pmi2` serve on the socket `PMI_FD`.
//!
//! A request and its reply are each one line of `name=value` fields. Values that are put become
//! visible after a barrier.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::{Bootstrap, Channel, Launcher, MAX_PIECE, Place};
use crate::{Error, Result};

/// A line holds 1024 bytes, so a piece is put in chunks of this many bytes, in hexadecimal.
const CHUNK: usize = 256;
const MAX_REPLY: u64 = 4096;

pub(super) async fn open(place: Place) -> Result<Channel> {
    static USED: AtomicBool = AtomicBool::new(false);
    if USED.swap(true, Relaxed) {
        return Err(Error::startup(
            "this launcher lets a process connect only once; clone or `dup` the first communicator",
        ));
    }
    let number: u16 = Launcher::Pmi.require("PMI_FD")?;
    Ok(Box::new(Pmi::new(number.into(), place).await.map_err(failed)?))
}

fn failed(error: io::Error) -> Error {
    Error::startup(format!("the launcher's PMI socket failed: {error}"))
}

struct Pmi {
    socket: BufReader<UnixStream>,
    place: Place,
    /// The name of the job's key-value space.
    space: String,
    round: usize,
}

impl Pmi {
    async fn new(number: RawFd, place: Place) -> io::Result<Self> {
        // SAFETY: the launcher passed this descriptor for the life of the process, and it is only
        // duplicated. If something closed it regardless, duplicating fails.
        let socket = unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?;
        let socket = StdUnixStream::from(socket);
        // Nothing may be written to a file that has since taken the number.
        rustix::net::getpeername(&socket)?;
        socket.set_nonblocking(true)?;
        let socket = BufReader::new(UnixStream::from_std(socket)?);
        let mut pmi = Self { socket, place, space: String::new(), round: 0 };
        pmi.ask("init pmi_version=1 pmi_subversion=1", "response_to_init").await?;
        pmi.space = field(&pmi.ask("get_my_kvsname", "my_kvsname").await?, "kvsname")?.into();
        Ok(pmi)
    }

    /// Slurm takes each request with a single read, so it leaves in one write and alone.
    async fn ask(&mut self, request: &str, expected: &str) -> io::Result<String> {
        self.socket.write_all(format!("cmd={request}\n").as_bytes()).await?;
        let mut reply = String::new();
        if (&mut self.socket).take(MAX_REPLY).read_line(&mut reply).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // The text of a reply stays out of errors, as a value may hold the secret.
        match (field(&reply, "cmd")?, field(&reply, "rc").unwrap_or("0")) {
            (command, "0") if command == expected => Ok(reply),
            (command, code) => Err(io::Error::other(format!(
                "expected {expected} with code 0, but got {command} with code {code}"
            ))),
        }
    }

    /// A chunk shorter than `CHUNK`, even an empty one, is a piece's last.
    async fn exchange(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.round += 1;
        for index in 0..=mine.len() / CHUNK {
            let chunk = &mine[index * CHUNK..mine.len().min((index + 1) * CHUNK)];
            let entry = self.entry(self.place.rank, index);
            // A value cannot be empty, hence the prefix.
            self.ask(&format!("put {entry} value=x{}", hex::encode(chunk)), "put_result").await?;
        }
        self.ask("barrier_in", "barrier_out").await?;
        let mut pieces = Vec::new();
        for rank in 0..self.place.size {
            pieces.push(self.get_piece(rank).await?);
        }
        Ok(pieces)
    }

    async fn get_piece(&mut self, rank: usize) -> io::Result<Vec<u8>> {
        let mut piece = Vec::new();
        for index in 0..=MAX_PIECE / CHUNK {
            let reply = self.ask(&format!("get {}", self.entry(rank, index)), "get_result").await?;
            let digits = field(&reply, "value")?.trim_start_matches('x');
            let chunk = hex::decode(digits).map_err(io::Error::other)?;
            piece.extend(&chunk);
            if chunk.len() < CHUNK {
                return Ok(piece);
            }
        }
        Err(io::Error::other(format!("rank {rank} put more than {MAX_PIECE} bytes")))
    }

    fn entry(&self, rank: usize, index: usize) -> String {
        format!("kvsname={} key=allhands-{}-{rank}-{index}", self.space, self.round)
    }
}

fn field<'a>(reply: &'a str, name: &str) -> io::Result<&'a str> {
    let value =
        reply.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    value.ok_or_else(|| io::Error::other(format!("a reply has no field `{name}`")))
}

#[async_trait]
impl Bootstrap for Pmi {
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
        self.exchange(mine).await.map_err(failed)
    }

    /// Hydra kills the job if a process ends without this.
    async fn finish(&mut self) -> Result<()> {
        self.ask("finalize", "finalize_ack").await.map(drop).map_err(failed)
    }
}
