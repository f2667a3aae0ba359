//! The limits that containers put on a process.

use allhands::op::Sum;

use crate::support::Program;
use crate::support::hosts::Hosts;

/// Makes `process_vm_readv` and `process_vm_writev` fail in this thread and those that it starts.
fn deny_access_to_other_processes() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jt: u8| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_process_vm_readv as u32, 2),
        step(BPF_JMP | BPF_JEQ, libc::SYS_process_vm_writev as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program outlives the call that copies it, and the read is of no bytes.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
        assert_eq!(libc::process_vm_readv(1, std::ptr::null(), 0, std::ptr::null(), 0, 0), -1);
    }
}

#[test]
#[ignore = "needs root"]
fn shared_memory_needs_no_dev_shm_no_ptrace_and_no_common_process_ids() {
    let program = Program::plain(|| {
        assert_eq!(std::process::id(), 1);
        deny_access_to_other_processes();
        let world = allhands::blocking::init().unwrap();
        let mut data = vec![world.rank() as u64; (128 << 20) / size_of::<u64>()];
        world.allreduce(&mut data, Sum).unwrap();
        assert!(data.chunks(1024).all(|chunk| chunk == [28; 1024]));
    });
    let hosts = Hosts::new(1);
    hosts.shell(0, "mount -o remount,size=1M /dev/shm");
    let unshare = ["unshare", "--pid", "--kill-child", "--mount-proc"].map(String::from);
    let job = program.job(8, "shm").under(|_| [&hosts.prefix(0)[..], &unshare].concat());
    job.start().succeed();
}
