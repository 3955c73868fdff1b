//! The sections `defaults`, `frontend`, `backend` and `listen`.

use super::dispatch::{self, Keyword, Setting, Side, Statement, back, either, front};
use super::syntax::{Line, Section};
use super::{Context, PROXY, observing, rules, values};
use crate::import::directive::{Directive, honoured};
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
    pub(super) binds: Vec<Setting<String>>,
    pub(super) servers: Vec<Server>,
    pub(super) rules: rules::State,
    pub(super) observing: observing::State,
}

#[derive(Clone)]
pub(super) struct Server {
    pub(super) name: String,
    pub(super) place: Place,
    pub(super) address: String,
    /// Its own, or that of `default-server`.
    pub(super) cookie: Option<Setting<String>>,
}

pub(super) const DIRECTIVES: &[Directive<Keyword>] = &[
    honoured(&["mode"], "`[http.…]` or `[tcp.…]` tables", either(mode)),
    honoured(&["bind"], "a listener's `address`", front(bind)),
    honoured(&["server"], "one of `servers`", back(server)),
    honoured(&["default_backend"], "a listener's `backend`", front(default_backend)),
];

/// All but `defaults`, in the file's order.
pub(super) fn read_all(sections: &[Section], context: &mut Context<'_, '_>) -> Vec<Proxy> {
    let (mut defaults, mut proxies) = (Vec::new(), Vec::<Proxy>::new());
    for section in sections {
        let Some(kind) = Kind::of(section.keyword()) else { continue };
        let mut proxy = begin(kind, &section.header, &defaults, context);
        section.lines.iter().for_each(|line| proxy.read(line, context));
        if kind == Kind::Defaults {
            defaults.push(proxy);
        } else if let Some(twin) = proxies.iter().find(|it| it.clashes_with(&proxy)) {
            let message = format!("line {} has a proxy named `{}` too", twin.place.line, twin.name);
            context.job.report.error(&proxy.place, Fault::new(message));
        } else {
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
    let mut proxy = parent.map_or_else(|| Proxy::new(place), Proxy::clone);
    (proxy.kind, proxy.name, proxy.place, proxy.description) = (kind, name, place.clone(), None);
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
    fn new(place: &Place) -> Self {
        Self {
            kind: Kind::Defaults,
            name: String::new(),
            place: place.clone(),
            mode: Mode::Tcp,
            is_disabled: false,
            description: None,
            default_backend: None,
            binds: Vec::new(),
            servers: Vec::new(),
            rules: rules::State::default(),
            observing: observing::State::default(),
        }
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

fn mode(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    proxy.mode = match it.one("`http` or `tcp`")? {
        "http" => Mode::Http,
        "tcp" => Mode::Tcp,
        _ => return Err(it.expects("`http` or `tcp`")),
    };
    Ok(())
}

fn bind(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    proxy.binds.push(it.setting(it.one("an address")?.to_owned()));
    Ok(())
}

fn server(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    let [name, address, options @ ..] = it.arguments else {
        return Err(it.expects("a name and an address"));
    };
    let cookie =
        options.windows(2).find(|it| it[0] == "cookie").map(|pair| it.setting(pair[1].clone()));
    let (name, address, place) = (name.clone(), address.clone(), it.place.clone());
    proxy.servers.push(Server { name, place, address, cookie });
    Ok(())
}

fn default_backend(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    proxy.default_backend = Some(it.setting(it.one("a backend's name")?.to_owned()));
    Ok(())
}
