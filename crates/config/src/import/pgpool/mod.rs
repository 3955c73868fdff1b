//! pgpool-II's `pgpool.conf`.
//!
//! Its settings depend on each other and not on their order. So `syntax` reads all lines,
//! `settings` keeps the last for each name, and the other modules then ask for what they need.

mod backend;
mod commands;
mod directives;
mod listener;
mod logging;
mod monitor;
mod nodes;
mod routing;
mod settings;
mod syntax;
mod values;

use std::time::Duration;

use self::settings::Settings;
use super::Job;
use super::directive::{self, Row};
use super::draft::{Place, Table};
use crate::ConfigFile;

/// Stands in where pgpool-II has no limit, and Stillwell must have one.
const FOREVER: Duration = Duration::from_hours(365 * 24);

const NO_NODE: &str =
    "there is no `backend_hostname0` and `backend_port0`, so every client is refused";

pub(super) fn import(file: &ConfigFile, job: &mut Job<'_>) -> Table {
    let lines = syntax::read(file, &mut job.report);
    let settings = Settings::of(lines, &mut job.report);
    let mut draft = Table::new();
    let pid_file = settings.text("pid_file_name");
    if !pid_file.value.is_empty() {
        pid_file.put(&mut draft, "pid_file");
    } else if let Some(path) = &job.flags.default_pid_file {
        draft.imply("pid_file", path.display().to_string());
    }
    let (log, access_log) = logging::tables(&settings, &mut job.report);
    let (mut listener, backend) = (listener::table(&settings, job), backend::table(&settings, job));
    if let Some(access_log) = access_log {
        listener.imply("access_log", access_log);
    }
    match backend {
        Some(_) => listener.imply("backend", &job.name),
        None => {
            listener.comment = Some("The file has no node, so every client is refused.".into());
            job.report.notice(&Place { file: file.path.as_path().into(), line: 1 }, NO_NODE);
            listener.imply("other_databases", "refuse")
        }
    };
    draft.imply("log", log);
    draft.table(&["postgres", "listener"], None).imply(&job.name, listener);
    if let Some(backend) = backend {
        draft.table(&["postgres", "backend"], None).imply(&job.name, backend);
    }
    draft
}

pub(super) fn manual() -> Vec<Row> {
    directives::TABLES.iter().flat_map(|(scope, table)| directive::rows(scope, table)).collect()
}

/// Whether a file that sets `name` can only be pgpool-II's.
pub(super) fn is_own_setting(name: &str) -> bool {
    name == syntax::INCLUDE || directives::find(name).is_some()
}
