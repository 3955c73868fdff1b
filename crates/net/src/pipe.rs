//! Moving bytes between two plain sockets without copying them, by `splice`.

use std::cell::RefCell;
use std::io;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use rustix::io::Errno;
use rustix::pipe::{self, PipeFlags, SpliceFlags};

use crate::event_loop::{Readiness, use_share};
use crate::{Buffer, Stream};

/// The most that the kernel allows by default. A pipe of the usual 64 KiB saves half as much.
const CAPACITY: usize = 1 << 20;
/// A slow reader keeps its pipe, and each takes two descriptors and kernel memory.
const MOST_PER_THREAD: usize = 8;

struct Pipes {
    spare: Vec<Ends>,
    lent: usize,
    /// The kernel has refused one, and is not asked again until the next trim.
    was_refused: bool,
}

thread_local! {
    static PIPES: RefCell<Pipes> = const { RefCell::new(Pipes { spare: Vec::new(), lent: 0, was_refused: false }) };
}

#[derive(Debug)]
struct Ends {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

/// A queue of bytes in the kernel, borrowed from this thread's stock. Keep it only while it has some.
///
/// A write to a closed socket raises SIGPIPE, which Rust's programs ignore.
#[derive(Debug)]
pub struct Pipe {
    /// Empty only while it is dropped.
    ends: Option<Ends>,
    length: usize,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Pipe {
    /// `None` if none can be had, and the bytes must be copied.
    pub fn borrow() -> Option<Self> {
        PIPES.with_borrow_mut(|pipes| {
            if pipes.spare.is_empty() && pipes.lent < MOST_PER_THREAD && !pipes.was_refused {
                pipes.spare.extend(open().inspect_err(|_| pipes.was_refused = true));
            }
            let ends = Some(pipes.spare.pop()?);
            pipes.lent += 1;
            Some(Self { ends, length: 0, _stays_on_its_thread: PhantomData })
        })
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Takes what has arrived on a stream without TLS into an empty pipe, and tells how much it was.
    ///
    /// 0 need not be the end of input: `splice` can't take what has been read ahead, and stops at
    /// TCP's urgent data. Only [`Stream::poll_read`] tells.
    pub fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        source: &Stream,
    ) -> Poll<io::Result<usize>> {
        self.poll_fill_up_to(context, source, u64::MAX)
    }

    /// Like [`Self::poll_fill`], but takes at most `most` bytes.
    pub fn poll_fill_up_to(
        &mut self,
        context: &mut Context<'_>,
        source: &Stream,
        most: u64,
    ) -> Poll<io::Result<usize>> {
        let (socket, Some(Ends { inlet, .. })) = (source.socket(), &self.ends) else {
            return Poll::Ready(Ok(0));
        };
        let most = most.min(CAPACITY as u64) as usize;
        loop {
            ready!(socket.poll_readable(context));
            if socket.registration.is(Readiness::ReadAhead) {
                return Poll::Ready(Ok(0));
            }
            match pipe::splice(&socket.descriptor, None, inlet, None, most, SpliceFlags::NONBLOCK) {
                Err(Errno::AGAIN) => socket.registration.read_short(&socket.descriptor),
                // A sandbox may forbid the call.
                Err(Errno::NOSYS | Errno::PERM | Errno::INVAL) => return Poll::Ready(Ok(0)),
                moved => {
                    self.length = moved?;
                    use_share(self.length / Buffer::BLOCK);
                    return Poll::Ready(Ok(self.length));
                }
            }
            if socket.registration.is(Readiness::Readable) {
                return Poll::Ready(Ok(0));
            }
        }
    }

    /// Like [`Stream::poll_drain`], for a stream without TLS.
    pub fn poll_drain(&mut self, context: &mut Context<'_>, sink: &Stream) -> Poll<io::Result<()>> {
        let (socket, at_first) = (sink.socket(), self.length);
        while let (Some(Ends { outlet, .. }), length @ 1..) = (&self.ends, self.length) {
            let send = |socket: &_| {
                pipe::splice(outlet, None, socket, None, length, SpliceFlags::NONBLOCK)
            };
            match ready!(socket.poll_send(context, send)) {
                Ok(count) => self.length -= count,
                // Unlike `send`, a `splice` that has moved some bytes swallows a reset, and the next
                // fails as if the peer had closed in good order.
                Err(error)
                    if error.kind() == io::ErrorKind::BrokenPipe
                        && length < at_first
                        && !socket.registration.is(Readiness::InputEnded) =>
                {
                    return Poll::Ready(Err(Errno::CONNRESET.into()));
                }
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// One that still has bytes is closed, so that they can't reach another connection.
impl Drop for Pipe {
    fn drop(&mut self) {
        let clean = self.ends.take().filter(|_| self.length == 0);
        let _ = PIPES.try_with(|pipes| {
            let mut pipes = pipes.borrow_mut();
            pipes.lent -= 1;
            pipes.spare.extend(clean);
        });
    }
}

fn open() -> io::Result<Ends> {
    crate::check_descriptors(crate::Claim::Usual)?;
    let (outlet, inlet) = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // A user who has too many pipes gets tiny ones, which are slower than copying.
    pipe::fcntl_setpipe_size(&inlet, CAPACITY)?;
    Ok(Ends { outlet, inlet })
}

pub(crate) fn trim() {
    PIPES.with_borrow_mut(|pipes| {
        pipes.spare.clear();
        pipes.was_refused = false;
    });
}
