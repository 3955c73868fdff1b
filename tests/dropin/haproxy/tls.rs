use std::net::SocketAddr;
use std::process::Stdio;

use super::{Site, on_both, who};
use crate::support::certificates::{AUTHORITY, LOCALHOST, openssl};
use crate::support::{Peer, free_port};

/// What OpenSSL tells of a handshake, which is empty if that fails.
fn handshake(address: SocketAddr, options: &str) -> String {
    let mut command = openssl();
    command
        .args(["s_client", "-brief", "-connect", &address.to_string()])
        .args(options.split_whitespace());
    let output = command.stdin(Stdio::null()).output().unwrap();
    Some(String::from_utf8_lossy(&output.stderr).into_owned())
        .filter(|it| it.contains("ESTABLISHED"))
        .unwrap_or_default()
}

#[test]
fn one_frontend_has_a_plain_port_and_one_with_the_chosen_ciphers_and_certificates() {
    let (own, other) = (
        LOCALHOST.bundle(&[]),
        AUTHORITY.issue("shop", "subjectAltName=DNS:shop.example").bundle(&[]),
    );
    on_both(|start| {
        let secure = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let plain = start(&format!(
            "global\n ssl-default-bind-options ssl-max-ver TLSv1.2 no-tls-tickets\nlisten app\n mode http\n \
             bind {secure} ssl crt {own} crt {other} ciphers ECDHE+CHACHA20:ECDHE+AES128+AESGCM curves P-256\n \
             bind ADDRESS\n server a {}",
            Site::new('a').address
        ));
        assert_eq!(who(plain, "/"), Some('a'));
        let agreed = handshake(secure, "-servername shop.example");
        for part in ["TLSv1.2", "ECDHE-ECDSA-CHACHA20-POLY1305", "shop", "prime256v1"] {
            assert!(agreed.contains(part), "{agreed}");
        }
        assert_eq!(
            [handshake(secure, "-tls1_3"), handshake(secure, "-cipher ECDHE+AES256")],
            ["", ""]
        );
    });
}

#[test]
fn a_servers_name_is_checked_only_if_one_is_given() {
    let text = format!(
        "listen a\n bind ADDRESS ssl crt {}\n server a {}",
        LOCALHOST.bundle(&[]),
        Site::new('a').address
    );
    let server = Peer::haproxy(&text);
    for (name, expected) in [
        ("", Some('a')),
        ("verifyhost localhost check inter 20s", Some('a')),
        ("sni str(other)", None),
    ] {
        on_both(|start| {
            let (server, roots) = (server.address, &AUTHORITY.certificate);
            let address = start(&format!(
                "listen app\n bind ADDRESS\n mode http\n retries 0\n server a {server} ssl ca-file {roots} {name}"
            ));
            assert_eq!(who(address, "/"), expected, "{name}");
        });
    }
}
