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

/// What the header of one of Stillwell's own tables begins with.
const TABLES: [&str; 7] = ["postgres", "http", "tcp", "admin", "log", "dns", "drain"];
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
        if headers().any(|name| TABLES.contains(&name)) {
            None
        } else if fallback.is_some() {
            fallback
        } else if headers()
            .any(|name| PGBOUNCER_SECTIONS.iter().any(|it| name.eq_ignore_ascii_case(it)))
            || lines().any(|line| first_word(line) == "%include")
        {
            Some(Self::PgBouncer)
        } else if lines().any(is_haproxy_section) {
            Some(Self::Haproxy)
        } else {
            let is_pgpool = |line| pgpool::is_own_setting(first_word(line));
            (headers().next().is_none() && lines().any(is_pgpool)).then_some(Self::Pgpool)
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

/// The first name in a line such as `[http.backend.app]`.
fn header(line: &str) -> Option<&str> {
    line.strip_prefix('[')?.trim_start_matches('[').split(['.', ']']).next().map(str::trim)
}

fn first_word(line: &str) -> &str {
    line.split([' ', '\t', '=', '#']).next().unwrap_or(line)
}

/// `backend = "app"` is TOML.
fn is_haproxy_section(line: &str) -> bool {
    let word = first_word(line);
    HAPROXY_SECTIONS.contains(&word) && !line[word.len()..].trim_start().starts_with('=')
}
