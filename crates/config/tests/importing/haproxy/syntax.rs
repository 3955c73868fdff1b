use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;
use stillwell_config::{Conversion, Dialect};

use super::{expect_lines, http_backend, sample, tcp_backend};
use crate::Sample;

const CLEAN: &str = "global\n  maxconn 50\ndefaults\n  mode http\n  timeout connect 1500\n\
                     frontend web\n  bind :80\n  default_backend app\nbackend app\n  server a a:81 check\n";

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    let clean = Sample::new(CLEAN).load();
    let variants = [
        CLEAN.replace('\n', "\r\n").into_bytes(),
        format!("\u{FEFF}{CLEAN}").into_bytes(),
        CLEAN.replace(' ', "\t").into_bytes(),
        CLEAN.replace('\n', " \t\n\n").into_bytes(),
        CLEAN.replace("\n  ", "\n").into_bytes(),
        CLEAN.trim_end().into(),
        [b"# caf\xe9 \"\n", CLEAN.replace('\n', "#it's\n").as_bytes()].concat(),
        CLEAN.replace("1500", "1500000us").replace("a:81", "\"a\"':8'\\x31").into_bytes(),
    ];
    for variant in variants {
        assert_eq!(Sample::new(&variant).load(), clean, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn a_time_has_haproxys_units() {
    for (word, millis) in
        [("250", 250), ("1us", 1), ("2s", 2000), ("15min", 900_000), ("1d", 86_400_000)]
    {
        let backend = tcp_backend(&format!("contimeout {word}\nserver a a:1"));
        assert_eq!(backend.pooling.connect_timeout, Duration::from_millis(millis));
    }
}

#[test]
fn every_mistake_of_a_file_is_reported_at_its_line() {
    let lines = "timeout client 1.5s\ntimeout conect 1s\nbalance rdp-cookie\nserver a a:1 chek\n\
                 server b b:99999\nmaxconn \"1\nno balance\nsource 10.0.0.1:5\nretries 25d\n.else";
    sample(lines).expect_problems(&[
        (3, "not a time"),
        (4, "did you mean `timeout connect`"),
        (5, "use `roundrobin`"),
        (6, "did you mean `check`"),
        (7, "not a port"),
        (8, "not closed"),
        (9, "cannot precede"),
        (10, "not supported"),
        (11, "not a whole number"),
        (12, "no `.if`"),
    ]);
    Sample::new(b"listen app\n bind :80\n description caf\xe9\n")
        .expect_problems(&[(3, "not UTF-8")]);
}

#[test]
fn what_is_not_needed_or_misplaced_gets_one_notice() {
    let text = "global\n tune.maxaccept 5\ndefaults\n default-server init-addr none\n no option transparent\n\
                frontend web\n bind :80\n timeout server 1s\n default_backend app\n\
                backend app\n server a a:1\n server a b:1\n";
    let notices = Sample::new(text).notices();
    let lines: Vec<_> = notices.iter().map(|it| it.split(':').next().unwrap()).collect();
    assert_eq!(lines, ["2", "4", "8", "12"], "{notices:?}");
}

#[test]
fn variables_are_expanded_to_run_and_stay_when_converting() {
    let text = "global\n maxconn \"$MOST\"\n presetenv WEIGHT 7\nlisten app\n bind :${PORT}\n\
                server a \"${HOST-db:5}\" weight \"$WEIGHT\" backup\n";
    let sample = Sample::new(text).variable("MOST", "9").variable("PORT", "81");
    let config = sample.load();
    let (listening, server) =
        (&config.tcp.listener["app"].listening, &config.tcp.backend["app"].pooling.servers[0]);
    assert_eq!((listening.max_clients, listening.addresses[0].port()), (9, Some(81)));
    assert_eq!((server.address.to_string().as_str(), server.weight), ("db:5", 7));
    expect_lines(&sample, &["address = \"*:${PORT}\"", "max_clients = \"${MOST}\""]);
}

#[test]
fn a_dollar_before_a_variable_does_not_escape_it_when_converting() {
    let text = "listen app\n mode http\n bind :80\n server a db:5\n\
                http-request set-header Price 'US$'\"${PRICE}\"\n";
    let sample = Sample::new(text).variable("PRICE", "7");
    sample.load();
    assert!(sample.convert().contains("US${LITERAL_DOLLAR-$}${PRICE}"), "{}", sample.convert());
}

#[test]
fn only_the_branch_that_holds_is_read() {
    let lines = ".if 0 || !version_atleast(2.4)\n nonsense\n .if 1\n nonsense\n .endif\n\
                 .elif streq(a,a) && (feature(OPENSSL))\n retries 7\n.else\n nonsense\n.endif\nserver a a:1";
    assert_eq!(tcp_backend(lines).balancing.retries, 7);
}

#[test]
fn a_branch_that_depends_on_the_environment_runs_but_is_not_converted() {
    let sample = sample(".if defined(X)\n retries 7\n.endif\nserver a a:1").variable("X", "");
    assert_eq!(sample.try_load().unwrap().tcp.backend["app"].balancing.retries, 7);
    let problems = Conversion::of(&[sample.path("sample")]).err().unwrap();
    assert!(problems.to_string().contains("${X}"), "{problems}");
}

#[test]
fn a_proxy_starts_from_the_last_defaults_or_from_those_that_it_names() {
    let text = "defaults base\n retries 1\ndefaults more from base\n balance first\ndefaults\n mode http\n\
                listen a :81\n server a a:1\nlisten b from more\n bind :82\n server a a:1\n";
    let config = Sample::new(text).load();
    let (a, b) = (&config.http.backend["a"].balancing, &config.tcp.backend["b"].balancing);
    assert_eq!((a.retries, b.retries, b.method.to_string().as_str()), (3, 1, "first"));
}

#[test]
fn the_last_word_on_closing_counts() {
    let most =
        |lines: &str| http_backend(&format!("{lines}\nserver a a:1")).max_requests_per_connection;
    assert_eq!(most("option http-server-close\nno option httpclose"), Some(1));
    assert_eq!(most("option httpclose\noption http-keep-alive"), None);
    assert_eq!(most("option http-server-close\nno option http-server-close"), None);
}

/// Each with where it may stand.
fn directives() -> Vec<(String, String)> {
    let page = Dialect::Haproxy.directives();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    let each = |(names, rest): (&str, &str)| -> Vec<_> {
        let scope = rest.split(" | ").next().unwrap();
        names.split("`, `").map(|name| (name.to_owned(), scope.to_owned())).collect()
    };
    rows.flat_map(each).collect()
}

#[test]
fn no_directive_is_listed_twice() {
    let mut seen = BTreeSet::new();
    let repeated: Vec<_> = directives().into_iter().filter(|it| !seen.insert(it.clone())).collect();
    assert_eq!(repeated, []);
}

proptest! {
    #[test]
    fn no_jumble_of_known_words_panics(lines in prop::collection::vec(line(), 1..12)) {
        let sample = Sample::new(format!("listen app\n bind :80\n server a a check\n{}", lines.join("\n")));
        let _ = (sample.try_load(), Conversion::of(&[sample.path("sample")]));
    }
}

fn line() -> impl Strategy<Value = String> {
    let odd = [
        "global",
        "defaults",
        "frontend f",
        "backend b",
        "listen app",
        ".if",
        ".endif",
        "no",
        "0",
        "1",
        "-1",
        "80-90",
        "99999999999",
        "5s",
        "a:1",
        ":81",
        "a:+1",
        "/s",
        "é",
        "\"\"",
        "\"${X}\"",
        "${X-é}",
        "\\",
        "\\x",
        "!",
        "http",
        "string",
        "status",
        "user",
        "str(a)",
        "b/a",
        "app",
        "$",
        "(",
    ];
    let names: Vec<_> = directives().into_iter().map(|(name, _)| name).collect();
    let word = prop_oneof![
        prop::sample::select(names),
        prop::sample::select(odd.map(str::to_owned).to_vec())
    ];
    prop::collection::vec(word, 1..6).prop_map(|words| words.join(" "))
}
