//! Compression, where HAProxy is no measure.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use crate::site::Site;
use crate::support::program;

/// Whether curl took the response for whole, and all that it made of it, in lower case.
fn fetch(site: &Site, options: &[&str]) -> (bool, String) {
    let mut curl = program("curl", "curl");
    curl.args(["-si", "--compressed"]).args(options).arg(format!("http://{}/", site.address));
    let output = curl.output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).to_lowercase())
}

#[test]
fn only_whole_bodies_of_some_size_are_compressed_for_clients_that_want_it() {
    let site = Site::new("[[rule]]\ncompress = { min_size = '300B' }");
    let long = format!("Filler: {}", "a".repeat(300));
    let is_compressed = |options: &[&str]| {
        let (is_whole, text) = fetch(&site, options);
        assert!(is_whole, "{text}");
        text.contains("content-encoding: gzip")
    };
    assert!(is_compressed(&["-H", &long]) && !is_compressed(&[]));
    assert!(is_compressed(&["-H", &long, "-H", "Accept-Encoding: br, *"]));
    for other in ["Accept-Encoding: gzip;Q=0, *", "Reply-Status: 206"] {
        assert!(!is_compressed(&["-H", &long, "-H", other]), "{other}");
    }
    assert!(!is_compressed(&["-H", &long, "--head"]) && !is_compressed(&["-H", &long, "-0"]));
    let (_, text) = fetch(&site, &["-H", &long, "-H", "Reply-Header: Accept-Ranges: bytes"]);
    assert!(!text.contains("\naccept-ranges"), "{text}");
}

#[test]
fn a_compressed_response_that_is_cut_never_looks_whole() {
    for rest in
        ["Content-Length: 99\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
    {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Site::new(&format!(
            "[[rule]]\ncompress = {{}}\nbackend = 'cut'\n[http.backend.cut]\nservers = '{}'",
            server.local_addr().unwrap()
        ));
        thread::spawn(move || {
            for mut socket in server.incoming().map_while(Result::ok) {
                BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
                let _ = write!(socket, "HTTP/1.1 200 OK\r\n{rest}");
            }
        });
        for version in ["--http1.1", "--http2-prior-knowledge"] {
            let (is_whole, text) = fetch(&site, &[version]);
            assert!(!is_whole, "{version} {text}");
        }
    }
}
