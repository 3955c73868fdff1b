use std::net::TcpStream;

use regex::Regex;

use super::{Running, alike, fetch, get, origin};
use crate::support::wire::{Puppet, Wire};
use crate::support::{Directory, Proxy, Signal, curl, finish, program, wait_until};

/// Without what differs from run to run. A time is 0 unless it is -1.
fn steady(line: &str) -> String {
    let changing = [
        (r"[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d ", "TIME "),
        (r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}[-+]\d\d:\d\d", "TIME"),
        (r"\d\d/\w{3}/\d{4}:[\d:]{8}(\.\d{3}| [-+]\d{4})", "DATE"),
        (r"haproxy(\[| )\d+", "haproxy${1}PID"),
        (": proxy ", ": backend "),
        (r"127\.0\.0\.1:\d+", "PEER"),
        (r"( -1| [1-5]\d\d) \+?\d+ (\S+ \S+ [-A-Za-z]{4} )", "$1 BYTES $2"),
        (r" \d+/\d+/\d+/\d+/(\+?\d+) (\d+/\d+)", " COUNTS/$1 $2"),
        (r"(, info: .*)?, check duration: \d+ms", ""),
    ];
    let replace = |line: String, (pattern, with)| {
        Regex::new(pattern).unwrap().replace_all(&line, with).into()
    };
    let line: String = changing.into_iter().fold(line.to_owned(), replace);
    let (timers, time) =
        (Regex::new(r" ([-+]?\d+/){2,4}\+?\d+ ").unwrap(), Regex::new(r"([ /+])\d+").unwrap());
    timers
        .replace(&line, |found: &regex::Captures<'_>| {
            time.replace_all(&found[0], "${1}0").into_owned()
        })
        .into()
}

#[test]
fn requests_end_in_the_same_states() {
    let server = Puppet::new();
    let text = format!(
        "defaults\n mode http\n log SYSLOG local0\n retries 0\n timeout connect 20s\n timeout client 20s\n timeout server 20s\n\
         frontend web\n bind ADDRESS\n option httplog\n option log-separate-errors\n\
         capture request header Host len 7\n capture request header X len 20\n capture response header Y len 9\n\
         http-request deny if {{ path /deny }}\n http-request redirect location / if {{ path /moved }}\n\
         use_backend closed if {{ path /closed }}\n use_backend off if {{ path /off }}\n\
         use_backend slow if {{ path /slow }}\n default_backend app\n\
         backend app\n server one {0}\n backend slow\n timeout server 100\n server one {0}\n\
         backend closed\n server one CLOSED\n backend off\n no log\n server one CLOSED disabled\n",
        server.address
    );
    let lines = alike(&text, |running| {
        let mut lines = Vec::new();
        for target in ["/deny", "/moved", "/closed", "/off"] {
            fetch(running.address, &format!("GET {target}"), "X: a\"{#é|", "");
            lines.push(running.line());
        }
        let whole = "HTTP/1.1 200 OK|Y: z|Connection: close|Content-Length: 2||ok";
        let cut = "HTTP/1.1 200 OK|Content-Length: 9||ok";
        for (target, answer) in
            [("/a?b=1", whole), ("/", ""), ("/", "nonsense||"), ("/", cut), ("/slow", "")]
        {
            let mut client = Wire::connect(running.address);
            client.send(&format!("GET {target} HTTP/1.1|Host: a||"));
            let mut connection = server.accept();
            connection.message().unwrap();
            connection.send(answer);
            if answer == cut {
                client.expect("HTTP/1.1 200");
            }
            let _kept = (target == "/slow").then_some(connection);
            lines.push(running.line());
        }
        let mut client = Wire::connect(running.address);
        client.send("nonsense||");
        lines.push(running.line());
        drop(TcpStream::connect(running.address).unwrap());
        lines.push(running.line());
        lines.iter().map(|line| steady(line)).collect()
    });
    let state = |line: &String| line.split(" - - ").nth(1).unwrap()[..2].to_owned();
    assert_eq!(
        lines.iter().map(state).collect::<Vec<_>>().join(" "),
        "PR LR SC SC -- SH PH SD sH PR CR"
    );
}

