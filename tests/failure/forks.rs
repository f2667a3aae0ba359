//! Ranks that fork.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use allhands::op::{Or, Sum};
use futures::FutureExt;
use rustix::process::{Pid, Signal, WaitOptions, waitpid};

use crate::support::{Program, transports};
use crate::wait_to_be_told;

/// The child's id in the parent, and `None` in the child.
fn fork() -> Option<Pid> {
    // SAFETY: glibc keeps its allocator usable in the child, and the rest is what is being tested.
    Pid::from_raw(unsafe { libc::fork() })
}

#[test]
fn a_child_that_uses_and_drops_all_it_inherits_disturbs_nothing() {
    let program = Program::plain(|| {
        let world = allhands::blocking::init().unwrap();
        // This keeps the engine's thread inside the locks that a child inherits.
        let is_over = Arc::new(AtomicBool::new(false));
        let flag = is_over.clone();
        let busy = world.spawn(|comm| async move {
            while !comm.allreduce_one(flag.load(Relaxed), Or).await? {}
            Ok(())
        });
        for round in 0..20 {
            let mut data = vec![1_u32; 100_000];
            let mut call = world.as_async().allreduce(&mut data, Sum);
            let early = (&mut call).now_or_never();
            let Some(child) = fork() else {
                if round % 2 == 0 {
                    assert!(early.is_some() || world.block_on(&mut call).is_err());
                    assert!(world.barrier().is_err() && world.ibarrier().wait().is_err());
                    assert!(world.agree(true).is_err() && world.lost().is_err());
                    assert!(busy.is_finished() && busy.wait().is_err());
                    world.close().unwrap();
                } else {
                    drop((call, busy, world));
                }
                std::process::exit(0);
            };
            let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
            assert_eq!(status.exit_status(), Some(0));
            early.unwrap_or_else(|| world.block_on(&mut call)).unwrap();
            drop(call);
            assert!(data == vec![2; 100_000]);
        }
        is_over.store(true, Relaxed);
        busy.wait().unwrap();
    });
    program.passes_with([2]);
}

#[test]
fn a_child_does_not_hide_its_parents_death() {
    let program = Program::plain(|| {
        let world = allhands::blocking::init().unwrap();
        world.barrier().unwrap();
        if world.rank() == 0 {
            return assert_eq!(world.lost().unwrap(), [1]);
        }
        if fork().is_some() {
            println!("forked");
        }
        // The child ends with the test, which holds its input.
        wait_to_be_told();
    });
    for transport in transports() {
        let mut job = program.job(2, &transport).start();
        job.expect_line(1, "forked");
        job.signal(1, Signal::KILL);
        assert!(job.wait(0).status.success(), "{}", job.report());
    }
}
