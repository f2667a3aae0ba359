//! The `allhands` command.

mod bench;
mod info;
mod names;
mod run;
mod tune;

use std::process::ExitCode;

use clap::Parser;

/// Starts, measures and inspects allhands jobs.
#[derive(Parser)]
#[command(version)]
enum Command {
    Run(run::Args),
    Bench(bench::Args),
    Info(info::Args),
    Tune(tune::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::main(&args),
        Command::Bench(args) => bench::main(&args),
        Command::Info(args) => info::main(&args),
        Command::Tune(args) => tune::main(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("allhands: {error:#}");
        ExitCode::FAILURE
    })
}
