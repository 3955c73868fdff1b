//! PgBouncer's `pgbouncer.ini`.
//!
//! `syntax` gives its lines, and `settings` and `parameters` say what each name is. A name that
//! stands for one key becomes it there. The rest are composed by the module for their subject.

mod addresses;
mod backends;
mod console;
mod databases;
mod definition;
mod entries;
mod listener;
mod parameters;
mod process;
mod settings;
mod startup;
mod syntax;
mod tls;
mod values;

pub use self::console::Setting;
use self::definition::Values;
pub(super) use self::syntax::Ini;
use self::syntax::Section;
use super::Job;
use super::directive::{self, Row};
use super::draft::Table;

pub(super) fn import(ini: &Ini, job: &mut Job<'_>) -> Table {
    let (report, mut draft) = (&mut job.report, Table::new());
    let settings = Values::of_settings(ini, report);
    let [databases, users, peers] = [Section::Databases, Section::Users, Section::Peers]
        .map(|section| entries::read(ini, section, report));
    let mut listener = listener::table(&settings, &peers, report);
    listener::spare_users_file(&settings, &databases, &mut listener, report);
    let mut postgres = Table::new();
    let routes = databases::Routes { settings: &settings, entries: &databases, job: &job.name };
    let has_names = routes.draft(&mut postgres, &mut listener, report);
    routes.note_lack_of_users(&users, report);
    databases::draft_users(&settings, &users, &mut postgres);
    process::draft(&settings, has_names, &mut draft, &mut listener, report);
    *postgres.table(&["listener", &job.name], None) = listener;
    draft.imply("postgres", postgres);
    for place in &ini.deceptive {
        report.suspect(place, "the line has a no-break or zero-width space, which is not a blank");
    }
    draft
}

pub(super) fn manual() -> Vec<Row> {
    let tables = [
        ("`[pgbouncer]`", settings::ALL),
        ("`[databases]`", &[parameters::OF_DATABASE][..]),
        ("`[users]`", &[parameters::OF_USER]),
        ("`[peers]`", &[parameters::OF_PEER]),
    ];
    let each = tables.into_iter().flat_map(|(scope, tables)| {
        let definitions = tables.iter().copied().flatten();
        definitions.flat_map(|it| directive::rows(scope, std::slice::from_ref(&it.directive)))
    });
    each.chain(directive::rows("a value", &definition::REFUSED)).collect()
}
