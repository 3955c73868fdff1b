//! A list of rules in the making. HAProxy takes rules that do nothing, and the native form does not.

use super::logic::When;
use super::merging::absorb;
use crate::import::draft::{Place, Table};
use crate::import::haproxy::settings::text_of;

/// The keys with which a rule passes nothing on to the next.
const ENDINGS: [&str; 10] = [
    "deny",
    "close",
    "redirect",
    "respond",
    "metrics",
    "backend",
    "choose_backend",
    "server",
    "allow",
    "skip_to",
];

#[derive(Default)]
pub(super) struct Steps(Vec<Step>);

enum Step {
    /// For `skip_to`.
    Label(String),
    Rule(When, Table, Place),
}

impl Steps {
    pub(super) fn add(&mut self, when: When, actions: Table, place: &Place) {
        if when != When::Never {
            self.0.push(Step::Rule(when, actions, place.clone()));
        }
    }

    pub(super) fn label(&mut self, label: String) {
        self.0.push(Step::Label(label));
    }

    pub(super) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.0.iter().any(|step| matches!(step, Step::Rule(..)))
    }

    /// Whether a rule without a condition has the action `key`.
    pub(super) fn always_has(&self, key: &str) -> bool {
        self.0
            .iter()
            .any(|it| matches!(it, Step::Rule(When::Always, rule, _) if rule.get(key).is_some()))
    }

    /// Its rules apply only if `condition` holds too.
    pub(super) fn only(mut self, condition: &When) -> Self {
        for step in &mut self.0 {
            if let Step::Rule(when, ..) = step {
                *when = When::all([condition.clone(), when.clone()]);
            }
        }
        self
    }

    pub(super) fn take_back_last(&mut self) {
        self.0.pop();
    }

    pub(super) fn leads_to(&self, backend: &str) -> bool {
        self.0
            .iter()
            .any(|it| matches!(it, Step::Rule(_, it, _) if text(it, "backend") == Some(backend)))
    }

    /// The rules that lead to `backend` skip to `label` instead.
    pub(super) fn divert(&mut self, backend: &str, label: &str) {
        for step in &mut self.0 {
            if let Step::Rule(_, actions, _) = step
                && text(actions, "backend") == Some(backend)
            {
                *actions = Table::new().with("skip_to", label);
            }
        }
    }

    /// Adds those that can do something to the list `key`.
    pub(super) fn add_to(self, table: &mut Table, key: &str) {
        let mut rules = Vec::<(When, Table, Place)>::new();
        for (when, actions, place) in linked(reachable(self.0)) {
            if !rules
                .last_mut()
                .is_some_and(|last| last.0 == when && absorb(&mut last.1, &when, &actions))
            {
                rules.push((when, actions, place));
            }
        }
        for (when, mut rule, place) in rules {
            if let Some(when) = when.table().filter(|it| !it.entries.is_empty()) {
                rule.imply("when", when);
            }
            table.push(key, rule, &place);
        }
    }
}

fn target(actions: &Table) -> Option<&str> {
    text(actions, "skip_to")
}

fn text<'t>(actions: &'t Table, key: &str) -> Option<&'t str> {
    actions.get(key).and_then(text_of)
}

fn reachable(steps: Vec<Step>) -> Vec<Step> {
    let (mut is_reached, mut targets) = (true, Vec::new());
    let is_kept = |step: &Step| match step {
        Step::Label(label) => {
            is_reached |= targets.contains(label);
            true
        }
        Step::Rule(when, actions, _) if is_reached => {
            targets.extend(target(actions).map(str::to_owned));
            is_reached =
                *when != When::Always || ENDINGS.iter().all(|key| actions.get(key).is_none());
            true
        }
        Step::Rule(..) => false,
    };
    steps.into_iter().filter(is_kept).collect()
}

/// Gives a label to each rule that is skipped to, and drops the jumps that skip nothing. One that
/// skips a single rule becomes a part of that rule's condition.
fn linked(steps: Vec<Step>) -> Vec<(When, Table, Place)> {
    // Both are built from the end. A label has the number of rules that follow it.
    let (mut rules, mut labels) = (Vec::<(When, Table, Place)>::new(), Vec::new());
    for step in steps.into_iter().rev() {
        let (when, mut actions, place) = match step {
            Step::Label(label) => {
                labels.push((label, rules.len()));
                continue;
            }
            Step::Rule(when, actions, place) => (when, actions, place),
        };
        if let Some((label, following)) = labels.iter().rfind(|it| Some(&*it.0) == target(&actions))
        {
            actions.remove("skip_to");
            let count = rules.len();
            if let Some((next, ..)) = rules.last_mut()
                && following + 1 == count
                && labels.iter().all(|it| it.1 != count)
                && let both = When::all([!when.clone(), next.clone()])
                && both != When::Never
            {
                *next = both;
                continue;
            }
            match following.checked_sub(1) {
                _ if *following == count => continue,
                None => _ = actions.imply("allow", true),
                Some(index) => {
                    let landing = rules[index].1.imply("label", label).get("label").cloned();
                    landing.into_iter().for_each(|item| _ = actions.put("skip_to", item));
                }
            }
        }
        rules.push((when, actions, place));
    }
    rules.reverse();
    rules
}
