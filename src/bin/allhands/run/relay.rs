//! Copies the ranks' output to the launcher's.
//!
//! It has its own thread, so that a stalled reader holds up the ranks but not their supervision.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::lines::{Backlog, Merger};

/// The default capacity of a pipe, so that one read empties it.
const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Out,
    Err,
}

impl Stream {
    fn write(self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Out => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Self::Err => io::stderr().write_all(bytes),
        }
    }
}

/// A pipe whose contents go to one of the launcher's streams.
pub(super) struct Source {
    /// `None` once it is closed.
    pipe: Option<PipeReader>,
    stream: Stream,
    tag: String,
    backlog: Backlog,
}

impl Source {
    pub(super) fn open(stream: Stream, tag: &str) -> Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe().context("cannot open a pipe")?;
        let backlog = Backlog::default();
        Ok((Self { pipe: Some(reader), stream, tag: tag.to_owned(), backlog }, writer))
    }
}

/// The running thread.
pub(super) struct Relay(JoinHandle<io::Result<()>>);

impl Relay {
    /// Starts relaying. The pipe returned leads to stderr, and closing it says that the job is over.
    pub(super) fn start(mut sources: Vec<Source>) -> Result<(Self, PipeWriter)> {
        let (notes, writer) = Source::open(Stream::Err, "")?;
        sources.push(notes);
        let pump = Pump { sources, mergers: Default::default(), outcome: Ok(()) };
        let thread =
            thread::Builder::new().spawn(|| pump.run()).context("cannot start a thread")?;
        Ok((Self(thread), writer))
    }

    /// Waits until everything has been written.
    pub(super) fn finish(self) -> Result<()> {
        let outcome = self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.context("cannot pass on the ranks' output")
    }
}

struct Pump {
    /// The ranks' pipes, then the notes.
    sources: Vec<Source>,
    mergers: [Merger; 2],
    outcome: io::Result<()>,
}

impl Pump {
    fn run(mut self) -> io::Result<()> {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            let ready = self.ready()?;
            if ready.is_empty() {
                break;
            }
            for index in ready {
                let Some(pipe) = &mut self.sources[index].pipe else { continue };
                let length = pipe.read(&mut buffer)?;
                self.pass_on(index, &buffer[..length]);
            }
        }
        (0..self.sources.len()).for_each(|index| self.pass_on(index, &[]));
        self.outcome
    }

    /// The sources that can be read. Once the job is over this does not wait, since a process
    /// outside the job may have been handed a pipe.
    fn ready(&self) -> io::Result<Vec<usize>> {
        let job_is_over = self.sources.last().is_some_and(|notes| notes.pipe.is_none());
        let timeout = job_is_over.then(Timespec::default);
        let (open, mut pipes): (Vec<_>, Vec<_>) = (self.sources.iter().enumerate())
            .filter_map(|(i, source)| Some((i, PollFd::new(source.pipe.as_ref()?, PollFlags::IN))))
            .unzip();
        retry_on_intr(|| poll(&mut pipes, timeout.as_ref()))?;
        let ready = open.into_iter().zip(pipes).filter(|(_, pipe)| !pipe.revents().is_empty());
        Ok(ready.map(|(index, _)| index).collect())
    }

    /// Takes the next bytes of a source, or none at its end.
    fn pass_on(&mut self, index: usize, bytes: &[u8]) {
        let source = &mut self.sources[index];
        if bytes.is_empty() {
            source.pipe = None;
        }
        let stream = source.stream;
        let text = source.backlog.advance(bytes);
        let lines = self.mergers[stream as usize].render(index, &source.tag, &text);
        if let Err(error) = stream.write(&lines) {
            self.close(stream);
            if error.kind() != ErrorKind::BrokenPipe {
                self.outcome = Err(error);
            }
        }
    }

    /// Closes the ranks' pipes to `stream`, so that they learn that nobody reads it.
    fn close(&mut self, stream: Stream) {
        let of_ranks = self.sources.iter_mut().rev().skip(1);
        of_ranks.filter(|source| source.stream == stream).for_each(|source| source.pipe = None);
    }
}
