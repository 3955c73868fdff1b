//! A connection's line in the access log.

use stillwell_runtime::log::Line;

use super::Ending;
use crate::access::Trail;
use crate::exchange::Traffic;

pub(super) struct Record {
    pub(super) trail: Trail,
    pub(super) traffic: Traffic,
    /// What the client asked for by SNI.
    pub(super) server_name: Option<String>,
}

impl Record {
    pub(super) fn new() -> Box<Self> {
        Box::new(Self { trail: Trail::new(), traffic: Traffic::default(), server_name: None })
    }

    pub(super) fn write(&mut self, ending: Ending, line: &mut Line) {
        if let Some(name) = &self.server_name {
            line.text("sni", name);
        }
        line.number("bytes_received", self.traffic.received);
        line.number("bytes_sent", self.traffic.sent);
        self.trail.write(line);
        line.text("ending", <&str>::from(ending));
    }
}
