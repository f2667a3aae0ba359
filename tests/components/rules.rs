//! `ALLHANDS_TUNE`, as calls meet it.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};

use allhands::Config;
use allhands::op::{self, Sum};
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

use crate::support::Program;
use crate::{refusal, run};

/// Keeps each event as a line of `name=value` fields.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<String>>>);

impl Subscriber for Trace {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span()
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |name: &Field, value: &dyn Debug| {
            write!(line, "{name}={value:?} ").unwrap();
        });
        self.0.lock().unwrap().push(line.replace('"', ""));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        unreachable!("spans are not enabled")
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn rules_from_a_file_decide_calls_and_the_decisions_are_traced() {
    let program = Program::plain(|| {
        let trace = Trace::default();
        tracing::subscriber::set_global_default(trace.clone()).unwrap();
        let world = allhands::blocking::init().unwrap();
        world.allreduce(&mut [1_u8; 99], Sum).unwrap();
        world.allreduce(&mut [1_u8; 100], Sum).unwrap();
        world.allreduce(&mut [1_u8; 101], op::ordered("first", |a: u8, _| a)).unwrap();

        let lines = trace.0.lock().unwrap().join("\n");
        for expected in [
            "message=chosen component=tuned priority=30 ranks=3",
            "kind=allreduce bytes=99 ranks=3 component=tuned algorithm=tree",
            "kind=allreduce bytes=100 ranks=3 component=tuned algorithm=ring",
            // The ring does not apply to an ordered operator.
            "kind=allreduce bytes=101 ranks=3 component=tuned algorithm=tree",
        ] {
            assert!(lines.contains(expected), "{expected} is not in\n{lines}");
        }
    });
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/ranks=3.rules");
    let rules = "allreduce ranks 4+ = ring\nallreduce bytes 100+ = ring\nallreduce = tree\n";
    std::fs::write(path, rules).unwrap();
    program.job(3, "shm").env("ALLHANDS_TUNE", path).start().succeed();
}

#[tokio::test]
async fn the_short_form_takes_several_rules() {
    use allhands::CallKind::{Allreduce, Bcast};
    use allhands::component::{Next, Shape};

    run(3, Config::new().tune("allreduce=ring, bcast=knomial"), |world| async move {
        for (kind, bytes, expected) in [(Allreduce, 8, "ring"), (Bcast, 1 << 30, "knomial")] {
            let shape = Shape::new(kind, bytes, 3, allhands::LinkKind::Local);
            assert_eq!(Next(world.chain()).plan(&shape).unwrap().1.name(), expected);
        }
    })
    .await;
}

#[tokio::test]
async fn bad_rules_are_refused() {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/mistaken.rules");
    std::fs::write(path, "# Ours\nbcast = knomial\nbarrier = ring\n").unwrap();
    let long = concat!(env!("CARGO_TARGET_TMPDIR"), "/long.rules");
    std::fs::write(long, "#".repeat((1 << 20) + 1)).unwrap();
    for (setting, expected) in [
        ("allreduce=rign", "expected an algorithm of allreduce (recursive_doubling, "),
        (path, "not \"ring\" on line 3"),
        ("missing.rules", "or a file of them: No such file"),
        (long, "a file of at most 1048576 bytes"),
    ] {
        let message = refusal(Config::new().tune(setting)).await;
        assert!(message.contains(setting) && message.contains(expected), "{message}");
    }
}
