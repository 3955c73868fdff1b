//! Telling the formats apart.

use stillwell_config::Conversion;

use crate::Sample;

fn is_native(text: &str) -> bool {
    let outcome = Conversion::of(&[Sample::new(text).path("sample")]);
    outcome.is_err_and(|problems| problems.to_string().contains("this is no file of"))
}

#[test]
fn toml_stays_toml_however_its_tables_are_written() {
    for text in [
        "",
        "workers = 2\nuser = 'app'",
        "http.backend.app.check = {\n  port = 80,\n}",
        "postgres = { backend = { db = { reset_query = \'\'\'\nlisten news\n\'\'\' } } }",
        "[ \"http\" . listener.web]\nbody = \'\'\'\n[users]\n\'\'\'",
        "[stats]\ndescription = \'\'\'\n%include\n\'\'\'",
    ] {
        assert!(is_native(text), "{text}");
    }
}

#[test]
fn toml_with_a_mistake_gets_tomls_error() {
    for text in ["[htp.listener.web]\nbackend 'app'", "[databases.shop]\nport = 1"] {
        assert!(is_native(text), "{text}");
    }
}

#[test]
fn the_names_of_stillwells_tables_make_no_foreign_file_toml() {
    for text in [
        "[databases]\npostgres = host=db\nadmin = host=db",
        "global\n log 127.0.0.1 local0 # a=b\n stats timeout 1s",
        "log_line_prefix = 'pid=%p'\nbackend_hostname0 = 'db'",
    ] {
        assert!(!is_native(text), "{text}");
    }
}
