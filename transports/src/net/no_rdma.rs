//! Takes the place of `rdma.rs` in a build without the cargo feature `verbs`.

use std::io;

use tokio::net::TcpStream;

use super::directory::Directory;
use super::{Options, Private};
use crate::{Link, Rank};

#[derive(Debug)]
pub(super) enum Rdma {}

impl Rdma {
    pub(super) fn new(_: &Options) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub(super) fn lack(&self) -> Option<&str> {
        match *self {}
    }
}

impl Directory {
    pub(super) async fn try_rdma(
        &self,
        _: Rank,
        stream: Private<TcpStream>,
    ) -> io::Result<Result<Box<dyn Link>, Private<TcpStream>>> {
        Ok(Err(stream))
    }
}
