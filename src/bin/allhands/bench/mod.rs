//! `allhands bench`: times collectives, by the method in `docs/performance.md`.

mod case;
mod method;
mod workload;

use std::io::Write;
use std::process::ExitCode;

use allhands::Communicator;
use allhands::config::parse_bytes;
use anyhow::Result;
use clap::builder::RangedU64ValueParser;

#[cfg(feature = "sim")]
pub(crate) use self::method::once;
pub(crate) use self::method::{Effort, measure};
pub(crate) use self::workload::{Interface, Workload};

/// Times collectives and checks their results. Start it as the ranks of a job, as in
/// `allhands run -n 2 allhands bench`.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The collectives, on f32 unless a name ends in _f64, _i32, _bf16 or _user (an operator of a user's)
    #[arg(long, value_delimiter = ',', default_value = "allreduce")]
    ops: Vec<Workload>,
    /// The sizes of one rank's block, as in 8,64k,1M
    #[arg(long, value_delimiter = ',', num_args = 1.., value_parser = parse_bytes, default_value = "8,1k,64k,1M,16M")]
    bytes: Vec<usize>,
    /// How the calls are made
    #[arg(long, value_enum, ignore_case = true, default_value_t = Interface::Async)]
    interface: Interface,
    /// Runs this many ranks as threads of this process, on the `local` link
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    ranks: Option<usize>,
    /// Prints `op,ranks,bytes,microseconds` lines in place of a table
    #[arg(long)]
    csv: bool,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode> {
    let run = |world: allhands::blocking::Communicator| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(report(world.as_async(), args))
    };
    match args.ranks {
        Some(ranks) => allhands::testing::run_blocking(ranks, run).into_iter().collect(),
        None => run(allhands::blocking::init()?),
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn report(world: &Communicator, args: &Args) -> Result<()> {
    let ranks = world.size();
    let print = |line: String| match world.rank() {
        0 => writeln!(std::io::stdout(), "{line}"),
        _ => Ok(()),
    };
    print(match args.csv {
        true => "op,ranks,bytes,microseconds".into(),
        false => format!("{:<22}{:>6}{:>12}{:>14}  result", "op", "ranks", "bytes", "microseconds"),
    })?;
    for workload in &args.ops {
        for &bytes in if workload.moves_data() { &args.bytes[..] } else { &[0] } {
            let micros =
                1e6 * measure(world, *workload, args.interface, bytes, Effort::FULL).await?;
            print(match args.csv {
                true => format!("{workload},{ranks},{bytes},{micros:.3}"),
                false => format!(
                    "{:<22}{ranks:>6}{bytes:>12}{micros:>14.3}  checked",
                    workload.to_string()
                ),
            })?;
        }
    }
    Ok(())
}
