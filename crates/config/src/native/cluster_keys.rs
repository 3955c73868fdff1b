//! The keys about the roles of a PostgreSQL backend's servers.

use super::catalogue::schema::{self, Schema};
use super::forms::{Choice, Form, Identifier, OrOff, OrUnset};
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node};
use super::units::{Count, Flag, Size, Time};
use super::users_keys::{self, Encrypted};
use crate::cluster::{Cluster, Lag, Monitor};

pub(super) fn cluster(cluster: &mut Cluster, keys: &mut impl Visitor) {
    keys.key("target", &mut cluster.target, OrUnset(Choice::new()));
    keys.key("max_lag", &mut cluster.max_lag, OrOff(TimeOrSize));
    keys.optional_table("monitor", &mut cluster.monitor);
}

impl Table for Monitor {
    fn blank() -> Self {
        Self::new("")
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("user", &mut self.user, Identifier);
        keys.key("database", &mut self.database, Identifier);
        keys.secret("password", "password_file", &mut self.password);
        users_keys::users(&mut self.users_format, &mut self.users, keys);
        let encrypted = Encrypted(&self.users_format);
        keys.hidden("encrypted_password", &mut self.decrypted_password, encrypted);
        keys.key("interval", &mut self.interval, Time::POSITIVE);
        keys.key("timeout", &mut self.timeout, Time::POSITIVE);
        keys.key("retries", &mut self.retries, Count::FROM_ZERO);
        keys.key("retry_delay", &mut self.retry_delay, Time::FROM_ZERO);
        keys.key("rejoin", &mut self.rejoin, Flag);
    }
}

struct TimeOrSize;

impl TimeOrSize {
    const SIZE: Size = Size(0..=usize::MAX / 4 + 1);

    /// Amounts of WAL are commonly written in PostgreSQL's units, which are powers of 1024 too.
    fn in_servers_units(text: &str) -> Option<usize> {
        let bytes = [("kB", 10), ("MB", 20), ("GB", 30)].iter().find_map(|(unit, shift)| {
            text.strip_suffix(unit)?.trim_end().parse::<usize>().ok()?.checked_mul(1 << shift)
        });
        bytes.filter(|bytes| Self::SIZE.0.contains(bytes))
    }
}

impl Form for TimeOrSize {
    type Value = Lag;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Lag, Failure> {
        let text = node.string("", context).unwrap_or_default();
        let lag = match Self::in_servers_units(text.trim()) {
            Some(bytes) => Ok(Lag::Bytes(bytes)),
            None if text.trim().ends_with('B') => Self::SIZE.read(node, context).map(Lag::Bytes),
            None => Time::POSITIVE.read(node, context).map(Lag::Time),
        };
        lag.map_err(|failure| match failure {
            Failure::Problem(problem) => {
                problem.help("write a duration such as \"5s\", or a size such as \"16MiB\"").into()
            }
            reported => reported,
        })
    }

    fn write(&self, value: &Lag) -> Option<String> {
        match value {
            Lag::Time(time) => Time::POSITIVE.write(time),
            Lag::Bytes(0) => Some("\"0B\"".to_owned()),
            Lag::Bytes(bytes) => Self::SIZE.write(bytes),
        }
    }

    fn schema(&self) -> Schema {
        schema::either([Time::POSITIVE.schema(), schema::matching("[0-9]+ *([KMG]i|[kMG])?B")])
    }
}

#[cfg(test)]
mod tests {
    use std::env::VarError;
    use std::time::Duration;

    use super::*;
    use crate::{Config, Surroundings};

    const MONITOR: &str = "servers = ['a:1', 'b:1']\nmonitor = { user = 'm' }";

    fn parse(text: &str) -> Result<Config, String> {
        let variable = &|_: &str| Err(VarError::NotPresent);
        Config::parse(text.as_bytes(), Surroundings { file: "file".as_ref(), variable })
            .map_err(|problems| format!("{problems:?}"))
    }

    fn load(backend: &str) -> Result<Config, String> {
        let listener = "postgres.listener.main = { address = '127.0.0.1:6432', backend = 'db' }";
        parse(&format!("{listener}\n[postgres.backend.db]\n{backend}"))
    }

    #[test]
    fn max_lag_is_a_time_or_a_size_and_is_printed_as_it_is_read() {
        for (text, lag) in [
            ("5m", Some(Lag::Time(Duration::from_mins(5)))),
            ("16MB", Some(Lag::Bytes(16 << 20))),
            ("16MiB", Some(Lag::Bytes(16 << 20))),
            ("0B", Some(Lag::Bytes(0))),
            ("off", None),
        ] {
            let config = load(&format!("{MONITOR}\nmax_lag = '{text}'")).unwrap();
            assert_eq!(config.postgres.backend["db"].cluster.max_lag, lag);
            assert_eq!(parse(&config.to_toml()).unwrap(), config);
        }
    }

    #[test]
    fn keys_that_could_do_nothing_are_errors() {
        for (backend, cause) in [
            (&*format!("{MONITOR}\nmax_lag = 1000"), "needs a unit"),
            ("servers = 'a:1'\nmax_lag = '1s'", "needs a `monitor`"),
            ("servers = 'a:1'\nmonitor = {}", "user"),
            ("servers = [{ address = 'a:1', id = 1 }, 'b:1']", "the `id` 1"),
            ("servers = [{ address = 'a:1', always_primary = true }]", "`monitor`"),
            ("servers = [{ address = 'a:1', weight = 2 }]", "without the backend's `monitor`"),
            ("servers = [{ address = 'a:1', data_directory = '/d' }]", "without a command"),
            (
                "servers = [{ address = 'a:1', weight = 0 }]\ntarget = 'standby'\nmonitor.user = 'm'",
                "above 0",
            ),
        ] {
            let problems = load(backend).unwrap_err();
            assert!(problems.contains(cause), "{backend}: {problems}");
        }
    }
}
