//! What the fuzz targets call. Each takes any bytes, and panics if a property does not hold.
//!
//! An input is one file, and then those that it can name: see [`Shelf`]. Loading resolves no host
//! names.

mod named_files;
mod shelf;

use std::cell::Cell;
use std::env::VarError;
use std::path::Path;

pub use self::named_files::named_file;
pub(crate) use self::shelf::Shelf;
use crate::import::Import;
use crate::text::Text;
use crate::{Config, ConfigFile, Diagnostics, Dialect, Flags, Surroundings, native};

const PATH: &str = "/shelf/main";

/// What loads can be printed, and that loads as the same model.
pub fn config_toml(input: &[u8]) {
    with_text(input, |text| {
        Dialect::of(&text.content, None);
        let Some(config) = reported(load(text, Path::new(PATH))) else { return };
        config.cautions();
        let printed = config.to_toml();
        let loaded = load(&Text::derived(printed.clone(), false), Path::new(PATH));
        // Secrets are not printed.
        if format!("{config:?}").contains("Secret(") {
            toml::de::DeTable::parse(&printed).expect("what is printed is TOML");
        } else {
            assert_same(&config, loaded, &printed);
        }
    });
}

/// The last line is also given to the console's `SET`.
pub fn config_pgbouncer(input: &[u8]) {
    with_text(input, |text| {
        let mut import = foreign(Dialect::PgBouncer, text);
        let (listener, _) = import.settings().expect("an ini file has settings");
        if let Some((name, value)) = text.content.lines().last().and_then(|it| it.split_once('=')) {
            import.set(&listener, name.trim(), value.trim(), &Flags::default());
            reported(import.load(&variable));
        }
    });
}

pub fn config_pgpool(input: &[u8]) {
    with_text(input, |text| drop(foreign(Dialect::Pgpool, text)));
}

pub fn config_haproxy(input: &[u8]) {
    with_text(input, |text| drop(foreign(Dialect::Haproxy, text)));
}

/// What loads can be converted, and the conversion loads as the same model. That need not hold of
/// a text with variables, whose values a conversion has to do without.
fn foreign(dialect: Dialect, text: &Text) -> Import {
    let (file, flags) = (ConfigFile { path: PATH.into(), text: text.clone() }, Flags::default());
    let has_variables = Cell::new(false);
    let watched = |name: &str| {
        has_variables.set(true);
        variable(name)
    };
    let import = Import::new(dialect, &[&file], 0, &flags, Some(&watched));
    import.notices.iter().for_each(|notice| assert_printable(&notice.message));
    let loaded = reported(import.load(&variable)).filter(|it| it.violations().is_empty());
    let conversion = has_variables.get().then(|| Import::new(dialect, &[&file], 0, &flags, None));
    match (conversion, loaded) {
        (Some(conversion), _) => drop(reported(conversion.convert())),
        (None, None) => drop(reported(import.convert())),
        (None, Some(config)) => {
            let toml = import.convert().unwrap_or_else(|problems| panic!("{problems}"));
            assert_same(&config, load(&Text::derived(toml.into(), false), &import.anchor()), toml);
        }
    }
    import
}

fn with_text(input: &[u8], check: impl FnOnce(&Text)) {
    Shelf::with(input, |first| drop(Text::decode(first).map(|text| check(&text))));
}

fn load(text: &Text, file: &Path) -> Result<Config, Diagnostics> {
    native::parse(text, Surroundings { file, variable: &variable }, Config::violations)
}

fn variable(name: &str) -> Result<String, VarError> {
    match name {
        "HOME" => Ok("/shelf".into()),
        "HOST" => Ok("app.internal".into()),
        "PORT" => Ok("8080".into()),
        "WORDS" => Ok("a \"b\" ${c}\n".into()),
        _ => Err(VarError::NotPresent),
    }
}

/// A refusal says why, and can be shown on a terminal.
fn reported<T>(outcome: Result<T, Diagnostics>) -> Option<T> {
    let check = |problems: Diagnostics| {
        assert!(!problems.as_slice().is_empty());
        problems.to_string().split('\n').for_each(assert_printable);
    };
    outcome.map_err(check).ok()
}

fn assert_printable(line: &str) {
    assert!(!line.contains(|it: char| it.is_control() && it != '\t'), "{line:?}");
}

fn assert_same(config: &Config, again: Result<Config, Diagnostics>, toml: &str) {
    if Shelf::is_worn_out() {
        return;
    }
    let again = again.unwrap_or_else(|problems| panic!("{problems}\n{toml}"));
    assert!(again == *config, "this loads as another model:\n{toml}\n{}", again.to_toml());
}
