//! Compressed responses, as curl unpacks them.

use super::{Twins, lines};
use crate::support::{Peer, program};

/// The head's lines, and the body.
#[track_caller]
fn fetch(twins: &Twins, options: &[&str]) -> (Vec<String>, String) {
    let [original, ours] = twins.addresses().map(|address| {
        let mut curl = program("curl", "curl");
        curl.args(["-sSi", "--compressed", "-H", "Host: a"]).args(options);
        let output = curl.arg(format!("http://{address}/")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        (lines(&head.replace("\r\n", "|")), body.to_owned())
    });
    assert_eq!(original, ours, "{options:?}");
    ours
}

fn encoding(twins: &Twins, headers: &[&str]) -> Option<String> {
    let options: Vec<_> = headers.iter().flat_map(|header| ["-H", header]).collect();
    let (lines, _) = fetch(twins, &options);
    lines.iter().find_map(|line| Some(line.strip_prefix("content-encoding: ")?.to_owned()))
}

#[test]
fn the_same_responses_are_compressed_in_the_same_way() {
    let twins = Twins::with_rules(
        "compression algo gzip deflate\n compression type text/ application/json",
    );
    let text = "Reply-Header: Content-Type: Text/HTML; charset=utf-8";
    for (headers, expected) in [
        (&[text, "Accept-Encoding: br, gzip", "Reply-Header: ETag: \"1\""][..], Some("gzip")),
        (&[text, "Accept-Encoding: gzip;q=0.5, deflate"], Some("deflate")),
        (&[text, "Accept-Encoding: gzip;q=0, br"], None),
        (&[text, "Reply-Status: 404"], None),
        (&[text, "Reply-Header: Cache-Control: public, no-transform"], None),
        (&["Reply-Header: Content-Type: image/png"], None),
        (&[], None),
    ] {
        assert_eq!(encoding(&twins, headers).as_deref(), expected, "{headers:?}");
    }
}

#[test]
fn a_long_body_in_chunks_arrives_whole_by_either_version() {
    let server = Peer::node(
        "require('http').createServer((request, response) => {
           response.setHeader('X-Offer', request.headers['accept-encoding'] ?? 'none');
           response.removeHeader('Connection');
           for (let line = 0; line < 300; line++) response.write(`${line} `.repeat(999));
           response.end();
         }).listen(PORT, '127.0.0.1')",
    );
    let listen = "listen web\n bind ADDRESS\n compression algo gzip\n compression offload";
    let twins = Twins::of(&format!("{listen}\n server a {}", server.address), &[]);
    for version in ["--http1.1", "--http2-prior-knowledge"] {
        let (lines, body) = fetch(&twins, &[version]);
        assert_eq!(lines, ["content-encoding: gzip", "vary: Accept-Encoding", "x-offer: none"]);
        assert!(body.len() > 1_000_000 && body.ends_with("299 "));
    }
}
