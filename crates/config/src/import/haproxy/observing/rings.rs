//! `ring` sections, as far as they pass lines on to servers.

use super::TO_SYSLOG;
use super::targets::{address_of, one_of};
use crate::import::directive::{Directive, honoured, not_needed};
use crate::import::draft::Table;
use crate::import::haproxy::dispatch::{self, Statement};
use crate::import::haproxy::syntax::Section;
use crate::import::haproxy::{Context, values};
use crate::import::report::Fault;
use crate::log::Header;
use strum::VariantNames;

type Handler = fn(&mut Ring, &Statement<'_>, &Context<'_, '_>) -> Result<(), Fault>;

/// What HAProxy keeps of a line if no `maxlen` says otherwise.
const USUAL_LENGTH: u32 = 16_384;

pub(super) struct Ring {
    pub(super) name: String,
    /// Those that the sinks of all its servers have.
    keys: Table,
    servers: Vec<Table>,
}

pub(super) const DIRECTIVES: &[Directive<Handler>] = &[
    honoured(
        &["server"],
        "a sink with `syslog_stream`; TLS and `log-proto octet-count` are errors",
        server,
    ),
    honoured(&["format"], "a sink's `header`", |ring, it, _| {
        ring.keys.set("header", one_of("format", it.one("a format")?, Header::VARIANTS)?, it.place);
        Ok(())
    }),
    honoured(&["maxlen"], "a sink's `max_length`", |ring, it, _| {
        ring.keys.set(
            "max_length",
            values::count(it.one("a length")?)?.clamp(80, 65_535),
            it.place,
        );
        Ok(())
    }),
    not_needed(&["size", "backing-file"], "each worker has room for 2 MiB of lines"),
    not_needed(
        &["timeout connect", "timeout server"],
        "a daemon that is away is tried again with the next lines",
    ),
    not_needed(&["description"], "a sink is known by its name"),
];

pub(super) fn read(section: &Section, context: &mut Context<'_, '_>) {
    let name = section.header.words.get(1).cloned().unwrap_or_default();
    let mut ring = Ring { name, keys: Table::new(), servers: Vec::new() };
    for line in &section.lines {
        let found = dispatch::find(&[DIRECTIVES], "`ring` keyword", line, &mut context.job.report);
        if let Some((apply, it)) = found {
            let outcome = apply(&mut ring, &it, context);
            context.job.report.check(it.place, outcome);
        }
    }
    if section.lines.iter().all(|line| line.words[0] != "server") {
        let message =
            "no command shows a ring's lines, so those of one without a server are dropped";
        context.job.report.notice(&section.header.place, message);
    }
    context.global.observing.rings.push(ring);
}

fn server(ring: &mut Ring, it: &Statement<'_>, context: &Context<'_, '_>) -> Result<(), Fault> {
    let [_, address, options @ ..] = it.arguments else {
        return Err(it.expects("a name and an address"));
    };
    let changes_bytes =
        |it: &&String| matches!(&***it, "ssl" | "octet-count") || it.starts_with("send-proxy");
    if let Some(option) = options.iter().find(changes_bytes) {
        return Err(Fault::unsupported(format!("`{option}` in a ring"), TO_SYSLOG));
    }
    let mut keys = Table::new().with("destination", "syslog").with("syslog_stream", true);
    keys.set("syslog_address", address_of(&context.variables.expand(address)?)?, it.place);
    ring.servers.push(keys);
    Ok(())
}

impl Ring {
    /// One for each server. `line` has the keys that a `log` line gives.
    pub(super) fn sinks(&self, line: &Table) -> Vec<Table> {
        let sink = |server: &Table| {
            let mut sink = line.clone();
            sink.remove("header");
            for (key, item) in server.entries.iter().chain(&self.keys.entries) {
                sink.remove(key);
                sink.put(key, item.clone());
            }
            sink.with("header", "raw").with("max_length", USUAL_LENGTH)
        };
        self.servers.iter().map(sink).collect()
    }
}
