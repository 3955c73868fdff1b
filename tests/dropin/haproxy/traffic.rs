use super::{Site, ask, on_both, who};
use crate::support::wire::{GET, OK, Puppet, Wire};
use crate::support::{Proxy, free_port};

fn http(lines: &str) -> String {
    format!("listen app\n bind ADDRESS\n mode http\n{lines}")
}

#[test]
fn weights_share_the_requests_and_spare_backups_and_disabled_servers() {
    on_both(|start| {
        let [a, b, c, d] = ['a', 'b', 'c', 'd'].map(|name| Site::new(name).address);
        let address = start(&http(&format!(
            "server a {a} weight 3\nserver b {b}\nserver c {c} backup\nserver d {d} disabled"
        )));
        let mut wire = Wire::connect(address);
        let mut names: Vec<_> = (0..8).map(|_| ask(&mut wire, "/").unwrap().1.remove(0)).collect();
        names.sort_unstable();
        assert_eq!(String::from_iter(names), "aaaaaabb");
    });
}

#[test]
fn a_hashed_parameter_keeps_its_server() {
    on_both(|start| {
        let [a, b] = ['a', 'b'].map(|name| Site::new(name).address);
        let address = start(&http(&format!("balance url_param id\nserver a {a}\nserver b {b}")));
        let owners = |path: &str| -> String {
            (0..24).map(|id| who(address, &format!("{path}x=1&id={id}")).unwrap()).collect()
        };
        let first = owners("/?");
        assert!(
            first.contains('a') && first.contains('b') && first == owners("/other?y&"),
            "{first}"
        );
    });
}

#[test]
fn each_way_of_reuse_gives_requests_the_same_connections() {
    for (line, expected) in [
        ("", "a1 a1 a2"),
        ("http-reuse always", "a1 a1 a1"),
        ("option http-server-close", "a1 a2 a3"),
    ] {
        on_both(|start| {
            let site = Site::new('a');
            let address = start(&http(&format!("{line}\nserver a {}", site.address)));
            let mut wires = [Wire::connect(address), Wire::connect(address)];
            let bodies = [0, 0, 1].map(|client| ask(&mut wires[client], "/").unwrap().1);
            assert_eq!(bodies.join(" "), expected, "{line}");
            assert_eq!(site.heads()[0].contains("connection: close"), line.ends_with("close"));
        });
    }
}

fn stillwell(lines: &str) -> Proxy {
    Proxy::builder("workers = 1")
        .foreign("haproxy.cfg", http(lines).replace("ADDRESS", "127.0.0.1:0"))
        .start()
}

#[test]
fn a_request_on_a_dead_connection_is_replayed_where_haproxy_would_drop_the_client() {
    let server = Puppet::new();
    let proxy = stillwell(&format!("server a {} pool-purge-delay 1h", server.address));
    let mut client = Wire::connect(proxy.address("app"));
    client.send(GET);
    let mut first = server.accept();
    first.message().unwrap();
    first.send(OK);
    client.message().unwrap();
    client.send(GET);
    first.message().unwrap();
    drop(first);
    server.answer(200);
    client.expect("HTTP/1.1 200 ");
}

#[test]
fn a_connection_is_closed_when_it_has_served_enough_or_enough_are_idle() {
    let server = Puppet::new();
    let options = "max-reuse 1 pool-max-conn 1 pool-purge-delay 1h";
    let proxy = stillwell(&format!("server a {} {options}", server.address));
    let mut pairs = [(); 2].map(|()| {
        let mut client = Wire::connect(proxy.address("app"));
        client.send(GET);
        (client, server.accept())
    });
    for (client, served) in &mut pairs {
        served.message().unwrap();
        served.send(OK);
        client.message().unwrap();
    }
    let [(client, kept), (_, surplus)] = &mut pairs;
    surplus.expect_close();
    client.send(GET);
    kept.message().unwrap();
    kept.send(OK).expect_close();
}

#[test]
fn httpclose_closes_the_client_too() {
    on_both(|start| {
        let address =
            start(&http(&format!("option httpclose\nserver a {}", Site::new('a').address)));
        let mut wire = Wire::connect(address);
        assert_eq!(ask(&mut wire, "/").unwrap().0, 200);
        wire.expect_close();
    });
}

#[test]
fn a_server_that_refuses_connections_or_is_missing_means_503() {
    for lines in [
        format!("retries 0\nserver a 127.0.0.1:{}", free_port()),
        "default_backend none\nbackend none\nmode http".into(),
    ] {
        on_both(|start| {
            assert_eq!(ask(&mut Wire::connect(start(&http(&lines))), "/").unwrap().0, 503)
        });
    }
}

#[test]
fn a_listed_status_is_retried_until_the_retries_run_out() {
    on_both(|start| {
        let [a, b] = ['a', 'b'].map(Site::new);
        let lines = format!(
            "retries 2\nretry-on 503\noption redispatch 1\nserver a {}\nserver b {}",
            a.address, b.address
        );
        let address = start(&http(&lines));
        a.answer(503);
        assert_eq!([who(address, "/"), who(address, "/")], [Some('b'); 2]);
        b.answer(503);
        let attempts = || a.heads().len() + b.heads().len();
        let before = attempts();
        assert_eq!(
            (ask(&mut Wire::connect(address), "/").unwrap().0, attempts() - before),
            (503, 3)
        );
    });
}

#[test]
fn junk_is_retried_on_the_same_server() {
    on_both(|start| {
        let server = Puppet::new();
        let mut client = Wire::connect(start(&http(&format!(
            "retry-on junk-response\nserver a {}",
            server.address
        ))));
        client.send(GET);
        for answer in ["SSH-2.0-junk||", OK] {
            let mut wire = server.accept();
            wire.message().unwrap();
            wire.send(answer);
        }
        client.expect("HTTP/1.1 200 ");
    });
}

#[test]
fn the_global_limit_makes_a_client_of_another_frontend_wait() {
    on_both(|start| {
        let (server, other) = (Puppet::new(), ([127, 0, 0, 1], free_port()).into());
        let address = start(&format!(
            "global\n maxconn 1\nfrontend a\n bind {other}\n default_backend b\nlisten b\n bind ADDRESS\n server a {}",
            server.address
        ));
        let mut first = Wire::connect(address);
        first.send("1");
        let mut served = server.accept();
        let mut second = Wire::connect(other);
        second.send("2");
        for _ in 0..20 {
            served.expect("1").send("a");
            first.expect("a").send("1");
        }
        assert!(server.try_accept().is_none());
        first.reset();
        drop(served);
        server.accept().expect("2");
    });
}

#[test]
fn a_proxy_header_is_passed_on() {
    on_both(|start| {
        let (server, header) = (Puppet::new(), "PROXY TCP4 192.0.2.1 192.0.2.2 11 22|");
        let address = start(&format!(
            "listen app\n bind ADDRESS accept-proxy\n server a {} send-proxy",
            server.address
        ));
        let mut client = Wire::connect(address);
        client.send(header).send("hi");
        server.accept().expect(header).expect("hi");
    });
}
