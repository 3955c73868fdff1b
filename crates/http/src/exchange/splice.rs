//! Moving a long body through the kernel, where nothing needs to see it.

use std::io;
use std::task::{Context, Poll, ready};

use stillwell_runtime::net::{Buffer, Pipe};

use crate::channel::Channel;
use crate::wire::Body;

/// Less of a body than this is copied, which takes fewer system calls than a pipe.
const WORTH_A_PIPE: u64 = Buffer::BLOCK as u64;

/// Takes the next bytes of `body` into a pipe, for `sink`. `None` if they have to be read instead,
/// which is also how the end of `source` is found.
pub(super) fn poll_take(
    context: &mut Context<'_>,
    body: &mut Body,
    source: &Channel<'_>,
    sink: &Channel<'_>,
) -> Poll<io::Result<Option<Pipe>>> {
    if let (Channel::Socket(source), Channel::Socket(sink)) = (source, sink)
        && !(source.is_tls() || sink.is_tls())
        && let Some(left @ WORTH_A_PIPE..) = body.bytes_left()
        && let Some(mut pipe) = Pipe::borrow()
        && let count @ 1.. = ready!(pipe.poll_fill_up_to(context, source, left))?
    {
        body.skip(count);
        return Poll::Ready(Ok(Some(pipe)));
    }
    Poll::Ready(Ok(None))
}
