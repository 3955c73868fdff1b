//! The `stillwell` command: arguments, signals, and the wiring of the crates.

mod cli;
mod ctl;
mod demo;
mod file;
mod generate;
mod output;
mod personality;
mod proxy;
mod quick;
mod signals;
mod supervisor;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Arguments, Command};

fn main() -> ExitCode {
    if let Some(outcome) = personality::run() {
        return outcome.unwrap_or_else(|error| {
            output::report(&error);
            ExitCode::FAILURE
        });
    }
    let outcome = match Arguments::parse().command {
        Command::Run { files } => file::run(&files),
        Command::Check { files, print } => file::check(&files, print),
        Command::Convert { files } => file::convert(&files),
        Command::Postgres(arguments) => quick::postgres::run(&arguments),
        Command::Http(arguments) => quick::http::run(&arguments),
        Command::Ctl(arguments) => return ctl::run(arguments),
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Demo { seconds } => demo::run(seconds),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error);
            ExitCode::FAILURE
        }
    }
}
