use super::*;
use crate::support::postgres_wire::TERMINATE;
use crate::support::wait_until;

fn lone(lines: &str) -> Setup<'static> {
    Setup::new(format!("{}{lines}", nodes(&*SERVERS, &[1])))
}

#[test]
fn reserved_connections_refuse_the_client_that_would_take_one() {
    for running in lone("num_init_children = 3\nreserved_connections = 1").both() {
        let _seated = [running.connect(&[]), running.connect(&[])];
        let mut third = running.start(&[]);
        assert!(third.until('E').ends_with(":53300"), "{}", running.name());
    }
}

#[test]
fn without_them_a_further_client_waits_for_a_seat() {
    for running in lone("num_init_children = 1\nlisten_backlog_multiplier = 7").both() {
        let mut first = running.connect(&[]);
        let mut second = running.start(&[]);
        assert_eq!(first.value("select 1"), "1");
        let mut ss = program("ss", "iproute2");
        let socket = ss.args(["-Hltn", &format!("sport = :{}", running.address.port())]).output();
        let socket = String::from_utf8(socket.unwrap().stdout).unwrap();
        assert_eq!(socket.split_whitespace().nth(2), Some("7"), "{}", running.name());
        first.send(&[TERMINATE]);
        assert_eq!(second.ready(), "R0 ZI", "{}", running.name());
    }
}

#[test]
fn a_client_that_is_idle_too_long_is_sent_away_even_in_a_transaction() {
    for running in lone("client_idle_limit = 1").both() {
        let mut client = running.connect(&[]);
        client.sql("begin");
        assert!(client.until('\0').ends_with("closed"), "{}", running.name());
    }
}

#[test]
fn the_socket_the_pid_file_and_the_log_are_where_the_file_says() {
    let lines = "logging_collector = on\nlog_directory = 'HOME/logs'\nlog_filename = 'pool.log'";
    let setup = lone(lines);
    let original = setup.original();
    // The harness reads Stillwell's standard error, so it can't start this one.
    let ours = Directory::new().unwrap();
    let peer = Peer::start(&setup.text(&ours, "PORT"), |file, _| {
        let mut command = crate::support::stillwell();
        command.args(["run", file]);
        command
    });
    for (home, address) in [(&original.home, original.address), (&ours, peer.address)] {
        for name in [&format!(".s.PGSQL.{}", address.port()), "pid", "logs/pool.log"] {
            wait_until(name, || home.path().join(name).exists());
        }
    }
}
