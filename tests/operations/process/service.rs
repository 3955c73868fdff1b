//! Under systemd, as root, and as a container's first process.

use std::fs;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;

use rustix::process::geteuid;

use super::{ANY_PORT, Origin, get};
use crate::support::{
    Directory, PATIENCE, Process, Proxy, Signal, finish, free_port, program, stillwell, wait_until,
};

#[test]
fn systemd_is_told_of_readiness_reloads_the_new_main_process_and_the_end() {
    let config = Origin::start("").config(ANY_PORT);
    let builder = Proxy::builder(&config);
    let path = builder.directory().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut message = [0; 256];
        let length = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    let proxy = builder.env("NOTIFY_SOCKET", path.to_str().unwrap()).start();
    assert_eq!(next(), "READY=1\n");

    proxy.try_reload("nonsense").unwrap_err();
    assert!(next().starts_with("RELOADING=1\nMONOTONIC_USEC="));
    assert_eq!(next(), "READY=1\n");

    assert!(proxy.try_upgrade().unwrap_err().contains("the new process cannot start"));

    proxy.rewrite(&config);
    let client = TcpStream::connect(proxy.address("web")).unwrap();
    let new = proxy.upgrade();
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", proxy.id())).unwrap();
    assert_eq!(children, "", "systemd waits only for a process that it has adopted");
    drop(client);
    let mut both = [next(), next()];
    both.sort();
    assert_eq!(both, [format!("MAINPID={new}\nREADY=1\n"), "READY=1\n".to_owned()]);
    wait_until("the old process to end", || !proxy.has_process(proxy.id()));
    manager.set_nonblocking(true).unwrap();
    assert!(manager.recv(&mut [0]).is_err(), "the old process said that the service stops");

    manager.set_nonblocking(false).unwrap();
    proxy.signal(Signal::TERM);
    assert_eq!(next(), "STOPPING=1\n");
}

#[test]
fn activated_sockets_are_used_and_their_files_are_left_to_the_manager() {
    let (directory, port) = (Directory::new().unwrap(), free_port());
    let [file, socket] = ["stillwell.toml", "web.sock"].map(|name| directory.path().join(name));
    let address = SocketAddr::from(([127, 0, 0, 1], port));
    let config = Origin::start("hello").config(&format!("['{address}', 'unix:web.sock']"));
    fs::write(&file, config).unwrap();
    let mut manager = program("systemd-socket-activate", "systemd");
    manager.args(["--listen", &address.to_string(), "--listen"]).arg(&socket);
    let mut process = Process::spawn(manager.arg(stillwell().get_program()).arg("run").arg(file));
    process.wait_for_line("web.sock as 4");

    assert_eq!(get(address), "hello");
    process.signal(Signal::TERM);
    assert_eq!(process.wait().code(), Some(0));
    assert!(socket.exists());
}

#[test]
fn a_rotation_of_logs_during_the_start_is_not_fatal() {
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    finish(program("mkfifo", "coreutils").arg(&file)).success();
    let mut process = Process::spawn(stillwell().arg("run").arg(&file));
    // This returns once the process is reading.
    let mut pipe = fs::File::create(&file).unwrap();
    process.signal(Signal::USR1);
    pipe.write_all(Origin::start("").config(ANY_PORT).as_bytes()).unwrap();
    drop(pipe);
    process.wait_for_line(" ready ");
    process.signal(Signal::TERM);
    assert_eq!(process.wait().code(), Some(0));
}

#[test]
fn every_thread_gives_up_root_once_the_sockets_are_bound() {
    const ID: u32 = 54321;
    let origin = Origin::start("hello");
    let config = origin.config(&format!("[{ANY_PORT}, 'unix:web.sock']"));
    let config = format!("user = '{ID}'\ngroup = '{ID}'\npid_file = 'pid'\n{config}");
    if !geteuid().is_root() {
        let directory = Directory::new().unwrap();
        let file = directory.path().join("stillwell.toml");
        fs::write(&file, config.replace(", 'unix:web.sock'", "").replace("pid_file", "#")).unwrap();
        let error = finish(stillwell().arg("run").arg(file)).failure();
        return assert!(error.contains("cannot become the user"), "{error}");
    }
    let proxy = Proxy::start(&config);
    for thread in fs::read_dir(format!("/proc/{}/task", proxy.id())).unwrap() {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        for kind in ["Uid", "Gid"] {
            assert!(status.contains(&format!("{kind}:\t{ID}\t{ID}\t{ID}\t{ID}")), "{status}");
        }
        assert!(status.contains("CapPrm:\t0000000000000000"), "{status}");
    }
    let owner = |name| fs::metadata(proxy.directory().join(name)).unwrap().uid();
    assert_eq!(["web.sock", "pid"].map(owner), [ID; 2]);
    proxy.reload(&config);
    assert_eq!(get(proxy.address("web")), "hello");
}

#[test]
fn as_the_first_process_it_reaps_orphans_and_refuses_to_upgrade() {
    let contained = || {
        let mut unshare = program("unshare", "util-linux");
        unshare.args(["--user", "--map-root-user", "--pid", "--kill-child"]);
        unshare
    };
    if !finish(contained().arg("true")).status.success() {
        return eprintln!("this system gives no namespaces");
    }
    let mut command = contained();
    command.args(["sh", "-c", r#"sleep 0.2 & exec "$@""#, "sh"]).arg(stillwell().get_program());
    let mut proxy = Proxy::builder(&Origin::start("").config(ANY_PORT)).command(command).start();
    let children = |id| fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    let init = children(proxy.id()).trim().parse().unwrap();
    wait_until("the orphan to be reaped", || children(init).is_empty());

    proxy.signal_process(init, Signal::USR2);
    assert!(proxy.wait_for_log("cannot upgrade").contains("first process"));
    proxy.signal_process(init, Signal::TERM);
    wait_until("the end", || !proxy.is_running());
}
