//! What the demo prints: plain lines that read the same in a terminal and in a file.

use std::io;

use clap::builder::styling::{AnsiColor, Style};
use stillwell_config::Address;

use super::clients::Crowd;
use super::readings::{Reading, Readings};
use super::{HTTP_CONNECTIONS, HTTP_SERVERS, NAME, POSTGRES_CONNECTIONS, Protocol, Weather};
use crate::output::{self, say};
use crate::quick::connect::{self, Login};

/// The ways to connect and the headings come again before they scroll off a small terminal.
const ROWS_PER_PAGE: u32 = 16;

pub(super) struct View {
    protocols: Vec<Protocol>,
    plan: Vec<String>,
    ways_to_connect: Vec<String>,
    admin: Option<Address>,
    has_colour: bool,
}

impl View {
    pub(super) fn new(crowds: &[Crowd], admin: Option<Address>) -> Self {
        let login =
            Login { user: Some(NAME.into()), database: Some(NAME.into()), ..Login::default() };
        let way = |crowd: &Crowd| match crowd.protocol {
            Protocol::Http => Some(connect::curl(&crowd.address.into(), "/")),
            Protocol::Postgres => connect::psql(&crowd.address.into(), &login),
        };
        let metrics = admin.as_ref().map(|admin| connect::curl(admin, "/metrics"));
        let explain = admin.as_ref().map(|admin| format!("stillwell ctl --admin {admin} explain"));
        Self {
            protocols: crowds.iter().map(|crowd| crowd.protocol).collect(),
            plan: crowds.iter().map(plan).collect(),
            ways_to_connect: crowds.iter().filter_map(way).chain(metrics).chain(explain).collect(),
            admin,
            has_colour: output::takes_colour(&io::stdout()),
        }
    }

    pub(super) fn introduce(&self) {
        say(self.paint(Style::new().bold(), "Stillwell demo: a surge waits; it does not fail.\n"));
        self.plan.iter().for_each(say);
        self.begin_page();
    }

    /// One row, for the time between two readings.
    pub(super) fn show(&self, second: u32, weather: Weather, before: &Readings, now: &Readings) {
        let seconds = now.taken.duration_since(before.taken).as_secs_f64();
        let mut row = format!("{second:>3}s {weather:<5}");
        for &protocol in &self.protocols {
            row += &columns(before.of(protocol), now.of(protocol), seconds);
        }
        say(match weather {
            Weather::Calm => row,
            Weather::Surge => self.paint(AnsiColor::Cyan.on_default(), &row),
        });
        if second.is_multiple_of(ROWS_PER_PAGE) {
            self.begin_page();
        }
    }

    pub(super) fn summarise(&self, crowds: &[Crowd], totals: &Readings) {
        for crowd in crowds {
            let total = totals.of(crowd.protocol);
            let asked = match crowd.protocol {
                Protocol::Http => "requests",
                Protocol::Postgres => "queries",
            };
            let (answered, failed) = (grouped(crowd.answered()), grouped(crowd.failed()));
            let headline =
                format!("\n{}: {answered} {asked} answered, {failed} failed", crowd.protocol);
            say(self.paint(Style::new().bold(), &headline));
            let (clients, opened) = (grouped(total.accepted), grouped(total.opened));
            say(format_args!("  {clients} client connections shared {opened} server connections"));
            let (reused, waits) = (percentage(total.reused, total.checkouts), grouped(total.waits));
            say(format_args!("  {reused} of {asked} reused one, and {waits} waited their turn"));
        }
        say("");
    }

    fn begin_page(&self) {
        if let Some(admin) = &self.admin {
            let address = self.paint(Style::new().bold(), &format!("http://{admin}/"));
            say(format_args!("\nWatch it on the dashboard: {address}"));
        }
        say("\nJoin in from another terminal, or stop with Ctrl-C:\n");
        for line in &self.ways_to_connect {
            say(format_args!("    {line}"));
        }
        let (mut titles, mut headings) = (" ".repeat(10), " ".repeat(10));
        for protocol in &self.protocols {
            titles += &format!("  {:-^33}", format!(" {protocol} "));
            headings += &cells(["clients", "req/s", "conns", "reused", "queue"].map(String::from));
        }
        say(self.paint(Style::new().bold(), &format!("\n{titles}\n{headings}")));
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

fn plan(crowd: &Crowd) -> String {
    let (connections, servers) = match crowd.protocol {
        Protocol::Http => (HTTP_CONNECTIONS, format!("{HTTP_SERVERS} built-in servers")),
        Protocol::Postgres => (POSTGRES_CONNECTIONS, "a throwaway server".into()),
    };
    let (protocol, size) = (crowd.protocol, grouped(crowd.size as u64));
    format!("{protocol:<10}  up to {size:>5} clients share {connections} connections to {servers}")
}

fn columns(before: Reading, now: Reading, seconds: f64) -> String {
    let checkouts = now.checkouts.saturating_sub(before.checkouts);
    cells([
        grouped(now.clients),
        grouped((checkouts as f64 / seconds).round() as u64),
        grouped(now.connections),
        percentage(now.reused.saturating_sub(before.reused), checkouts),
        grouped(now.waiting),
    ])
}

fn cells([clients, rate, connections, reused, waiting]: [String; 5]) -> String {
    format!("{clients:>9}{rate:>7}{connections:>6}{reused:>7}{waiting:>6}")
}

/// Rounded down, so that 100% means all.
fn percentage(part: u64, whole: u64) -> String {
    match (part * 1000).checked_div(whole) {
        None => "-".into(),
        Some(1000..) => "100%".into(),
        Some(thousandths) => format!("{}.{}%", thousandths / 10, thousandths % 10),
    }
}

fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
