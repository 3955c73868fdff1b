//! The gauge of when certificates run out.

use std::sync::Arc;

use stillwell_config::Config;
use stillwell_net::tls::{self, Expiry};

use crate::{Metric, Metrics};

const EXPIRY: Metric = Metric::new(
    "stillwell_certificate_expiry_timestamp_seconds",
    "When the first certificate or revocation list in a file runs out, since 1970",
);

/// Reports the files of one configuration until it is dropped.
#[derive(Default)]
pub struct Expiries {
    _observed: Arc<Vec<Expiry>>,
}

impl Expiries {
    pub fn report(metrics: &Metrics, config: &Config) -> Self {
        let all = Arc::new(tls::expiries(config));
        metrics.observe(&all, |all, snapshot| {
            for expiry in all {
                snapshot.seconds(EXPIRY, expiry.labels.clone(), expiry.time);
            }
        });
        Self { _observed: all }
    }
}
