//! Both ends of a connection in memory, for tests and fuzz targets.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::RecvStream;
use h2::client::SendRequest;
use h2::server::SendResponse;
use http::Request;

use super::pipe::Pipe;

pub(super) struct Joined {
    pub(super) opener: SendRequest<Bytes>,
    /// The last stream that has reached the server's end.
    pub(super) accepted: Option<(Request<RecvStream>, SendResponse<Bytes>)>,
    client: h2::client::Connection<Pipe, Bytes>,
    server: h2::server::Connection<Pipe, Bytes>,
    near: Pipe,
    far: Pipe,
}

/// Nothing here needs waking.
pub(super) fn context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

impl Joined {
    /// Each end lets a stream have `window` bytes unread.
    pub(super) fn new(window: u32) -> Self {
        let (near, far) = (Pipe::default(), Pipe::default());
        let (mut client, mut server) = (h2::client::Builder::new(), h2::server::Builder::new());
        client.initial_window_size(window).data_frame_budget(1 << 30);
        server.initial_window_size(window).data_frame_budget(1 << 30);
        let Poll::Ready(Ok((opener, client))) =
            pin!(client.handshake(near.clone())).poll(&mut context())
        else {
            panic!("a client's handshake waits for nothing")
        };
        near.pass_to(&far, usize::MAX);
        let Poll::Ready(Ok(server)) = pin!(server.handshake(far.clone())).poll(&mut context())
        else {
            panic!("no preface")
        };
        let mut joined = Self { opener, accepted: None, client, server, near, far };
        while joined.turn(usize::MAX) {}
        joined
    }

    /// Moves at most `most` bytes each way, and tells whether there were any.
    pub(super) fn turn(&mut self, most: usize) -> bool {
        assert!(Pin::new(&mut self.client).poll(&mut context()).is_pending());
        let has_moved = self.near.pass_to(&self.far, most);
        while let Poll::Ready(accepted) = self.server.poll_accept(&mut context()) {
            self.accepted = Some(accepted.and_then(Result::ok).expect("the connection goes on"));
        }
        self.far.pass_to(&self.near, most) | has_moved
    }
}
