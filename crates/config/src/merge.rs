//! Several files in one process.

use std::collections::BTreeMap;
use std::path::Path;

use crate::dns::Dns;
use crate::postgres::{Scope, Section};
use crate::{Config, Diagnostic, Diagnostics, KeyPath};

/// Each part is valid alone. A problem is reported at the file that brings it about.
pub(crate) fn merge(parts: Vec<(&Path, Config)>) -> Result<Config, Diagnostics> {
    let (mut whole, mut problems) = (Config::default(), Vec::new());
    let first = parts.first().map_or(Path::new(""), |&(file, _)| file);
    for (file, Config { postgres, .. }) in parts.iter().filter(|_| parts.len() > 1) {
        let has_tables = !(postgres.database.is_empty() && postgres.user.is_empty());
        if has_tables && postgres.listener.values().all(|listener| listener.scope.is_some()) {
            let message = "this file has tables of databases or users, but no listener for them";
            let problem = Diagnostic::new(file, None, message);
            problems.push(problem.with_help("they apply only to the listeners of their own file"));
        }
    }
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
            gathering,
            max_http_tcp_clients,
            process,
            drain,
            log,
            admin,
            stats,
            dns,
            postgres,
            http,
            tcp,
            tally,
        } = part;
        whole.workers = whole.workers.max(workers);
        first_of(&mut whole.process.pid_file, process.pid_file);
        first_of(&mut whole.gathering, gathering);
        first_of(&mut whole.drain, drain);
        first_of(&mut whole.log.level, log.level);
        first_of(&mut whole.log.output, log.output);
        self.agree("`max_http_tcp_clients`", &mut whole.max_http_tcp_clients, max_http_tcp_clients);
        self.agree("`user`", &mut whole.process.user, process.user);
        self.agree("`group`", &mut whole.process.group, process.group);
        self.agree("`[admin]`", &mut whole.admin, admin);
        self.absorb_dns(&mut whole.dns, dns);
        first_of(&mut whole.stats.node, stats.node);
        first_of(&mut whole.stats.description, stats.description);
        whole.stats.order.extend(stats.order);
        whole.stats.sockets.extend(stats.sockets);
        self.unite(&["log", "sink"], &mut whole.log.sinks, log.sinks);
        self.absorb_postgres(&mut whole.postgres, postgres);
        self.unite(&["http", "listener"], &mut whole.http.listener, http.listener);
        self.unite(&["http", "backend"], &mut whole.http.backend, http.backend);
        self.unite(&["tcp", "listener"], &mut whole.tcp.listener, tcp.listener);
        self.unite(&["tcp", "backend"], &mut whole.tcp.backend, tcp.backend);
        self.unite(&["tally"], &mut whole.tally, tally);
    }

    /// Of two values of `max_ttl`, the shorter satisfies both.
    fn absorb_dns(&mut self, whole: &mut Dns, mut part: Dns) {
        let usual = Dns::default().max_ttl;
        let asked = [&mut whole.max_ttl, &mut part.max_ttl].map(|it| std::mem::replace(it, usual));
        self.agree("`[dns]`", whole, part);
        let shortest = asked.into_iter().filter(|&it| it != usual).min().unwrap_or(usual);
        whole.max_ttl = shortest.max(whole.min_ttl);
    }

    /// A file's tables of databases and users are for its own listeners. The first to have such a
    /// listener keeps them where they are, and each later one gets a scope.
    fn absorb_postgres(&mut self, whole: &mut Section, mut part: Section) {
        let own = Scope { database: part.database, user: part.user };
        let is_taken = whole.listener.values().any(|listener| listener.scope.is_none());
        let mut unscoped = part.listener.iter_mut().filter(|(_, it)| it.scope.is_none()).peekable();
        match unscoped.peek().map(|(name, _)| (*name).clone()) {
            None => {}
            Some(name) if is_taken => {
                unscoped.for_each(|(_, listener)| listener.scope = Some(name.clone()));
                self.unite(&["postgres", "scope"], &mut part.scope, [(name, own)].into());
            }
            Some(_) => (whole.database, whole.user) = (own.database, own.user),
        }
        self.unite(&["postgres", "listener"], &mut whole.listener, part.listener);
        self.unite(&["postgres", "backend"], &mut whole.backend, part.backend);
        self.unite(&["postgres", "scope"], &mut whole.scope, part.scope);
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
