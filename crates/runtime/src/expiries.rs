//! The gauge of when certificates run out.

use std::sync::Arc;
use std::time::SystemTime;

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
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        all.iter().filter(|expiry| expiry.time < now).for_each(warn_of);
        metrics.observe(&all, |all, snapshot| {
            for expiry in all {
                snapshot.seconds(EXPIRY, expiry.labels.clone(), expiry.time);
            }
        });
        Self { _observed: all }
    }
}

fn warn_of(expiry: &Expiry) {
    let label = |name| expiry.labels.iter().find(|(it, _)| *it == name).map(|(_, it)| it.as_str());
    let file = label("file");
    match label("kind") {
        Some("crl") => tracing::warn!(file, "a revocation list is past its next update"),
        Some("certificate") => tracing::warn!(file, "a certificate has expired"),
        // Bundles of authorities often keep some that nothing depends on any more.
        _ => {}
    }
}
