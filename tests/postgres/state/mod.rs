//! What a client leaves in its session follows it, and reaches no other.

mod pins;
mod repeated;
mod sequences;
mod settings;
mod startup;
mod statements;
mod tenants;

use crate::rig::{Rig, SERVER};
use crate::wire::Wire;

impl Rig {
    /// Ends the pool's connections, which must be idle, so that the next client gets a new one.
    #[track_caller]
    pub(crate) fn replace_connections(&self) {
        SERVER.sql(&format!(
            "select pg_terminate_backend(pid) from pg_stat_activity
             where datname = '{}' and application_name not in ('direct', 'stillwell listen')",
            self.database
        ));
        self.proxy.wait_for_metric("stillwell_pool_connections", &[("backend", "db")], 0);
    }

    pub(crate) fn connect_directly(&self, parameters: &[(&str, &str)]) -> Wire {
        let parameters = [&[("application_name", "direct")], parameters].concat();
        let mut wire = self.start(SERVER.address(), &parameters);
        assert_eq!(wire.ready(), "R0 ZI");
        wire
    }

    /// Sends each step directly, and through the proxy on a new connection each time. Both must
    /// look the same. Gives what was seen.
    #[track_caller]
    fn same_when_moved(&self, parameters: &[(&str, &str)], steps: &[Vec<u8>]) -> Vec<String> {
        let (mut direct, mut pooled) =
            (self.connect_directly(parameters), self.connect_with(parameters));
        let compare = |step: &Vec<u8>| {
            let expected = direct.send(&[step]).ready();
            let shown = String::from_utf8_lossy(&step[..step.len().min(200)]);
            assert_eq!(pooled.send(&[step]).ready(), expected, "{shown:?} {:?}", pooled.error);
            direct.parameters.remove("application_name");
            pooled.parameters.remove("application_name");
            assert_eq!(pooled.parameters, direct.parameters, "{shown:?}");
            if expected.ends_with("ZI") {
                self.replace_connections();
            }
            expected
        };
        steps.iter().map(compare).collect()
    }

    fn pins(&self, cause: &str) -> u64 {
        self.proxy
            .metric("stillwell_postgres_pins_total", &[("listener", "main"), ("cause", cause)])
    }
}
