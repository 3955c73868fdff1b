use std::fs;

use super::in_repository;
use crate::support::{finish, program};

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn promtool(arguments: &[&str], file: &str) -> String {
    finish(program("promtool", "prometheus").args(arguments).arg(in_repository(file))).success()
}

#[test]
fn promtool_takes_the_rules_and_sees_each_fire_when_it_should() {
    promtool(&["check", "rules", "--lint-fatal"], "packaging/prometheus/alerts.yml");
    promtool(&["test", "rules"], "packaging/prometheus/alerts_test.yml");

    let cases = read("packaging/prometheus/alerts_test.yml");
    for line in read("packaging/prometheus/alerts.yml").lines() {
        if let Some(alert) = line.trim().strip_prefix("- alert: ") {
            assert!(cases.contains(&format!("alertname=\"{alert}\"")), "{alert} never fires");
        }
    }
}

#[test]
fn every_metric_that_the_rules_name_is_in_the_manual() {
    let (rules, manual) = (read("packaging/prometheus/alerts.yml"), read("docs/metrics.md"));
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let metrics: Vec<_> = words.filter(|word| word.starts_with("stillwell_")).collect();
    assert!(metrics.len() > 10);
    for metric in metrics {
        let family = ["_bucket", "_sum", "_count"].iter().find_map(|it| metric.strip_suffix(it));
        assert!(manual.contains(&format!("| `{}`", family.unwrap_or(metric))), "{metric}");
    }
}
