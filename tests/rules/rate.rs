//! Rate limits.

use std::thread;

use crate::site::{Reply, Site};
use crate::support::wait_until;
use crate::support::wire::{GET, Wire};

#[test]
fn a_limit_is_exact_across_workers_and_separate_for_each_source() {
    let site = Site::new("[[rule]]\nrate_limit = { requests = 25, per = '25h' }");
    let passed = || (0..10).filter(|_| site.get("/", "").status == 200).count();
    let total: usize = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(passed)).into_iter().map(|it| it.join().unwrap()).sum()
    });
    assert_eq!((total, site.outcomes("rate_limited")), (25, 55));

    let refused = site.get("/", "");
    assert_eq!(refused.status, 429);
    assert!((3500..=3600).contains(&refused.header("Retry-After").concat().parse().unwrap()));
    assert_eq!(site.get_from("127.0.0.2", "/", "").status, 200);
}

#[test]
fn a_refused_client_gets_a_turn_again_although_it_keeps_asking() {
    let site = Site::new("[[rule]]\nrate_limit = { requests = 4, burst = 1 }");
    let mut client = site.client();
    for status in [200, 429, 200] {
        wait_until("the next status", || Reply::on(client.send(GET)).status == status);
    }
}

#[test]
fn forwarded_clients_are_counted_apart_and_ipv6_by_its_network() {
    let site = Site::new(
        "forwarded_headers = true\ntrusted_proxies = '127.0.0.1'
         [[rule]]\nwhen = { path = '/login' }\nrate_limit = { requests = 1, per = '1h' }",
    );
    let statuses = [
        "10.0.0.1",
        "10.0.0.2",
        "::ffff:10.0.0.1",
        "2001:db8::1",
        "2001:db8::2",
        "2001:db8:0:1::1",
    ]
    .map(|client| site.get("/login", &format!("X-Forwarded-For: {client}|")).status);
    assert_eq!(statuses, [200, 200, 429, 200, 429, 200]);
    assert_eq!(site.get("/", "X-Forwarded-For: 10.0.0.1|").status, 200);
}

#[test]
fn a_backends_limit_is_shared_by_its_listeners() {
    let site = Site::new(
        "[http.listener.other]\naddress = '127.0.0.1:0'\nbackend = 'app'
         [[http.backend.app.rule]]\nrate_limit = { requests = 1, per = '1h' }",
    );
    assert_eq!(site.get("/", "").status, 200);
    assert_eq!(Reply::on(Wire::connect(site.proxy.address("other")).send(GET)).status, 429);
}
