//! What passes between the process and systemd. Without one, none of it does anything.

use anyhow::{Context, Result};
use sd_notify::NotifyState;
use stillwell_runtime::net::{Listener, activated_sockets};

/// Ask before anything is opened.
pub(super) fn sockets() -> Result<Vec<Listener>> {
    let adopted =
        activated_sockets().and_then(|sockets| sockets.into_iter().map(Listener::adopt).collect());
    adopted.context("cannot use a socket that the service manager has passed")
}

pub(super) fn is_present() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

pub(crate) fn ready() {
    tell(&[NotifyState::Ready]);
}

pub(crate) fn reloading() {
    let now = NotifyState::monotonic_usec_now().ok();
    tell(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
}

pub(crate) fn stopping() {
    tell(&[NotifyState::Stopping]);
}

/// The service goes on in `process`, however this one ends.
pub(super) fn passed_to(process: u32) {
    tell(&[NotifyState::MainPid(process), NotifyState::Ready]);
}

fn tell(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify the service manager");
    }
}
