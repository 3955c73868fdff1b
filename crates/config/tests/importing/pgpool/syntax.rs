use std::time::Duration;

use proptest::prelude::*;
use stillwell_config::Conversion;

use super::*;

const CLEAN: &str = "\
# A pool.
port = 6000
listen_addresses = '127.0.0.1'
pool_passwd = ''
client_idle_limit = 120
load_balance_mode = on
sr_check_user = 'watcher'
sr_check_password = 'a#b c'
";

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    let clean = format!("{CLEAN}{NODES}");
    let expected = Sample::new(&clean).load();
    let variants = [
        clean.replace('\n', "\r\n"),
        format!("\u{FEFF}{}", clean.replace("# A pool.\n", "")),
        clean.replace(" = ", "\t=\t").replace('\n', " \t\n\t"),
        clean.replace(" = ", "=").replace('\n', "# it's so\n"),
        clean.replace(" = ", " "),
        clean.trim_end().to_owned(),
        format!("{clean}# the end"),
        clean.replace("6000", "'0x1770'").replace("= on", "= 'TRUE'").replace("'db0'", "db0"),
        clean.replace("120", "2min").replace("= on", "= y").replace("'127.0.0.1'", "127.0.0.1"),
        clean.replace("120", "'120000 ms'").replace("6000\n", "6000 "),
        clean.replace("120", "0170"),
        format!("port = 1234\n{clean}"),
    ];
    for variant in variants {
        assert_eq!(Sample::new(&variant).load(), expected, "{variant:?}");
    }
    assert_eq!(Sample::new([b"# caf\xE9\n", clean.as_bytes()].concat()).load(), expected);
}

#[test]
fn what_could_be_read_in_two_ways_is_named_with_all_other_problems() {
    let lines = "client_idle_limit = 5 min
        sr_check_password = \"hunter2\"
        sr_check_password = 'hunter2
        sr_check_password = ‘hunter2’
        ; a comment
        port\u{A0}= 5000
        enable_pool_hba = maybe
        backend_flag0 = 'always'
        authentication_timeout = 5m
        backend_weight = 1
        backend_port200 = 5432
        ssl
        max_pool =";
    let sample = with_nodes(lines);
    sample.expect_problems(&[
        (1, "`'5 min'`"),
        (2, "double quotes"),
        (3, "no closing quote"),
        (4, "curly quotes"),
        (5, "begins with `#`"),
        (6, "U+00A0"),
        (7, "`on` or `off`"),
        (8, "`ALLOW_TO_FAILOVER`"),
        (9, "`min`"),
        (10, "number of its node"),
        (11, "beyond the last"),
        (12, "has no value"),
        (13, "whole number"),
    ]);
    assert!(!sample.try_load().unwrap_err().to_string().contains("hunter2"));
    Sample::new(b"sr_check_password = 'caf\xE9'").expect_problems(&[(1, "UTF-8")]);
}

#[test]
fn a_backslash_stays_in_a_value_and_a_doubled_quote_is_one() {
    for (written, meant) in [(r"'a\'b\\c'", r"a\'b\\c"), ("'a''b' # c", "a'b"), (r"'a\'", r"a\")] {
        let monitor =
            backend(&with_nodes(&format!("sr_check_password = {written}"))).cluster.monitor;
        assert_eq!(monitor.unwrap().secret().unwrap().expose(), meant);
    }
}

#[test]
fn an_included_file_takes_the_place_of_its_line() {
    let sample = with_nodes("client_idle_limit = 1\ninclude = 'more'\nmax_pool = 2")
        .file("more", "client_idle_limit = 7\r\nmax_pool = 9\r\ninclude 'most'")
        .file("most", "num_init_children = 10");
    assert_eq!(listener(&sample).idle_client_timeout, Some(Duration::from_secs(7)));
    assert_eq!(backend(&sample).pooling.max_connections_per_server, Some(20));
    with_nodes("include 'sample'\ninclude 'absent'")
        .expect_problems(&[(1, "includes itself"), (2, "cannot include")]);
}

#[test]
fn what_pgpool_ignores_gets_a_notice_with_a_guess() {
    let sample = with_nodes(
        "enable_pool_hab = on\nport0 = 1\npool_mode = x\nhunter2\ndelegate_IP = ''\nPort = 1",
    );
    assert_eq!(
        sample.notices(),
        [
            "1: `enable_pool_hab` is not needed: pgpool-II ignores it too; did you mean `enable_pool_hba`?",
            "2: `port0` is not needed: pgpool-II ignores it too; did you mean `port`?",
            "3: `pool_mode` is not needed: pgpool-II ignores it too",
            "4: this line is not needed: it sets nothing",
            "5: `delegate_IP` is not needed: only the watchdog uses it, to move its address",
            "6: `Port` is not needed: pgpool-II ignores it too; for it to take effect, write `port`",
        ]
    );
    sample.load();
}

fn lines() -> impl Strategy<Value = String> {
    let directives = stillwell_config::Dialect::Pgpool.directives();
    let cells = directives.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
    let names = cells.flat_map(|cell| cell.split(['`', ',', ' '])).filter(|name| !name.is_empty());
    let names = prop::sample::select(names.take(110).map(str::to_owned).collect::<Vec<_>>());
    let value = prop_oneof![
        r"(on|off|raw|[0-9]{1,22}(\.[0-9]{0,9}|e-?[0-9]{1,3}|min|TB)?)",
        r"'[a:(),;|%\[\]\\^$*.01 é/-]{0,12}'",
        r#"[ '"=#a\\é\t]{0,6}"#,
    ];
    let line =
        (names, "[012]?", value).prop_map(|(name, id, value)| format!("{name}{id} = {value}\n"));
    prop::collection::vec(line, 0..12).prop_map(|lines| lines.concat())
}

proptest! {
    #[test]
    fn nothing_panics_and_a_conversion_loads_as_its_file_does(lines in lines()) {
        let sample = Sample::new(format!("{NODES}{lines}"));
        match sample.try_load() {
            Ok(_) => drop(sample.load()),
            Err(_) => drop(Conversion::of(&[sample.path("sample")])),
        }
    }
}
