//! Jobs of real processes, each of which is the current test run again as one rank.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use allhands::Communicator;
use rustix::process::{Pid, Signal};
use tokio::net::TcpSocket;

/// How long a test waits for anything. Only a hang takes this long.
pub const DEADLINE: Duration = Duration::from_secs(150);

const IS_RANK: &str = "ALLHANDS_TEST_IS_RANK";

/// The links that tests on real processes cover: `ALLHANDS_TEST_TRANSPORTS`, or `shm` and `tcp`.
pub fn transports() -> Vec<String> {
    let names = std::env::var("ALLHANDS_TEST_TRANSPORTS").unwrap_or_else(|_| "shm,tcp".into());
    names.split(',').map(str::to_owned).collect()
}

/// What each rank of a test does. It is made first thing in the test: in a rank's process, making it
/// runs it and exits.
pub struct Program {
    test: String,
}

impl Program {
    /// A program that is given the world, on a one-thread runtime.
    pub fn new(body: impl AsyncFnOnce(Communicator)) -> Self {
        Self::plain(|| {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { body(allhands::init().await.unwrap()).await });
        })
    }

    /// A program that connects for itself.
    pub fn plain(body: impl FnOnce()) -> Self {
        if std::env::var_os(IS_RANK).is_some() {
            // The test runner has left its line open.
            println!();
            body();
            std::process::exit(0);
        }
        Self { test: std::thread::current().name().expect("a test's thread has its name").into() }
    }

    /// A job of `size` ranks on the links that `transports` allows.
    pub fn job(&self, size: usize, transports: &str) -> Launch {
        let launch =
            Launch { test: self.test.clone(), env: Vec::new(), prefixes: vec![Vec::new(); size] };
        launch.env("ALLHANDS_SIZE", size).env("ALLHANDS_TRANSPORTS", transports)
    }

    /// Runs a job of each size on each of [`transports`], and asserts that every rank succeeds.
    pub fn passes_with(&self, sizes: impl IntoIterator<Item = usize> + Clone) {
        for transport in transports() {
            for size in sizes.clone() {
                self.job(size, &transport).start().succeed();
            }
        }
    }
}

/// A job that is about to start.
#[must_use]
pub struct Launch {
    test: String,
    env: Vec<(String, String)>,
    prefixes: Vec<Vec<String>>,
}

impl Launch {
    /// Sets a variable for all ranks. Those of a test's own start with `ALLHANDS_TEST_`.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.into(), value.to_string()));
        self
    }

    /// Runs each rank under the command that `prefix` gives for it, which must keep the process id.
    pub fn under(mut self, prefix: impl FnMut(usize) -> Vec<String>) -> Self {
        self.prefixes = (0..self.prefixes.len()).map(prefix).collect();
        self
    }

    pub fn start(self) -> Running {
        // Bound but not listening, which keeps the port for rank 0.
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).unwrap();
        port.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let (sender, lines) = mpsc::channel();
        let spawn = |rank| self.spawn(rank, port.local_addr().unwrap(), &sender);
        let ranks: Vec<_> = (0..self.prefixes.len()).map(spawn).collect();
        let (output, read) = (vec![Vec::new(); ranks.len()], vec![0; ranks.len()]);
        let label = format!("{:?}", self.env);
        Running { open_pipes: vec![2; ranks.len()], ranks, lines, output, read, port, label }
    }

    fn spawn(&self, rank: usize, rendezvous: SocketAddr, lines: &Sender<Line>) -> Child {
        let program = std::env::current_exe().unwrap().to_string_lossy().into_owned();
        let words: Vec<_> = self.prefixes[rank].iter().chain([&program]).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).args([&self.test, "--exact", "--include-ignored", "--nocapture"]);
        command.env(IS_RANK, "1").env("ALLHANDS_RANK", rank.to_string());
        command
            .env("ALLHANDS_RENDEZVOUS", rendezvous.to_string())
            .env("ALLHANDS_SECRET", &self.test);
        command
            .envs(self.env.clone())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let die_with_parent =
            || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: the closure makes one system call.
        let mut child = unsafe { command.pre_exec(die_with_parent) }.spawn().unwrap();
        forward(rank, child.stdout.take().unwrap(), lines.clone());
        forward(rank, child.stderr.take().unwrap(), lines.clone());
        child
    }
}

