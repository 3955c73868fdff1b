//! A listener's access log.

use stillwell_config::Listening;
use tracing::Level;

use super::spool::Lane;
use super::{DROPPED, Line, Pen};
use crate::{Card, Counter, Metrics};

pub struct AccessLog {
    pen: Pen,
    dropped: Counter,
}

impl AccessLog {
    /// `None` if the listener has none. [`Logs::open`](super::Logs::open) has found out before
    /// whether the destination can be opened.
    pub fn new(metrics: &Metrics, protocol: &str, name: &str, config: &Listening) -> Option<Self> {
        let pen = Pen::new(config.access_log.as_ref()?).inspect_err(|error| {
            tracing::error!(%protocol, listener = %name, %error, "cannot keep an access log");
        });
        let labels = vec![("log", format!("{protocol}.{name}"))];
        Some(Self { pen: pen.ok()?, dropped: metrics.counter(DROPPED, &labels) })
    }

    /// Writes a line about one `subject`, such as a request. It begins with who the client is.
    pub fn write(&self, card: &Card, subject: &str, fill: impl FnOnce(&mut Line)) {
        let had_room = self.pen.write(Lane::of_this_worker(), Level::INFO, |line| {
            card.introduce(line.message(subject));
            fill(line);
        });
        if !had_room {
            self.dropped.count();
        }
    }
}
