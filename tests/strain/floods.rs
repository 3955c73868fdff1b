//! One connection that never runs dry, on the same worker as a modest one.

use crate::rig::{Flood, at_once, log_in, place_in_access_log, postgres_config, route};
use crate::support::Proxy;
use crate::support::frames::{self, Frames};
use crate::support::origin::{Client, Origin};
use crate::support::postgres_wire::{FLUSH, SYNC, data, query};
use crate::support::wire::{GET, Puppet, Wire};

const UNDER_WAY: usize = 64 << 10;

#[test]
fn pipelined_requests_that_rules_answer_let_another_client_in_between() {
    let keys = "access_log = { destination = 'access.log' }\nrule = [{ respond = { body = 'x' } }]";
    let proxy = Proxy::start(&format!("workers = 1\n{}", Origin::start().config(keys, "")));
    let [mut greedy, mut modest] = [(); 2].map(|()| Wire::connect(proxy.address("web")));
    assert_eq!([greedy.ask(GET), modest.ask(GET)], ["x", "x"]);
    at_once(&proxy, || {
        greedy.send(&GET.repeat(1000));
        modest.send("GET /modest HTTP/1.1|Host: a||");
    });
    assert!(place_in_access_log(&proxy, "/modest") < 200);
    (0..1000).for_each(|_| assert_eq!(greedy.message().unwrap().1, "x"));
}

#[test]
fn no_flood_of_http_or_tcp_keeps_a_modest_client_from_its_answers() {
    let (origin, puppet) = (Origin::start(), Puppet::new());
    let proxy = Proxy::start(&format!(
        "workers = 1\n{}{}{}",
        origin.config("", ""),
        route("http", "greedy", puppet.address, ["", ""]),
        route("tcp", "bulk", puppet.address, ["", ""]),
    ));
    let greedy = || Wire::connect(proxy.address("greedy"));
    let is_borne = |floods: &[Flood]| {
        floods.iter().for_each(|flood| flood.wait_for(UNDER_WAY));
        (0..2).fold(Client::of(&proxy), |client, _| client.served());
    };
    is_borne(&[Flood::start(greedy().socket(), b"\r\n")]);
    for frame in [frames::frame(frames::PING, 0, 0, &[0; 8]), frames::frame(0xf0, 0, 0, &[])] {
        is_borne(&[Flood::start(Frames::as_client(greedy()).0.socket(), &frame)]);
    }

    let (mut client, chunk) = (greedy(), b"1\r\nx\r\n");
    client.send("POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||");
    let mut server = puppet.accept();
    server.send("HTTP/1.1 200 OK|Transfer-Encoding: chunked||");
    is_borne(&[client, server].map(|end| Flood::start(end.socket(), chunk)));

    let ends = [Wire::connect(proxy.address("bulk")), puppet.accept()];
    is_borne(&ends.map(|end| Flood::start(end.socket(), &[0; 1 << 20])));
}

#[test]
fn no_flood_of_postgres_keeps_a_modest_client_from_its_answers() {
    let proxy = Proxy::start(&postgres_config("", ""));
    let floods: [(&[u8], &[u8]); 6] = [
        (b"", FLUSH),
        (b"", SYNC),
        (&query("create temp table sink (line text); copy sink from stdin"), &data("x\n")),
        (&query("do $$ begin loop raise notice 'x'; end loop; end $$"), b""),
        (&query("select generate_series(1, 1e12::int8)"), b""),
        // The beginning of a statement of 64 MiB.
        (b"Q\x04\0\0\0select 0", b" + 1"),
    ];
    for (opening, unit) in floods {
        let mut greedy = log_in(&proxy, "greedy");
        let flood = Flood::start(greedy.send(&[opening]).socket.get_ref(), unit);
        flood.wait_for(UNDER_WAY);
        assert_eq!(log_in(&proxy, "modest").value("select 1"), "1");
    }
}
