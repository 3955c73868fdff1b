//! Files that are huge, endless or deep, or that stand for far more than they hold.

use std::fs::{self, File};
use std::path::Path;
use std::thread;

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::rig::{MEMORY_CAP, Rig, numbered};
use crate::support::{Directory, Finished, finish, stillwell, with_memory_limit};

/// Ends in the listener's table.
const WEB: &str = "[http.backend.app]\nservers = 'unix:app.sock'\n\
                   [http.listener.web]\naddress = 'unix:web.sock'\nbackend = 'app'\n";
const WITH_HBA: &str = "[postgres.backend.db]\nservers = 'unix:db.sock'\n[postgres.listener.main]\n\
                        address = 'unix:main.sock'\nbackend = 'db'\nauth = 'hba'\nhba_file = 'hba'\n";

fn check_in(directory: &Path, name: &str) -> Finished {
    let mut command = with_memory_limit(&stillwell(), MEMORY_CAP);
    finish(command.args(["check", name]).current_dir(directory))
}

/// Checks the first of these files.
fn check(files: &[(impl AsRef<str>, String)]) -> Finished {
    let directory = Directory::new().unwrap();
    for (name, content) in files {
        fs::write(directory.path().join(name.as_ref()), content).unwrap();
    }
    check_in(directory.path(), files[0].0.as_ref())
}

#[track_caller]
fn expect_refusal(finished: Finished, words: &str) {
    let start: String = finished.stderr.chars().take(2000).collect();
    assert!(finished.status.code().is_some_and(|it| it != 0), "{}\n{start}", finished.status);
    assert!(finished.stderr.contains(words), "{words:?} is not in\n{start}");
}

#[test]
fn a_file_may_have_64_mib_and_a_device_no_more() {
    let directory = Directory::new().unwrap();
    for (size, words) in [(64 << 20, "zero bytes"), ((64 << 20) + 1, "larger than 64 MiB")] {
        File::create(directory.path().join("big")).unwrap().set_len(size).unwrap();
        expect_refusal(check_in(directory.path(), "big"), words);
    }
    expect_refusal(check_in(directory.path(), "/dev/zero"), "larger than 64 MiB");
    let body = "[[http.listener.web.rule]]\nrespond = { body_file = '/dev/zero' }";
    expect_refusal(check(&[("a.toml", format!("{WEB}{body}"))]), "larger than 1 MiB");
}

#[test]
fn a_pipe_is_read_if_it_is_written_and_otherwise_holds_no_reload_up() {
    let rig = Rig::new("");
    let pipe = rig.proxy.directory().join("pipe");
    mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
    let refusal = rig.proxy.try_reload(&Rig::config("password_file = 'pipe'")).unwrap_err();
    assert!(refusal.contains("got no writer within 3 s"), "{refusal}");
    rig.expect_service();

    thread::spawn(move || fs::write(pipe, WEB));
    check_in(rig.proxy.directory(), "pipe").success();
}

#[test]
fn includes_are_bounded_in_depth_count_and_size_in_every_format() {
    // The start of the outermost file, and the form of an include.
    let formats = [
        ("main", "[pgbouncer]\n", "%include NAME\n"),
        ("main", "backend_hostname0 = '/nowhere'\nbackend_port0 = 1\n", "include 'NAME'\n"),
        ("hba", "local all all trust\n", "include NAME\n"),
        ("hba", "local all all trust\nlocal all x,", "@NAME,"),
    ];
    for (name, start, form) in formats {
        let tree = |depth: usize, width: usize, leaf: &str| {
            let naming = |level: usize| form.replace("NAME", &format!("f{level}")).repeat(width);
            let end = if form.starts_with('@') { "y trust\n" } else { "" };
            let mut files = vec![("main".to_owned(), WITH_HBA.to_owned())];
            files.push((name.to_owned(), format!("{start}{}{end}", naming(1))));
            files.extend((1..depth).map(|level| (format!("f{level}"), naming(level + 1))));
            files.push((format!("f{depth}"), leaf.to_owned()));
            check(&files)
        };
        tree(10, 1, "").success();
        expect_refusal(tree(11, 1, ""), "nested more than 10 deep");
        expect_refusal(tree(9, 30, ""), "more than 10000 includes");
        // All formats share the count of bytes, and this one is the quickest over a comment.
        if form.contains('\'') {
            expect_refusal(tree(1, 70, &format!("#{}", "x".repeat(1 << 20))), "64 MiB together");
        }
    }
}

#[test]
fn haproxys_variables_and_ranges_cannot_multiply_a_small_file() {
    let doubling = |count| format!("global\nsetenv A x\n{}", "setenv A \"$A$A\"\n".repeat(count));
    let site = "listen web\nbind unix@web.sock\n";
    check(&[("a.cfg", doubling(16) + site + "server a unix@a.sock\n")]).success();
    expect_refusal(check(&[("a.cfg", doubling(60))]), "expand to more than 16 MiB");

    let templates = numbered(1000, |it| format!("server-template s{it}- 10000 unix@a.sock\n"));
    let ports = format!("bind {}\n", ["127.0.0.1:1-4000"; 1000].join(","));
    for lines in [templates, ports] {
        expect_refusal(check(&[("a.cfg", format!("{site}{lines}"))]), "more than 50000 servers");
    }
}

#[test]
fn nesting_is_refused_before_it_fills_the_stack() {
    let rule = |when: &str| {
        check(&[("a.toml", format!("{WEB}rule = [{{ deny = true, when = {when} }}]"))])
    };
    let nested = |opening: &str, depth: usize| {
        format!("{}{{ method = 'GET' }}{}", opening.repeat(depth), " }".repeat(depth))
    };
    rule(&nested("{ not = ", 15)).success();
    expect_refusal(rule(&nested("{ not = ", 17)), "nest at most 16 deep");
    expect_refusal(rule(&nested("{ not = ", 100_000)), "invalid TOML");
    expect_refusal(rule(&"[".repeat(100_000)), "invalid TOML");
    let dotted = format!("{{ {} = ", ["not"; 70].join("."));
    expect_refusal(rule(&nested(&dotted, 70)), "more than 100 deep");
    for regex in ["(".repeat(100_000), "((a{1000}){1000}){1000}".to_owned()] {
        expect_refusal(rule(&format!("{{ path_regex = '{regex}' }}")), "path_regex");
    }
    let condition = format!("global\n.if {}1\n.endif\n", "(".repeat(100_000));
    expect_refusal(check(&[("a.cfg", condition)]), "nested more than 100 deep");
}

#[test]
fn a_file_that_is_all_mistakes_is_given_up_on() {
    let (garbage, more) = ("\"\n".repeat(20_000), "... and at least 800 more");
    for start in ["global\n", "[pgbouncer]\n", "backend_hostname0 = '/nowhere'\n"] {
        expect_refusal(check(&[("a", format!("{start}{garbage}"))]), more);
    }
    let with_users = WITH_HBA.replace("'hba'\nhba_file", "'md5'\nusers_file");
    for main in [WITH_HBA.to_owned(), with_users] {
        expect_refusal(check(&[("a", main), ("hba", garbage.clone())]), more);
    }
    let keys = numbered(5000, |number| format!("key{number} = 1\n"));
    expect_refusal(check(&[("a", format!("{WEB}{keys}"))]), more);
}
