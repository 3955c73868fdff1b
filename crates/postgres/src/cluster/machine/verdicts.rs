//! The state that each server is in, and putting all that into words.

use stillwell_config::cluster::Target;

use super::election::Hold;
use super::{Contact, Line, Machine, State};
use crate::cluster::sight::Receiver;
use crate::cluster::view::Obstacle;

const HIDDEN_POSITIONS: &str = "WAL positions are hidden from the monitor, so lag is unknown and \
    writers' reads use the primary; let its user execute pg_current_wal_insert_lsn, \
    pg_current_wal_flush_lsn, pg_walfile_name and pg_last_wal_replay_lsn";
const HIDDEN_IDENTITY: &str = "the system identifier or the timeline is hidden from the monitor, so \
    a stranger or an old primary may go unnoticed; let its user execute pg_control_system and \
    pg_walfile_name";
const HIDDEN_RECEIVER: &str = "the standby's timeline shows only after its next restartpoint; \
    grant pg_monitor to the monitor's user, and it shows at once";

impl Machine {
    pub(super) fn assess(&mut self, server: usize) {
        (self.members[server].offer, self.members[server].lag) = (None, None);
        let member = &self.members[server];
        let cut = match () {
            () if self.is_stranger(member) => Some("the server belongs to another cluster"),
            () if self.is_superseded(member) => Some("another server has become the primary"),
            () if member.is_down() && !self.still_sends_wal(server) => {
                Some("the server does not answer")
            }
            () => None,
        };
        let state = match self.primary {
            _ if member.is_down() => State::Down,
            _ if member.contact == Contact::Pending => State::Unknown,
            _ if !member.is_reachable() => State::Unanswering,
            Err(Hold::Starting | Hold::Strangers) => State::Unknown,
            Ok(primary) if primary == server => State::Primary,
            _ if self.is_stranger(member) => State::Stranger,
            _ if self.is_superseded(member) => State::Superseded,
            Err(Hold::Rumoured(_)) if member.is_primary() => member.state,
            _ if member.is_primary() => State::Contested,
            _ if member.is_detached => State::Detached,
            _ => self.assess_standby(server),
        };
        if cut.is_some() {
            self.end_term(server, cut);
        }
        if state != self.members[server].state {
            self.members[server].state = state;
            self.report_state(server);
        }
        self.report_hidden(server);
    }

    fn report_state(&mut self, server: usize) {
        let member = &self.members[server];
        let timeline =
            member.timeline().map(|it| format!(", on timeline {it}")).unwrap_or_default();
        let (is_warning, text) = match member.state {
            State::Unanswering if member.is_overdue => (true, "is slow to answer".to_owned()),
            // These have lines of their own, with the cause.
            State::Unknown | State::Unanswering | State::Contested => return,
            State::Primary => (false, format!("is the primary{timeline}")),
            State::Standby => (false, format!("is a standby{timeline}")),
            State::CatchingUp => (false, "is a standby, and is used once it has caught up".into()),
            State::Lagging => (true, "is behind by more than max_lag, and gets no reads".into()),
            State::OtherTimeline => {
                (true, "is not shown to be on the primary's timeline, and gets no reads".into())
            }
            State::Detached => {
                (true, "is back, but gets no reads until it is enabled, or a reload".into())
            }
            State::Superseded => {
                (true, format!("is a superseded primary{timeline}, and is not used"))
            }
            State::Stranger => (true, "has another system identifier, and is not used".into()),
            State::Down => (true, format!("is down: {}", member.cause)),
        };
        let text = format!("the server {text}");
        self.outcome.lines.push(Line { is_warning, server: Some(server), text });
    }

    pub(super) fn report_contact(&mut self, server: usize) {
        let member = &self.members[server];
        let what = match member.contact {
            Contact::Pending | Contact::Answering => return,
            Contact::Interrupted => "the monitor's connection has ended",
            Contact::Refusing => "the monitor cannot log in, so clients' logins must tell the role",
            Contact::Unready => "the server is not ready",
            Contact::Silent => "the server does not answer",
        };
        self.warn(Some(server), format!("{what}: {}", member.cause));
    }

