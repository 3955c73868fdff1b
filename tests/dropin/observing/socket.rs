use super::{Running, alike, get, origin, picked};
use crate::support::wait_until;

fn two_servers(server: std::net::SocketAddr) -> String {
    format!(
        "global\n stats socket SOCKET2\n\
         listen web\n mode http\n bind ADDRESS\n maxconn 50\n option httpchk\n\
         server one {server} check weight 4 maxconn 9\n server two CLOSED check backup\n\
         frontend db\n bind SECOND\n maxconn 7\n default_backend a\n backend a\n server one {server}\n\
         backend unused\n server off CLOSED disabled\n"
    )
}

fn settle(running: &Running) {
    wait_until("the first checks", || {
        running.stat("check_status").join(" ").contains("L7OK L4CON")
    });
    wait_until("their effect", || running.stat("status")[1..3] == ["UP", "DOWN"]);
}

#[test]
fn the_table_has_the_same_columns_and_counts() {
    let origin = origin();
    alike(&two_servers(origin.address), |running| {
        settle(running);
        for address in [running.address, running.address, running.second] {
            assert!(get(address, "/").ends_with("hello"));
        }
        wait_until("the sessions to end", || running.stat("scur").iter().all(|it| it == "0"));
        let columns = "pxname svname status weight act bck iid sid type stot lbtot hrsp_2xx hrsp_5xx req_tot \
            econ eresp qcur chkfail chkdown check_status check_code check_rise check_fall check_health mode algo";
        let mut seen = running.stat(columns);
        seen.retain(|row| !row.starts_with("unused"));
        seen.push(running.command("show stat").lines().next().unwrap().to_owned());
        seen.push(running.stat("slim")[..3].join(" "));
        for filter in ["web 4 -1", "-1 3 -1", "2 4 2", "up"] {
            seen.extend(picked(&running.command(&format!("show stat {filter}")), "pxname svname"));
        }
        seen.extend(running.command("show stat 2 4 1 typed").lines().take(2).map(str::to_owned));
        seen
    });
}

#[test]
fn commands_have_the_same_answers_and_effects() {
    let origin = origin();
    alike(&two_servers(origin.address), |running| {
        settle(running);
        let mut seen = Vec::new();
        for command in [
            "set server web/one state drain",
            "set server web/one state maint",
            "set server web/one state ready; disable server a/one",
            "enable server a/one;set weight web/one 50%;get weight web/one",
            "set server #2/#1 weight 300",
            "set server web/one weight 0;set server a/one state drain",
            "enable server a/one",
            "set server web/three state ready",
            "set server www/one state ready",
            "set server web state ready",
            "set server web/one state off",
            "set server a/one addr 127.0.0.2",
            "show backend",
            "show servers state nothing",
            "prompt\nshow cli level\nquit",
        ] {
            seen.push(running.command(command));
            wait_until("checks", || running.stat("status").iter().all(|it| !it.contains('/')));
            seen.push(
                running.stat("status weight addr")[1].clone() + &running.stat("status addr")[5],
            );
        }
        seen.push(running.command_at("socket2", "disable server web/one"));
        let state = running.command("show servers state a");
        let steady = |line: &str| line.split(' ').take(9).collect::<Vec<_>>().join(" ");
        seen.extend(state.lines().map(steady).chain(state.lines().take(2).map(str::to_owned)));
        let [closed, port] = [running.stat("addr")[2].clone(), origin.address.port().to_string()];
        seen.iter().map(|it| it.replace(&closed, "CLOSED").replace(&port, "OPEN")).collect()
    });
}

#[test]
fn a_moved_server_gets_the_traffic() {
    let origin = origin();
    let running =
        Running::start("listen web\n mode http\n bind ADDRESS\n server one CLOSED check\n", false);
    running.command(&format!("set server web/one addr 127.0.0.1 port {}", origin.address.port()));
    assert!(get(running.address, "/").ends_with("hello"));
}

#[test]
fn the_socket_and_its_orders_outlast_a_reload_and_an_upgrade() {
    let running = Running::start("listen db\n bind ADDRESS\n server one CLOSED\n", false);
    let proxy = running.proxy.as_ref().unwrap();
    running.command("disable server db/one");
    let successor = proxy.upgrade();
    wait_until("the successor", || {
        running.command("show info").contains(&format!("\nPid: {successor}\n"))
    });
    let file = std::fs::read_to_string(proxy.directory().join("haproxy.cfg")).unwrap();
    proxy.try_reload_foreign("haproxy.cfg", &file.replace("level admin", "level user")).unwrap();
    assert_eq!(running.stat("status"), ["OPEN", "MAINT", "DOWN"]);
    assert_eq!(running.command("enable server db/one"), "Permission denied\n\n");
    let json = running.command("show stat json");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&json).unwrap()[1][1]["value"]["value"],
        "one"
    );
}

#[test]
fn scripts_find_the_fields_and_the_commands_that_they_look_for() {
    let text = "listen db\n bind ADDRESS\n server one CLOSED check\n server-template web 2 CLOSED disabled\n";
    alike(text, |running| {
        let info = running.command("show info");
        let version = info.lines().find_map(|it| it.strip_prefix("Version: ")).unwrap();
        let mut seen = vec![info.lines().next().unwrap().to_owned(), version[..4].to_owned()];
        let names = info.lines().filter_map(|it| Some(it.split_once(": ")?.0.to_owned()));
        seen.extend(names.filter(|it| !it.contains("Zlib")).take_while(|it| it != "TotalBytesOut"));
        for command in [
            "enable health db/one",
            "enable health db/web1",
            "enable agent db/one",
            "disable agent db/one",
            "enable server db/web2",
        ] {
            seen.push(running.command(command));
        }
        seen.extend_from_slice(&running.stat("svname sid status")[2..4]);
        seen
    });
}

#[test]
fn a_form_that_a_browser_sends_to_the_socket_does_nothing() {
    let running = Running::start("listen db\n bind ADDRESS\n server one CLOSED\n", false);
    assert_eq!(running.command("POST / HTTP/1.1\r\nHost: a\r\n\r\ndisable server db/one"), "");
    assert_eq!(running.stat("status")[1], "no check");
}
