//! The sections `defaults`, `frontend`, `backend` and `listen`.

use std::collections::HashMap;

use super::binds::Bind;
use super::checks::Checks;
use super::dispatch::{self, Setting, Side};
pub(super) use super::servers::Server;
use super::settings::Settings;
use super::syntax::{Line, Section};
use super::{Context, PROXY, observing, rules, values};
use crate::import::draft::Place;
use crate::import::report::Fault;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Defaults,
    Frontend,
    Backend,
    Listen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Tcp,
    Http,
}

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) kind: Kind,
    /// Empty for `defaults` without one.
    pub(super) name: String,
    /// Of its header.
    pub(super) place: Place,
    /// As the file says. What its listeners speak is [`super::assembly::Parts::protocol`].
    pub(super) mode: Mode,
    pub(super) is_disabled: bool,
    pub(super) description: Option<String>,
    pub(super) default_backend: Option<Setting<String>>,
    pub(super) binds: Vec<Bind>,
    /// Even if none could be read.
    pub(super) has_bind_line: bool,
    pub(super) servers: Vec<Server>,
    pub(super) server_names: super::servers::Names,
    pub(super) default_server: Settings,
    /// What needs no more than its directive's name and a value.
    pub(super) settings: Settings,
    pub(super) checks: Checks,
    pub(super) rules: rules::State,
    pub(super) observing: observing::State,
}

/// All but `defaults`, in the file's order.
pub(super) fn read_all(sections: &[Section], context: &mut Context<'_, '_>) -> Vec<Proxy> {
    let (mut defaults, mut proxies) = (Vec::new(), Vec::<Proxy>::new());
    let mut places = HashMap::<String, Vec<usize>>::new();
    for section in sections {
        let Some(kind) = Kind::of(section.keyword()) else { continue };
        let mut proxy = begin(kind, &section.header, &defaults, context);
        section.lines.iter().for_each(|line| proxy.read(line, context));
        if kind == Kind::Defaults {
            defaults.push(proxy);
            continue;
        }
        let namesakes = places.entry(proxy.name.clone()).or_default();
        if let Some(twin) =
            namesakes.iter().map(|&it| &proxies[it]).find(|it| it.clashes_with(&proxy))
        {
            let message = format!("line {} has a proxy named `{}` too", twin.place.line, twin.name);
            context.job.report.error(&proxy.place, Fault::new(message));
        } else {
            namesakes.push(proxies.len());
            proxies.push(proxy);
        }
    }
    proxies
}

/// A proxy starts from the last `defaults` above it, and `defaults` from nothing, unless `from`
/// names others.
fn begin(kind: Kind, header: &Line, defaults: &[Proxy], context: &mut Context<'_, '_>) -> Proxy {
    let (words, place, report) = (&header.words[1..], &header.place, &mut context.job.report);
    let (words, parent) = match words {
        [before @ .., from, name] if from == "from" => {
            let parent = defaults.iter().rfind(|it| it.name == *name);
            if parent.is_none() {
                report.error(place, Fault::new(format!("no `defaults` above is named `{name}`")));
            }
            (before, parent)
        }
        _ => (words, defaults.last().filter(|_| kind != Kind::Defaults)),
    };
    let name = words.first().cloned().unwrap_or_default();
    if kind != Kind::Defaults {
        report.check(place, values::name(&name));
    }
    let mut proxy = parent.map_or_else(|| Proxy::new(place, &context.global.server), Proxy::clone);
    (proxy.kind, proxy.name, proxy.place, proxy.description) = (kind, name, place.clone(), None);
    proxy.checks = proxy.checks.inherited();
    proxy.rules = proxy.rules.inherited(kind);
    proxy.observing = proxy.observing.inherited(kind);
    match words {
        [] | [_] => {}
        [_, rest @ ..] if matches!(kind, Kind::Frontend | Kind::Listen) => {
            let words = ["bind".to_owned()].into_iter().chain(rest.iter().cloned()).collect();
            proxy.read(&Line { words, place: place.clone() }, context);
        }
        _ => report.error(place, Fault::new(format!("`{}` takes one name", header.words[0]))),
    }
    proxy
}

impl Kind {
    pub(super) fn of(keyword: &str) -> Option<Self> {
        match keyword {
            "defaults" => Some(Self::Defaults),
            "frontend" => Some(Self::Frontend),
            "backend" => Some(Self::Backend),
            "listen" => Some(Self::Listen),
            _ => None,
        }
    }

    pub(super) fn has_front(self) -> bool {
        self != Self::Backend
    }

    pub(super) fn has_back(self) -> bool {
        self != Self::Frontend
    }
}

impl Mode {
    /// The name of its table in the draft.
    pub(super) fn table(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Http => "http",
        }
    }
}

impl Proxy {
    fn new(place: &Place, default_server: &Settings) -> Self {
        Self {
            kind: Kind::Defaults,
            name: String::new(),
            place: place.clone(),
            mode: Mode::Tcp,
            is_disabled: false,
            description: None,
            default_backend: None,
            binds: Vec::new(),
            has_bind_line: false,
            servers: Vec::new(),
            server_names: super::servers::Names::default(),
            default_server: default_server.clone(),
            settings: Settings::default(),
            checks: Checks::default(),
            rules: rules::State::default(),
            observing: observing::State::default(),
        }
    }

    /// Whether a server's port depends on the one that a client connects to.
    pub(super) fn follows_port(&self) -> bool {
        self.servers.iter().any(|server| server.offset.is_some())
    }

    fn read(&mut self, line: &Line, context: &mut Context<'_, '_>) {
        let found = dispatch::find(PROXY, "keyword", line, &mut context.job.report);
        let Some((keyword, statement)) = found else { return };
        let section = match keyword.side {
            Side::Front if !self.kind.has_front() => "backend",
            Side::Back if !self.kind.has_back() => "frontend",
            _ => {
                let outcome = (keyword.apply)(self, &statement, context);
                context.job.report.check(&line.place, outcome);
                return;
            }
        };
        let message = format!("`{}` has no effect in a {section}, as in HAProxy", statement.name);
        context.job.report.notice(&line.place, message);
    }

    fn clashes_with(&self, other: &Self) -> bool {
        let both = |has: fn(Kind) -> bool| has(self.kind) && has(other.kind);
        self.name == other.name && (both(Kind::has_front) || both(Kind::has_back))
    }
}
