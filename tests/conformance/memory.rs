//! A rank's own memory does not grow with its messages.

use allhands::op::Sum;

use crate::support::Program;

const MIB: usize = 1 << 20;

fn resident_bytes(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    kib.unwrap().trim().parse::<usize>().unwrap() << 10
}

#[test]
fn long_messages_to_a_late_rank_take_little_memory() {
    let program = Program::new(async |world| {
        let mut data = vec![1_u128; if crate::is_quick() { MIB } else { 48 * MIB } / 16];
        let before = resident_bytes("VmRSS:");
        if world.rank() == 1 {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        world.bcast(&mut data, 0).await.unwrap();
        world.reduce(&mut data, Sum, 1).await.unwrap();
        world.allreduce(&mut data, Sum).await.unwrap();
        assert_eq!(data[data.len() - 1], 2 * world.size() as u128 - 1);
        let growth = resident_bytes("VmHWM:").saturating_sub(before);
        assert!(growth < 16 * MIB, "the rank grew by {growth} bytes");
    });
    program.passes_with([2, 5]);
}
