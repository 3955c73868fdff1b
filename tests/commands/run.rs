use std::fs;
use std::net::TcpListener;

use crate::support::{
    Directory, Process, Proxy, Signal, curl, finish, free_port, stillwell, wait_until,
};
use crate::{web_config, web_server};

#[test]
fn sigterm_and_sigint_stop_it_cleanly_and_remove_its_socket() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut proxy = Proxy::start(&web_config("'unix:web.sock'", web_server("hello")));
        let socket = proxy.directory().join("web.sock");
        let answer = finish(curl().arg("--unix-socket").arg(&socket).arg("http://localhost/"));
        assert_eq!(answer.success(), "hello");

        assert_eq!(proxy.stop(signal).code(), Some(0));
        assert!(!socket.exists());
        assert_eq!(proxy.stdout(), "");
        assert!(!proxy.log().contains('\u{1B}'), "a file got a terminal's colours");
    }
}

#[test]
fn an_address_in_use_is_named_and_sockets_already_bound_are_removed() {
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = busy.local_addr().unwrap().to_string();
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    fs::write(&file, web_config(&format!("['unix:web.sock', '{address}']"), web_server("")))
        .unwrap();

    let finished = finish(stillwell().arg("run").arg(file));
    assert_eq!(finished.status.code(), Some(1));
    let error = finished.stderr.lines().last().unwrap();
    assert!(error.contains(&address), "{error}");
    assert_eq!(error.matches("already in use").count(), 1, "{error}");
    assert!(!directory.path().join("web.sock").exists());
}

#[test]
fn the_log_level_hides_what_is_less_severe() {
    let address = format!("127.0.0.1:{}", free_port());
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    let config = web_config(&format!("'{address}'"), web_server("hello")) + "[log]\nlevel = 'warn'";
    fs::write(&file, config).unwrap();

    let mut process = Process::spawn(stillwell().arg("run").arg(&file));
    wait_until("an answer", || finish(curl().arg(&address)).stdout == "hello");
    fs::remove_file(file).unwrap();
    process.signal(Signal::HUP);
    process.wait_for_line("WARN");
    assert!(!process.stderr().contains("INFO"));
}