/// A line of a rank's output, or the end of one of its pipes.
type Line = (usize, Option<String>);

fn forward(rank: usize, pipe: impl Read + Send + 'static, lines: Sender<Line>) {
    std::thread::spawn(move || {
        let texts = BufReader::new(pipe).lines().map_while(Result::ok).map(Some);
        texts.chain([None]).try_for_each(|line| lines.send((rank, line)))
    });
}

/// How a rank's process ended, and all that it printed.
#[derive(Debug)]
pub struct Ending {
    pub status: ExitStatus,
    pub output: String,
}

/// A job under way. Dropping it kills its ranks.
pub struct Running {
    ranks: Vec<Child>,
    lines: Receiver<Line>,
    output: Vec<Vec<String>>,
    /// How many of each rank's lines `expect_line` has gone past.
    read: Vec<usize>,
    open_pipes: Vec<usize>,
    port: TcpSocket,
    label: String,
}

impl Running {
    pub fn rendezvous(&self) -> SocketAddr {
        self.port.local_addr().unwrap()
    }

    pub fn pid(&self, rank: usize) -> u32 {
        self.ranks[rank].id()
    }

    pub fn signal(&self, rank: usize, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.ranks[rank]), signal).unwrap();
    }

    /// Writes a line to a rank's standard input.
    pub fn tell(&mut self, rank: usize, line: &str) {
        writeln!(self.ranks[rank].stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Waits for `rank`'s next line that contains `marker`, and returns what follows the marker.
    pub fn expect_line(&mut self, rank: usize, marker: &str) -> String {
        let deadline = Instant::now() + DEADLINE;
        loop {
            while let Some(line) = self.output[rank].get(self.read[rank]) {
                self.read[rank] += 1;
                if let Some((_, rest)) = line.split_once(marker) {
                    return rest.trim().into();
                }
            }
            assert!(
                self.open_pipes[rank] > 0,
                "rank {rank} never said {marker:?}\n{}",
                self.report()
            );
            self.take_line(deadline);
        }
    }

    /// [`expect_line`](Self::expect_line) on every rank.
    pub fn expect_from_all(&mut self, marker: &str) {
        (0..self.ranks.len()).for_each(|rank| drop(self.expect_line(rank, marker)));
    }

    /// [`tell`](Self::tell)s every rank.
    pub fn tell_all(&mut self, line: &str) {
        (0..self.ranks.len()).for_each(|rank| self.tell(rank, line));
    }

    /// Waits for one rank to end.
    pub fn wait(&mut self, rank: usize) -> Ending {
        let deadline = Instant::now() + DEADLINE;
        while self.open_pipes[rank] > 0 {
            self.take_line(deadline);
        }
        Ending { status: self.ranks[rank].wait().unwrap(), output: self.output[rank].join("\n") }
    }

    /// Waits for all ranks to end.
    pub fn finish(&mut self) -> Vec<Ending> {
        (0..self.ranks.len()).map(|rank| self.wait(rank)).collect()
    }

    /// Waits for all ranks to end, and asserts that they succeeded.
    pub fn succeed(mut self) -> Vec<Ending> {
        let endings = self.finish();
        assert!(
            endings.iter().all(|ending| ending.status.success()),
            "a rank failed\n{}",
            self.report()
        );
        endings
    }

    /// Waits for all ranks to end, and asserts that each failed and printed `text`.
    pub fn fail_with(mut self, text: &str) {
        for (rank, Ending { status, output }) in self.finish().into_iter().enumerate() {
            let has_failed = !status.success() && output.contains(text);
            assert!(has_failed, "rank {rank} did not fail with {text:?}\n{}", self.report());
        }
    }

    fn take_line(&mut self, deadline: Instant) {
        match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok((rank, Some(line))) => self.output[rank].push(line),
            Ok((rank, None)) => self.open_pipes[rank] -= 1,
            Err(_) => panic!("the job hangs\n{}", self.report()),
        }
    }

    /// The job's settings and everything that it has printed.
    pub fn report(&self) -> String {
        let ranks = self.output.iter().enumerate();
        let lines = ranks
            .flat_map(|(rank, lines)| lines.iter().map(move |line| format!("\n[{rank}] {line}")));
        self.label.clone() + &lines.collect::<String>()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for rank in &mut self.ranks {
            let _ = rank.kill();
            let _ = rank.wait();
        }
    }
}
