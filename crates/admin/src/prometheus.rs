//! A snapshot as the text that Prometheus scrapes.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use stillwell_runtime::{Family, Kind, Snapshot};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn encode(snapshot: Snapshot) -> Result<String, fmt::Error> {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Collected(snapshot)));
    text::encode(&mut page, &registry)?;
    Ok(page)
}

#[derive(Debug)]
struct Collected(Snapshot);

impl Collector for Collected {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.0.families().try_for_each(|family| encode_family(&mut encoder, family))
    }
}

fn encode_family(
    encoder: &mut DescriptorEncoder<'_>,
    Family { metric, kind, samples }: &Family,
) -> fmt::Result {
    // The encoder puts the suffix back on a counter's samples.
    let (name, metric_type) = match kind {
        Kind::Counter => (metric.name.trim_end_matches("_total"), MetricType::Counter),
        Kind::Gauge | Kind::Seconds => (metric.name, MetricType::Gauge),
    };
    let mut encoder = encoder.encode_descriptor(name, metric.help, None, metric_type)?;
    samples.iter().try_for_each(|(labels, value)| {
        let encoder = encoder.encode_family(labels)?;
        match kind {
            Kind::Counter => ConstCounter::new(*value).encode(encoder),
            Kind::Gauge => ConstGauge::new(*value).encode(encoder),
            Kind::Seconds => ConstGauge::new(*value as f64 / 1e6).encode(encoder),
        }
    })
}

#[cfg(test)]
mod tests {
    use stillwell_runtime::Metric;

    use super::*;

    #[test]
    fn names_keep_their_suffix_and_label_values_stay_text() {
        let mut snapshot = Snapshot::default();
        snapshot.counter(
            Metric::new("things_total", "Things"),
            vec![("name", "a\"b\n".to_owned())],
            3,
        );
        let expected = "# HELP things Things\n# TYPE things counter\nthings_total{name=\"a\\\"b\\n\"} 3\n# EOF\n";
        assert_eq!(encode(snapshot).unwrap(), expected);
    }
}
