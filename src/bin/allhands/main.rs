//! The `allhands` command.

mod bench;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Starts, measures and inspects allhands jobs.
#[derive(Parser)]
#[command(version)]
enum Command {
    Run(run::Args),
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::main(&args),
        Command::Bench(args) => bench::main(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("allhands: {error:#}");
        ExitCode::FAILURE
    })
}
