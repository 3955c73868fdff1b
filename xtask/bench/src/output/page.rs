//! The marked regions of docs/performance.md, which are also the only store of earlier results.

use std::ops::Range;

use anyhow::{Context, Result};

use super::chart::Group;
use super::table::{Row, TABLES, Table};
use crate::cases::CASES;

const CHART: &str = "![The ratio of each case: above 1, Stillwell is ahead](performance.svg)\n";

/// Cases that have no rows among `fresh` keep those that they have, unless they have `failed`.
pub(super) fn update(page: &str, machine: &str, fresh: &[Row], failed: &[&str]) -> Result<String> {
    let mut page = page.to_owned();
    replace(&mut page, "machine", &format!("{machine}\n"))?;
    replace(&mut page, "chart", CHART)?;
    for table in TABLES {
        let old = read(&page, table)?;
        if old.is_empty() && !fresh.iter().any(|row| table.has(row)) {
            continue;
        }
        let mut rows = Vec::new();
        for case in CASES.iter().filter(|case| !failed.contains(&case.name)) {
            let is_own = |row: &&Row| row[0] == case.name && table.has(row);
            let source = if fresh.iter().any(|row| is_own(&row)) { fresh } else { &old };
            rows.extend(source.iter().filter(is_own).cloned());
        }
        replace(&mut page, table.name, &table.render(&rows))?;
    }
    Ok(page)
}

pub(super) fn ratios(page: &str) -> Result<Vec<Group>> {
    let mut groups = Vec::new();
    for table in TABLES.into_iter().filter(|table| table.has_ratio) {
        let bar = |row: Row| {
            let ratio = row.last().filter(|cell| !cell.is_empty())?.parse().ok();
            Some((row[0].clone(), ratio))
        };
        let bars: Vec<_> = read(page, table)?.into_iter().filter_map(bar).collect();
        groups.extend((!bars.is_empty()).then_some(Group { title: table.title, bars }));
    }
    Ok(groups)
}

/// A region that holds anything but this table has no rows.
fn read(page: &str, table: &Table) -> Result<Vec<Row>> {
    let body = page[region(page, table.name)?].trim_start().strip_prefix(&table.head());
    let lines = body.unwrap_or_default().lines();
    let lines = lines.filter_map(|line| line.strip_prefix('|')?.strip_suffix('|'));
    Ok(lines.map(|line| line.split('|').map(|cell| cell.trim().into()).collect()).collect())
}

fn replace(page: &mut String, name: &str, text: &str) -> Result<()> {
    page.replace_range(region(page, name)?, &format!("\n{text}\n"));
    Ok(())
}

fn region(page: &str, name: &str) -> Result<Range<usize>> {
    let find = |mark: &str| page.find(mark).with_context(|| format!("the page lacks {mark:?}"));
    let opening = format!("<!-- bench: {name} -->\n");
    let start = find(&opening)? + opening.len();
    let end = find(&format!("<!-- end: {name} -->"))?;
    anyhow::ensure!(start <= end, "the page's region {name} ends before it begins");
    Ok(start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blank() -> String {
        let names = ["machine", "chart"].into_iter().chain(TABLES.map(|table| table.name));
        names
            .map(|it| format!("Prose.\n<!-- bench: {it} -->\n| old |\n<!-- end: {it} -->\n"))
            .collect()
    }

    fn row(line: &str) -> Row {
        line.split(',').map(String::from).collect()
    }

    #[test]
    fn a_write_changes_only_the_rows_of_its_cases() {
        let first = [
            row("http,a,1,b,1.10"),
            row("pg-simple,a,1,b,0.90"),
            row("surge-4,a,Stillwell,9 s,3,0,none"),
            row("surge-4,,PgBouncer,1 s,0,0,"),
        ];
        let page = update(&blank(), "One.", &first, &[]).unwrap();
        assert_eq!(page.matches("| old |").count(), TABLES.len() - 2);
        assert_eq!(page.matches("Prose.").count(), TABLES.len() + 2);
        assert_eq!(update(&page, "One.", &first[..1], &[]).unwrap(), page);

        let second = [row("http2,a,1,b,2.00"), row("http,a,1,b,1.30")];
        let page = update(&page, "Two.", &second, &[]).unwrap();
        assert!(page.contains("Two.") && !page.contains("One."));
        let bars = ratios(&page).unwrap().into_iter().flat_map(|group| group.bars);
        let expected = [
            ("http", Some(1.3)),
            ("http2", Some(2.0)),
            ("pg-simple", Some(0.9)),
            ("surge-4", None),
        ];
        assert_eq!(bars.collect::<Vec<_>>(), expected.map(|(name, it)| (name.to_owned(), it)));
    }

    #[test]
    fn a_case_that_has_failed_loses_its_row() {
        let page = update(&blank(), "", &[row("idle-pg,a,1,b,1.10")], &[]).unwrap();
        let page = update(&page, "", &[row("http,a,1,b,1.30")], &["idle-pg"]).unwrap();
        assert!(page.contains("| http |") && !page.contains("idle-pg"));
    }

    #[test]
    fn a_missing_mark_is_an_error() {
        let page = blank().replace("<!-- end: cpu -->", "");
        assert!(update(&page, "", &[row("http,a,1,b,1.10")], &[]).is_err());
    }

    #[test]
    fn the_manual_has_every_region() {
        let manual = include_str!("../../../../docs/performance.md");
        let rows: Vec<_> = CASES.iter().map(|case| row(&format!("{},1.00", case.name))).collect();
        update(manual, "", &rows, &[]).unwrap();
    }
}
