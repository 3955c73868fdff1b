//! The commands of the runtime API, in HAProxy's words.

use std::time::Duration;

use stillwell_config::stats::Level;

use super::{Session, state};
use crate::stats::page::is_hidden;
use crate::stats::survey::Proxy;
use crate::stats::table::{self, Format};
use crate::stats::{info, rows};

const HELP: &str = "  \
  disable server <bk>/<srv>               : put a server in maintenance
  enable server <bk>/<srv>                : end a server's maintenance
  enable health <bk>/<srv>                : tell whether a server is checked
  get weight <bk>/<srv>                   : show a server's weight
  set server <bk>/<srv> [opts]            : change a server's state, weight or addr
  set timeout cli <seconds>               : change this session's timeout
  set weight <bk>/<srv> <weight>[%]       : change a server's weight
  show backend                            : list the backends
  show cli level                          : show this session's level
  show info [json|typed]                  : describe the process
  show servers state [<backend>]          : list the state of servers
  show stat [json|no-maint|typed|up]*     : show the counters of proxies and servers
  show version                            : show the version
  shutdown sessions server <bk>/<srv>     : end a server's sessions
  operator                                : lower this session's level to operator
  user                                    : lower this session's level to user
  help                                    : list the commands
  prompt                                  : toggle interactive mode
  quit                                    : disconnect
";
const IN_THE_FILE: &str =
    "Unknown command. Stillwell takes this from its configuration: change the file and reload.\n";
pub(super) const DENIED: &str = "Permission denied\n";

impl Session {
    /// Empty, or whole lines.
    pub(super) async fn answer(&mut self, words: &[String]) -> String {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let Some((level, _)) = self.terms() else { return DENIED.to_owned() };
        match words[..] {
            [] if self.is_interactive => {}
            ["prompt", ..] => self.is_interactive = !self.is_interactive,
            ["quit", ..] => self.has_quit = true,
            ["operator"] if level < Level::Operator => return DENIED.to_owned(),
            ["operator"] => self.level = Level::Operator,
            ["user"] => self.level = Level::User,
            ["set", "timeout", "cli", time] => match seconds(time) {
                Some(time) => self.timeout = Some(time),
                None => return "Invalid timeout value.\n".to_owned(),
            },
            ["help", ..] => {
                return format!("The following commands are valid at this level:\n{HELP}");
            }
            ["show", "cli", "level"] => return format!("{level}\n"),
            ["show", "version"] => {
                return format!("{}\n", info::version(self.statistics.operations.status().version));
            }
            ["set", "severity-output", "none"] => {}
            ["set", "maxconn" | "rate-limit", ..]
            | ["add" | "del", "server", ..]
            | ["enable" | "disable" | "shutdown", "frontend", ..]
            | ["add" | "del" | "set" | "clear", "acl" | "map", ..]
            | ["new" | "set" | "commit" | "add" | "del", "ssl", ..] => {
                return IN_THE_FILE.to_owned();
            }
            _ => {
                let unknown = || {
                    format!(
                        "Unknown command. Please enter one of the following commands only:\n{HELP}"
                    )
                };
                return self.about_proxies(&words, level).await.unwrap_or_else(unknown);
            }
        }
        String::new()
    }

    async fn about_proxies(&self, words: &[&str], level: Level) -> Option<String> {
        let config = self.statistics.config();
        let proxies = self.statistics.survey(&config);
        Some(match words {
            ["show", "stat", options @ ..] => show_stat(&proxies, options, level),
            ["show", "info", options @ ..] => {
                info::print(&info::facts(&self.statistics, &config, &proxies), format(options))
            }
            ["show", "servers", "state", backend @ ..] => {
                state::print(&proxies, backend.first().copied())
            }
            ["show", "backend", ..] => {
                let backends = proxies.iter().filter(|it| it.back.is_some());
                backends.fold("# name\n".to_owned(), |text, it| text + it.name + "\n")
            }
            _ => {
                self.about_a_server(words, level, &config, &proxies).await?.unwrap_or_else(|it| it)
            }
        })
    }
}

pub(in crate::stats) fn show_stat(proxies: &[Proxy<'_>], options: &[&str], level: Level) -> String {
    let mut options = options.strip_prefix(&["domain", "proxy"]).unwrap_or(options);
    let mut rows = rows::of(proxies, level >= Level::Operator);
    let is_option = |word: &str| matches!(word, "typed" | "json" | "desc" | "up" | "no-maint");
    if let [proxy, kinds, server, rest @ ..] = options
        && !is_option(kinds)
    {
        let named = proxies.iter().find(|it| it.name == *proxy).map(|it| it.id.cast_signed());
        let Some(proxy) = named.or(proxy.parse().ok()).filter(|&id| id != 0) else {
            return "No such proxy.\n".to_owned();
        };
        let [kinds, server] = [kinds, server].map(|it| it.parse::<i64>().unwrap_or(0));
        rows.retain(|row| {
            (proxy == -1 || proxy == row.proxy.cast_signed())
                && kinds & (1 << row.kind as u8) != 0
                && (server == -1 || row.server == 0 || server == row.server.cast_signed())
        });
        options = rest;
    }
    for (option, states) in [("up", &["MAINT", "DOWN"][..]), ("no-maint", &["MAINT"])] {
        rows.retain(|row| !options.contains(&option) || !is_hidden(row, states));
    }
    table::print(&rows, format(options))
}

fn format(options: &[&str]) -> Format {
    match () {
        () if options.contains(&"json") => Format::Json,
        () if options.contains(&"typed") => Format::Typed,
        () => Format::Plain,
    }
}

pub(in crate::stats) fn seconds(text: &str) -> Option<Duration> {
    let (digits, unit) =
        text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let (_, length) = [("", 1), ("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)]
        .into_iter()
        .find(|it| it.0 == unit)?;
    let seconds = digits.parse::<u32>().ok().filter(|&it| it > 0)?.checked_mul(length)?;
    Some(Duration::from_secs(seconds.into()))
}
