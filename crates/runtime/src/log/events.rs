//! From `tracing`'s events to lines of the main log.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Once};

use arc_swap::ArcSwapOption;
use stillwell_config::LogLevel;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};

use super::spool::Lane;
use super::{Line, Pen, escape};

/// In bytes. It has room for all that is wrong with a configuration.
const LONGEST_VALUE: usize = 16 * 1024;

static PRESENT: ArcSwapOption<(LevelFilter, Pen)> = ArcSwapOption::const_empty();
pub(super) static LOST: LazyLock<Arc<AtomicU64>> = LazyLock::new(Arc::default);

/// From now on, `pen` writes the events that are at least as severe as `level`.
pub(super) fn direct(level: LogLevel, pen: Pen) {
    static SUBSCRIBED: Once = Once::new();
    let level = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    PRESENT.store(Some(Arc::new((level, pen))));
    SUBSCRIBED.call_once(|| {
        let _ = tracing::subscriber::set_global_default(Registry::default().with(MainLog));
    });
    tracing::callsite::rebuild_interest_cache();
}

fn level() -> LevelFilter {
    PRESENT.load().as_ref().map_or(LevelFilter::OFF, |present| present.0)
}

/// Libraries log at a peer's bidding, and h2 shows the headers that it decodes.
fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("stillwell")
}

struct MainLog;

impl Layer<Registry> for MainLog {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_ours(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, Registry>) -> bool {
        is_ours(metadata) && *metadata.level() <= level()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(level())
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        context.span(id).inspect(|span| span.extensions_mut().insert(fields));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        let Some(present) = PRESENT.load_full() else { return };
        let mut fields = Fields::default();
        event.record(&mut fields);
        let had_room = present.1.write(Lane::MAIN, *event.metadata().level(), |line| {
            for span in context.event_scope(event).into_iter().flat_map(|it| it.from_root()) {
                if let Some(fields) = span.extensions().get::<Fields>() {
                    line.within(span.name(), |line| fields.write(line));
                }
            }
            fields.write(line);
        });
        if !had_room {
            LOST.fetch_add(1, Ordering::Relaxed);
        }
    }
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Kind, String)>);

enum Kind {
    Message,
    /// A number or a truth value.
    Literal,
    /// It needs no quotes in the text format.
    Phrase,
    String,
}

impl Fields {
    fn add(&mut self, field: &Field, kind: Kind, mut value: String) {
        if value.len() > LONGEST_VALUE {
            value.replace_range(value.floor_char_boundary(LONGEST_VALUE).., "...");
        }
        let name = field.name().trim_start_matches("r#");
        self.0.push((name, if name == "message" { Kind::Message } else { kind }, value));
    }

    fn write(&self, line: &mut Line) {
        for (name, kind, value) in &self.0 {
            match kind {
                Kind::Message => line.message(value),
                Kind::Literal => line.literal(name, value),
                Kind::Phrase => line.phrase(name, value),
                Kind::String => line.quoted(name, value.as_bytes()),
            };
        }
    }
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, Kind::Literal, value.to_string());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, Kind::Literal, value.to_string());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        let kind = if value.is_finite() { Kind::Literal } else { Kind::Phrase };
        self.add(field, kind, format!("{value:?}"));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, Kind::Literal, value.to_string());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, Kind::String, value.to_owned());
    }

    /// A string that was logged with `?` comes in quotes, and is not to get a second pair.
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        match escape::unquoted(&text) {
            Some(string) => self.add(field, Kind::String, string),
            None if escape::is_phrase(&text) => self.add(field, Kind::Phrase, text),
            None => self.add(field, Kind::String, text),
        }
    }
}
