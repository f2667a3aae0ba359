//! Opens links between processes. `docs/connections.md` describes how.

mod acceptor;
mod descriptors;
mod handshake;
mod private;
mod secret;
#[cfg(test)]
mod tests;

pub use acceptor::{AcceptError, Acceptor, HANDSHAKE_TIMEOUT, Listener, MAX_PENDING_HANDSHAKES};
pub use descriptors::name_the_limit;
pub use handshake::{Greeting, HandshakeError, Identity, PROTOCOL_VERSION, Purpose};
pub use private::{Origin, Private};
pub use secret::Secret;

fn random<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(bytes)
}
