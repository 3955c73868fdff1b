//! One man page for all commands. What it says of them is the text of `--help`.

use std::env;
use std::time::{Duration, SystemTime};

use clap::{Arg, Command};
use clap_mangen::roff::{Inline, Roff, bold, italic, roman};

const DESCRIPTION: &str = "\
Stillwell stands between many clients and few server connections. A surge of clients waits in a \
fair queue instead of failing, and no connection is dialled while a usable one is idle. It runs in \
the foreground, and is reloaded, upgraded and stopped without dropping work in progress.";

const SIGNALS: &[(&str, &str)] = &[
    ("SIGHUP", "Reload the configuration. A bad file changes nothing."),
    ("SIGUSR1", "Reopen the log files."),
    ("SIGUSR2", "Upgrade: start the binary anew, hand it the listening sockets, and drain."),
    ("SIGTERM", "Drain as the `[drain]` table says, and stop."),
    ("SIGINT", "Stop at once."),
];

const ENVIRONMENT: &[(&str, &str)] = &[
    ("STILLWELL_ADMIN", "The admin listener that `ctl` connects to."),
    ("STILLWELL_ADMIN_TOKEN", "The token that `ctl` shows there."),
    ("SSL_CERT_FILE", "The root certificates for servers, where no `ca_file` is set."),
    ("NOTIFY_SOCKET", "Where systemd is told of readiness, reloads and upgrades."),
    ("LISTEN_FDS", "Sockets from systemd. Each goes to the listener with its address."),
    ("NO_COLOR", "Turns colours off."),
];

const FILES: &[(&str, &str)] = &[
    ("/etc/stillwell/stillwell.toml", "The configuration of the packaged service."),
    ("/run/stillwell/admin.sock", "Where `ctl` connects unless it is told otherwise."),
    ("/usr/share/stillwell/stillwell.schema.json", "The configuration's JSON Schema."),
    ("/usr/share/doc/stillwell/", "The manual, example configurations and alert rules."),
];

const EXIT_STATUS: &[(&str, &str)] = &[
    ("0", "Success, or a stop that was asked for."),
    ("1", "Failure. Standard error has the cause."),
    ("2", "The command line could not be parsed."),
    ("3, 4, 5", "Only from `ctl`: no answer, a wait that timed out, and no permission."),
];

pub(super) fn page(command: Command) -> String {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let mut page = Page::default();
    let source = format!("Stillwell {}", command.get_version().unwrap_or_default());
    page.request("TH", &["STILLWELL", "1", &date(), &source, "User Commands"]);
    page.request("SH", &["NAME"]);
    page.prose(&format!("stillwell - {}", about(&command).replacen("A ", "a ", 1)));
    page.request("SH", &["SYNOPSIS"]);
    page.0.text([bold("stillwell"), roman(" "), italic("COMMAND"), roman(" ...")]);
    page.request("SH", &["DESCRIPTION"]);
    page.prose(DESCRIPTION);
    page.request("PP", &[]);
    page.prose("Every command takes `--help`, and `stillwell --version` prints the version.");
    page.request("SH", &["COMMANDS"]);
    command.get_subcommands().for_each(|it| page.command(it, &command));
    for (heading, items) in [
        ("SIGNALS", SIGNALS),
        ("ENVIRONMENT", ENVIRONMENT),
        ("FILES", FILES),
        ("EXIT STATUS", EXIT_STATUS),
    ] {
        page.request("SH", &[heading]);
        items.iter().for_each(|(term, meaning)| page.item(vec![bold(*term)], meaning));
    }
    page.request("SH", &["SEE ALSO"]);
    page.prose("`psql`(1), `systemctl`(1)");
    page.0.to_roff()
}

/// Today, unless the build is to be reproducible.
fn date() -> String {
    let fixed = env::var("SOURCE_DATE_EPOCH").ok().and_then(|seconds| seconds.parse::<u32>().ok());
    let time = fixed.map_or_else(SystemTime::now, |seconds| {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into())
    });
    humantime::format_rfc3339(time).to_string().chars().take_while(|it| *it != 'T').collect()
}

fn about(command: &Command) -> String {
    command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default()
}

#[derive(Default)]
struct Page(Roff);

impl Page {
    fn command(&mut self, command: &Command, parent: &Command) {
        if command.is_hide_set() {
            return;
        }
        let usage = command.clone().render_usage().to_string();
        let usage = usage.lines().next().unwrap_or_default().trim_start_matches("Usage: ");
        self.request("SS", &[usage]);
        for (index, paragraph) in about(command).split("\n\n").enumerate() {
            if index > 0 {
                self.request("PP", &[]);
            }
            self.prose(&sentence(paragraph));
        }
        let is_inherited = |argument: &Arg| {
            argument.is_global_set() && parent.get_arguments().any(|it| it == argument)
        };
        for argument in command.get_arguments() {
            if !argument.is_hide_set() && argument.get_id() != "help" && !is_inherited(argument) {
                self.item(term(argument), &meaning(argument));
            }
        }
        if let Some(examples) = command.get_after_help() {
            self.request("PP", &[]);
            self.request("nf", &[]);
            for line in examples.to_string().lines() {
                self.0.text([roman(line)]);
            }
            self.request("fi", &[]);
        }
        command.get_subcommands().for_each(|it| self.command(it, command));
    }

    fn item(&mut self, term: Vec<Inline>, meaning: &str) {
        self.request("TP", &[]);
        self.0.text(term);
        self.prose(meaning);
    }

    /// What is in backquotes becomes bold. The source's lines are kept short, as mandoc asks.
    fn prose(&mut self, text: &str) {
        const WIDTH: usize = 78;
        let (mut line, mut is_bold) = (Vec::new(), false);
        for word in text.split_whitespace() {
            let mut parts = Vec::new();
            for (index, part) in word.split('`').enumerate() {
                is_bold ^= index > 0;
                parts.extend(
                    (!part.is_empty()).then(|| if is_bold { bold(part) } else { roman(part) }),
                );
            }
            let longer = [&line[..], &[roman(" ")], &parts].concat();
            line = if line.is_empty() {
                parts
            } else if Roff::new().text(longer.clone()).to_roff().len() > WIDTH {
                self.0.text(line);
                parts
            } else {
                longer
            };
        }
        if !line.is_empty() {
            self.0.text(line);
        }
    }

    fn request(&mut self, name: &str, arguments: &[&str]) {
        self.0.control(name, arguments.iter().copied());
    }
}

fn term(argument: &Arg) -> Vec<Inline> {
    let mut term = Vec::new();
    if let Some(short) = argument.get_short() {
        term.extend([bold(format!("-{short}")), roman(", ")]);
    }
    term.extend(argument.get_long().map(|long| bold(format!("--{long}"))));
    if argument.get_action().takes_values() {
        term.extend((!term.is_empty()).then(|| roman(" ")));
        term.push(italic(argument.get_value_names().unwrap_or_default().join(" ")));
    }
    term
}

fn meaning(argument: &Arg) -> String {
    let help = argument.get_long_help().or(argument.get_help()).map(ToString::to_string);
    let mut text = help.as_deref().map(sentence).unwrap_or_default();
    if !argument.get_action().takes_values() {
        return text;
    }
    let choices = argument.get_possible_values();
    let choices: Vec<_> = choices.iter().map(|it| format!("`{}`", it.get_name())).collect();
    if !choices.is_empty() {
        text += &format!(" One of {}.", choices.join(", "));
    }
    if let [default] = argument.get_default_values() {
        text += &format!(" The default is `{}`.", default.display());
    }
    text
}

/// clap leaves out the last full stop.
fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end().trim_end_matches('.'))
}
