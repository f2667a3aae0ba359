//! `allhands tune`: measures the algorithms, and writes rules that choose the fastest.

mod job;
mod merge;
#[cfg(feature = "sim")]
mod sim;
mod survey;
mod trial;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use allhands::CallKind;
use allhands::config::parse_bytes;
use anyhow::{Context, Result};

use crate::names;

/// Times every algorithm, and writes a file of rules for ALLHANDS_TUNE. Start it as the ranks of
/// the job to be tuned, as in `allhands run -n 4 allhands tune --output site.rules`.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The collectives to tune [default: all]
    #[arg(long, visible_alias = "op", value_delimiter = ',', value_parser = names::collective)]
    ops: Vec<CallKind>,
    /// The sizes of one rank's block
    #[arg(long, value_delimiter = ',', value_parser = parse_bytes, default_value = "8,64,256,1k,4k,16k,64k,256k,1M,4M,16M")]
    bytes: Vec<usize>,
    /// When to stop measuring. Sizes that are not reached keep the built-in rules
    #[arg(long, value_parser = humantime::parse_duration, default_value = "2min")]
    time: Duration,
    /// The file that rank 0 writes [default: standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[cfg(feature = "sim")]
    #[command(flatten)]
    sim: sim::Args,
    /// Measures a simulated network. This build lacks the cargo feature `sim`, which it needs
    #[cfg(not(feature = "sim"))]
    #[arg(long, num_args = 0.., allow_hyphen_values = true, value_name = "OPTIONS")]
    sim: Option<Vec<String>>,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode> {
    #[cfg(feature = "sim")]
    if args.sim.sim {
        return write(args, &sim::tune(args)?).map(|()| ExitCode::SUCCESS);
    }
    #[cfg(not(feature = "sim"))]
    anyhow::ensure!(args.sim.is_none(), "--sim needs a build with the cargo feature `sim`");
    if let Some(rules) = job::tune(args)? {
        write(args, &rules)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Measurements are dear, so they go to standard output if the file cannot be written.
fn write(args: &Args, rules: &str) -> Result<()> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let command = words.join(" ".as_ref()).to_string_lossy().replace(['\n', '\r'], " ");
    let text = format!("# allhands {command}\n{rules}");
    let print = || std::io::stdout().write_all(text.as_bytes());
    match &args.output {
        None => Ok(print()?),
        Some(path) => std::fs::write(path, &text)
            .or_else(|error| print().and(Err(error)))
            .with_context(|| format!("cannot write {}", path.display())),
    }
}

/// Tells whoever is waiting how far things have got.
fn progress(message: std::fmt::Arguments<'_>) {
    // Nobody may be reading, and that is no reason to stop.
    _ = writeln!(std::io::stderr(), "allhands: {message}");
}
