//! An allocator that counts what the workers of one runtime allocate.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Read;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use stillwell_config::Listening;
use stillwell_runtime::net::Buffer;
use stillwell_runtime::{Client, Runtime, Service, Wanted};

thread_local! {
    static TALLY: Cell<Option<&'static AtomicU64>> = const { Cell::new(None) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system allocator does all of the work. The default `realloc` goes through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(tally) = TALLY.get() {
            tally.fetch_add(1, Ordering::SeqCst);
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A service is the one way onto a worker's thread.
struct Enlist(&'static AtomicU64);

impl Service for Enlist {
    async fn serve(self: Arc<Self>, mut client: Client) {
        TALLY.set(Some(self.0));
        client.stream.write_all(b"!").await.unwrap();
        let _ = client.stream.read(&mut Buffer::new()).await;
    }
}

/// Starts counting on every worker of a runtime that has no clients yet.
pub(crate) fn count_workers(runtime: &Runtime) -> &'static AtomicU64 {
    let tally = Box::leak(Box::default());
    let listening = Listening::new(vec!["127.0.0.1:0".parse().unwrap()], "none");
    let (address, binding) = (&listening.addresses[0], Default::default());
    let wanted = Wanted { protocol: "test", listener: "enlist", address, binding, file: None };
    let mut rollout = runtime.roll_out(&[wanted]).unwrap();
    rollout.listen("test", "enlist", &listening, Arc::new(Enlist(tally)));
    drop(rollout.finish());
    let address = runtime.listeners().pop().unwrap().address.to_string();
    // Clients that are connected at the same time get a worker each.
    let clients: Vec<_> =
        (0..runtime.workers()).map(|_| TcpStream::connect(&address).unwrap()).collect();
    clients.iter().for_each(|mut client| client.read_exact(&mut [0]).unwrap());
    tally
}
