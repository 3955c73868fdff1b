//! From the samples of a case to rows of Markdown.

use crate::cases::{CASES, Case};
use crate::measure::{Method, Sample};
use crate::proxy::Program;
use crate::statistics::median;

/// Its cells, of which the first is the name of its case.
pub(crate) type Row = Vec<String>;

pub(crate) struct Table {
    /// As a filter, and in the page's marks.
    pub(crate) name: &'static str,
    pub(super) title: &'static str,
    /// With none, a case is one row. Otherwise each contender is one, with these figures.
    columns: &'static [&'static str],
    pub(super) has_ratio: bool,
}

const fn table(
    name: &'static str,
    title: &'static str,
    columns: &'static [&'static str],
    has_ratio: bool,
) -> Table {
    Table { name, title, columns, has_ratio }
}

const CPU: Table = table("cpu", "CPU per request", &[], true);
const LATENCY: Table = table("latency", "Latency, p99", &[], true);
const GROWTH: Table = table("growth", "Growth", &["Change", "Small", "Large"], false);
const SURGE: Table = table("surge", "A surge", &["Time", "Failed", "Overflows"], true);
const REUSE: Table = table("reuse", "Reuse", &["Rate", "Reused", "CPU", "Errors"], true);
const MEMORY: Table = table("memory", "Memory per idle client", &[], true);
const COUNTS: Table =
    table("counts", "Counts per request", &["Takeovers", "Wake-ups", "Lock waits"], false);
pub(super) const TABLES: [&Table; 7] = [&CPU, &LATENCY, &GROWTH, &SURGE, &REUSE, &COUNTS, &MEMORY];

type Unit = fn(f64) -> String;
const MICROSECONDS: Unit = |figure| format!("{figure:.*} µs", usize::from(figure < 1000.0));
const RATE: Unit = |figure| format!("{figure:.0}/s");
/// A mean that is not zero must not look it.
const COUNT: Unit = |figure| format!("{}", figure.ceil());
const FRACTION: Unit = |figure| format!("{figure:.4}");

impl Method {
    pub(crate) fn table(&self) -> &'static Table {
        self.form().0
    }

    fn form(&self) -> (&'static Table, &'static [Unit]) {
        match self {
            Self::Cost(..) => (&CPU, &[MICROSECONDS]),
            Self::Rate(..) => (&CPU, &[RATE]),
            Self::HalfLoad(..) | Self::FullLoad(..) => (&LATENCY, &[|ms| format!("{ms:.2} ms")]),
            Self::Growth(_) => (&GROWTH, &[|up| format!("{up:+.0}%"), MICROSECONDS, MICROSECONDS]),
            Self::Surge(_) => (&SURGE, &[|seconds| format!("{seconds:.2} s"), COUNT, COUNT]),
            Self::Reuse(..) => {
                (&REUSE, &[RATE, |share| format!("{share:.1}%"), MICROSECONDS, COUNT])
            }
            Self::Memory(..) => (&MEMORY, &[|bytes| format!("{bytes:.0} bytes")]),
            Self::Counts(..) => (&COUNTS, &[FRACTION, FRACTION, FRACTION]),
        }
    }
}

impl Table {
    pub(super) fn has(&self, row: &Row) -> bool {
        CASES.iter().any(|case| case.name == row[0] && case.method.table().name == self.name)
    }

    /// Its first two lines.
    pub(super) fn head(&self) -> String {
        let (names, alignment) = match self.columns {
            [] => ("Stillwell | Peers".into(), "--:|---|".into()),
            names => (
                format!("Proxy | {}", names.join(" | ")),
                format!("---|{}", "--:|".repeat(names.len())),
            ),
        };
        let (ratio, right) = if self.has_ratio { (" Ratio |", "--:|") } else { ("", "") };
        format!("| Case | Load | {names} |{ratio}\n|---|---|{alignment}{right}\n")
    }

    pub(super) fn render(&self, rows: &[Row]) -> String {
        rows.iter().fold(self.head(), |text, row| format!("{text}| {} |\n", row.join(" | ")))
    }
}

/// Each figure is the median of its runs, and so is each ratio.
pub(crate) fn rows(case: &Case, runs: &[Vec<Sample>]) -> Vec<Row> {
    let (table, units) = case.method.form();
    let cells = |index: usize| -> Vec<_> {
        let figure = |column: usize| median(runs.iter().map(|run| run[index].figures[column]));
        units.iter().enumerate().map(|(column, unit)| unit(figure(column))).collect()
    };
    let contenders = runs[0].iter().enumerate();
    let mut rows: Vec<Row> = Vec::new();
    if table.columns.is_empty() {
        let others = contenders.skip(1).map(|(at, who)| format!("{} {}", label(who), cells(at)[0]));
        let others = others.collect::<Vec<_>>().join(", ");
        rows.push(vec![case.name.into(), case.about.into(), cells(0).concat(), others]);
    } else {
        for (index, who) in contenders {
            let about = if index == 0 { case.about } else { "" };
            rows.push([vec![case.name.into(), about.into(), label(who)], cells(index)].concat());
        }
    }
    if table.has_ratio {
        rows[0].push(ratios(case, runs));
        rows[1..].iter_mut().for_each(|row| row.push(String::new()));
    }
    rows
}

