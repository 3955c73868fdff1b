//! A snapshot as the text that Prometheus scrapes.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use stillwell_runtime::{BOUNDS, Distribution, Family, Histograms, Kind, Snapshot};

/// The two differ in one thing that matters here: OpenMetrics declares a counter without `_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// The only one that `promtool check metrics` reads.
    Classic,
    OpenMetrics,
}

impl Format {
    pub(crate) fn for_accept(accept: &str) -> Self {
        if accept.contains("application/openmetrics-text") {
            Self::OpenMetrics
        } else {
            Self::Classic
        }
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Classic => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

pub(crate) fn encode(snapshot: Snapshot, format: Format) -> Result<String, fmt::Error> {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Collected(snapshot, format)));
    text::encode(&mut page, &registry)?;
    Ok(page)
}

#[derive(Debug)]
struct Collected(Snapshot, Format);

impl Collector for Collected {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.0.families().try_for_each(|family| encode_family(&mut encoder, family, self.1))?;
        self.0.histograms().try_for_each(|histograms| encode_histograms(&mut encoder, histograms))
    }
}

fn encode_family(
    encoder: &mut DescriptorEncoder<'_>,
    Family { metric, kind, samples }: &Family,
    format: Format,
) -> fmt::Result {
    // The encoder adds the suffix to what it is given as a counter's sample, and to nothing else.
    let adds_suffix = *kind == Kind::Counter && format == Format::OpenMetrics;
    let name = if adds_suffix { metric.name.trim_end_matches("_total") } else { metric.name };
    let declared = if *kind == Kind::Counter { MetricType::Counter } else { MetricType::Gauge };
    let mut encoder = encoder.encode_descriptor(name, metric.help, None, declared)?;
    samples.iter().try_for_each(|(labels, value)| {
        let mut encoder = encoder.encode_family(labels)?;
        match kind {
            _ if adds_suffix => encoder.encode_counter::<NoLabelSet, _, u64>(value, None),
            Kind::Counter | Kind::Gauge => encoder.encode_gauge(value),
            Kind::Seconds => encoder.encode_gauge(&(*value as f64 / 1e6)),
        }
    })
}

fn encode_histograms(
    encoder: &mut DescriptorEncoder<'_>,
    Histograms { metric, samples }: &Histograms,
) -> fmt::Result {
    let mut encoder =
        encoder.encode_descriptor(metric.name, metric.help, None, MetricType::Histogram)?;
    samples.iter().try_for_each(|(labels, Distribution { sum, counts })| {
        let bounds = BOUNDS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(counts.iter().copied()).collect();
        let (sum, count) = (sum.as_secs_f64(), counts.iter().sum());
        encoder.encode_family(labels)?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    })
}

#[cfg(test)]
mod tests {
    use stillwell_runtime::Metric;

    use super::*;

    #[test]
    fn samples_keep_their_suffix_and_label_values_stay_text() {
        let mut snapshot = Snapshot::default();
        let labels = vec![("name", "a\"b\n".to_owned())];
        snapshot.counter(Metric::new("things_total", "Things"), labels, 3);
        for (format, name) in [(Format::OpenMetrics, "things"), (Format::Classic, "things_total")] {
            let sample = "things_total{name=\"a\\\"b\\n\"} 3";
            let expected =
                format!("# HELP {name} Things\n# TYPE {name} counter\n{sample}\n# EOF\n");
            assert_eq!(encode(snapshot.clone(), format).unwrap(), expected);
        }
    }
}
