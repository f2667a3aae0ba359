//! Mutual proof of the job's secret, which itself never travels.
//!
//! Each end sends a [`Greeting`] with a fresh nonce. Then the dialler, and after it the acceptor,
//! sends an HMAC-SHA256 of its role and both greetings. The acceptor proves nothing to a dialler that
//! has not proved itself, so a stray gets no material for guessing the secret offline.

use std::io;

use hmac::{Hmac, Mac};
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Secret;
use crate::{MAX_RANKS, Rank};

/// Changes whenever anything that ranks send each other does.
pub const PROTOCOL_VERSION: u16 = 3;

const MAGIC: [u8; 8] = *b"allhands";
/// Every version starts with the magic and its version number.
const PREAMBLE_BYTES: usize = MAGIC.len() + size_of::<u16>();
const PROOF_BYTES: usize = 32;

/// What a connection is for. A proof made for one purpose is void for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Exchanging addresses at start-up.
    Rendezvous,
    /// Carrying frames between two ranks.
    Link,
}

/// Why a connection was turned down. Both ends learn the same reason.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HandshakeError {
    /// The connection broke or closed. A busy [`Acceptor`](super::Acceptor) closes connections too,
    /// so a dialler should try again.
    #[error("the connection ended during the handshake: {0}")]
    Io(#[from] io::Error),
    /// The bytes are not a greeting.
    #[error("the other end does not speak the allhands protocol")]
    Stranger,
    /// The other end was built from an incompatible release.
    #[error("the other end speaks protocol version {theirs}, and this one {PROTOCOL_VERSION}")]
    OtherVersion {
        /// Its [`PROTOCOL_VERSION`].
        theirs: u16,
    },
    /// The other end belongs to another job.
    #[error("the other end has a different secret")]
    WrongSecret,
    /// The end with the lower epoch is left over from an earlier run of the job.
    #[error("the other end is at epoch {theirs}, and this one at {ours}; the lower is stale")]
    StaleEpoch {
        /// This end's epoch.
        ours: u64,
        /// The other end's.
        theirs: u64,
    },
    /// The dialler reached the right job, but not the listener that it wanted.
    #[error("the connection was meant for another of the job's listeners")]
    WrongListener,
}

/// The first message of each end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    purpose: Purpose,
    epoch: u64,
    from: u32,
    to: u32,
    nonce: [u8; 16],
}

impl Greeting {
    /// The size of an encoded greeting.
    pub const BYTES: usize = PREAMBLE_BYTES + 1 + 8 + 4 + 4 + 16;

    /// The bytes that travel.
    pub fn encode(&self) -> Vec<u8> {
        let fields: [&[u8]; 7] = [
            &MAGIC,
            &PROTOCOL_VERSION.to_le_bytes(),
            &[self.purpose as u8],
            &self.epoch.to_le_bytes(),
            &self.from.to_le_bytes(),
            &self.to.to_le_bytes(),
            &self.nonce,
        ];
        fields.concat()
    }

    /// Parses what has arrived so far, giving `None` while that could still become a greeting.
    pub fn parse(mut bytes: &[u8]) -> Result<Option<Self>, HandshakeError> {
        if bytes.iter().zip(MAGIC).any(|(&byte, expected)| byte != expected) {
            return Err(HandshakeError::Stranger);
        }
        let Some([.., low, high]) = take::<PREAMBLE_BYTES>(&mut bytes) else { return Ok(None) };
        let theirs = u16::from_le_bytes([low, high]);
        if theirs != PROTOCOL_VERSION {
            return Err(HandshakeError::OtherVersion { theirs });
        }
        let purpose = match take(&mut bytes) {
            None => return Ok(None),
            Some([0]) => Purpose::Rendezvous,
            Some([1]) => Purpose::Link,
            Some(_) => return Err(HandshakeError::Stranger),
        };
        match Self::parse_fields(purpose, bytes) {
            Some(Self { from, to, .. }) if from.max(to) as usize >= MAX_RANKS => {
                Err(HandshakeError::Stranger)
            }
            greeting => Ok(greeting),
        }
    }