pub(crate) fn progress(case: &Case, run: &[Sample]) -> String {
    let (table, units) = case.method.form();
    let show = |sample: &Sample| {
        let figures = units.iter().zip(&sample.figures).map(|(unit, &figure)| unit(figure));
        format!("{} {}", label(sample), figures.collect::<Vec<_>>().join(" "))
    };
    let mut parts: Vec<_> = run.iter().map(show).collect();
    parts.extend(table.has_ratio.then(|| format!("ratio {}", ratios(case, &[run.to_vec()]))));
    parts.join("; ")
}

fn label(sample: &Sample) -> String {
    let name = sample.program.name();
    sample.variant.map_or(name.into(), |variant| format!("{name}, `{variant}`"))
}

/// Against the best peer, or the relay if there is none; and against the baseline.
fn ratios(case: &Case, runs: &[Vec<Sample>]) -> String {
    let against = |programs: &[Program]| {
        let each: Option<Vec<_>> = runs.iter().map(|run| ratio(case, run, programs)).collect();
        each.map_or("none".into(), |each| format!("{:.2}", median(each)))
    };
    let peers: Vec<_> = case.peers.iter().copied().filter(|&peer| peer != Program::Relay).collect();
    let main = against(if peers.is_empty() { case.peers } else { &peers });
    match runs[0].iter().any(|sample| sample.program == Program::Baseline) {
        true => format!("{main} (baseline {})", against(&[Program::Baseline])),
        false => main,
    }
}

/// Above 1, Stillwell has beaten all of `programs`.
fn ratio(case: &Case, run: &[Sample], programs: &[Program]) -> Option<f64> {
    let ours = run.first().filter(|ours| ours.is_complete)?.figures[0];
    let others = run.iter().filter(|other| other.is_complete && programs.contains(&other.program));
    let advantage = |other: &Sample| match case.method {
        Method::Rate(..) | Method::Reuse(..) => ours / other.figures[0],
        _ => other.figures[0] / ours,
    };
    others.map(advantage).min_by(f64::total_cmp).filter(|ratio| ratio.is_finite() && *ratio > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::Program::*;

    fn case(name: &str) -> &'static Case {
        CASES.iter().find(|case| case.name == name).unwrap()
    }

    fn run(programs: &[Program], figures: &[f64]) -> Vec<Sample> {
        programs.iter().zip(figures).map(|(&who, &it)| Sample::new(who, &[it, 0.0, 0.0])).collect()
    }

    #[test]
    fn a_ratio_is_the_median_of_each_runs_best_peer() {
        let who = [Stillwell, Haproxy, Nginx, Relay];
        let runs = [[10.0, 12.0, 15.0, 5.0], [20.0, 40.0, 30.0, 6.0], [30.0, 33.0, 90.0, 7.0]];
        let rows = rows(case("http"), &runs.map(|figures| run(&who, &figures)));
        let peers = "HAProxy 33.0 µs, nginx 30.0 µs, Bare relay 6.0 µs";
        assert_eq!(rows[0][2..], ["20.0 µs", peers, "1.20"]);
    }

    #[test]
    fn a_loss_is_below_one_whichever_way_the_figure_goes() {
        let relay = run(&[Stillwell, Relay], &[10.0, 8.0]);
        assert_eq!(ratios(case("pg-prepared"), &[relay]), "0.80");
        let rates = run(&[Stillwell, Baseline, Pgbouncer], &[900.0, 450.0, 1000.0]);
        assert_eq!(ratios(case("pg-repeated"), &[rates]), "0.90 (baseline 2.00)");
    }

    #[test]
    fn failing_early_is_no_win() {
        let mut samples = run(&[Stillwell, Pgbouncer, Pgpool], &[4.0, 1.0, 6.0]);
        samples[1].is_complete = false;
        let rows = rows(case("surge-4"), std::slice::from_ref(&samples));
        assert_eq!(rows[0][2..], ["Stillwell", "4.00 s", "0", "0", "1.50"]);
        assert_eq!(rows[2], ["surge-4", "", "pgpool-II", "6.00 s", "0", "0", ""]);
        samples[0].is_complete = false;
        assert_eq!(ratios(case("surge-4"), &[samples]), "none");
    }
}
