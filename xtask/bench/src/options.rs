//! The command line.

use std::path::{PathBuf, absolute};

use anyhow::{Context, Result, bail, ensure};

use crate::cases::{CASES, Case};

pub(crate) const USAGE: &str = "\
Usage: cargo xtask bench [OPTION...] [FILTER...]

Measures Stillwell beside its peers. A filter is the name of a case, or else part of the names of
cases or of a table. STILLWELL_BINARY names a binary to measure in place of a release build.

Options:
  --seconds N      How long each contender is under load in a run (4).
  --runs N         How many runs a median is taken of (3).
  --baseline PATH  Measure another Stillwell binary too.
  --write          Put the results in docs/performance.md and docs/performance.svg.
  --check          Only check the other arguments.
  --list           List the cases.";

pub(crate) struct Options {
    pub(crate) seconds: u32,
    pub(crate) runs: u32,
    pub(crate) binary: PathBuf,
    pub(crate) baseline: Option<PathBuf>,
    pub(crate) writes: bool,
    pub(crate) cases: Vec<&'static Case>,
}

impl Options {
    pub(crate) fn parse(arguments: &[String], binary: PathBuf) -> Result<Self> {
        let (mut seconds, mut runs, mut baseline, mut writes) = (4, 3, None, false);
        let mut names = Vec::new();
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let mut value = || words.next().with_context(|| format!("{word} needs a value"));
            let count = |text: &str| {
                let count = text.parse().ok().filter(|count| (1..=3600).contains(count));
                count.with_context(|| format!("{word} needs a number from 1 to 3600"))
            };
            match word {
                "--seconds" => seconds = count(value()?)?,
                "--runs" => runs = count(value()?)?,
                "--baseline" => baseline = Some(absolute(value()?)?),
                "--write" => writes = true,
                _ if word.starts_with('-') => bail!("there is no option {word}\n\n{USAGE}"),
                _ => names.extend(matching(word)?),
            }
        }
        ensure!(!writes || baseline.is_none(), "the manual has no place for a baseline");
        if let Some(path) = baseline.as_ref().filter(|path| !path.is_file()) {
            bail!("there is no binary {}", path.display());
        }
        let cases = CASES.iter().filter(|case| names.is_empty() || names.contains(&case.name));
        Ok(Self { seconds, runs, binary, baseline, writes, cases: cases.collect() })
    }
}

fn matching(filter: &str) -> Result<Vec<&'static str>> {
    let is_name = CASES.iter().any(|case| case.name == filter);
    let fits = |case: &&Case| match is_name {
        true => case.name == filter,
        false => case.name.contains(filter) || case.method.table().name == filter,
    };
    let names: Vec<_> = CASES.iter().filter(fits).map(|case| case.name).collect();
    ensure!(!names.is_empty(), "no case matches `{filter}`; --list lists them");
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(line: &str) -> Result<Vec<&'static str>> {
        let words: Vec<_> = line.split_whitespace().map(String::from).collect();
        Ok(Options::parse(&words, PathBuf::new())?.cases.iter().map(|case| case.name).collect())
    }

    #[test]
    fn a_filter_is_a_name_or_part_of_some_or_a_table() {
        assert_eq!(names("--runs 1 pg-simple http").unwrap(), ["http", "pg-simple"]);
        assert_eq!(names("tls").unwrap(), ["tls-handshakes", "tls-requests"]);
        assert_eq!(names("memory").unwrap(), ["idle-http", "idle-pg"]);
        assert_eq!(names("").unwrap().len(), CASES.len());
    }

    #[test]
    fn mistakes_are_refused() {
        for line in [
            "nothing",
            "--runs 0",
            "--seconds",
            "--fast",
            "--write --baseline Cargo.toml",
            "--baseline missing",
        ] {
            assert!(names(line).is_err(), "{line}");
        }
    }
}
