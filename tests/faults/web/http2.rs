//! HTTP/2 bodies.

use bytes::Bytes;
use h2::{RecvStream, SendStream};

use super::order::{Body, pieces};

/// h2 holds what the windows don't allow yet.
pub(super) fn send(stream: &mut SendStream<Bytes>, body: &'static [u8], seed: u64) -> Option<()> {
    pieces(body, seed).try_for_each(|piece| stream.send_data(piece.into(), false)).ok()
}

pub(super) async fn receive(mut stream: RecvStream) -> Body {
    let mut bytes = Vec::new();
    while let Some(data) = stream.data().await {
        let Ok(data) = data else { return Body { bytes, looks_whole: false } };
        let _ = stream.flow_control().release_capacity(data.len());
        bytes.extend_from_slice(&data);
    }
    Body { bytes, looks_whole: true }
}
