//! Opens links between processes. `docs/connections.md` describes how.
//!
//! Each rank binds its [`Listeners`], the ranks swap [`Card`]s by some other means, and the
//! resulting [`Network`] links any two of them on demand.

mod acceptor;
mod addresses;
mod card;
mod descriptors;
mod dial;
mod directory;
mod handover;
mod handshake;
mod listeners;
mod network;
mod private;
#[cfg_attr(not(feature = "verbs"), path = "no_rdma.rs")]
mod rdma;
mod secret;
mod settle;
#[cfg(test)]
pub(crate) mod tests;

pub use acceptor::{AcceptError, Acceptor, HANDSHAKE_TIMEOUT, Listener, MAX_PENDING_HANDSHAKES};
pub use addresses::interfaces;
pub use card::{Card, Host};
pub use descriptors::{name_the_limit, raise_limit};
pub use handshake::{Greeting, HandshakeError, Identity, PROTOCOL_VERSION, Purpose};
pub use listeners::{Listeners, Options, VerbsSettings};
pub use network::Network;
pub use private::{Origin, Private};
pub use secret::Secret;

use std::io;

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

fn invalid(text: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, text)
}

/// Says what was being done when `error` happened.
fn context(doing: impl std::fmt::Display, error: io::Error) -> io::Error {
    let error = name_the_limit(error);
    io::Error::new(error.kind(), format!("{doing}: {error}"))
}
