//! Several programs' files in one process.

use std::fs;
use std::net::SocketAddr;

use crate::support::wire::{GET, OK, Puppet, Wire};
use crate::support::{Directory, Postgres, Proxy, finish, free_port, psql, stillwell};

fn pgbouncer_ini(port: u16, server: u16, dbname: &str) -> String {
    format!(
        "[databases]\nshop = host=127.0.0.1 port={server} dbname={dbname} user=postgres\n[pgbouncer]\n\
         listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
    )
}

fn haproxy_cfg(port: u16, server: SocketAddr) -> String {
    format!("listen web\n mode http\n bind 127.0.0.1:{port}\n server one {server}\n")
}

#[test]
fn each_file_keeps_its_own_meaning() {
    let (postgres, web) = (Postgres::start(), Puppet::new());
    postgres.sql("create database shop");
    let (server, [first, second, third, fourth]) = (postgres.port(), [(); 4].map(|()| free_port()));
    let pgpool = format!(
        "backend_clustering_mode = raw\nlisten_addresses = '127.0.0.1'\nport = {third}\nsocket_dir = '.'\n\
         pid_file_name = 'pid'\nbackend_hostname0 = '127.0.0.1'\nbackend_port0 = {server}\n"
    );
    // Their names say nothing of their formats.
    let _proxy = Proxy::builder("")
        .foreign("a", pgbouncer_ini(first, server, "postgres"))
        .foreign("b", pgbouncer_ini(second, server, "template1"))
        .foreign("c", pgpool)
        .foreign("d", haproxy_cfg(fourth, web.address))
        .start();

    for (port, expected) in [(first, "postgres"), (second, "template1"), (third, "shop")] {
        let mut psql = psql(([127, 0, 0, 1], port).into(), "postgres", "shop");
        assert_eq!(finish(psql.args(["-c", "select current_database()"])).success(), expected);
    }
    let mut client = Wire::connect(([127, 0, 0, 1], fourth).into());
    client.send(GET);
    let mut served = web.accept();
    served.message().unwrap();
    served.send(OK);
    assert_eq!(client.message().unwrap().1, "ok");
}

#[test]
fn what_two_files_cannot_share_is_reported_at_the_later() {
    let directory = Directory::new().unwrap();
    let check = |first: &str, second: &str| {
        fs::write(directory.path().join("first"), first).unwrap();
        fs::write(directory.path().join("second"), second).unwrap();
        finish(stillwell().args(["check", "first", "second"]).current_dir(directory.path()))
    };
    let (ini, cfg) =
        (pgbouncer_ini(6432, 5432, "shop"), haproxy_cfg(6432, ([127, 0, 0, 1], 80).into()));
    let clash = check(&ini, &cfg).failure();
    assert!(
        clash.contains("cannot listen on 127.0.0.1:6432") && clash.contains("--> second"),
        "{clash}"
    );
    let users = check(&format!("{ini}user = postgres\n"), "user = 'nobody'").failure();
    assert!(users.contains("an earlier file sets `user` otherwise"), "{users}");
    assert!(
        check("workers = 1", "[admin]\naddress = '127.0.0.1:9464'")
            .failure()
            .contains("there is no listener")
    );

    let both =
        check(&format!("{ini}pool_mode = sometimes\n"), &format!("{cfg} nonsense\n")).failure();
    assert!(both.contains("first:8") && both.contains("second:5"), "{both}");
    let valid = check(&ini, "[admin]\naddress = '127.0.0.1:9464'").success();
    assert_eq!(valid, "first, second are valid: 1 listener, 1 backend");
}

#[test]
fn the_files_of_debians_packages_convert() {
    for file in ["haproxy/haproxy.cfg", "pgbouncer/pgbouncer.ini", "pgpool2/pgpool.conf"] {
        let path = format!("/etc/{file}");
        // PgBouncer's is for root and postgres only.
        if fs::read(&path).is_ok() || rustix::process::geteuid().is_root() {
            assert!(finish(stillwell().args(["convert", &path])).success().contains(" = "));
        }
    }
}
