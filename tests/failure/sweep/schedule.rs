//! One run of a scenario with one fault, and what must hold after it.

use std::sync::Arc;
use std::time::Duration;

use allhands::testing::{self, Sim};
use allhands::{CallKind, Communicator, Config, Error, Result};
use futures::future::join_all;
use tokio::sync::Barrier;
use tokio::time::{sleep, timeout};

use super::scenario::{Answer, Scenario, Subject};
use crate::checked_sum;

/// A call that stalls for this long has hung. Frames for a context that is never opened go then too.
const STALL: Duration = Duration::from_secs(3);
/// Longer than any frame is on its way.
const SETTLING: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    None,
    /// The victim dies once it has sent this many frames.
    Kill(u64),
    /// It drops its future then.
    Cancel(u64),
    /// It makes another call, this many milliseconds late.
    Mismatch(u64),
}

/// One rank's result, or `None` if it died or cancelled.
type Outcome = Option<Result<Answer>>;

#[derive(Clone)]
pub(super) struct Job {
    scenario: Arc<Scenario>,
    sim: Sim,
    ranks: Arc<[Communicator]>,
    everyone: Arc<Barrier>,
}

impl Job {
    pub(super) async fn start(scenario: &Scenario) -> Self {
        let sim = Sim::new(scenario.model);
        let job = testing::Job::new(scenario.size).sim(&sim).chunk(64);
        let job = job.hosts(|rank| (rank % scenario.hosts) as u32);
        let ranks = job.config(Config::new().timeout(STALL)).connect().await.unwrap().into();
        let everyone = Arc::new(Barrier::new(scenario.size));
        Self { scenario: Arc::new(scenario.clone()), sim, ranks, everyone }
    }

    /// Runs and checks one schedule, and returns how many frames the victim sent.
    pub(super) async fn run(&self, fault: Fault) -> u64 {
        let Scenario { size, victim, bystander, .. } = *self.scenario;
        let (before, mut dead) = (self.sim.frames_sent(victim), Vec::new());
        if let Fault::Kill(step) = fault {
            for (rank, frames) in bystander.into_iter().chain([(victim, step)]) {
                self.sim.crash_after(rank, frames);
                dead.push(rank);
            }
        }
        let ranks =
            (0..size).map(|rank| tokio::spawn(self.clone().play(rank, fault, dead.clone())));
        let outcomes = timeout(10 * STALL, join_all(ranks)).await;
        let outcomes = outcomes.unwrap_or_else(|_| panic!("{fault:?} hangs")).into_iter();
        let outcomes: Vec<_> =
            outcomes.map(|rank| rank.unwrap_or_else(|_| panic!("in {fault:?}"))).collect();
        assert!(self.are_right(&outcomes, fault, &dead), "{fault:?} gives {outcomes:#?}");
        let frames = self.sim.frames_sent(victim) - before;
        self.check_for_leaks(fault, &dead).await;
        frames
    }

    /// One rank makes the call, and then recovers as a program would.
    async fn play(self, rank: usize, fault: Fault, dead: Vec<usize>) -> Outcome {
        let Scenario { subject, size, victim, is_patient, .. } = *self.scenario;
        let world = &self.ranks[rank];
        sleep(self.scenario.delays[rank]).await;
        let mut outcome = match fault {
            Fault::Cancel(step) if rank == victim => {
                let is_time = self.sim.sent(rank, step);
                tokio::select! { biased; outcome = subject.call(world) => Some(outcome), () = is_time => None }
            }
            Fault::Mismatch(step) if rank == victim => {
                sleep(Duration::from_millis(step)).await;
                Some(subject.mistaken(step, size).call(world).await)
            }
            _ => Some(subject.call(world).await),
        };
        if dead.contains(&rank) {
            self.sim.crash(rank);
            outcome = None;
        }
        if is_patient {
            self.everyone.wait().await;
        }
        match fault {
            Fault::Kill(_) if outcome.is_some() => {
                let survivors = world.shrink().await.unwrap();
                if self.scenario.bystander.is_none() {
                    assert!(
                        survivors.world_ranks().into_iter().eq((0..size).filter(|&r| r != victim))
                    );
                    checked_sum(&survivors, 1).await.unwrap();
                }
            }
            Fault::Cancel(_) => checked_sum(world, 1).await.unwrap(),
            Fault::Mismatch(_) => {
                if is_patient {
                    // Even if every rank could finish, the mismatch must come out.
                    sleep(SETTLING).await;
                    let next = world.barrier().await;
                    let is_found = matches!(outcome, Some(Err(_))) || next.is_err();
                    assert!(!world.agree(!is_found).await.unwrap(), "it went unnoticed");
                } else {
                    assert!(world.agree(true).await.unwrap());
                }
                checked_sum(world, 1).await.unwrap();
            }
            _ => {}
        }
        outcome
    }

    fn are_right(&self, outcomes: &[Outcome], fault: Fault, dead: &[usize]) -> bool {
        let Scenario { subject, size, victim, is_patient, .. } = *self.scenario;
        let (is_consensus, needs_all) = match subject {
            Subject::Collective(case, _) => {
                (false, matches!(case.kind, CallKind::Barrier | CallKind::Allreduce))
            }
            _ => (true, true),
        };
        let is_right = |rank: usize, outcome: &Result<Answer>| match (outcome, fault) {
            (Ok(_), Fault::Mismatch(_)) => !needs_all || (rank == victim && !is_consensus),
            (Ok(Answer::Members(members)), _) => {
                (0..size).all(|rank| members.contains(&rank) || dead.contains(&rank))
            }
            (&Ok(Answer::Agreed(answer)), _) => matches!(subject, Subject::Agree { dissenter }
                if dead.contains(&dissenter) || answer == (dissenter >= size)),
            (Ok(Answer::Right), _) | (Err(Error::Mismatch { .. }), Fault::Mismatch(_)) => true,
            (Err(Error::PeerLost { rank, .. }), Fault::Kill(_)) => *rank == victim && !is_consensus,
            (Err(Error::Cancelled { rank, .. }), Fault::Cancel(_)) => *rank == victim,
            // A rank that could finish has called `agree`, which ends the call.
            (Err(Error::Cancelled { .. }), Fault::Mismatch(_)) => !is_patient,
            _ => false,
        };
        let answers: Vec<_> =
            outcomes.iter().flatten().map(|outcome| outcome.as_ref().ok()).collect();
        let is_uniform = answers.windows(2).all(|pair| pair[0] == pair[1]);
        let mut outcomes = outcomes.iter().enumerate();
        outcomes.all(|(rank, outcome)| outcome.iter().all(|outcome| is_right(rank, outcome)))
            && (is_uniform || !is_consensus)
    }

    async fn check_for_leaks(&self, fault: Fault, dead: &[usize]) {
        // A `shrink` that fails may have opened its new communicator on only some ranks.
        let may_linger = !matches!(self.scenario.subject, Subject::Collective(..));
        sleep(if may_linger { 2 * STALL } else { 2 * SETTLING }).await;
        let held: Vec<_> = self.ranks.iter().map(testing::holdings).collect();
        let alive = || (0..held.len()).filter(|rank| !dead.contains(rank));
        let is_even = |a: usize| alive().all(|b| held[a].credit[b] + held[b].credit[a] == 0);
        assert!(alive().all(|a| held[a].set_aside == 0 && is_even(a)), "{fault:?} leaks {held:?}");
    }
}
