//! TLS towards servers.

use crate::rig::*;
use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST, openssl};
use crate::support::wire::POST;
use crate::support::{Peer, Proxy, curl, finish, program, python, wait_until};

fn tls(lines: &str) -> String {
    format!("\n[http.backend.back.tls]\n{lines}")
}

fn trusting(lines: &str) -> String {
    tls(&(AUTHORITY.as_ca() + lines))
}

#[test]
fn an_empty_table_verifies_against_the_systems_roots() {
    let nginx = nginx_with_tls("", "", "hello");
    let with_roots = |roots: &Identity| {
        let proxy = Proxy::builder(&config("http", &[nginx.address], "", &tls("")));
        proxy.env("SSL_CERT_FILE", &roots.certificate).start()
    };
    assert_eq!(get(&with_roots(&AUTHORITY)), "hello");
    let proxy = with_roots(&Identity::self_signed("another"));
    assert!(get(&proxy).starts_with("502 "));
    proxy.wait_for_log("not signed by a trusted authority");
}

#[test]
fn the_name_is_sent_and_checked_unless_the_mode_says_less() {
    let nginx = nginx_with_tls("", "", "[$ssl_server_name]");
    let with = |backend: String| http(nginx.address, "", &backend);
    assert_eq!(get(&with(trusting(""))), "[]");
    assert_eq!(get(&with(trusting("server_name = 'localhost'"))), "[localhost]");
    assert_eq!(get(&with(trusting("server_name = 'a.test'\nmode = 'verify-ca'"))), "[a.test]");
    assert_eq!(get(&with(tls("server_name = 'a.test'\nmode = 'require'"))), "[a.test]");
    let proxy = with(trusting("server_name = 'a.test'"));
    assert!(get(&proxy).starts_with("502 "));
    proxy.wait_for_log("the certificate is for another host");
}

#[test]
fn connections_are_reused_but_never_under_another_identity() {
    let verify = format!("ssl_client_certificate {}; ssl_verify_client on;", AUTHORITY.certificate);
    let text = "$ssl_client_s_dn $ssl_server_name $connection_requests";
    let servers = [(); 2].map(|()| nginx_with_tls("", &verify, text));
    let part = |name: &str| {
        format!(
            "[http.listener.{name}]\naddress = '127.0.0.1:0'\nbackend = '{name}'\n\
             [http.backend.{name}]\n\
             servers = [{{ address = '{}', server_name = 'a' }}, '{}']\n\
             tls = {{ mode = 'require', server_name = 'b', certificate_file = '{}' }}\n",
            servers[0].address,
            servers[1].address,
            AUTHORITY.issue_to_client(name).bundle(&[]),
        )
    };
    let proxy = Proxy::start(&format!("workers = 1\n{}{}", part("alice"), part("bob")));
    for round in 1..=2 {
        for name in ["alice", "bob"] {
            let ask = || finish(curl().arg(format!("http://{}/", proxy.address(name)))).success();
            let mut answers = [ask(), ask()];
            answers.sort();
            assert_eq!(answers, ["a", "b"].map(|host| format!("CN={name} {host} {round}")));
        }
    }
}

#[test]
fn alpn_follows_the_backends_protocol() {
    let both = nginx_with_tls("http2", "", "$server_protocol");
    let only_http1 = nginx_with_tls("", "", "$server_protocol");
    let with = |server: &Peer, protocol| {
        http(server.address, "", &format!("protocol = '{protocol}'{}", trusting("")))
    };
    assert_eq!(get(&with(&both, "auto")), "HTTP/2.0");
    assert_eq!(get(&with(&both, "http2")), "HTTP/2.0");
    assert_eq!(get(&with(&both, "http1")), "HTTP/1.1");
    assert_eq!(get(&with(&only_http1, "auto")), "HTTP/1.1");
    let without_alpn = node_with_tls("socket.on('error', () => {})");
    let proxy = with(&without_alpn, "http2");
    assert!(get(&proxy).starts_with("502 "));
    proxy.wait_for_log("did not agree to h2");
}

#[test]
fn sessions_with_servers_are_resumed_unless_that_is_off() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let directives = format!("ssl_protocols {version}; keepalive_timeout 0;");
        let nginx = nginx_with_tls("", &directives, "$ssl_session_reused");
        for (keys, expected) in [("", ".rr"), ("resumption = false", "...")] {
            let proxy = http(nginx.address, "", &trusting(keys));
            assert_eq!([(); 3].map(|()| get(&proxy)).concat(), expected, "{version}");
        }
    }
}

/// `script` has each connection as `socket`, and what lies under its TLS as `plain`.
fn node_with_tls(script: &str) -> Peer {
    Peer::node(&format!(
        "const read = require('fs').readFileSync;
         const keys = {{ isServer: true, cert: read('{}'), key: read('{}') }};
         require('net').createServer({{ allowHalfOpen: true }}, plain => {{
             const socket = new (require('tls').TLSSocket)(plain, keys);
             {script}
         }}).listen(PORT, '127.0.0.1');",
        LOCALHOST.certificate, LOCALHOST.key
    ))
}

