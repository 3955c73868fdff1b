//! Telling the formats apart by their content.

use std::fmt;

use super::{directive, haproxy, pgbouncer, pgpool};

/// A format of configuration file that is not Stillwell's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    PgBouncer,
    Pgpool,
    Haproxy,
}

/// What the name of one of Stillwell's own tables begins with.
const TABLES: [&str; 9] =
    ["postgres", "http", "tcp", "admin", "log", "dns", "drain", "stats", "tally"];
const PGBOUNCER_SECTIONS: [&str; 4] = ["pgbouncer", "databases", "users", "peers"];
const HAPROXY_SECTIONS: [&str; 7] =
    ["global", "defaults", "frontend", "backend", "listen", "userlist", "resolvers"];

impl Dialect {
    pub const ALL: [Self; 3] = [Self::PgBouncer, Self::Pgpool, Self::Haproxy];

    /// The name of the original's executable.
    pub fn program(self) -> &'static str {
        match self {
            Self::PgBouncer => "pgbouncer",
            Self::Pgpool => "pgpool",
            Self::Haproxy => "haproxy",
        }
    }

    /// The manual's page on which directives are honoured, not needed and unsupported.
    pub fn directives(self) -> String {
        let rows = match self {
            Self::PgBouncer => pgbouncer::manual(),
            Self::Pgpool => pgpool::manual(),
            Self::Haproxy => haproxy::manual(),
        };
        directive::page(self, &rows)
    }

    /// `None` for Stillwell's own format. Text that looks like no format is `fallback`'s.
    pub(crate) fn of(text: &str, fallback: Option<Self>) -> Option<Self> {
        let lines = || text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
        let headers = || lines().filter_map(header);
        // Below a header, `postgres = ` may be one of PgBouncer's databases.
        let top_keys = lines().take_while(|line| header(line).is_none()).filter_map(key);
        let is_pgbouncers = |name: &str| {
            PGBOUNCER_SECTIONS.iter().any(|known| name.trim().eq_ignore_ascii_case(known))
        };
        if headers().chain(top_keys).any(|name| TABLES.contains(&first_name(name))) {
            None
        } else if fallback.is_some() {
            fallback
        } else if headers().any(is_pgbouncers) || lines().any(|it| first_word(it) == "%include") {
            Some(Self::PgBouncer)
        } else if headers().next().is_some() {
            None
        } else if lines().any(is_haproxy_section) {
            Some(Self::Haproxy)
        } else {
            lines().any(|line| pgpool::is_own_setting(first_word(line))).then_some(Self::Pgpool)
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::PgBouncer => "PgBouncer",
            Self::Pgpool => "pgpool-II",
            Self::Haproxy => "HAProxy",
        })
    }
}

/// What stands in the brackets of a line such as `[http.backend.app]`.
fn header(line: &str) -> Option<&str> {
    line.strip_prefix('[')?.trim_start_matches('[').split(']').next()
}

/// What stands before the `=`.
fn key(line: &str) -> Option<&str> {
    line.split_once('=').map(|(key, _)| key)
}

/// Of a dotted key.
fn first_name(key: &str) -> &str {
    key.split('.').next().unwrap_or(key).trim().trim_matches(['"', '\''])
}

fn first_word(line: &str) -> &str {
    line.split([' ', '\t', '=', '#']).next().unwrap_or(line)
}

/// `backend = "app"` is TOML.
fn is_haproxy_section(line: &str) -> bool {
    let word = first_word(line);
    HAPROXY_SECTIONS.contains(&word) && !line[word.len()..].trim_start().starts_with('=')
}
