use proptest::prelude::*;

use super::*;
use crate::settings::Reports;

fn dialect(reports: &[&str]) -> Dialect {
    let mut known = Reports::default();
    reports.iter().for_each(|report| known.hear(report.as_bytes()).unwrap());
    Dialect::of(&known)
}

#[test]
fn a_statement_is_seen_after_every_kind_of_quote_and_comment_but_not_inside() {
    for shape in [
        "'@'",
        "'it''s @'",
        r"'\', '@'",
        r"E'\'@'",
        r"e'\\', '@'",
        "E'a'\n'\\'@'",
        "E'a' -- b\n '\\'@'",
        r"U&'\0041@'",
        "N'@'",
        "$$@$$",
        "$a$ $$ @ $b$ $a$",
        "$é$@$é$",
        "1 as a$$, $1, '@'",
        r#"1 "a""@""#,
        r#"1 U&"!0041@" UESCAPE '!'"#,
        "1 /* /* */ @ */",
        "1 /*/ @ **/",
        "1 +-- @\r 1",
        r"type'\', '@'",
        r#"U&"text" UESCAPE E'!' '\', '@'"#,
        "U&\"text\" UESCAPE E'!' /**/\n'\\', '@'",
    ] {
        let sql = format!("select {}; set b.b = 1", shape.replace('@', "; set a.a = 1;"));
        assert_eq!(settings(&sql), "b.b", "{sql}");
    }
}

#[test]
fn a_backslash_escapes_in_plain_quotes_only_if_the_server_says_so() {
    let sql = br"select '\'; set a.a = 1; --'";
    let legacy = dialect(&["standard_conforming_strings\0off\0"]);
    assert!(classify(sql, Dialect::default(), &CATALOG).flags.contains(Flags::SETS));
    assert!(!classify(sql, legacy, &CATALOG).flags.contains(Flags::SETS));
}

#[test]
fn a_backslash_never_escapes_in_a_string_of_bits() {
    let legacy = dialect(&["standard_conforming_strings\0off\0"]);
    let sql = br"create table if not exists t (b bit default B'\'); set a.a = 1; --'";
    assert!(classify(sql, legacy, &CATALOG).flags.contains(Flags::SETS));
}

#[test]
fn a_text_that_its_conversion_may_cut_otherwise_is_opaque() {
    let is_opaque = |sql: &[u8], encoding: &str| {
        let dialect = dialect(&[&format!("client_encoding\0{encoding}\0")]);
        classify(sql, dialect, &CATALOG).flags.contains(Flags::OPAQUE)
    };
    for sql in [&b"select E'\x81\x5f\\'; set a.a = 1; --'"[..], b"select a \x81\xb0f()"] {
        assert!(is_opaque(sql, "SHIFT_JIS_2004") && !is_opaque(sql, "SJIS"));
    }
    assert!(is_opaque(b"select $\x87\x90$ $\x81\xe0$; set a.a = 1; --$\x87\x90$", "SJIS"));
    assert!(!is_opaque(b"select \x87\x90, $$\x87\x90$$, $a$\x87\x90$a$", "SJIS"));
}

#[test]
fn a_setting_has_the_name_that_the_server_gives_it() {
    assert_eq!(settings("set session characteristics.x = 1"), "characteristics.x");
    let long = format!("a.{}", "x".repeat(70));
    assert_eq!(settings(&format!("set \"{long}\" = 1")), long[..63]);
    assert!(
        flags("select set_config(concat_ws('.', a, b), '', false)").contains(Flags::JOINS_NAME)
    );
}

#[test]
fn a_temporary_table_is_seen_behind_a_label_or_many_options() {
    assert!(flags("select 1 as merge into temp t").contains(Flags::HOLDS));
    let options = "analyze, ".repeat(40);
    let sql = format!("explain ({options}analyze) create temp table t as select 1");
    assert!(flags(&sql).contains(Flags::OPAQUE));
    assert_eq!(flags(&format!("explain (select {options}1)")), Flags::empty());
}

#[test]
fn the_second_byte_of_a_character_is_no_backslash() {
    let sets = |sql: &[u8], encoding: &str| {
        let dialect = dialect(&[&format!("client_encoding\0{encoding}\0")]);
        classify(sql, dialect, &CATALOG).flags.contains(Flags::SETS)
    };
    let paired = b"select E'\x95\\'; set a.a = 1; --'";
    assert!(sets(paired, "SJIS") && sets(paired, "GBK") && !sets(paired, "LATIN1"));
    let katakana = b"select E'\xb1\\'; set a.a = 1; --'";
    assert!(!sets(katakana, "SJIS") && sets(katakana, "BIG5"));
}

#[test]
fn names_and_values_are_read_as_the_server_reads_them() {
    for sql in [
        r#"set "App"."Tenant" = 1"#,
        r#"set U&"\0061pp".U&"ten!+000061nt" uescape '!' = 1"#,
        "set app /* . */ . tenant = 1",
        r"select set_config(E'\141pp\x2et\u0065nant', '', false)",
        "select set_config('app.' -- '\n 'tenant', '', false)",
        r#"select U&"set\005fconfig"($$APP.tenant$$, '', false)"#,
        r#"select U&"set!005fconfig" uescape '!' (U&'app.tenant' uescape '!', '', false)"#,
    ] {
        assert_eq!(settings(sql), "app.tenant", "{sql}");
    }
    let executed = |name: &str| joined(&effects(&format!("execute {name}")).details().executes);
    assert_eq!(executed(r#""A""""b""#), r#"A""b"#);
    assert_eq!(executed(r#"U&"\D83D\DE00\\""#), "😀\\");
    assert_eq!(executed(&format!("{}é", "A".repeat(62))), "a".repeat(62));
}

#[test]
fn constants_that_depend_on_settings_or_the_clock_are_noted() {
    assert_eq!(effects("select 1, now(), $1").flags, Flags::empty());
    for sql in ["select 'known'", "select $$a$$", "select é"] {
        assert_eq!(effects(sql).flags, Flags::HAS_LITERAL, "{sql}");
    }
    for sql in ["select date 'Today'", "select '[now,)'::tstzrange"] {
        assert_eq!(flags(sql), Flags::UNSHAREABLE, "{sql}");
    }
}

proptest! {
    #[test]
    fn no_bytes_cause_a_panic(
        text in prop::string::bytes_regex(
            r#"(?-u)(set |do |execute |set_config\(|E'|U&|uescape|[-'"\\$/*;.,() au0\n\x95\xf0]){0,24}"#
        ).unwrap(),
        encoding in prop::sample::select(&["UTF8", "SJIS", "GBK"][..]),
    ) {
        let dialect = dialect(&["server_encoding\0UTF8\0", &format!("client_encoding\0{encoding}\0")]);
        let effects = classify(&text, dialect, &CATALOG);
        prop_assert!(effects.details().ends.iter().all(|&end| end <= text.len()));
    }
}
