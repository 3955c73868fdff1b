//! Several files in one process.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Config, Diagnostic, Diagnostics, KeyPath};

/// Each part is valid alone. A problem is reported at the file that brings it about.
pub(crate) fn merge(parts: Vec<(&Path, Config)>) -> Result<Config, Diagnostics> {
    let (mut whole, mut problems) = (Config::default(), Vec::new());
    let first = parts.first().map_or(Path::new(""), |&(file, _)| file);
    let mut parts = parts.into_iter();
    if let Some((_, config)) = parts.next() {
        whole = config;
    }
    for (file, part) in parts {
        let mut clashes = Clashes(Vec::new());
        clashes.absorb(&mut whole, part);
        problems.extend(clashes.0.into_iter().map(|it| Diagnostic::new(file, None, it)));
        if problems.is_empty() {
            problems.extend(whole.violations_of_part().into_iter().map(|it| it.in_file(file)));
        }
    }
    if problems.is_empty() {
        problems.extend(whole.violations().into_iter().map(|it| it.in_file(first)));
    }
    if problems.is_empty() { Ok(whole) } else { Err(Diagnostics(problems)) }
}

struct Clashes(Vec<String>);

impl Clashes {
    fn absorb(&mut self, whole: &mut Config, part: Config) {
        let Config {
            workers,
            max_http_tcp_clients,
            process,
            drain,
            log,
            admin,
            dns,
            postgres,
            http,
            tcp,
            tally,
        } = part;
        whole.workers = whole.workers.max(workers);
        first_of(&mut whole.process.pid_file, process.pid_file);
        first_of(&mut whole.drain, drain);
        first_of(&mut whole.log.level, log.level);
        first_of(&mut whole.log.output, log.output);
        self.agree("`max_http_tcp_clients`", &mut whole.max_http_tcp_clients, max_http_tcp_clients);
        self.agree("`user`", &mut whole.process.user, process.user);
        self.agree("`group`", &mut whole.process.group, process.group);
        self.agree("`[admin]`", &mut whole.admin, admin);
        self.agree("`[dns]`", &mut whole.dns, dns);
        self.unite(&["postgres", "listener"], &mut whole.postgres.listener, postgres.listener);
        self.unite(&["postgres", "backend"], &mut whole.postgres.backend, postgres.backend);
        self.unite(&["postgres", "database"], &mut whole.postgres.database, postgres.database);
        self.unite(&["postgres", "user"], &mut whole.postgres.user, postgres.user);
        self.unite(&["http", "listener"], &mut whole.http.listener, http.listener);
        self.unite(&["http", "backend"], &mut whole.http.backend, http.backend);
        self.unite(&["tcp", "listener"], &mut whole.tcp.listener, tcp.listener);
        self.unite(&["tcp", "backend"], &mut whole.tcp.backend, tcp.backend);
        self.unite(&["tally"], &mut whole.tally, tally);
    }

    fn agree<T: Default + PartialEq>(&mut self, what: &str, known: &mut T, new: T) {
        if *known != T::default() && new != T::default() && *known != new {
            self.0
                .push(format!("an earlier file sets {what} otherwise, and a process has only one"));
        }
        first_of(known, new);
    }

    fn unite<T>(
        &mut self,
        kind: &[&str],
        known: &mut BTreeMap<String, T>,
        new: BTreeMap<String, T>,
    ) {
        for (name, table) in new {
            let path = KeyPath::of(kind).join(&name);
            if known.insert(name, table).is_some() {
                self.0.push(format!("an earlier file has `[{path}]` too"));
            }
        }
    }
}

/// The first file that sets it decides.
fn first_of<T: Default + PartialEq>(known: &mut T, new: T) {
    if *known == T::default() {
        *known = new;
    }
}