#[test]
fn tcp_connections_have_the_same_lines() {
    let server = Puppet::new();
    let text = format!(
        " log SYSLOG format rfc5424 mail\n option dontlognull\n\
         listen db\n bind ADDRESS\n option tcplog\n server one {}\n\
         listen gone\n bind SECOND\n server one CLOSED\n",
        server.address
    );
    alike(&text, |running| {
        let mut client = Wire::connect(running.address);
        client.send("ping");
        server.accept().expect("ping").send("pong!");
        client.expect("pong!").expect_close();
        drop(client);
        let relayed = running.line();
        let _client = Wire::connect(running.second);
        vec![steady(&relayed), steady(&running.line())]
    });
}

#[test]
fn a_format_of_ones_own_gives_the_same_text() {
    let origin = origin();
    let format = r#"%{+Q}r  %HM %HP %HQ %HV %ST %si %b/%s %f %ft %hr %hrl %{+Q}hsl %CC %{+X}ci %ID %sslv %{+Q}sslc \
        %[capture.req.hdr(1),upper] %{+Q}[capture.req.hdr(0),json] %[var(txn.v)] %{+Q}[src] %[src,ipmask(24)] %ac/%fc/%bc/%sc 9%%"#;
    let format = format.replace("\\\n", "");
    let text = format!(
        " log SYSLOG format raw local0\n\
         listen web\n mode http\n bind ADDRESS\n log-format '{format}'\n capture cookie id len 5\n\
         http-request capture req.hdr(B) len 9\n capture request header A len 3\n capture response header X-Kind len 9\n\
         http-request set-var(txn.v) path\n server one {}\n",
        origin.address
    );
    alike(&text, |running| {
        fetch(running.address, "GET /a?b", "A: long|B: x\"/y|Cookie: a=1; id=789|", "");
        let first = running.line();
        get(running.address, "/");
        vec![first, running.line()]
    });
}

#[test]
fn changes_of_servers_are_told_in_the_same_words() {
    let origin = origin();
    let text = format!(
        " log SYSLOG local1 notice\n listen app\n bind ADDRESS\n server one {}\n server two CLOSED check inter 100\n",
        origin.address
    );
    alike(&text, |running| {
        let down = running.line();
        running.command("disable server app/one");
        let (disabled, empty) = (running.line(), running.line());
        running.command("enable server app/one");
        [down, disabled, empty, running.line()].iter().map(|line| steady(line)).collect()
    });
}

#[test]
fn an_early_line_comes_before_the_end() {
    let server = Puppet::new();
    let text = format!(
        " log SYSLOG format short local0\n listen web\n mode http\n bind ADDRESS\n option httplog\n option logasap\n server one {}\n",
        server.address
    );
    alike(&text, |running| {
        let mut client = Wire::connect(running.address);
        client.send("GET / HTTP/1.1|Host: a||");
        let mut connection = server.accept();
        connection.message().unwrap();
        connection.send("HTTP/1.1 200 OK|Content-Length: 9||");
        vec![steady(&running.line())]
    });
}

#[test]
fn a_missing_syslog_daemon_keeps_nothing_from_working() {
    let text = "global\n log unix@nowhere local0\n log stdout format raw local0\n\
        frontend web\n mode http\n bind 127.0.0.1:SOME\n log global\n option httplog\n";
    let port = crate::support::free_port();
    let mut proxy =
        Proxy::builder("").foreign("haproxy.cfg", text.replace("SOME", &port.to_string())).start();
    get(([127, 0, 0, 1], port).into(), "/here");
    wait_until("the line", || proxy.stdout().contains("\"GET /here HTTP/1.0\"\n"));
    proxy.wait_for_metric("stillwell_log_dropped_lines_total", &[("log", "main")], 1);
    assert!(proxy.stop(Signal::TERM).success());
}

#[test]
fn a_reload_moves_the_lines_of_a_listener_that_stays_as_it_is() {
    let text = " log SYSLOG format raw local0\n frontend web\n mode http\n bind ADDRESS\n log-format %HP\n";
    let running = Running::start(text, false);
    let proxy = running.proxy.as_ref().unwrap();
    let file = std::fs::read_to_string(proxy.directory().join("haproxy.cfg")).unwrap();
    proxy.try_reload_foreign("haproxy.cfg", &file.replace("raw", "short")).unwrap();
    get(running.address, "/after");
    assert_eq!(running.line(), "<6>/after\n");
}

