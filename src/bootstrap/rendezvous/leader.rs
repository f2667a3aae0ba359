//! Rank 0's side of the rendezvous.

use async_trait::async_trait;
use futures::future::try_join_all;

use super::wire::{Connection, Message, broadcast, pass_on};
use super::{Terms, children, meeting};
use crate::{Bootstrap, Result};

pub(super) struct Leader {
    /// Rank `r` is at index `r - 1`.
    followers: Vec<Connection>,
}

impl Leader {
    pub(super) async fn meet(terms: &Terms) -> Result<Self> {
        let mut leader = Self { followers: meeting::hold(terms).await? };
        let outcome = leader.build_tree(terms.is_loopback).await;
        leader.share_failure(outcome).await?;
        Ok(leader)
    }

    /// Welcomes everyone, and tells the ranks that are not its own children where their parents are.
    async fn build_tree(&mut self, is_loopback: bool) -> Result<()> {
        broadcast(&mut self.followers, &Message::Welcome { is_loopback }).await?;
        let size = self.size();
        for rank in (1..size).take_while(|&rank| !children(rank, size).is_empty()) {
            let parent = &mut self.followers[rank - 1];
            let Message::Listening { port } = parent.receive(1).await? else {
                return Err(parent.out_of_turn());
            };
            let theirs = parent.stream.peer_addr().map_err(|error| parent.lost(error))?.ip();
            let ours = parent.stream.local_addr().map_err(|error| parent.lost(error))?.ip();
            let ip = Some(theirs.to_canonical()).filter(|ip| !ip.is_loopback() && theirs != ours);
            broadcast(self.children_of(rank), &Message::Parent { ip, port }).await?;
        }
        Ok(())
    }

    async fn exchange(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let pieces = self.followers.iter_mut().map(|follower| async move {
            match follower.receive(1).await? {
                Message::Piece(piece) => Ok(piece),
                _ => Err(follower.out_of_turn()),
            }
        });
        let mut table = try_join_all(pieces).await?;
        table.insert(0, mine.to_vec());
        broadcast(self.children_of(0), &Message::Table(table.clone())).await?;
        Ok(table)
    }

    fn children_of(&mut self, rank: usize) -> &mut [Connection] {
        let ranks = children(rank, self.size());
        &mut self.followers[ranks.start - 1..ranks.end - 1]
    }

    async fn share_failure<T>(&mut self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome {
            pass_on(error, &mut self.followers).await;
        }
        outcome
    }
}

#[async_trait]
impl Bootstrap for Leader {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        self.followers.len() + 1
    }

    fn is_private(&self) -> bool {
        false
    }

    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let outcome = self.exchange(mine).await;
        self.share_failure(outcome).await
    }
}
