//! What is left of a posted write that the kernel had no memory for, as on a host at its `tcp_mem`.
//!
//! A task sends it later. That task shares the descriptor, which holds back every later write, a
//! shutdown, a close, and a move to another worker.

use std::mem;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use rustix::net::{self, Shutdown, sockopt};

use super::sources::{self, SOURCES, Token};
use super::{outbox, spawn};
use crate::sleep;

/// The kernel doesn't say when it has memory again. A blocking `send` pauses as long between tries.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Once the stream has been dropped, no timeout of its owner's can end the wait.
const PATIENCE: Duration = Duration::from_secs(5);

struct Arrears {
    socket: Arc<OwnedFd>,
    token: Token,
    bytes: Vec<u8>,
}

#[cold]
pub(super) fn settle(socket: Arc<OwnedFd>, token: Token, bytes: &[u8]) {
    let arrears = Arrears { socket, token, bytes: bytes.to_vec() };
    spawn(async move {
        arrears.send().await;
        let mut foreign = Vec::new();
        SOURCES.with_borrow_mut(|sources| sources.resume_output(token, &mut foreign));
        foreign.into_iter().for_each(Waker::wake);
    });
}

impl Arrears {
    async fn send(mut self) {
        let (mut pause, mut last_owned) = (FIRST_PAUSE, Instant::now());
        while !self.bytes.is_empty() {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
            if Arc::strong_count(&self.socket) > 1 {
                last_owned = Instant::now();
            } else if last_owned.elapsed() > PATIENCE || self.is_to_be_reset() {
                return;
            }
            self.bytes = outbox::send(&self.socket, self.token, &self.bytes).to_vec();
        }
        if sources::with(self.token, |source| mem::take(&mut source.is_ending)) == Some(true) {
            let _ = net::shutdown(&self.socket, Shutdown::Write);
        }
    }

    fn is_to_be_reset(&self) -> bool {
        sockopt::socket_linger(&self.socket) == Ok(Some(Duration::ZERO))
    }
}

/// The peer must not take what it has got for the whole.
impl Drop for Arrears {
    fn drop(&mut self) {
        if !self.bytes.is_empty() {
            let _ = sockopt::set_socket_linger(&self.socket, Some(Duration::ZERO));
        }
    }
}
