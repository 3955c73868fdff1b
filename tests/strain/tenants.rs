//! One user who wants more than there is.

use std::io::{BufRead, Write};
use std::thread;

use crate::rig::{at_once, log_in, place_in_access_log, postgres_config, route};
use crate::support::origin::{Client, Origin};
use crate::support::postgres_wire::{SYNC, Wire, message, query, run};
use crate::support::{Proxy, wait_for, wire};

const WAITERS: &str = "stillwell_pool_waiters";

#[test]
fn a_pipeline_without_end_gives_up_its_connection_between_transactions() {
    let simple = |number: usize| query(&format!("select {number} from pg_sleep(0.001)"));
    let in_blocks = |number: usize| {
        let statements = ["begin", &format!("select {number} from pg_sleep(0.001)"), "commit"];
        statements.map(|sql| [&run(sql), SYNC].concat()).concat()
    };
    let cases: [(_, _, &(dyn Fn(usize) -> Vec<u8> + Sync), _); 2] =
        [("pool_size = 1", "greedy", &simple, 1), ("max_connections = 1", "modest", &in_blocks, 3)];
    for (limit, rival, transaction, batches) in cases {
        let proxy = Proxy::start(&postgres_config("", limit));
        let (mut rival, mut greedy) = (log_in(&proxy, rival), log_in(&proxy, "greedy"));
        // So much is always under way that the server never catches up.
        let ahead = 100;
        greedy.send(&[&(0..ahead).flat_map(transaction).collect::<Vec<_>>()]);
        thread::scope(|scope| {
            greedy.socket.fill_buf().unwrap();
            let turn = scope.spawn(|| rival.sql("select 'mine'"));
            for number in (0..).take_while(|_| !turn.is_finished()) {
                let replies: String = (0..batches).map(|_| greedy.ready()).collect();
                assert!(replies.contains(&format!("[{number}]")) && replies.ends_with("ZI"));
                greedy.send(&[&transaction(ahead + number)]);
            }
            assert_eq!(turn.join().unwrap(), "T [mine] C ZI");
        });
    }
}

#[test]
fn a_user_with_hundreds_of_waiters_shares_a_budget_with_one_that_has_one() {
    let proxy = Proxy::start(&postgres_config("", "max_connections = 2"));
    let mut modest = log_in(&proxy, "modest");
    let mut crowd: Vec<_> = (0..200).map(|_| log_in(&proxy, "greedy")).collect();
    // Each of these keeps the connection that it gets.
    crowd.iter_mut().for_each(|client| _ = client.send(&[&query("begin")]));
    proxy.wait_for_metric(WAITERS, &[], 198);
    modest.send(&[&query("select 1")]);
    proxy.wait_for_metric(WAITERS, &[], 199);
    let has_reply = |client: &Wire| rustix::io::ioctl_fionread(client.socket.get_ref()) != Ok(0);
    let holder = wait_for("a transaction to begin", || crowd.iter().position(has_reply));
    assert_eq!([crowd[holder].ready(), crowd[holder].sql("commit")], ["C ZT", "C ZI"]);
    assert_eq!(modest.ready(), "T [1] C ZI");
}

#[test]
fn guesses_under_many_names_do_not_keep_out_a_password_that_has_worked() {
    let listener = "auth = 'server'\nauth_cache_ttl = '1ms'";
    let proxy = Proxy::start(&postgres_config(listener, "auth_rate = 5"));
    let attempt = |user: &str, password: &str| {
        let parameters = [("user", user), ("database", "postgres")];
        let mut wire = Wire::start(proxy.address("main"), &parameters);
        assert_eq!(wire.until('R'), "R3");
        wire.send(&[&message(b'p', format!("{password}\0"))]);
        wire
    };
    assert_eq!(attempt("guarded", "right").ready(), "R0 ZI");
    // At that rate they would take longer than a login may.
    let _strangers: Vec<_> = (0..400).map(|it| attempt(&format!("u{it}"), "guess")).collect();
    assert_eq!(attempt("guarded", "right").ready(), "R0 ZI");
}

#[test]
fn lookups_of_invented_names_do_not_keep_out_a_user_who_has_been_found() {
    // With nothing to fall back on, each login needs a lookup of its own.
    let listener = "auth = 'password'\nauth_cache_ttl = '0s'";
    let backend = "auth_user = 'postgres'\nauth_database = 'postgres'\nauth_rate = 5";
    let proxy = Proxy::start(&postgres_config(listener, backend));
    let knock = |user: &str| {
        Wire::start(proxy.address("main"), &[("user", user), ("database", "postgres")])
    };
    let log_in_guarded = || {
        let mut wire = knock("guarded");
        assert_eq!(wire.until('R'), "R3");
        assert_eq!(wire.send(&[&message(b'p', "right\0")]).ready(), "R0 ZI");
        wire
    };
    let _first = log_in_guarded();
    let _strangers: Vec<_> = (0..400).map(|it| knock(&format!("u{it}"))).collect();
    proxy.wait_for_metric("stillwell_listener_clients", &[("state", "admitted")], 401);
    log_in_guarded();
    assert!(proxy.metric("stillwell_postgres_lookups_total", &[]) < 400);
}

#[test]
fn guesses_at_one_users_basic_auth_do_not_hold_up_anothers_first_login() {
    let hash = "$5$rounds=2000$abcdefgh$4NKbK7iB6O3AEUBm04mvF/c4WsXfn7Omdro7jNlx8K/";
    let keys = format!(
        "access_log = {{ destination = 'access.log' }}\nrule = [{{ basic_auth.users = [\
         {{ name = 'a', password_hash = '{hash}' }}, {{ name = 'b', password_hash = '{hash}' }}], \
         respond = {{ body = 'x' }} }}]"
    );
    let proxy = Proxy::start(&format!("workers = 1\n{}", Origin::start().config(&keys, "")));
    let mut clients: Vec<_> = (0..100).map(|_| wire::Wire::connect(proxy.address("web"))).collect();
    proxy.wait_for_metric("stillwell_listener_clients", &[("state", "admitted")], 100);
    // `b:five` comes after many of `a:no`.
    let (last, others) = clients.split_last_mut().unwrap();
    at_once(&proxy, || {
        for client in others {
            client.send("GET / HTTP/1.1|Host: a|Authorization: Basic YTpubw==||");
        }
        last.send("GET /modest HTTP/1.1|Host: a|Authorization: Basic YjpmaXZl||");
    });
    assert!(last.message().unwrap().0.starts_with("HTTP/1.1 200"));
    assert!(place_in_access_log(&proxy, "/modest") < 50);
}

#[test]
fn a_listener_that_comes_back_counts_the_clients_that_it_still_has() {
    let origin = Origin::start();
    let other = route("http", "other", origin.address, ["", ""]);
    let both = other.clone() + &origin.config("max_clients = 1\nwhen_full = 'refuse'", "");
    let proxy = Proxy::start(&both);
    let mut survivor = Client::of(&proxy);
    survivor.0.get_mut().write_all(b"GET / HTTP/1.1\r\n").unwrap();
    proxy.wait_for_metric("stillwell_listener_clients", &[("state", "admitted")], 1);
    proxy.reload(&other);
    proxy.reload(&both);

    let address = proxy.addresses("web").pop().unwrap().parse().unwrap();
    assert!(Client::to(address).send().head().starts_with("http/1.1 503"));
    drop(survivor);
    proxy.wait_for_metric("stillwell_listener_clients", &[("state", "admitted")], 0);
    Client::to(address).served().served();
}
