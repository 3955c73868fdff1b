//! A worker lets events gather only while every client waits long anyway.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::support::origin::{Client, Origin};
use crate::support::{Proxy, wait_until};

const DELAYS: &str = "stillwell_worker_gather_delays_total";

#[test]
fn slow_clients_of_a_slow_server_are_served_together_until_a_reload_turns_that_off() {
    let origin = Origin::delaying(Duration::from_millis(100));
    let config =
        |limit| format!("workers = 1\nmax_gather_delay = '{limit}'\n{}", origin.config("", ""));
    let (proxy, is_over) = (Proxy::start(&config("10ms")), AtomicBool::new(false));
    let ask_slowly = |number: u64| {
        let mut client = Client::of(&proxy);
        while !is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(80 + number));
            client = client.served();
        }
    };
    let serve_more = || {
        let served = || proxy.metric("stillwell_pool_leases_total", &[]);
        let before = served();
        wait_until("more requests to be served", || served() > before + 200);
    };
    let outcome = thread::scope(|scope| {
        (0..100).for_each(|number| _ = scope.spawn(move || ask_slowly(number)));
        let observer = scope.spawn(|| {
            wait_until("a delay", || proxy.metric(DELAYS, &[]) > 0);
            proxy.reload(&config("off"));
            serve_more();
            let delays = proxy.metric(DELAYS, &[]);
            serve_more();
            assert_eq!(proxy.metric(DELAYS, &[]), delays);
        });
        let outcome = observer.join();
        is_over.store(true, Relaxed);
        outcome
    });
    outcome.unwrap();
}
