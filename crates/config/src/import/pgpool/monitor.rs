//! The health check and the replication check, which become one monitor.

use std::time::Duration;

use super::backend::{KERNELS_PATIENCE, Mode};
use super::listener::{key_file, users_file};
use super::nodes::Node;
use super::settings::{Given, Scope, Settings};
use crate::Config;
use crate::import::Job;
use crate::import::draft::Table;
use crate::import::report::{Fault, Report};
use crate::pool_passwd::{ENCRYPTED, PLAIN};

/// The settings of a check's user, password and database.
type Login = [&'static str; 3];

const OF_REPLICATION: Login = ["sr_check_user", "sr_check_password", "sr_check_database"];
const OF_HEALTH: Login = ["health_check_user", "health_check_password", "health_check_database"];

/// The shortest of any node. `None` if none is checked.
pub(super) fn health_period(settings: &Settings, nodes: &[Node]) -> Option<Duration> {
    scopes(settings, nodes).filter_map(|scope| scope.time("health_check_period").value).min()
}

/// Whether anything makes pgpool-II detach a node.
pub(super) fn fails_over(settings: &Settings, nodes: &[Node]) -> bool {
    health_period(settings, nodes).is_some() || heeds_errors(settings)
}

fn heeds_errors(settings: &Settings) -> bool {
    settings.flag("failover_on_backend_error").value
        || settings.flag("failover_on_backend_shutdown").value
}

pub(super) fn table(settings: &Settings, nodes: &[Node], mode: Mode, job: &mut Job<'_>) -> Table {
    let mut table = Table::new();
    login(settings, nodes, mode, job, &mut table);
    let periods = [health_period(settings, nodes), settings.time("sr_check_period").value];
    if let Some(interval) = periods.into_iter().flatten().min() {
        table.imply("interval", interval);
    }
    let (scopes, report) = (scopes(settings, nodes), &mut job.report);
    let timeouts = scopes.clone().map(|scope| scope.time("health_check_timeout"));
    let timeouts = timeouts.map(|given| given.map(|it| it.unwrap_or(KERNELS_PATIENCE)));
    table.imply("timeout", largest(timeouts, report));
    let retries = scopes.clone().map(|scope| scope.count("health_check_max_retries"));
    let retries = largest(retries, report).min(Config::MAX_COUNT);
    let delays = scopes.map(|scope| scope.time("health_check_retry_delay"));
    let delay = largest(delays.map(|it| it.map(Option::unwrap_or_default)), report);
    // The monitor sees every restart, however short, while a health check would as a rule miss it.
    match health_period(settings, nodes).filter(|_| retries == 0 && !heeds_errors(settings)) {
        Some(period) => table.imply("retries", 1).imply("retry_delay", period),
        None => table.imply("retries", retries).imply("retry_delay", delay),
    };
    table
}

fn scopes<'a>(settings: &'a Settings, nodes: &[Node]) -> impl Iterator<Item = Scope<'a>> + Clone {
    nodes.iter().map(|node| settings.of_node(node.ids[0]))
}

fn login(settings: &Settings, nodes: &[Node], mode: Mode, job: &mut Job<'_>, table: &mut Table) {
    let is_named = |user: &Given<String>| user.place.is_some() && !user.value.is_empty();
    let mut logins = scopes(settings, nodes).map(|scope| OF_HEALTH.map(|name| scope.text(name)));
    let of_replication = OF_REPLICATION.map(|name| settings.text(name));
    let has_own = is_named(&of_replication[0]);
    let of_health = logins.next().filter(|[user, ..]| is_named(user));
    let [user, password, database] = match of_health.filter(|_| mode == Mode::Raw || !has_own) {
        None => of_replication,
        Some(first) => {
            for (other, own) in logins.flatten().zip(first.iter().cycle()) {
                let at_fault = if other.place.is_some() { &other } else { own };
                let what = "a health check login that differs between nodes";
                if other.value != own.value {
                    at_fault.error(&mut job.report, Fault::unsupported(what, "give all the same"));
                }
            }
            first
        }
    };
    user.map(|it| if it.is_empty() { "nobody".to_owned() } else { it }).put(table, "user");
    if !database.value.is_empty() {
        database.put(table, "database");
    }
    let file = settings.text("pool_passwd");
    if password.value.starts_with(ENCRYPTED) {
        password.put(table, "encrypted_password");
        key_file(job.flags, table);
    } else if !matches!(&*password.value, "" | PLAIN) {
        password.map(|it| it.strip_prefix(PLAIN).unwrap_or(&it).to_owned()).put(table, "password");
    } else if !file.value.is_empty() {
        users_file(file, job.flags, table);
    }
}

/// So that no node is given up on sooner than its file says.
fn largest<T: Copy + Ord + Default>(
    values: impl Iterator<Item = Given<T>> + Clone,
    report: &mut Report,
) -> T {
    let largest = values.clone().map(|given| given.value).max().unwrap_or_default();
    for given in values.filter(|given| given.value != largest) {
        given.notice(report, "one monitor serves all nodes, so another's larger value holds");
    }
    largest
}