    fn report_hidden(&mut self, server: usize) {
        let member = &self.members[server];
        let (Some(sight), Contact::Answering) = (&member.sight, member.contact) else { return };
        let (lacks_positions, lacks_identity) = match member.state {
            State::Primary => (!self.has_readings(), sight.system.and(sight.timeline).is_none()),
            State::Standby => (sight.replayed.is_none(), sight.system.is_none()),
            _ => (false, false),
        };
        let lacks_receiver =
            member.state == State::OtherTimeline && sight.receiver == Receiver::Running;
        for (applies, about, text) in [
            (lacks_positions && self.routing.route_reads, None, HIDDEN_POSITIONS),
            (lacks_identity && self.members.len() > 1, None, HIDDEN_IDENTITY),
            (lacks_receiver, Some(server), HIDDEN_RECEIVER),
        ] {
            if applies && !self.warned.contains(&(about, text)) {
                self.warned.push((about, text));
                self.warn(about, text);
            }
        }
    }

    pub(super) fn report_hold(&mut self, next: Result<usize, Hold>) {
        let Err(hold) = next else { return };
        let is_expected = hold == Hold::Vacant && self.target != Target::Primary;
        if next != self.primary && !is_expected {
            self.warn(None, format!("writes are held: {}", self.explain(hold)));
        }
    }

    /// Why the backend's `target` leads nowhere.
    pub(super) fn obstacle(&self) -> Obstacle {
        match (self.primary, self.target) {
            (Err(hold @ (Hold::Starting | Hold::Strangers)), _)
            | (Err(hold), Target::Primary | Target::Any) => {
                Obstacle { gist: gist(hold), explanation: self.explain(hold) }
            }
            (Ok(server), Target::Primary | Target::Any) => {
                let explanation =
                    format!("an operator has drained or disabled {}", self.members[server].label);
                Obstacle { gist: "an operator has drained or disabled the primary", explanation }
            }
            _ => {
                let gist = "there is no usable standby";
                Obstacle { gist, explanation: format!("{gist} ({})", self.roll_call()) }
            }
        }
    }

    fn explain(&self, hold: Hold) -> String {
        let label = |server: usize| &self.members[server].label;
        match hold {
            Hold::Starting | Hold::Strangers => gist(hold).to_owned(),
            Hold::Rivals(one, other) => format!(
                "{} and {} are both primaries, and neither supersedes the other",
                label(one),
                label(other)
            ),
            Hold::Unanswered(server) => format!("the primary {} does not answer", label(server)),
            Hold::Rumoured(server) => format!("{} seems to have been promoted", label(server)),
            Hold::Superseded(server) => {
                format!("there is no primary but {}, which is superseded", label(server))
            }
            Hold::Vacant => format!("there is no primary ({})", self.roll_call()),
        }
    }

    fn roll_call(&self) -> String {
        let entries = self.members.iter().map(|member| match member.contact {
            Contact::Refusing if member.sight.is_none() => {
                format!("{}: refuses the monitor", member.label)
            }
            _ => format!("{}: {}", member.label, <&str>::from(member.state)),
        });
        entries.collect::<Vec<_>>().join(", ")
    }

    pub(super) fn warn(&mut self, server: Option<usize>, text: impl Into<String>) {
        self.outcome.lines.push(Line { is_warning: true, server, text: text.into() });
    }
}

fn gist(hold: Hold) -> &'static str {
    match hold {
        Hold::Starting => "the servers' roles are not known yet",
        Hold::Strangers => "the servers' system identifiers differ, and none is the most common",
        Hold::Rivals(..) => "two servers are both primaries, and neither supersedes the other",
        Hold::Unanswered(_) => "the primary does not answer",
        Hold::Rumoured(_) => "a standby seems to have been promoted",
        Hold::Superseded(_) => "there is no primary but one that is superseded",
        Hold::Vacant => "there is no primary",
    }
}
