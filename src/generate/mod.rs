//! `stillwell generate`: files for other programs, made from what the binary itself knows.

mod man;

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand, ValueEnum};
use stillwell_config::{Config, Dialect};

use crate::cli;

macro_rules! pages {
    ($($page:literal),* $(,)?) => {
        concat!($(include_str!(concat!("../../docs/", $page, ".md"))),*)
    };
}

/// The pages of the manual that have tables of keys.
const MANUAL: &str = pages!(
    "admin",
    "balancing",
    "configuration",
    "failover",
    "failover-commands",
    "health",
    "logging",
    "names",
    "proxy-protocol",
    "replicas",
    "routing",
    "rules",
    "values",
    "stats",
    "tcp",
    "tls",
    "traffic-logs",
    "upgrading",
);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stillwell generate man | man -l -
  source <(stillwell generate completions bash)
  stillwell generate schema > stillwell.schema.json")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    file: File,
}

#[derive(Subcommand)]
enum File {
    /// Print the man page, stillwell(1)
    Man,
    /// Print a shell's completions
    Completions {
        /// The shell that will read them
        shell: Shell,
    },
    /// Print the JSON Schema of the configuration, for editors and linters
    Schema,
    /// Print which of another program's directives are honoured, not needed and unsupported
    Directives {
        /// The program
        program: Program,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Program {
    Pgbouncer,
    Pgpool,
    Haproxy,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let content = match arguments.file {
        File::Man => man::page(cli::Arguments::command()).into_bytes(),
        File::Completions { shell } => completions(shell),
        File::Schema => format!("{:#}\n", Config::json_schema(MANUAL)).into_bytes(),
        File::Directives { program } => directives(program).into_bytes(),
    };
    match io::stdout().write_all(&content) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

fn directives(program: Program) -> String {
    let dialect = match program {
        Program::Pgbouncer => Dialect::PgBouncer,
        Program::Pgpool => Dialect::Pgpool,
        Program::Haproxy => Dialect::Haproxy,
    };
    dialect.directives()
}

fn completions(shell: Shell) -> Vec<u8> {
    let shell = match shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::Arguments::command(), "stillwell", &mut script);
    script
}
