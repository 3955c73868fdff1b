//! Where a test takes both, the original must pass it too.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::geteuid;

use super::Installation;
use crate::support::wire::{GET, OK, Puppet, Wire};
use crate::support::{PATIENCE, Process, Signal, program, stillwell, wait_until};

const DEFAULTS: &str =
    "defaults\n mode http\n timeout connect 30s\n timeout client 30s\n timeout server 30s\n";

fn ours() -> Installation {
    Installation::new("haproxy")
}

fn both() -> [Installation; 2] {
    let original = ours();
    original.link_to(program("haproxy", "haproxy").get_program());
    [original, ours()]
}

/// Answers `word` by itself, but passes `/slow` on to `server`.
fn config(global: &str, word: &str, server: &Puppet) -> String {
    format!(
        "global\n {global}\n{DEFAULTS}listen web\n bind 127.0.0.1:PORT\n \
         http-request return status 200 content-type text/plain string {word} unless {{ path /slow }}\n \
         server one {}\n",
        server.address
    )
}

fn word(haproxy: &Installation) -> String {
    let mut client = Wire::connect(haproxy.address);
    client.send("GET / HTTP/1.1|Host: a|Connection: close||");
    let answer = std::io::read_to_string(client.0).unwrap();
    answer.rsplit("\r\n").next().unwrap().to_owned()
}

/// A request that has reached the server: the client's end, and the server's.
fn under_way(haproxy: &Installation, server: &Puppet) -> (Wire, Wire) {
    let mut client = Wire::connect(haproxy.address);
    client.send(&GET.replace(" / ", " /slow "));
    let mut served = server.accept();
    served.message().unwrap();
    (client, served)
}

fn complete((mut client, mut served): (Wire, Wire)) {
    served.send(OK);
    assert!(client.message().unwrap().0.starts_with("HTTP/1.1 200 "));
}

#[test]
fn a_check_tells_by_its_status_and_is_quiet_on_request() {
    for haproxy in both() {
        haproxy.write("good.cfg", &config("", "one", &Puppet::new()));
        haproxy.write("bad.cfg", &config("nonsense 1", "one", &Puppet::new()));
        assert_eq!(haproxy.run("-c -f good.cfg").success(), "Configuration file is valid");
        let quiet = haproxy.run("-Ws -f good.cfg -c -q -S unix@master.sock");
        assert_eq!((quiet.status.code(), quiet.stdout + &quiet.stderr), (Some(0), String::new()));
        let bad = haproxy.run("-c -f bad.cfg");
        assert_eq!(bad.status.code(), Some(1));
        assert!(bad.stderr.contains("bad.cfg:2") && bad.stderr.contains("nonsense"), "{bad:?}");
        assert!(haproxy.run("-v").success().starts_with("HAProxy version 2."));
        assert_eq!(haproxy.run("-nonsense").status.code(), Some(1));
    }
}

#[test]
fn a_directory_stands_for_its_cfg_files_in_order() {
    for haproxy in both() {
        fs::create_dir(haproxy.path("parts")).unwrap();
        haproxy.write("parts/1.cfg", DEFAULTS);
        haproxy.write("parts/2.cfg", "frontend web\n bind 127.0.0.1:PORT\n default_backend app\n");
        haproxy.write("parts/3.cfg.old", "nonsense\n");
        haproxy.write("parts/.hidden.cfg", "nonsense\n");
        haproxy.write(
            "last",
            "backend app\n http-request return status 200 content-type text/plain string all\n",
        );
        haproxy.run("-D -p pid -f parts -- last").success();
        assert_eq!(word(&haproxy), "all");
    }
}

#[test]
fn a_daemon_is_ready_when_its_command_ends_and_its_mistakes_are_the_commands() {
    for haproxy in both() {
        let server = Puppet::new();
        let taken =
            config("daemon", "one", &server).replace("127.0.0.1:PORT", &server.address.to_string());
        haproxy.write("taken.cfg", &taken);
        assert!(haproxy.run("-f taken.cfg").failure().contains(&server.address.to_string()));

        haproxy.write("haproxy.cfg", &config("daemon\n pidfile DIR/pid", "one", &server));
        // Reading pipes to their ends waits for every process that has them.
        assert!(haproxy.command("-f haproxy.cfg").output().unwrap().status.success());
        assert_eq!(word(&haproxy), "one");
        let id = haproxy.id();
        haproxy.signal(id, Signal::TERM);
        haproxy.wait_for_end(id);
    }
}

#[test]
fn sigusr1_lets_requests_finish_and_sigterm_does_not() {
    for haproxy in both() {
        let server = Puppet::new();
        haproxy.write("haproxy.cfg", &config("", "one", &server));
        for signal in [Signal::USR1, Signal::TERM] {
            haproxy.run("-D -p pid -f haproxy.cfg").success();
            let (id, request) = (haproxy.id(), under_way(&haproxy, &server));
            haproxy.signal(id, signal);
            wait_until("it to stop listening", || !haproxy.listens());
            if signal == Signal::USR1 {
                complete(request);
            }
            haproxy.wait_for_end(id);
        }
    }
}

