//! A running command, with a deadline on every wait.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const DEADLINE: Duration = Duration::from_secs(30);
const ALLHANDS: &str = env!("CARGO_BIN_EXE_allhands");

pub(crate) struct Job {
    child: Child,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Job {
    /// `allhands ARGS`.
    pub(crate) fn allhands(args: &[&str]) -> Self {
        Self::start(Command::new(ALLHANDS).args(args))
    }

    /// `allhands run OPTIONS`, each rank being a shell script that finds its rank in `$R`.
    pub(crate) fn run(options: &str, script: &str) -> Self {
        let script = format!("R=$ALLHANDS_RANK; {script}");
        let options: Vec<_> = options.split(' ').collect();
        Self::allhands(&[&["run"], &options[..], &["sh", "-c", &script]].concat())
    }

    /// A shell script that finds the command in `$ALLHANDS`.
    pub(crate) fn shell(script: &str) -> Self {
        Self::start(Command::new("sh").args(["-c", script]).env("ALLHANDS", ALLHANDS))
    }

    fn start(command: &mut Command) -> Self {
        // SAFETY: `signal` is async-signal-safe.
        unsafe {
            // Tests that were started in the background or by `nohup` ignore these.
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            });
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn().unwrap();
        let stdout = lines(child.stdout.take().unwrap());
        let stderr = lines(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    pub(crate) fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub(crate) fn line(&self) -> String {
        next_line(&self.stdout)
    }

    pub(crate) fn error_line(&self) -> String {
        next_line(&self.stderr)
    }

    /// Reads `count` lines that each hold a process id.
    pub(crate) fn pids(&self, count: usize) -> Vec<Pid> {
        (0..count).map(|_| Pid::from_raw(self.line().parse().unwrap()).unwrap()).collect()
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the command to exit and for its streams to close.
    pub(crate) fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let stdout = rest(&self.stdout);
        let stderr = String::from_utf8(rest(&self.stderr)).unwrap();
        eventually("the command exits", || self.child.try_wait().unwrap().is_some());
        Outcome { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            _ = kill_process_group(self.pid(), Signal::KILL);
            _ = self.child.wait();
        }
    }
}

impl Outcome {
    /// The lines of a successful command, sorted.
    pub(crate) fn sorted_lines(&self) -> Vec<&str> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        let mut lines: Vec<_> = str::from_utf8(&self.stdout).unwrap().lines().collect();
        lines.sort_unstable();
        lines
    }
}

pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    let mut stream = BufReader::new(stream);
    thread::spawn(move || {
        let mut line = Vec::new();
        while stream.read_until(b'\n', &mut line).unwrap() > 0 {
            _ = sender.send(std::mem::take(&mut line));
        }
    });
    receiver
}

fn next_line(lines: &Receiver<Vec<u8>>) -> String {
    String::from_utf8(lines.recv_timeout(DEADLINE).unwrap()).unwrap().trim_end().to_owned()
}

fn rest(lines: &Receiver<Vec<u8>>) -> Vec<u8> {
    let (start, mut all) = (Instant::now(), Vec::new());
    loop {
        match lines.recv_timeout(DEADLINE.saturating_sub(start.elapsed())) {
            Ok(line) => all.extend(line),
            Err(RecvTimeoutError::Disconnected) => return all,
            Err(RecvTimeoutError::Timeout) => panic!("the command's output is still open"),
        }
    }
}
