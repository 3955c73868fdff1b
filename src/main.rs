//! The `stillwell` command: arguments, signals, and the wiring of the crates.

mod cli;
mod ctl;
mod demo;
mod file;
mod generate;
mod output;
mod proxy;
mod quick;
mod signals;
mod supervisor;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Arguments, Command};

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run { file } => file::run(&file),
        Command::Check { file, print } => file::check(&file, print),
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