    fn parse_fields(purpose: Purpose, mut bytes: &[u8]) -> Option<Self> {
        Some(Self {
            purpose,
            epoch: u64::from_le_bytes(take(&mut bytes)?),
            from: u32::from_le_bytes(take(&mut bytes)?),
            to: u32::from_le_bytes(take(&mut bytes)?),
            nonce: take(&mut bytes)?,
        })
    }

    async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<Self, HandshakeError> {
        let (mut bytes, mut filled) = ([0; Self::BYTES], 0);
        loop {
            match stream.read(&mut bytes[filled..]).await? {
                0 => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                count => filled += count,
            }
            if let Some(greeting) = Self::parse(&bytes[..filled])? {
                return Ok(greeting);
            }
        }
    }

    /// Whether an authenticated `reply` comes from the end that this greeting was meant for.
    fn check(&self, reply: &Self) -> Result<(), HandshakeError> {
        if self.epoch != reply.epoch {
            Err(HandshakeError::StaleEpoch { ours: self.epoch, theirs: reply.epoch })
        } else if (self.purpose, self.from, self.to) != (reply.purpose, reply.to, reply.from) {
            Err(HandshakeError::WrongListener)
        } else {
            Ok(())
        }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (field, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*field)
}

#[derive(Clone, Copy)]
enum Role {
    Dialler,
    Acceptor,
}

/// Who this end of a connection is. Neither side of the handshake has a time limit of its own, and
/// neither reads beyond the handshake's last byte.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The job's secret.
    pub secret: Secret,
    /// Which run of the job this is.
    pub epoch: u64,
    /// What the connection is for.
    pub purpose: Purpose,
    /// This end's rank, below [`MAX_RANKS`].
    pub rank: Rank,
}

impl Identity {
    /// The dialler's side: succeeds if the other end is rank `peer` of this job.
    pub async fn introduce<S>(&self, stream: &mut S, peer: Rank) -> Result<(), HandshakeError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let ours = self.greeting(peer)?;
        stream.write_all(&ours.encode()).await?;
        let theirs = Greeting::read(stream).await?;
        stream
            .write_all(&self.proof(Role::Dialler, &ours, &theirs).finalize().into_bytes())
            .await?;
        verify(stream, self.proof(Role::Acceptor, &ours, &theirs)).await?;
        ours.check(&theirs)
    }

    /// The acceptor's side: gives the dialler's rank, which the caller must check against the
    /// job's size.
    pub async fn admit<S>(&self, stream: &mut S) -> Result<Rank, HandshakeError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let theirs = match Greeting::read(stream).await {
            Err(error @ HandshakeError::OtherVersion { .. }) => {
                stream.write_all(&self.greeting(0)?.encode()[..PREAMBLE_BYTES]).await?;
                return Err(error);
            }
            greeting => greeting?,
        };
        let peer = theirs.from as Rank;
        let ours = self.greeting(peer)?;
        stream.write_all(&ours.encode()).await?;
        if let Err(error) = verify(stream, self.proof(Role::Dialler, &theirs, &ours)).await {
            // A void proof tells the dialler that the secrets differ. It may be gone already.
            let _ = stream.write_all(&[0; PROOF_BYTES]).await;
            return Err(error);
        }
        let proof = self.proof(Role::Acceptor, &theirs, &ours);
        stream.write_all(&proof.finalize().into_bytes()).await?;
        ours.check(&theirs).map(|()| peer)
    }

    fn greeting(&self, peer: Rank) -> io::Result<Greeting> {
        let (from, to, nonce) = (self.rank as u32, peer as u32, super::random()?);
        Ok(Greeting { purpose: self.purpose, epoch: self.epoch, from, to, nonce })
    }

    fn proof(&self, prover: Role, dialler: &Greeting, acceptor: &Greeting) -> Hmac<Sha256> {
        let mac = self.secret.mac().chain_update([prover as u8]);
        mac.chain_update(dialler.encode()).chain_update(acceptor.encode())
    }
}

async fn verify(
    stream: &mut (impl AsyncRead + Unpin),
    expected: Hmac<Sha256>,
) -> Result<(), HandshakeError> {
    let mut proof = [0; PROOF_BYTES];
    stream.read_exact(&mut proof).await?;
    expected.verify_slice(&proof).map_err(|_| HandshakeError::WrongSecret)
}
