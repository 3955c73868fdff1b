//! Which findings have lasted long enough to be told, and which have been gone long enough to end.

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::Timestamp;

use super::finding::{Diagnosis, DiagnosisKind, Finding};
use crate::operations::Seconds;

/// Looks in a row that begin a diagnosis, and that end it or change its cause.
const TO_BEGIN: u32 = 2;
const TO_END: u32 = 3;
/// Clients choose the names of pools, and could otherwise make any number of diagnoses.
const MOST_OF_A_TOPIC: usize = 10;

#[derive(Default)]
pub(crate) struct Tracker(BTreeMap<(DiagnosisKind, String), Case>);

pub(super) enum Event {
    Began(Diagnosis),
    Ended(Diagnosis),
}

#[derive(Default)]
struct Case {
    told: Option<Told>,
    /// What the last look found, and how many in a row have found that.
    latest: Option<DiagnosisKind>,
    streak: u32,
}

struct Told {
    finding: Finding,
    began: Instant,
    since: Timestamp,
}

impl Tracker {
    pub(super) fn advance(
        &mut self,
        findings: Vec<Finding>,
        now: Instant,
        date: Timestamp,
    ) -> Vec<Event> {
        let (mut found, mut events, mut cases) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        self.0.keys().for_each(|(topic, _)| *cases.entry(*topic).or_insert(0) += 1);
        for finding in findings {
            let key = (finding.kind.topic(), finding.subject.clone());
            let cases = cases.entry(key.0).or_insert(0);
            if *cases < MOST_OF_A_TOPIC && !self.0.contains_key(&key) {
                self.0.insert(key.clone(), Case::default());
                *cases += 1;
            }
            found.entry(key).or_insert(finding);
        }
        self.0.retain(|key, case| {
            case.advance(found.remove(key), now, date, &mut events);
            case.told.is_some() || case.latest.is_some()
        });
        events
    }

    pub(super) fn diagnoses(&self, now: Instant) -> Vec<Diagnosis> {
        self.0.values().filter_map(|case| Some(case.told.as_ref()?.at(now))).collect()
    }
}

impl Case {
    fn advance(
        &mut self,
        finding: Option<Finding>,
        now: Instant,
        date: Timestamp,
        events: &mut Vec<Event>,
    ) {
        let kind = finding.as_ref().map(|finding| finding.kind);
        // Until something is told, any cause counts towards it.
        let goes_on = kind == self.latest || self.told.is_none() && kind.is_some();
        (self.latest, self.streak) =
            (kind, if goes_on { self.streak.saturating_add(1) } else { 1 });
        match (&mut self.told, finding) {
            (Some(told), Some(finding)) if told.finding.kind == finding.kind => {
                told.finding = finding
            }
            (Some(_), _) if self.streak < TO_END => {}
            (None, _) if self.streak < TO_BEGIN => {}
            (told, finding) => {
                events.extend(told.take().map(|told| Event::Ended(told.at(now))));
                *told = finding.map(|finding| Told { finding, began: now, since: date });
                events.extend(told.iter().map(|told| Event::Began(told.at(now))));
            }
        }
    }
}

impl Told {
    fn at(&self, now: Instant) -> Diagnosis {
        let Finding { kind, subject, message, advice } = self.finding.clone();
        let lasted = Seconds(now.saturating_duration_since(self.began));
        Diagnosis { kind, subject, message, advice, since: format!("{:.0}", self.since), lasted }
    }
}
