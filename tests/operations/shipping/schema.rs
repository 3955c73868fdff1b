use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{generate, in_repository};
use crate::support::{Directory, finish, stillwell};

const VALID: &str = "[http.listener.web]\naddress = '127.0.0.1:8080'\nbackend = 'app'\n\
                     [http.backend.app]\nservers = ['127.0.0.1:9001']\n";

/// One line for each complaint, which begins with the number of its text.
fn complaints(texts: &[String]) -> String {
    let directory = Directory::new().unwrap();
    let save = |name: &str, text: &str| {
        fs::write(directory.path().join(name), text).unwrap();
        directory.path().join(name)
    };
    // Debian's modules are for Debian's Python, which need not be the first in `PATH`.
    let mut python = Command::new("/usr/bin/python3");
    python.arg(in_repository("tests/operations/shipping/validate.py"));
    python.arg(save("schema.json", &generate(&["schema"])));
    python.args(texts.iter().enumerate().map(|(number, text)| save(&number.to_string(), text)));
    finish(&mut python).success()
}

fn files_in(directory: &str, extension: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(in_repository(directory)).unwrap().map(|it| it.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn is_accepted(text: &str) -> bool {
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    fs::write(&file, text).unwrap();
    finish(
        stillwell().arg("check").arg(file).envs([("SIZE", "5"), ("METHOD", "least_connections")]),
    )
    .status
    .success()
}

#[test]
fn every_example_is_valid_as_written_and_with_all_its_defaults() {
    let mut texts = Vec::new();
    for file in [files_in("examples", "toml"), files_in("packaging", "toml")].concat() {
        texts.push(fs::read_to_string(&file).unwrap());
        let mut check = stillwell();
        check.args(["check", "--print"]).arg(file).env("DATABASE_HOST", "db.internal");
        texts.push(finish(&mut check).success());
    }
    assert!(texts.len() >= 12);
    assert_eq!(complaints(&texts), "");
}

#[test]
fn unusual_spellings_that_the_reader_takes_are_valid() {
    let texts = [
        "max_connections = '${SIZE}'",
        "max_connections = '12'",
        "queue_timeout = '1m 30s'",
        "idle_timeout = 'off'",
        "balance = '${METHOD}'",
        "[[http.listener.web.rule]]\nwhen = { not = { not = { source = ['::1'] } } }\ndeny = 403",
    ];
    let texts = texts.map(|text| format!("{VALID}{text}"));
    texts.iter().for_each(|text| assert!(is_accepted(text), "{text}"));
    assert_eq!(complaints(&texts), "");
}

#[test]
fn typical_mistakes_are_found_where_they_are() {
    let mistakes = [
        ("queue_timout = '5s'", "http.backend.app: Additional properties"),
        ("queue_timeout = 5", "http.backend.app.queue_timeout:"),
        ("queue_timeout = '5'", "http.backend.app.queue_timeout:"),
        ("max_connections = -1", "http.backend.app.max_connections:"),
        ("balance = 'leastconn'", "http.backend.app.balance:"),
        ("[http.backend.other]", "http.backend.other: 'servers' is a required"),
        ("[http.backend.other]\nservers = []", "http.backend.other.servers:"),
        ("[tcp.backend.b]\nservers = [{ address = 'a:1', wieght = 2 }]", "tcp.backend.b.servers:"),
        ("[admin]\naddress = 9464", "admin.address:"),
        ("[htp.backend.other]", ": Additional properties"),
        (
            "[[http.listener.web.rule]]\nwhen = { not = { pth = '/' } }\ndeny = true",
            "http.listener.web.rule.0.when.not: Additional properties",
        ),
    ];
    let texts = mistakes.map(|(text, _)| format!("{VALID}{text}"));
    let found = complaints(&texts);
    for (number, (text, place)) in mistakes.iter().enumerate() {
        assert!(!is_accepted(&texts[number]), "{text}");
        assert!(found.lines().any(|it| it.starts_with(&format!("{number}: {place}"))), "{found}");
    }
}

#[test]
fn every_key_has_a_type_and_its_meaning_from_the_manual() {
    fn look(schema: &Value, wanting: &mut Vec<String>) {
        let table = schema["title"].as_str().unwrap_or_default();
        for (name, key) in schema["properties"].as_object().into_iter().flatten() {
            if !["type", "anyOf", "allOf", "enum"].iter().any(|it| key.get(it).is_some()) {
                wanting.push(format!("the form of {table} {name} has no schema"));
            }
            let is_table = key["type"] == "object" || key["items"]["type"] == "object";
            if table.starts_with('[') && !is_table && key.get("description").is_none() {
                wanting.push(format!("the page with {table} {name} is not in src/generate"));
            }
        }
        let parts = schema.as_object().into_iter().flat_map(|it| it.values());
        parts.chain(schema.as_array().into_iter().flatten()).for_each(|it| look(it, wanting));
    }
    let mut wanting = Vec::new();
    look(&serde_json::from_str(&generate(&["schema"])).unwrap(), &mut wanting);
    assert!(wanting.is_empty(), "{wanting:#?}");
}
