//! Files as people save them, and files that include others.

use proptest::prelude::*;
use stillwell_config::{Conversion, Dialect};

use super::{backend, ini, listener};
use crate::Sample;

const CLEAN: &str = "[databases]\nshop = host=db port=5433 user=app password=a#b;c\n\
                     [pgbouncer]\nlisten_addr = *\nauth_type = any\nadmin_users = ann,bob\n";

#[test]
fn line_ends_blanks_and_comments_make_no_difference() {
    let expected = Sample::new(CLEAN).load();
    assert_eq!(expected.postgres.database["shop"].password.as_ref().unwrap().expose(), "a#b;c");
    for variant in [
        CLEAN.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{}", CLEAN.trim_end()).into_bytes(),
        CLEAN.replace(' ', "\t").into_bytes(),
        CLEAN.replace(" = ", "=").replace(',', " , ").into_bytes(),
        CLEAN.replace('\n', " \t\n\n  # a = b\n  ").replace(']', "] ; here").into_bytes(),
        [b"; f\xfcr alle\n", CLEAN.as_bytes()].concat(),
    ] {
        assert_eq!(Sample::new(&variant).load(), expected, "{}", variant.escape_ascii());
    }
}

#[test]
fn what_cannot_be_read_for_sure_is_named() {
    let latin = [CLEAN.as_bytes(), b"stats_users = j\xf6rg\n"].concat();
    Sample::new(latin).expect_problems(&[(7, "not valid UTF-8")]);
    Sample::new(format!("-- mine\n{CLEAN}")).expect_problems(&[(1, "a comment begins with")]);
    Sample::new(format!("user = a\n{CLEAN}")).expect_problems(&[(1, "in no section")]);
    let notices = ini("shop = host=db port=5433,5434", "stats_users = ann ; and bob").notices();
    assert!(
        notices[0].ends_with("is read as 5433") && notices[1].contains("like a comment"),
        "{notices:?}"
    );
}

#[test]
fn a_section_goes_on_into_an_included_file_and_out_of_it() {
    let sample = Sample::new("[databases]\n%include DIR/outer\nmax_client_conn = 7")
        .file("outer", "shop = host=db\r\n\t%include  DIR/inner \r\n")
        .file("inner", "[pgbouncer]\ndefault_pool_size = 3");
    let config = sample.load();
    assert_eq!(
        (listener(&config).listening.max_clients, backend(&config, "shop").pool_size),
        (7, 3)
    );
    let problems = sample.file("inner", "[pgbouncer]\n\ncolour = 3").try_load().unwrap_err();
    assert!(problems.to_string().contains("inner:3"), "{problems}");
}

#[test]
fn includes_that_are_missing_or_never_end_are_errors() {
    Sample::new("%include DIR/none\nuser = a").expect_problems(&[(1, "cannot read")]);
    let problems = Sample::new("%include DIR/sample\n".repeat(20)).try_load().unwrap_err();
    assert!(problems.to_string().contains("include itself"), "{problems}");
}

fn line() -> impl Strategy<Value = String> {
    let page = Dialect::PgBouncer.directives();
    let names = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let name = prop::sample::select(names.map(str::to_owned).collect::<Vec<_>>());
    let value = "|0|1|-1|1e30|99999999999|0x|[a*/@:,'\"é$\\{ =.!]{1,5}|hba|cert|require|verify-ca";
    prop_oneof![
        4 => (name.clone(), value).prop_map(|(name, value)| format!("{name} = {value}")),
        3 => ("[a1*]", prop::collection::vec((name, value), 0..3)).prop_map(|(key, pairs)| {
            let pairs: String = pairs.iter().map(|(name, value)| format!(" {name}={value}")).collect();
            format!("{key} ={pairs}")
        }),
        1 => r"\[(databases|users|peers|pgbouncer)\]|\PC{0,9}",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn no_file_causes_a_panic(lines in prop::collection::vec(line(), 0..12)) {
        let sample = Sample::new(format!("[pgbouncer]\n{}", lines.join("\n")));
        let conversion = Conversion::of(&[sample.path("sample")]);
        prop_assert!(sample.try_load().is_err() || conversion.is_ok());
    }
}
