//! The results: on standard output, and in the manual.

mod chart;
mod machine;
mod page;
mod table;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

pub(crate) use machine::machine;
use table::TABLES;
pub(crate) use table::{Row, progress, rows};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/performance.md");

pub(crate) fn print(machine: &str, rows: &[Row]) {
    println!("{machine}");
    for table in TABLES {
        let own: Vec<_> = rows.iter().filter(|row| table.has(row)).cloned().collect();
        if !own.is_empty() {
            print!("\n## {}\n\n{}", table.title, table.render(&own));
        }
    }
}

/// Rows that stay would seem to have been measured on this `machine`.
pub(crate) fn check_same(machine: &str) -> Result<()> {
    ensure!(
        fs::read_to_string(PAGE)?.contains(machine),
        "the manual's figures are of another machine, versions or options, so --write needs all cases"
    );
    Ok(())
}

pub(crate) fn write(machine: &str, rows: &[Row], failed: &[&str]) -> Result<()> {
    let page = page::update(&fs::read_to_string(PAGE)?, machine, rows, failed)?;
    fs::write(Path::new(PAGE).with_extension("svg"), chart::draw(&page::ratios(&page)?))?;
    fs::write(PAGE, page)?;
    eprintln!("Wrote docs/performance.md and docs/performance.svg");
    Ok(())
}
