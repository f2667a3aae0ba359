//! Jobs that a program sets up for itself.

use std::sync::Arc;

use allhands::op::Sum;
use allhands::{Bootstrap, Config, Result};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Barrier;

use crate::support::{DEADLINE, Program};

#[test]
fn one_address_serves_two_hundred_jobs_in_a_row() {
    let program = Program::plain(|| {
        for job in 0..200_u32 {
            let world = Config::new().connect_blocking().unwrap();
            assert_eq!(world.allreduce_one(job, Sum).unwrap(), 3 * job);
        }
    });
    program.job(3, "").env("ALLHANDS_SECRET", "").start().succeed();
}

/// An allgather through memory that the ranks share.
struct Noticeboard {
    rank: usize,
    notices: Arc<Mutex<Vec<Vec<u8>>>>,
    everyone: Arc<Barrier>,
}

#[async_trait]
impl Bootstrap for Noticeboard {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.notices.lock().len()
    }

    fn is_private(&self) -> bool {
        true
    }

    async fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.notices.lock()[self.rank] = mine.to_vec();
        self.everyone.wait().await;
        let all = self.notices.lock().clone();
        self.everyone.wait().await;
        Ok(all)
    }
}

#[tokio::test]
async fn a_users_own_bootstrap_starts_a_job() {
    let (notices, everyone) = (Arc::new(Mutex::new(vec![vec![]; 3])), Arc::new(Barrier::new(3)));
    let ranks = (0..3).map(async |rank| {
        let board = Noticeboard { rank, notices: notices.clone(), everyone: everyone.clone() };
        let config = Config::new().bootstrap(board).startup_timeout(DEADLINE).timeout(DEADLINE);
        config.connect().await?.allreduce_one(rank as u32, Sum).await
    });
    assert_eq!(futures::future::try_join_all(ranks).await.unwrap(), [3, 3, 3]);
}
