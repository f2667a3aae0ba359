//! Spans and counts.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use allhands::LinkKind;
use allhands::op::Sum;
use allhands::testing::Job;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::Program;
use crate::{passes, ranks};

type Fields = BTreeMap<&'static str, String>;

/// Keeps the fields of every span called `collective`.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<(Id, Fields)>>>);

impl<S: tracing::Subscriber> Layer<S> for Spans {
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if span.metadata().name() == "collective" {
            self.0.lock().unwrap().push((id.clone(), Fields::new()));
            self.on_record(id, &Record::new(span.values()), context);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        if let Some((_, fields)) = self.0.lock().unwrap().iter_mut().rfind(|(span, _)| span == id) {
            values.record(&mut |field: &Field, value: &dyn Debug| {
                fields.insert(field.name(), format!("{value:?}").replace('"', ""));
            });
        }
    }
}

/// A subscriber is the whole process's, so this has processes of its own.
#[test]
fn each_collective_has_a_span() {
    let program = Program::new(async |world| {
        let (spans, keyed) = (Spans::default(), world.keyed(1));
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(spans.clone()))
            .unwrap();
        keyed.barrier().await.unwrap();
        keyed.allreduce(&mut [1.0_f32; 10], Sum).await.unwrap();
        let spans = spans.0.lock().unwrap();
        let [(_, barrier), (_, allreduce)] = &spans[..] else { panic!("{spans:?}") };
        assert_eq!([&barrier["call"], &barrier["sequence"]], ["barrier()", "0"]);
        let fields = ["call", "sequence", "bytes", "algorithm"].map(|name| &allreduce[name]);
        assert_eq!(fields, ["allreduce(10 x f32, Sum)", "1", "40", "recursive_doubling"]);
    });
    program.job(2, "shm").env("ALLHANDS_TUNE", "allreduce=recursive_doubling").start().succeed();
}

#[tokio::test]
async fn stats_count_calls_and_bytes() {
    let [a, b] = ranks(|job| job).await;
    let (before, large, mut copy) =
        ([a.stats(), b.stats()], vec![1_u8; 1 << 20], vec![0_u8; 1 << 20]);
    a.send(&[0_u64; 5], 1, 0).await.unwrap();
    b.recv(&mut [0_u64; 5], 0, 0).await.unwrap();
    assert_eq!(a.stats().calls - before[0].calls, 1);
    tokio::try_join!(a.send(&large, 1, 0), b.recv(&mut copy, 0, 0)).unwrap();
    let (after, bytes) = ([a.stats(), b.stats()], 40 + (1 << 20));
    assert_eq!(after[0].peers[0].messages - before[0].peers[0].messages, 2);
    assert_eq!(after[0].peers[0].sent - before[0].peers[0].sent, bytes);
    assert_eq!(after[1].peers[0].received - before[1].peers[0].received, bytes);
    assert_eq!(after[1].bytes_over(LinkKind::Local) - before[1].bytes_over(LinkKind::Local), bytes);
    assert_eq!(after[1].bytes_over(LinkKind::Tcp), 0);
}

#[tokio::test(start_paused = true)]
async fn stats_show_a_straggler_by_its_rank_in_the_communicator() {
    const LATE: Duration = Duration::from_secs(3);
    passes(Job::new(3), |world| async move {
        let reversed = world.subgroup(&[2, 1, 0]).await?;
        if reversed.rank() == 2 {
            tokio::time::sleep(LATE).await;
        }
        // Waiting for work is no sign of a straggler.
        let idle = tokio::spawn(world.recv_any::<u8>(0));
        reversed.gatherv(&[1], 0).await?;
        world.send(&[0_u8], world.rank(), 0).await?;
        idle.await.unwrap()?;
        if reversed.rank() == 0 {
            let stats = reversed.stats();
            let slowest = stats.slowest_peer().unwrap();
            assert!(slowest.rank == 2 && slowest.waited.as_secs() == LATE.as_secs(), "{stats:?}");
            assert!(stats.peers[0].rank == 1 && stats.peers[0].waited < LATE / 10, "{stats:?}");
        }
        world.barrier().await
    })
    .await;
}
