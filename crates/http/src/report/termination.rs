//! HAProxy's termination states.

use stillwell_runtime::{Card, Order};

use crate::access::Trail;
use crate::failure::Failure;
use crate::tcp::Ending;

/// Who ended it, and at which stage. A capital is an error or a close, and a small letter a timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Termination {
    pub(super) cause: u8,
    pub(super) phase: u8,
}

impl Termination {
    pub(crate) const NORMAL: Self = Self::of(b"--");
    /// The proxy has answered.
    pub(crate) const LOCAL: Self = Self::of(b"LR");
    pub(crate) const DENIED: Self = Self::of(b"PR");
    pub(crate) const HELD_BACK: Self = Self::of(b"PT");

    const fn of(&[cause, phase]: &[u8; 2]) -> Self {
        Self { cause, phase }
    }

    pub(super) fn is_normal(self) -> bool {
        matches!(self.cause, b'-' | b'L')
    }

    pub(crate) fn of_failure(failure: Failure, trail: &Trail) -> Self {
        let cause = match failure {
            Failure::NoBackend | Failure::NoServer => return Self::of(b"SC"),
            Failure::Unreachable => return Self::unreachable(trail),
            Failure::QueueTimeout => return Self::of(b"sQ"),
            Failure::IncompleteRequest | Failure::Abandoned | Failure::ClientGone => b'C',
            Failure::HeadTimeout | Failure::BodyTimeout | Failure::SendTimeout => b'c',
            Failure::ServerRefused | Failure::ServerClosed | Failure::IncompleteResponse => b'S',
            Failure::ResponseTimeout => b's',
            Failure::ServerDown => b'D',
            Failure::TooManyClients => b'R',
            _ => b'P',
        };
        Self { cause, phase: phase(trail) }
    }

    /// For a TCP connection or a tunnel.
    pub(super) fn of_ending(ending: Ending, trail: &Trail, blames_server: bool) -> Self {
        let cause = match ending {
            Ending::Closed => return Self::NORMAL,
            Ending::NoBackend | Ending::NoServer => return Self::of(b"SC"),
            Ending::Unreachable => return Self::unreachable(trail),
            Ending::QueueTimeout => return Self::of(b"sQ"),
            Ending::ClientReset | Ending::Abandoned | Ending::TlsFailed => b'C',
            Ending::ServerReset => b'S',
            Ending::IdleTimeout if blames_server => b's',
            Ending::IdleTimeout => b'c',
            Ending::ServerDown => b'D',
            Ending::Killed | Ending::Shutdown => b'K',
            Ending::TooManyClients => b'R',
            Ending::Denied => b'P',
        };
        Self { cause, phase: if trail.connected.is_some() { b'D' } else { phase(trail) } }
    }

    /// For a request whose task was dropped. An HTTP/2 client's streams go with its connection.
    pub(crate) fn of_interruption(card: &Card, is_stream: bool, trail: &Trail) -> Self {
        let cause = if is_stream && !card.has(Order::Kill) { b'C' } else { b'K' };
        Self { cause, phase: phase(trail) }
    }

    fn unreachable(trail: &Trail) -> Self {
        Self::of(if trail.has_met_silence { b"sC" } else { b"SC" })
    }
}

fn phase(trail: &Trail) -> u8 {
    match trail {
        Trail { answered: Some(_), .. } => b'D',
        Trail { connected: Some(_), .. } => b'H',
        Trail { seated: Some(_), .. } => b'C',
        Trail { asked: Some(_), .. } => b'Q',
        _ => b'R',
    }
}
