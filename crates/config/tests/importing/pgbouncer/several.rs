//! Several files in one process.

use stillwell_config::{Config, ConfigFiles, Diagnostics, Flags};

use crate::Sample;

fn together(texts: [&str; 2]) -> Result<Config, Diagnostics> {
    let sample = Sample::new(texts[0]).file("second", texts[1]);
    ConfigFiles::read(&[sample.path("sample"), sample.path("second")], &Flags::default())?.load()
}

fn file(port: u16, size: u32) -> String {
    format!("[databases]\nshop = host=db pool_size={size}\n[pgbouncer]\nlisten_port = {port}\n")
}

#[test]
fn each_files_tables_apply_to_its_own_listener_and_print_as_one_file() {
    let config = together([&file(1, 3), &file(2, 4)]).unwrap();
    let postgres = &config.postgres;
    let size = |name: &str| {
        let table = postgres.tables_of_listener(&postgres.listener[name]).database("shop").unwrap();
        let scope = postgres.tables_of_backend(table.backend.as_ref().unwrap()).scope;
        (table.pool_size.unwrap(), scope)
    };
    assert_eq!([size("pgbouncer"), size("pgbouncer-2")], [(3, None), (4, Some("pgbouncer-2"))]);
    assert_eq!(Sample::new(config.to_toml()).try_load().unwrap(), config);
}

#[test]
fn a_listener_of_another_file_has_none_of_the_tables() {
    let native = "[postgres.listener.own]\naddress = 'localhost:9'\nbackend = 'db'\n\
                  [postgres.backend.db]\nservers = ['db:5432']";
    for texts in [[&*file(1, 3), native], [native, &file(1, 3)]] {
        let postgres = together(texts).unwrap().postgres;
        assert!(postgres.tables_of_listener(&postgres.listener["own"]).database("shop").is_none());
    }
    let problems = together([&file(1, 3), "[postgres.user.app]\npool_size = 1"]).unwrap_err();
    assert!(problems.to_string().contains("no listener for them"), "{problems}");
}

#[test]
fn scopes_must_be_there_and_share_no_backend() {
    let text = |scope: &str| {
        format!(
            "[postgres.listener.a]\naddress = 'localhost:1'\nbackend = 'db'\n\
             [postgres.listener.b]\naddress = 'localhost:2'\nbackend = 'db'\nscope = '{scope}'\n\
             [postgres.scope.other]\n[postgres.backend.db]\nservers = ['db:5432']"
        )
    };
    Sample::new(text("other")).expect_problems(&[(8, "shares the backend")]);
    Sample::new(text("otehr")).expect_problems(&[(7, "no scope named")]);
}
