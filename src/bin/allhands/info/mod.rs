//! `allhands info`: what a job would do on this machine, and why.

mod calls;
mod host;
mod links;

use std::io::{Write, stdout};
use std::process::ExitCode;

use allhands::Config;
use anyhow::Result;

/// Shows the settings, this host's network, and the algorithms that calls get. Started as the ranks
/// of a job, as in `allhands run -n 4 allhands info`, it also checks the links between them.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    calls: calls::Args,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode> {
    let config = Config::new();
    let about_host = host::report(&config)?;
    let joined = config.connect_blocking();
    // What this host looks like matters most when the job does not start.
    if joined.as_ref().map_or(true, |world| world.rank() == 0) {
        stdout().write_all(about_host.as_bytes())?;
    }
    let world = joined?;
    let links = world.block_on(links::check(world.as_async()))?;
    if world.rank() == 0 {
        if world.size() > 1 {
            write!(
                stdout(),
                "{}",
                section("Links", links::report(world.as_async().team(), &links))
            )?;
        }
        stdout().write_all(calls::report(&args.calls, &config, world.as_async())?.as_bytes())?;
    }
    world.close()?;
    Ok(ExitCode::SUCCESS)
}

/// A title above rows whose cells line up.
fn section(title: &str, rows: Vec<Vec<String>>) -> String {
    // A row's last cell may be as long as it likes.
    let width = |column: usize| {
        let cells = rows.iter().filter(|row| column + 1 < row.len());
        cells.map(|row| row[column].chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("  {cell:0$}", width(at)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    format!("\n{title}\n{}", rows.iter().map(line).collect::<String>())
}