#[test]
fn an_init_scripts_reload_refuses_nobody_and_cuts_nothing() {
    let (haproxy, server, is_done) = (ours(), Puppet::new(), AtomicBool::new(false));
    haproxy.write("haproxy.cfg", &config("stats socket DIR/stats.sock", "0", &server));
    haproxy.run("-f haproxy.cfg -D -p pid").success();
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..5000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                assert!(word(&haproxy).parse::<u8>().is_ok());
            }
        });
        for round in ["1", "2", "3"] {
            let (old, request) = (haproxy.id(), under_way(&haproxy, &server));
            haproxy.write("haproxy.cfg", &config("stats socket DIR/stats.sock", round, &server));
            haproxy.run(&format!("-f haproxy.cfg -p pid -sf {old} -D")).success();
            wait_until("the new file to hold", || word(&haproxy) == round);
            assert!(haproxy.has_process(old) && haproxy.id() != old);
            complete(request);
            haproxy.wait_for_end(old);
            assert!(haproxy.path("stats.sock").exists());
        }
        is_done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn a_new_process_with_a_bad_file_leaves_the_old_one_serving_and_st_ends_it() {
    for haproxy in both() {
        let server = Puppet::new();
        haproxy.write("haproxy.cfg", &config("", "one", &server));
        haproxy.write("bad.cfg", &config("nonsense", "two", &server));
        haproxy.run("-f haproxy.cfg -D -p pid").success();
        let (old, _request) = (haproxy.id(), under_way(&haproxy, &server));
        haproxy.run(&format!("-f bad.cfg -D -p pid -st {old}")).failure();
        assert_eq!((haproxy.id(), word(&haproxy)), (old, "one".into()));
        haproxy.run(&format!("-f haproxy.cfg -D -p pid -st {old}")).success();
        haproxy.wait_for_end(old);
        assert_eq!(word(&haproxy), "one");
    }
}

#[test]
fn a_reload_switches_over_from_the_original_and_back() {
    let ([haproxy, _], server) = (both(), Puppet::new());
    haproxy.write("haproxy.cfg", &config("stats socket DIR/stats.sock", "one", &server));
    haproxy.run("-f haproxy.cfg -D -p pid").success();
    for next in [stillwell(), program("haproxy", "haproxy")] {
        haproxy.link_to(next.get_program());
        let (old, request) = (haproxy.id(), under_way(&haproxy, &server));
        haproxy.run(&format!("-f haproxy.cfg -D -p pid -sf {old}")).success();
        complete(request);
        haproxy.wait_for_end(old);
        assert_eq!(word(&haproxy), "one");
        assert!(haproxy.path("stats.sock").exists());
    }
}

/// Debian's unit. With `user`, and as root, each reload must read a file that only root may.
fn serves_a_unit(haproxy: &Installation, global: &str) {
    let (server, manager) = (Puppet::new(), UnixDatagram::bind(haproxy.path("notify")).unwrap());
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let await_ready = || {
        let mut message = [0; 256];
        while !{
            let length = manager.recv(&mut message).unwrap();
            String::from_utf8_lossy(&message[..length]).contains("READY=1")
        } {}
    };
    haproxy.write("haproxy.cfg", &config(global, "one", &server));
    fs::set_permissions(haproxy.path("haproxy.cfg"), fs::Permissions::from_mode(0o600)).unwrap();
    let mut command = haproxy.command("-Ws -f haproxy.cfg -p pid -S");
    command.arg(haproxy.path("master.sock")).env("NOTIFY_SOCKET", haproxy.path("notify"));
    let mut process = Process::spawn(&mut command);
    await_ready();
    assert_eq!((haproxy.id(), word(haproxy)), (process.id(), "one".into()));

    let request = under_way(haproxy, &server);
    for (global, written, served) in
        [(global, "two", "two"), ("nonsense", "bad", "two"), (global, "three", "three")]
    {
        haproxy.write("haproxy.cfg", &config(global, written, &server));
        process.signal(Signal::USR2);
        await_ready();
        wait_until("the reload", || word(haproxy) == served);
    }
    complete(request);
    assert_eq!(haproxy.id(), process.id());
    process.signal(Signal::TERM);
    assert!(process.wait().success());
    assert!(haproxy.processes().is_empty() && !haproxy.path("pid").exists());
}

#[test]
fn a_unit_hears_of_readiness_and_reloads_by_sigusr2() {
    serves_a_unit(&ours(), "daemon");
}

#[test]
fn a_master_keeps_roots_rights_for_reloads_and_takes_its_workers_along() {
    // Nobody else can change users.
    if !geteuid().is_root() {
        return;
    }
    let haproxy = ours();
    serves_a_unit(&haproxy, "user nobody");

    haproxy.run("-W -D -f haproxy.cfg -p pid").success();
    let is_root =
        |id: &u32| fs::read_to_string(format!("/proc/{id}/status")).unwrap().contains("Uid:\t0\t");
    let (masters, workers): (Vec<_>, Vec<_>) = haproxy.processes().into_iter().partition(is_root);
    assert_eq!((masters, workers.len()), (vec![haproxy.id()], 1));
    haproxy.signal(haproxy.id(), Signal::KILL);
    haproxy.wait_for_end(workers[0]);
}
