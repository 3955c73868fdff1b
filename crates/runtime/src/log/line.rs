//! One line of a log, as text or JSON.

use std::cell::Cell;
use std::fmt::{Display, Write};
use std::time::{Duration, SystemTime};
use std::{io, mem, process};

use jiff::Timestamp;
use stillwell_config::Address;
use stillwell_config::log::{Destination, Facility, Format, Output};
use tracing::Level;

use super::{escape, takes_colour};

/// How much of a text that a client may have chosen is shown, in bytes.
const LONGEST_TEXT: usize = 2048;

thread_local! {
    /// The memory of this thread's last line.
    static SPARE: Cell<(String, String)> = const { Cell::new((String::new(), String::new())) };
}

pub(super) struct Style {
    format: Format,
    has_colour: bool,
    /// With what follows the priority in each line.
    syslog: Option<(Facility, String)>,
}

impl Style {
    pub(super) fn of(output: &Output) -> Self {
        let has_colour = match output.destination {
            Destination::Stderr => takes_colour(&io::stderr()),
            Destination::Stdout => takes_colour(&io::stdout()),
            _ => false,
        };
        let syslog = (output.destination == Destination::Syslog).then(|| {
            (output.syslog_facility, syslog_header(&output.syslog_address, &output.syslog_tag))
        });
        Self { format: output.format, has_colour, syslog }
    }
}

/// The local socket takes the C library's form, which is all that journald reads, and the network
/// RFC 5424. Both leave the time to the line itself.
fn syslog_header(address: &Address, tag: &str) -> String {
    if let Address::Unix(_) = address {
        return format!("{tag}[{}]: ", process::id());
    }
    let system = rustix::system::uname();
    let host = system.nodename().to_str().ok().filter(|name| escape::is_word(name.as_bytes()));
    format!("1 - {} {tag} {} - - ", host.unwrap_or("-"), process::id())
}

/// A line that is being written. Names are trusted, and values are not.
pub struct Line {
    text: String,
    scratch: String,
    format: Format,
}

impl Line {
    pub(super) fn begin(style: &Style, level: Level) -> Self {
        let (mut text, scratch) = SPARE.try_with(Cell::take).unwrap_or_default();
        let (name, severity, colour) = match level {
            Level::ERROR => ("error", 3, 31),
            Level::WARN => ("warn", 4, 33),
            Level::INFO => ("info", 6, 32),
            Level::DEBUG => ("debug", 7, 34),
            Level::TRACE => ("trace", 7, 35),
        };
        text.clear();
        // A string takes any text.
        if let Some((facility, header)) = &style.syslog {
            let _ = write!(text, "<{}>{header}", *facility as u8 * 8 + severity);
        }
        let (now, level) = (Timestamp::try_from(SystemTime::now()), level.as_str());
        let now = now.unwrap_or(Timestamp::UNIX_EPOCH);
        let _ = match style.format {
            Format::Json => write!(text, r#"{{"time":"{now:.6}","level":"{name}""#),
            Format::Text if style.has_colour => {
                write!(text, "\x1b[2m{now:.6}\x1b[0m \x1b[{colour}m{level:>5}\x1b[0m")
            }
            Format::Text => write!(text, "{now:.6} {level:>5}"),
        };
        Self { text, scratch, format: style.format }
    }

    /// Only the beginning of a long one is shown.
    pub fn text(&mut self, name: &str, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        if value.len() > LONGEST_TEXT {
            return self.quoted(name, &[&value[..LONGEST_TEXT], b"..."].concat());
        }
        match str::from_utf8(value) {
            Ok(word) if escape::is_word(value) => self.phrase(name, word),
            _ => self.quoted(name, value),
        }
    }

    /// Like [`Self::text`].
    pub fn display(&mut self, name: &str, value: impl Display) -> &mut Self {
        let mut scratch = mem::take(&mut self.scratch);
        scratch.clear();
        let _ = write!(scratch, "{value}");
        self.text(name, &scratch);
        self.scratch = scratch;
        self
    }

    pub fn number(&mut self, name: &str, value: u64) -> &mut Self {
        self.literal(name, value)
    }

    pub fn seconds(&mut self, name: &str, value: Duration) -> &mut Self {
        self.literal(name, format_args!("{}.{:06}", value.as_secs(), value.subsec_micros()))
    }

    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.literal(name, value)
    }

    pub(super) fn message(&mut self, message: &str) -> &mut Self {
        if self.format == Format::Json {
            return self.quoted("message", message.as_bytes());
        }
        self.text.push(' ');
        escape::write_message(message, &mut self.text);
        self
    }

    /// The fields that `fill` writes are those of the work that the line is a part of.
    pub(super) fn within(&mut self, span: &str, fill: impl FnOnce(&mut Self)) {
        let (opening, closing) = match self.format {
            Format::Text => (format!(" {span}{{"), "}:"),
            Format::Json => (format!(r#","in_{span}":{{"#), "}"),
        };
        self.text += &opening;
        let separator = self.text.len();
        fill(self);
        if self.text.len() > separator {
            self.text.remove(separator);
        }
        self.text += closing;
    }

    /// `value` has passed [`escape::is_phrase`].
    pub(super) fn phrase(&mut self, name: &str, value: &str) -> &mut Self {
        if self.format == Format::Json {
            return self.quoted(name, value.as_bytes());
        }
        self.name(name).push_str(value);
        self
    }

    pub(super) fn quoted(&mut self, name: &str, value: &[u8]) -> &mut Self {
        let format = self.format;
        escape::write_quoted(value, format, self.name(name));
        self
    }

    /// `value` is written alike in both formats.
    pub(super) fn literal(&mut self, name: &str, value: impl Display) -> &mut Self {
        let _ = write!(self.name(name), "{value}");
        self
    }

    fn name(&mut self, name: &str) -> &mut String {
        self.text.extend(match self.format {
            Format::Text => [" ", name, "="],
            Format::Json => [",\"", name, "\":"],
        });
        &mut self.text
    }

    /// The whole line, whose only line feed is its last byte.
    pub(super) fn end(&mut self) -> &[u8] {
        self.text += if self.format == Format::Json { "}\n" } else { "\n" };
        self.text.as_bytes()
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let memory = (mem::take(&mut self.text), mem::take(&mut self.scratch));
        let _ = SPARE.try_with(|spare| spare.set(memory));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Without its time.
    fn example(format: Format) -> String {
        let mut line = Line::begin(&Style { format, has_colour: false, syslog: None }, Level::WARN);
        line.within("job", |line| _ = line.number("id", 1).flag("new", true));
        line.message("done").text("a", "b").text("c", "d e=f").display("empty", "");
        line.seconds("took", Duration::from_millis(1002));
        str::from_utf8(line.end()).unwrap().split_once('Z').unwrap().1.to_owned()
    }

    #[test]
    fn both_formats_say_the_same() {
        let text = r#"  WARN job{id=1 new=true}: done a=b c="d e=f" empty="" took=1.002000"#;
        assert_eq!(example(Format::Text), format!("{text}\n"));
        let json = r#"","level":"warn","in_job":{"id":1,"new":true},"message":"done","a":"b","c":"d e=f","empty":"","took":1.002000}"#;
        assert_eq!(example(Format::Json), format!("{json}\n"));
    }
}
