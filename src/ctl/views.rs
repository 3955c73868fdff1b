//! Answers as text for a terminal. Whatever came over the wire passes through [`legible`].

use std::time::Duration;

use comfy_table::{Table, presets};
use serde_json::Value;
use stillwell_runtime::operations::{legible, roughly};

/// Each is a route of the API.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum View {
    Status,
    Explain,
    Listeners,
    Clients,
    Pools,
    Connections,
    Servers,
    Overrides,
}

/// The fields that are numbers of seconds.
const TIMES: [&str; 8] =
    ["uptime", "state_for", "connected_for", "held_for", "longest_wait", "age", "lag", "lasted"];
/// A client chooses some of the text, and could make every row as wide as it liked.
const WIDEST: usize = 120;

impl View {
    pub(super) fn render(self, answer: &Value) -> String {
        let rows = answer.as_array().map_or(&[][..], Vec::as_slice);
        let fields = match self {
            Self::Status => return status(answer),
            Self::Explain => return explanation(rows),
            _ if rows.is_empty() => return format!("no {}", <&str>::from(self)),
            Self::Listeners => {
                let fields = "protocol listener address admitted max_clients waiting \
                              backlog_depth backlog_limit overflows";
                return table(&rows.iter().flat_map(by_socket).collect::<Vec<_>>(), fields);
            }
            Self::Clients => {
                "id listener peer user database application state state_for connection held_for \
                 connected_for"
            }
            Self::Pools => {
                "backend server database user size busy idle opening waiting longest_wait \
                 waiting_for paused last_error"
            }
            Self::Connections => "id backend server database user process age client peer state",
            Self::Servers => {
                "protocol backend server address state weight role lag in_flight uses reason"
            }
            Self::Overrides => {
                "kind protocol backend server database user weight by since in_effect"
            }
        };
        table(rows, fields)
    }
}

/// Keeps the line ends of a message that has several lines.
pub(super) fn lines(text: &str) -> String {
    text.lines().map(legible).collect::<Vec<_>>().join("\n")
}

/// JSON need not escape all that a terminal obeys, but it may.
pub(super) fn json(answer: &Value) -> String {
    let mut text = String::new();
    for next in format!("{answer:#}").chars() {
        if matches!(next, '\n' | ' '..='~') || next.escape_debug().len() == 1 {
            text.push(next);
        } else {
            text.extend(next.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    text
}

fn status(status: &Value) -> String {
    let fields = ["version", "pid", "phase", "uptime", "workers", "clients"];
    let earlier = status["predecessors"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| format!("draining pid {}, clients {}", cell(it, "pid"), cell(it, "clients")));
    let own = fields.map(|field| format!("{field:9}{}", cell(status, field)));
    own.into_iter().chain(earlier).collect::<Vec<_>>().join("\n")
}

fn explanation(diagnoses: &[Value]) -> String {
    if diagnoses.is_empty() {
        return "nothing limits the service now".to_owned();
    }
    let paragraph = |row: &Value| {
        let text = |field: &str| legible(row[field].as_str().unwrap_or_default());
        let (kind, lasted) = (text("kind"), cell(row, "lasted"));
        format!("{kind}, for {lasted}\n  {}\n  help: {}", text("message"), text("advice"))
    };
    diagnoses.iter().map(paragraph).collect::<Vec<_>>().join("\n\n")
}

/// A listener's row once for each of its sockets, of which it has none while it drains.
fn by_socket(listener: &Value) -> Vec<Value> {
    let with = |socket: &Value| {
        let fields = [listener, socket].into_iter().filter_map(Value::as_object).flatten();
        fields.map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    let sockets = listener["sockets"].as_array().filter(|sockets| !sockets.is_empty());
    sockets.map_or_else(|| vec![listener.clone()], |sockets| sockets.iter().map(with).collect())
}

/// Leaves out the columns that no row has a value for.
fn table(rows: &[Value], fields: &str) -> String {
    let is_used = |field: &&str| rows.iter().any(|row| !row[field].is_null());
    let fields: Vec<_> = fields.split(' ').filter(is_used).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(fields.iter().map(|field| field.to_uppercase()));
    table.add_rows(rows.iter().map(|row| fields.iter().map(move |field| cell(row, field))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn cell(row: &Value, field: &str) -> String {
    let time = row[field].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let mut text = legible(&match (&row[field], time) {
        (_, Some(time)) if TIMES.contains(&field) => roughly(time),
        (Value::Null, _) => "-".to_owned(),
        (Value::Bool(is_so), _) => if *is_so { "yes" } else { "no" }.to_owned(),
        (Value::String(text), _) => text.clone(),
        (other, _) => other.to_string(),
    });
    if let Some((cut, _)) = text.char_indices().nth(WIDEST) {
        text.replace_range(cut.., "...");
    }
    text
}
