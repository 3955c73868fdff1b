//! The workers' event loop, with its listeners, streams, buffers and deadlines.
//!
//! Every socket call and all of the project's `unsafe` code are in this crate. The types here are
//! built for the warm path: once a worker has run for a moment, using them allocates nothing and
//! makes no system call other than the `recv` or `send` that was asked for.

mod acceptor;
mod account;
mod buffer;
mod connect;
mod deadline;
mod descriptors;
mod event_loop;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod heap;
mod host;
mod inheritance;
mod kernel_queue;
mod listener;
mod offload;
mod options;
mod panics;
mod pipe;
mod prefetch;
pub mod proxy;
mod recycled;
mod socket;
mod stock;
mod stream;
pub mod tls;

pub use acceptor::{Accepted, Acceptor, Peer};
pub use account::{Account, Owner};
pub use buffer::Buffer;
pub use connect::{connect, is_out_of_ports};
pub use deadline::{Deadline, Elapsed, sleep, sleep_until};
pub use descriptors::{
    Claim, check_descriptors, is_exhaustion, open_descriptors, raise_descriptor_limit,
    reserve_descriptors,
};
pub use event_loop::{
    Background, EventLoop, Handle, Task, block_on, enter_background, note_lease, now, poll_share,
    spawn, yield_now,
};
pub use heap::release_free_pages;
pub use host::{host_name, interfaces, user_name};
pub use inheritance::{activated_sockets, receive_descriptor, send_descriptor};
pub use kernel_queue::{KernelQueue, backlog_limit};
pub use listener::{Binding, Listener};
pub use offload::Offload;
pub use panics::{contain, survive};
pub use pipe::Pipe;
pub use prefetch::prefetch;
pub use recycled::{Recycled, recycled};
pub use stream::Stream;

/// Frees the memory in this thread's stocks that nothing has borrowed since the last call.
pub fn trim_stocks() {
    buffer::trim();
    recycled::trim();
    pipe::trim();
}
