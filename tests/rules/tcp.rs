//! The rules of a TCP listener.

use crate::site::{Site, connect_from, mirror};
use crate::support::Proxy;
use crate::support::wire::GET;

#[test]
fn connections_are_denied_limited_and_routed_by_their_source() {
    let site = Site::of(Proxy::start(&format!(
        "[tcp.backend.app]\nservers = '{}'\n[tcp.backend.api]\nservers = '{}'
         [tcp.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'
         rule = [
             {{ when = {{ source = '127.0.0.2' }}, allow = true }},
             {{ when = {{ not = {{ source = '127.0.0.4/30' }} }}, deny = true }},
             {{ rate_limit = {{ connections = 2, per = '1h' }}, backend = 'api' }},
         ]",
        mirror("app"),
        mirror("api"),
    )));
    let fates = [2, 3, 4, 4, 4, 5].map(|host| {
        let mut client = connect_from(&format!("127.0.0.{host}"), site.address);
        let reply = client.try_send(GET).ok().and_then(|()| client.message());
        reply.map_or("closed", |(head, _)| if head.contains("Server: api") { "api" } else { "app" })
    });
    assert_eq!(fates, ["app", "closed", "api", "api", "closed", "api"]);
    let count = |it| site.proxy.metric("stillwell_tcp_rule_outcomes_total", &[("outcome", it)]);
    assert_eq!(["passed", "denied", "rate_limited"].map(count), [4, 1, 1]);
}
