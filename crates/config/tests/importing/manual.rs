//! The manual's tables of directives.

use std::fs;

use stillwell_config::Dialect;

#[test]
fn each_page_is_what_its_importer_prints() {
    for dialect in Dialect::ALL {
        let program = dialect.program();
        let page = format!("docs/{program}-directives.md");
        let written = fs::read_to_string(format!("{}/../../{page}", env!("CARGO_MANIFEST_DIR")));
        assert!(
            written.is_ok_and(|written| written == dialect.directives()),
            "run `cargo run -- generate directives {program} > {page}`"
        );
    }
}
