//! Requests and sessions.

use std::io::Write;
use std::thread;
use std::time::Duration;

use super::{Case, Cost, measure};
use crate::rig::{Rig, numbered};
use crate::support::postgres_wire::{SYNC, Wire, bind, execute, message, parse, query, run};
use crate::support::wire::{GET, OK};

/// So that a round takes long enough to be measured.
const REQUESTS: usize = 200;

pub(super) const CASES: &[Case] = &[
    ("HTTP: lines of a head, 250 bytes each and sent in fives", 25, |count| {
        let fields = numbered(count, |it| format!("X{it:03}: {}\r\n", "y".repeat(242)));
        let (rig, head) = (Rig::new(""), format!("GET / HTTP/1.1\r\nHost: a\r\n{fields}\r\n"));
        let mut client = rig.web();
        measure(&rig.proxy, || {
            trickle(client.socket(), head.as_bytes(), 5);
            client.expect(OK);
        })
    }),
    ("HTTP: headers, of which `Connection` names one in five", 25, |count| {
        let fields = numbered(count, |it| format!("X{it}: y|"));
        let names = numbered(count / 5, |it| format!("X{it},"));
        requests("", &format!("GET / HTTP/1.1|Host: a|Connection: {names}|{fields}|"))
    }),
    ("HTTP: rules that look at a header", 100, |count| {
        let rule = |it| format!("[[http.backend.app.rule]]\nwhen.header.X = '{it}'\ndeny = true\n");
        requests(&numbered(count, rule), "GET / HTTP/1.1|Host: a|X: y||")
    }),
    ("HTTP: chunks of a body", 500, |count| {
        let head = "POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||";
        requests("", &format!("{head}{}0||", "1|a|".repeat(count)))
    }),
    ("HTTP: pipelined requests", 500, |count| {
        let rig = Rig::new("");
        let mut client = rig.web();
        measure(&rig.proxy, || _ = client.send(&GET.repeat(count)).expect(&OK.repeat(count)))
    }),
    ("PostgreSQL: bytes of a query, sent in hundreds", 100_000, |count| {
        let request = query(&format!("select 1 -- {}", "x".repeat(count)));
        session(|client| {
            trickle(client.socket.get_ref(), &request, 100);
            assert_eq!(client.ready(), "T [1] C ZI");
        })
    }),
    ("PostgreSQL: MiB of a query", 6, |count| {
        statements(&[format!("select length('{}')", "x".repeat(count << 20))])
    }),
    ("PostgreSQL: statements of a query", 5000, |count| statements(&["select;".repeat(count)])),
    ("PostgreSQL: `EXECUTE`s of a query, and `DEALLOCATE`s", 2000, |count| {
        let all = |verb: &str| numbered(count, |it| format!("{verb} s{it};"));
        // The server keeps the whole text of a query for each statement that it prepares.
        let twenty = |at: usize| numbered(20, |it| format!("prepare s{} as select;", 20 * at + it));
        let prepares = (0..count / 20).map(twenty);
        statements(&Vec::from_iter(prepares.chain([all("execute"), all("deallocate")])))
    }),
    ("PostgreSQL: rows, and words of a query that waits behind them", 10_000, |count| {
        let rows = format!("select repeat('x', 500) from generate_series(1, {count})");
        let behind = format!("reset work_mem; select 1 in ({}0)", "0,".repeat(count));
        session(|client| {
            client.send(&[&query(&rows), &query(&behind)]).ready();
            assert_eq!(client.ready(), "C T [f] C ZI");
        })
    }),
    ("PostgreSQL: `UNLISTEN`s of a query", 5000, |count| {
        statements(&["unlisten a;".repeat(count)])
    }),
    ("PostgreSQL: channels", 1000, |count| {
        let all = |verb: &str| numbered(count, |it| format!("{verb} c{it};"));
        statements(&[all("listen"), all("unlisten")])
    }),
    ("PostgreSQL: settings, then `RESET ALL`", 100, |count| {
        statements(&[numbered(count, |it| format!("set a.s{it} = 1;")), "reset all".to_owned()])
    }),
    ("PostgreSQL: prefixes of computed settings' names", 100, |count| {
        let one = |it| format!("select set_config('p{it}.' || 'a.', '', false) where false");
        session(|client| {
            client.sql("begin");
            (0..count).for_each(|it| assert_eq!(client.sql(&one(it)), "T C ZT"));
            assert_eq!(client.sql("commit"), "C ZI");
        })
    }),
    ("PostgreSQL: parameters of a statement", 6000, |count| {
        let sql = format!("select array[{}0]", numbered(count, |it| format!("${}::int,", it + 1)));
        let values = b"\0\0\0\x011".repeat(count);
        let bind = [&[0; 4][..], &(count as u16).to_be_bytes(), &values, &[0; 2]].concat();
        pipeline(&[parse("", &sql), message(b'B', bind), execute(0)].concat())
    }),
    ("PostgreSQL: prepared statements", 2000, |count| {
        let one = |it| {
            let name = format!("s{it}");
            [parse(&name, &format!("select {it}")), bind(&name), execute(0)].concat()
        };
        pipeline(&(0..count).flat_map(one).collect::<Vec<_>>())
    }),
    ("PostgreSQL: pipelined statements", 5000, |count| pipeline(&run("select 1").repeat(count))),
    ("PostgreSQL: users who log in once", 1200, |count| {
        logins("max_connections = 8", count, |name| [("user", name), ("database", "one")])
    }),
    ("PostgreSQL: names for one database", 1200, |count| {
        let table = "[postgres.database.'*']\ndbname = 'one'";
        logins(table, count, |name| [("user", "one"), ("database", name)])
    }),
];

/// Pauses after each piece, so that the proxy reads it on its own.
fn trickle(mut socket: impl Write, bytes: &[u8], size: usize) {
    for piece in bytes.chunks(size) {
        socket.write_all(piece).unwrap();
        thread::sleep(Duration::from_micros(100));
    }
}

fn requests(more: &str, request: &str) -> Cost {
    let rig = Rig::new(more);
    let mut client = rig.web();
    measure(&rig.proxy, || (0..REQUESTS).for_each(|_| _ = client.ask(request)))
}

fn session(work: impl FnOnce(&mut Wire)) -> Cost {
    let rig = Rig::new("");
    let mut client = rig.session("main");
    client.value("select 1");
    measure(&rig.proxy, || work(&mut client))
}

fn statements(texts: &[String]) -> Cost {
    session(|client| {
        for text in texts {
            assert!(client.sql(text).ends_with("C ZI"), "{:?}", client.error);
        }
    })
}

fn pipeline(messages: &[u8]) -> Cost {
    session(|client| {
        let mut socket = client.socket.get_ref().try_clone().unwrap();
        thread::scope(|scope| {
            scope.spawn(move || socket.write_all(&[messages, SYNC].concat()).unwrap());
            assert!(client.ready().ends_with("C ZI"), "{:?}", client.error);
        });
    })
}

/// To a server that accepts every name.
fn logins(more: &str, count: usize, names: fn(&str) -> [(&str, &str); 2]) -> Cost {
    let rig = Rig::new(more);
    let address = rig.proxy.address("odd");
    let cost = measure(&rig.proxy, || {
        for number in 0..count {
            assert_eq!(Wire::start(address, &names(&format!("n{number}"))).ready(), "R0 ZI");
        }
    });
    // The limit, those made since it was last looked at, and those that have a connection.
    assert!(rig.proxy.metric("stillwell_postgres_pools", &[]) <= 10_000 + 1000 + 8);
    cost
}
