//! Balancing keys that can't work are refused, and the others survive being printed.

use std::fs;

use crate::support::{Directory, Finished, finish, stillwell};

fn check(protocol: &str, server_keys: &str, backend_keys: &str) -> Finished {
    let text = format!(
        "[{protocol}.listener.a]\naddress = \"127.0.0.1:0\"\nbackend = \"b\"\n[{protocol}.backend.b]\n\
         servers = [{{ address = \"127.0.0.1:1\", name = \"one\" }}, {{ address = \"127.0.0.1:2\"{server_keys} }}]\n\
         {backend_keys}\n"
    );
    check_text(&text, &[])
}

fn check_text(text: &str, flags: &[&str]) -> Finished {
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    fs::write(&file, text).unwrap();
    finish(stillwell().arg("check").args(flags).arg(file))
}

#[test]
fn a_key_that_would_do_nothing_is_an_error_that_says_why() {
    for (protocol, server_keys, backend_keys, cause) in [
        ("http", ", weight = 257", "", "at most 256"),
        ("http", ", name = \"one\"", "", "`name` is the same as an earlier server's"),
        ("http", ", cookie = \"a\"", "", "without the backend's `sticky`"),
        ("http", ", cookie = \"a;b\"", "sticky = { cookie = \"s\" }", "made of letters"),
        ("http", "", "hash_by = \"uri\"", "without `balance = \"hash\"`"),
        ("http", "", "balance = \"hash\"\nhash_by = \"header:\"", "`header:NAME`"),
        ("http", "", "use_backups = \"first\"", "`backup = true`"),
        ("http", "", "sticky = { cookie = \"s\", same_site = \"none\" }", "`secure`"),
        (
            "http",
            "",
            "sticky = { cookie = \"s\", mode = \"prefix\", secure = true }",
            "application",
        ),
        ("tcp", "", "balance = \"hash\"\nhash_by = \"path\"", "only by its `source`"),
        ("tcp", ", max_requests = 1", "", "only for HTTP"),
        ("postgres", ", backup = true", "", "takes no key but `address`"),
    ] {
        let complaint = check(protocol, server_keys, backend_keys).failure();
        assert!(complaint.contains(cause), "{server_keys}{backend_keys}: {complaint}");
    }
}

#[test]
fn the_manuals_examples_load_and_print_as_they_are() {
    let manual = include_str!("../../docs/balancing.md");
    for example in manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
        let listener = "[http.listener.test]\naddress = \"127.0.0.1:0\"\nbackend = \"app\"\n";
        let printed = check_text(&format!("{listener}{example}"), &["--print"]).success();
        assert_eq!(check_text(&printed, &["--print"]).success(), printed);
        let servers = example.lines().map(str::trim).filter(|line| line.starts_with("{ address"));
        servers.for_each(|it| assert!(printed.contains(it.trim_end_matches(',')), "{printed}"));
    }
}
