use stillwell_config::routing::{OtherFunctions, ReadRule, Whole};

use super::*;

fn patterns(texts: &[&str]) -> Vec<Whole> {
    texts.iter().map(|text| Whole::new(text).unwrap()).collect()
}

pub(super) fn routing() -> Routing {
    let standby = || ReadRule { to: Destination::Standby, ..ReadRule::default() };
    Routing {
        write_functions: patterns(&["public\\.tot.*", "upper", "dice"]),
        read_functions: patterns(&[
            "random|dice",
            "other\\.undeclared",
            "public\\.liar",
            "nextval",
        ]),
        rules: vec![
            ReadRule { application_name: patterns(&["report.*"]), ..standby() },
            ReadRule { query: patterns(&["select x from t", ".*urgent.*"]), ..ReadRule::default() },
            ReadRule {
                user: patterns(&["admin"]),
                database: patterns(&["shop"]),
                ..ReadRule::default()
            },
            ReadRule { query: patterns(&[".*pg_class.*"]), ..standby() },
            ReadRule {
                user: patterns(&["app"]),
                database: patterns(&["sho"]),
                ..ReadRule::default()
            },
        ],
        ..Routing::default()
    }
}

#[test]
fn functions_are_listed_with_or_without_their_schema() {
    let client = Client::under(routing());
    let writing = ["select total()", "select Public.TOTAL()", "select upper('a')", "select dice()"];
    client.expect(RULE, &writing);
    client.expect_touch(Touch::Writes, &writing);
    client.expect(RULE, &["begin read only; select total() /* stillwell: standby */"]);
    client.expect(
        STANDBY,
        &["select random()", "select other.undeclared()", "select liar()", "select upper_inc(r)"],
    );
    client.expect(DOUBT, &["select undeclared()", "select random(), add()", "select nextval('s')"]);
}

#[test]
fn the_first_rule_that_matches_decides() {
    let app = Client::under(routing());
    app.expect(
        RULE,
        &[
            "SELECT x FROM t",
            "/* a */ select x from t /* b */;",
            "table t; select x from t",
            "select 'pg_class' -- urgent",
        ],
    );
    app.expect(STANDBY, &["select x from t where true", "table\npg_class"]);
    app.expect(WRITE, &["delete from pg_class"]);

    let mut admin = Client { user: "admin", ..app };
    admin.expect(RULE, &["", "table t", "begin read only"]);
    admin.expect(STANDBY, &["table t /* stillwell: standby */"]);
    admin.told.hear(b"application_name\0reports\0").unwrap();
    admin.expect(STANDBY, &["select x from t"]);
    admin.expect(DOUBT, &["select add()"]);
}

#[test]
fn a_hint_counts_only_as_a_comment_of_its_own() {
    let client = Client::new();
    client.expect(
        RULE,
        &[
            "/* stillwell: primary */ select 1",
            "select /*Stillwell:PRIMARY*/ 1",
            "select 1; -- stillwell: primary",
            "/*NO LOAD BALANCE*/ select 1",
            "/* stillwell: standby */ select 1 /* stillwell: primary */",
            "begin read only /* stillwell: primary */",
        ],
    );
    client.expect(
        STANDBY,
        &[
            "select '/* stillwell: primary */', $$/*NO LOAD BALANCE*/$$",
            "select 1 /* not /* stillwell: primary */ */",
            "select 1 /* stillwell: primary keys */",
            "/*application:Shop,controller:primary*/ select 1 /*route='%2Fa'*/",
        ],
    );
}

#[test]
fn a_standby_hint_lifts_doubt_and_nothing_else() {
    let hinted = |sql: &str| Client::new().runs(&format!("/* stillwell: standby */ {sql}"));
    for sql in ["select undeclared()", "table pg_stat_activity", "show transaction_read_only"] {
        assert_eq!(hinted(sql).primary, STANDBY, "{sql}");
    }
    for sql in reads::SESSION_STATE.iter().chain(&["delete from t", "table t for share", "begin"]) {
        assert_ne!(hinted(sql).primary, STANDBY, "{sql}");
    }
}

#[test]
fn functions_that_no_list_has_can_be_kept_on_the_primary() {
    let (read_functions, other_functions) = (patterns(&["count"]), OtherFunctions::Primary);
    let client = Client::under(Routing { read_functions, other_functions, ..Routing::default() });
    client.expect(RULE, &["select total()", "select count(*), upper('a')"]);
    client.expect_touch(Touch::Reads, &["select total()"]);
    client.expect(STANDBY, &["select count(*) from t where x in (1) and (coalesce(x, 1) > 0)"]);
}

#[test]
fn functions_that_no_list_has_can_be_tried_on_a_standby_and_still_count_as_writes() {
    let (write_functions, other_functions) = (patterns(&["dice"]), OtherFunctions::Standby);
    let client = Client::under(Routing { write_functions, other_functions, ..Routing::default() });
    client.expect(STANDBY, &["select random()", "select pg_is_in_recovery()", "select add()"]);
    client.expect_touch(Touch::Writes, &["select add()"]);
    client.expect(RULE, &["select dice()"]);
    client.expect(DOUBT, &["select nextval('s')", "select txid_current()"]);
}
