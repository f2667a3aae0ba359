//! `torchrun`: a client of the key-value store that its agent serves at `MASTER_PORT`.
//!
//! The store is PyTorch's `TCPStore`, from version 2.2. A request is a byte that names it and then
//! its arguments. Numbers are in native byte order, and a string follows its 64-bit length.

use std::io;
use std::net::Ipv4Addr;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::TcpStream;

use super::launcher::variable;
use super::{Bootstrap, Channel, Launcher, MAX_PIECE, Place, rendezvous};
use crate::config::{Address, Settings};
use crate::{Error, Result};

const VALIDATE: u8 = 0;
const SET: u8 = 1;
const GET: u8 = 3;
const ADD: u8 = 4;
const WAIT: u8 = 6;
/// The argument of `VALIDATE`, which must be a client's first request.
const MAGIC: u32 = 0x3C85_F7CE;

pub(super) async fn open(settings: &Settings, place: Place) -> Result<Channel> {
    let host: String = Launcher::Torchrun.require("MASTER_ADDR")?;
    let host = host.trim_matches(['[', ']']).to_owned();
    let mut address = Address { host, port: Launcher::Torchrun.require("MASTER_PORT")? };
    // The store outlives a restart of the workers.
    let run = ["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"].map(variable);
    let prefix = format!("allhands/{}/", run.map(Option::unwrap_or_default).join("/"));

    if variable("TORCHELASTIC_USE_AGENT_STORE").as_deref() == Some("True") {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await;
        let store = async { Store::new(stream?, place, prefix).await }.await;
        return Ok(Box::new(store.map_err(|error| {
            Error::startup(format!("cannot reach torchrun's store at {address}: {error}"))
        })?));
    }
    // There is no store, and the port is free for rank 0.
    if variable("LOCAL_WORLD_SIZE") == Some(place.size.to_string()) {
        address = Address::of(Ipv4Addr::LOCALHOST.into(), address.port);
    }
    rendezvous::meet(settings, place, address, &prefix).await
}

struct Store {
    stream: BufStream<TcpStream>,
    place: Place,
    prefix: String,
}

impl Store {
    async fn new(stream: TcpStream, place: Place, prefix: String) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let mut store = Self { stream: BufStream::new(stream), place, prefix };
        store.request(VALIDATE, &[&MAGIC.to_ne_bytes()]).await?;
        Ok(store)
    }

    async fn exchange(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let Place { rank, size } = self.place;
        // The store counts the rounds, since a worker may be a script that runs several programs.
        let counter = string(format!("{}rounds/{rank}", self.prefix));
        self.request(ADD, &[&counter, &1_i64.to_ne_bytes()]).await?;
        let round = self.read_number().await?;
        let key = |rank| string(format!("{}{round}/{rank}", self.prefix));
        let keys: Vec<_> = (0..size).map(key).collect();

        self.request(SET, &[&keys[rank], &string(mine)]).await?;
        self.request(WAIT, &[&(size as u64).to_ne_bytes(), &keys.concat()]).await?;
        if self.stream.read_u8().await? != 0 {
            return Err(io::Error::other("it cancelled the wait for the other ranks"));
        }
        let mut pieces = Vec::new();
        for key in &keys {
            self.request(GET, &[key]).await?;
            pieces.push(self.read_string().await?);
        }
        Ok(pieces)
    }

    async fn request(&mut self, name: u8, arguments: &[&[u8]]) -> io::Result<()> {
        self.stream.write_u8(name).await?;
        self.stream.write_all(&arguments.concat()).await?;
        self.stream.flush().await
    }

    async fn read_number(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.stream.read_exact(&mut bytes).await?;
        Ok(u64::from_ne_bytes(bytes))
    }

    async fn read_string(&mut self) -> io::Result<Vec<u8>> {
        let length = self.read_number().await?;
        if length > MAX_PIECE as u64 {
            return Err(io::Error::other(format!("it sent an oversized value of {length} bytes")));
        }
        let mut bytes = vec![0; length as usize];
        self.stream.read_exact(&mut bytes).await?;
        Ok(bytes)
    }
}

fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    [&(bytes.len() as u64).to_ne_bytes(), bytes].concat()
}

#[async_trait]
impl Bootstrap for Store {
    fn rank(&self) -> usize {
        self.place.rank
    }

    fn size(&self) -> usize {
        self.place.size
    }

    /// The store answers anyone who can reach it.
    fn is_private(&self) -> bool {
        false
    }

    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange(mine).await.map_err(|error| {
            Error::startup(format!(
                "torchrun's store failed: {error}; with PyTorch before 2.2, set ALLHANDS_RENDEZVOUS"
            ))
        })
    }
}
