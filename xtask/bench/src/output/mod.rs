//! The results: on standard output, and in the manual.

mod chart;
mod machine;
mod page;
mod table;

use std::fs;
use std::path::Path;

use anyhow::Result;

pub(crate) use machine::machine;
use table::TABLES;
pub(crate) use table::{Row, progress, rows};

pub(crate) fn print(machine: &str, rows: &[Row]) {
    println!("{machine}");
    for table in TABLES {
        let own: Vec<_> = rows.iter().filter(|row| table.has(row)).cloned().collect();
        if !own.is_empty() {
            print!("\n## {}\n\n{}", table.title, table.render(&own));
        }
    }
}

pub(crate) fn write(machine: &str, rows: &[Row]) -> Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let page = page::update(&fs::read_to_string(docs.join("performance.md"))?, machine, rows)?;
    fs::write(docs.join("performance.svg"), chart::draw(&page::ratios(&page)?))?;
    fs::write(docs.join("performance.md"), page)?;
    eprintln!("Wrote docs/performance.md and docs/performance.svg");
    Ok(())
}