#[test]
fn a_response_that_ends_by_closing_is_whole_only_with_close_notify() {
    for (ending, is_whole) in [("socket.end()", true), ("plain.destroy()", false)] {
        let server = node_with_tls(&format!(
            "socket.once('data', () => socket.write('HTTP/1.1 200 OK\\r\\n\\r\\nbody', () => {ending}))"
        ));
        let proxy = http(server.address, "", &trusting(""));
        let fetched = finish(curl().arg(format!("http://{}/", proxy.address("front"))));
        assert_eq!(fetched.status.success(), is_whole, "{fetched:?}");
    }
}

#[test]
fn a_tcp_backend_starts_tls_and_passes_a_half_close_through_it() {
    let server = node_with_tls(
        "let heard = ''; socket.write('hello ');
         socket.on('data', data => heard += data).on('end', () => socket.end(heard + '!'))",
    );
    let proxy = tcp(server.address, "", &format!("[tcp.backend.back.tls]\n{}", AUTHORITY.as_ca()));
    client(&proxy).expect("hello ").send("all").half_close().expect("all!").expect_close();
}

#[test]
fn a_server_that_refuses_us_after_a_tls_1_3_handshake_is_logged() {
    let server = https(&AUTHORITY.as_ca());
    for protocol in ["http", "tcp"] {
        let backend = format!("tls.{}", AUTHORITY.as_ca());
        let proxy = Proxy::start(&config(protocol, &[server.address("front")], "", &backend));
        finish(curl().arg(format!("http://{}/", proxy.address("front"))));
        proxy.wait_for_log("the peer requires a client certificate");
    }
}

#[test]
fn a_post_that_a_server_refuses_after_a_tls_1_3_handshake_goes_to_another() {
    let (strict, lenient) = (https(&AUTHORITY.as_ca()), https(""));
    let servers = [strict.address("front"), lenient.address("front")];
    let backend = format!("protocol = 'http1'\ntls.{}", AUTHORITY.as_ca());
    let proxy = Proxy::start(&config("http", &servers, "", &backend));
    let mut client = client(&proxy);
    assert_eq!([client.ask(POST), client.ask(POST)], ["ok", "ok"]);
    assert!(proxy.metric("stillwell_http_retries_total", &[("reason", "unreachable")]) > 0);
}

#[test]
fn a_server_without_tls_is_named_as_one() {
    let server = serving(|mut wire| {
        let _ = wire.try_send("HTTP/1.1 400 Bad Request||");
        let _ = std::io::copy(&mut wire.0, &mut std::io::sink());
    });
    let proxy = http(server, "", &trusting(""));
    assert!(get(&proxy).starts_with("502 "));
    proxy.wait_for_log("the peer does not speak TLS");
}

/// OpenSSL answers an end without `close_notify` with an alert.
#[test]
fn a_server_is_not_blamed_for_a_client_that_ends_abruptly() {
    let arguments = format!("s_server -rev -accept ADDRESS -cert {}", LOCALHOST.bundle(&[]));
    let server = Peer::start(&arguments, |file, _| {
        let mut command = openssl();
        command.args(std::fs::read_to_string(file).unwrap().split(' '));
        command
    });
    let listener = format!("[tcp.listener.front.tls]\n{}", LOCALHOST.keys());
    let proxy = tcp(server.address, &listener, &format!("tls.{}", AUTHORITY.as_ca()));
    let script = format!(
        "require('tls').connect({}, '127.0.0.1', {{ rejectUnauthorized: false }})\
         .on('data', () => process.kill(process.pid, 'SIGKILL')).write('hello\\n')",
        proxy.address("front").port()
    );
    finish(program("node", "nodejs").args(["-e", &script]));
    proxy.wait_for_metric("stillwell_tcp_connections_total", &[], 1);
    assert!(!proxy.log().contains("TLS failed"), "{}", proxy.log());
}

#[test]
fn a_pooled_connection_is_closed_with_close_notify() {
    let script = format!(
        r"
import socketserver, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.options &= ~getattr(ssl, 'OP_IGNORE_UNEXPECTED_EOF', 0)
context.load_cert_chain('{}', '{}')
ending = b'none'
def serve(plain, *_):
    global ending
    socket = context.wrap_socket(plain, server_side=True, suppress_ragged_eofs=False)
    while socket.recv(4096):
        socket.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n' + ending)
    ending = b'told'
socketserver.TCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(('127.0.0.1', PORT), serve).serve_forever()",
        LOCALHOST.certificate, LOCALHOST.key
    );
    let server = Peer::start(&script, |file, _| {
        let mut command = python();
        command.arg(file);
        command
    });
    let proxy = http(server.address, "", &format!("max_lifetime = '100ms'{}", trusting("")));
    assert_eq!(get(&proxy), "none");
    wait_until("the server to be told", || get(&proxy) == "told");
}