#[test]
fn a_request_that_waits_too_long_ends_in_the_queue() {
    let server = Puppet::new();
    let text = format!(
        " log SYSLOG local0\n listen web\n mode http\n bind ADDRESS\n option httplog\n option dontlog-normal\n\
         timeout queue 50\n server one {} maxconn 1\n",
        server.address
    );
    alike(&text, |running| {
        let mut first = Wire::connect(running.address);
        first.send("GET /first HTTP/1.1|Host: a||");
        let _held = server.accept();
        get(running.address, "/second");
        let line = running.line();
        let waited =
            line.split(" 0/").nth(1).and_then(|rest| rest.split('/').next()?.parse::<u32>().ok());
        assert!(waited.is_none_or(|it| it >= 49), "{line}");
        vec![steady(&line), running.stat("svname scur econ")[1..].join(" ")]
    });
}

#[test]
fn tls_and_http2_have_the_same_fields() {
    let (origin, directory) = (origin(), Directory::new().unwrap());
    let pem = directory.path().join("site.pem");
    let mut openssl = program("openssl", "openssl");
    openssl.args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
            .split(' '),
    );
    std::fs::write(&pem, finish(openssl.args(["-keyout", "-"])).success()).unwrap();
    let text = format!(
        " log SYSLOG local0\n listen web\n mode http\n bind ADDRESS ssl crt {} alpn h2\n option httpslog\n server one {}\n",
        pem.display(),
        origin.address
    );
    alike(&text, |running| {
        let url = format!("https://localhost:{}/a?b", running.address.port());
        let options = ["-4k", "--http2", "--tls13-ciphers", "TLS_AES_128_GCM_SHA256", &url];
        finish(curl().args(options)).success();
        vec![steady(&running.line()).replace(&url, "URL")]
    });
}

#[test]
fn monitors_and_silenced_requests_have_no_line() {
    let text = " log SYSLOG format short local0\n frontend web\n mode http\n bind ADDRESS\n log-format %HP:%ts\n\
        monitor-uri /alive\n http-request set-log-level silent if { path /quiet }\n\
        http-request set-log-level warning if { path /loud }\n";
    let lines = alike(text, |running| {
        for target in ["/alive", "/quiet", "/loud", "/"] {
            get(running.address, target);
        }
        vec![running.line(), running.line()]
    });
    assert_eq!(lines, ["<4>/loud:SC\n", "<6>/:SC\n"]);
}

#[test]
fn a_sample_has_the_same_lines_with_their_structured_data() {
    let text = " log SYSLOG format rfc5424 sample 2:2 local0\n frontend web\n mode http\n bind ADDRESS\n\
        log-format %HP\n log-format-sd '%{+Q,+E}o[a@1 path=%HP]'\n";
    alike(text, |running| {
        for target in ["/1", "/2]", "/3", "/4"] {
            get(running.address, target);
        }
        vec![steady(&running.line()), steady(&running.line())]
    });
}

#[test]
fn lines_reach_daemons_over_tcp() {
    let [direct, ringed] = [(); 2].map(|()| Puppet::new());
    let text = format!(
        "frontend web\n mode http\n bind ADDRESS\n log-format %HP\n log tcp@{} format raw local0\n log ring@far local0\n\
         ring far\n format short\n server one {}\n",
        direct.address, ringed.address
    );
    let running = Running::start(&text, false);
    get(running.address, "/first");
    direct.accept().expect("/first\n");
    ringed.accept().expect("<6>/first\n");
    get(running.address, "/after-a-restart");
    direct.accept().expect("/after-a-restart\n");
}

#[test]
fn an_idle_connection_is_laid_to_the_side_with_the_shorter_timeout() {
    for (side, state) in [("server", "sD"), ("client", "cD")] {
        let server = Puppet::new();
        let text = format!(
            " log SYSLOG format raw local0\n listen db\n bind ADDRESS\n log-format %ts\n timeout {side} 100\n server one {}\n",
            server.address
        );
        let running = Running::start(&text, false);
        let mut client = Wire::connect(running.address);
        let _held = server.accept();
        client.expect_close();
        drop(client);
        assert_eq!(running.line().trim(), state);
    }
}
