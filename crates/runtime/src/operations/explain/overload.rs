//! Queues that have left the order of arrival because their clients give up.

use super::facts::{Facts, LISTENER_OVERLOAD, POOL_OVERLOAD, label};
use super::finding::{DiagnosisKind as Kind, Finding};
use crate::operations::words::counted;

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    let queues = [(POOL_OVERLOAD, "backend"), (LISTENER_OVERLOAD, "listener")];
    queues.into_iter().flat_map(|(metric, part)| of_queues(facts, metric, part)).collect()
}

fn of_queues(facts: &Facts, metric: &str, part: &str) -> Vec<Finding> {
    let samples = facts.latest.samples(metric);
    let passes = samples.filter(|(labels, _)| label(labels, "reason") == "passed_over");
    let findings = passes.map(|(labels, count)| {
        let subject = format!("{} {part} {}", label(labels, "protocol"), label(labels, part));
        let newcomers = counted(count as usize, "new client");
        Kind::Overload.of(
            &subject,
            format!(
                "clients of {subject} wait so long that they give up before their answers, so \
                 {newcomers} went before older ones in the last second"
            ),
            "lower the load or add capacity; the order of arrival returns by itself",
        )
    });
    findings.collect()
}
