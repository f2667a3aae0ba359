//! What a seed stands for: a call, the ranks that make it, and the network between them.

use std::time::Duration;

use allhands::testing::Model;
use allhands::{CallKind, Communicator, Result};
use allhands_algorithms::{ALGORITHMS, Algorithm};
use fastrand::Rng;

use super::case::{Case, Operator};

/// The call in which the fault comes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Subject {
    /// With no algorithm, the communicator chooses.
    Collective(Case, Option<&'static Algorithm>),
    Agree {
        dissenter: usize,
    },
    Shrink,
}

/// What all ranks must get alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    /// The data has been checked against the reference.
    Right,
    Agreed(bool),
    Members(Vec<usize>),
}

impl Subject {
    pub(super) async fn call(self, world: &Communicator) -> Result<Answer> {
        Ok(match self {
            Self::Collective(case, algorithm) => {
                assert!(case.attempt(world, algorithm).await?, "the algorithm must apply");
                Answer::Right
            }
            Self::Agree { dissenter } => {
                Answer::Agreed(world.agree(world.rank() != dissenter).await?)
            }
            Self::Shrink => Answer::Members(world.shrink().await?.world_ranks()),
        })
    }

    /// A call that differs from this one, in the way that `choice` picks.
    pub(super) fn mistaken(self, choice: u64, size: usize) -> Self {
        let Self::Collective(mut case, mut algorithm) = self else {
            return if let Self::Shrink = self {
                Self::Agree { dissenter: 0 }
            } else {
                Self::Shrink
            };
        };
        match choice % 3 {
            0 => case.root = (case.root + 1) % size,
            1 => case.count += 1,
            _ if case.kind == CallKind::Bcast => (case.kind, algorithm) = (CallKind::Gather, None),
            _ => (case.kind, algorithm) = (CallKind::Bcast, None),
        }
        Self::Collective(case, algorithm)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) subject: Subject,
    pub(super) size: usize,
    pub(super) victim: usize,
    /// A second rank that is killed along with the victim of a consensus, and after how many frames.
    pub(super) bystander: Option<(usize, u64)>,
    /// How long each rank takes to make the call.
    pub(super) delays: Vec<Duration>,
    /// Whether ranks wait for each other before they recover, so that nothing else can free them.
    pub(super) is_patient: bool,
    pub(super) hosts: usize,
    pub(super) model: Model,
}

impl Scenario {
    /// This many seeds in a row cover every subject. The two kinds of consensus come twice.
    pub(super) const SUBJECTS: u64 = ALGORITHMS.len() as u64 + 4;

    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let size = random.usize(2..=7);
        let subject = match ALGORITHMS.get((seed % Self::SUBJECTS) as usize) {
            Some(algorithm) => Subject::Collective(
                Case {
                    kind: algorithm.kind,
                    // No message, an eager one, and several chunks of 64 bytes.
                    count: [0, 1, 13, 40, 90][random.usize(..5)],
                    operator: Operator::ALL[random.usize(..2)],
                    root: random.usize(..size),
                    plain: true,
                },
                Some(algorithm),
            ),
            None if (seed % Self::SUBJECTS).is_multiple_of(2) => Subject::Shrink,
            None => Subject::Agree { dissenter: random.usize(..2 * size) },
        };
        let is_consensus = !matches!(subject, Subject::Collective(..));
        // Only the lowest ranks come to lead a consensus.
        let victim = random.usize(..if is_consensus { size.min(3) } else { size });
        let bystander = (random.usize(..size.min(3)), random.u64(..3 * size as u64));
        let spread = [1, 5, 60][random.usize(..3)];
        let jitter = Duration::from_millis([0, 3, 30][random.usize(..3)]);
        Self {
            subject,
            size,
            victim,
            bystander: Some(bystander).filter(|&(rank, _)| is_consensus && rank != victim),
            delays: (0..size).map(|_| Duration::from_millis(random.u64(..spread))).collect(),
            is_patient: random.bool(),
            hosts: random.usize(1..=3),
            model: Model { seed, jitter, ..Model::default() },
        }
    }
}
