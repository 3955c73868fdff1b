//! What can't be provoked from outside at will: exact sequences of looks, and the kernel's limit.

use super::facts::{DIAL_FAILURES, OVERFLOWS, POOL_OVERLOAD, SERVICES};
use super::*;
use crate::operations::{ListenerRow, PoolRow, Seconds, SocketRow};
use crate::{BOUNDS, Distribution, Snapshot};

/// Each letter is a look that finds load, pinned clients or nothing. Gives what is logged, by look.
fn logged(looks: &str) -> String {
    let (mut tracker, mut lines) = (Tracker::default(), Vec::new());
    for (index, look) in looks.chars().enumerate() {
        let kind = match look {
            'l' => Some(DiagnosisKind::Load),
            'p' => Some(DiagnosisKind::PinnedClients),
            _ => None,
        };
        let findings = kind.map(|kind| kind.of("pool", String::new(), "")).into_iter().collect();
        let events = tracker.advance(findings, Instant::now(), Timestamp::UNIX_EPOCH);
        lines.extend(events.into_iter().map(|event| match event {
            Event::Began(it) => format!("{index}+{}", it.kind),
            Event::Ended(it) => format!("{index}-{}", it.kind),
        }));
    }
    lines.join(" ")
}

fn counted(name: &'static str, labels: &[(&'static str, &str)], count: u64) -> Totals {
    let mut snapshot = Snapshot::default();
    let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
    snapshot.counter(Metric::new(name, ""), labels, count);
    Totals::of(&snapshot)
}

#[test]
fn a_diagnosis_neither_begins_nor_ends_nor_changes_for_a_moment() {
    assert_eq!(logged("l.l.l."), "");
    assert_eq!(logged("ll.l..l...."), "1+load 9-load");
    assert_eq!(logged("lplplpllp"), "1+pinned_clients");
    assert_eq!(logged("llppp..."), "1+load 4-load 4+pinned_clients 7-pinned_clients");
}

#[test]
fn many_pools_at_one_limit_are_one_diagnosis_and_at_their_own_a_bounded_number() {
    use stillwell_pool::Wait::{BackendConnectionLimit, PoolConnectionLimit};
    for (wait, expected, words) in [
        (BackendConnectionLimit, 1, "500 clients wait"),
        (PoolConnectionLimit, 10, "pool_size is 5"),
    ] {
        let pool = |index: u32| PoolRow {
            database: Some(index.to_string()),
            waiting: 1,
            longest_wait: Some(Seconds(Duration::from_secs(1))),
            waiting_for: Some(wait),
            limit: Some(5),
            ..PoolRow::default()
        };
        let facts = Facts { pools: (0..500).map(pool).collect(), ..Facts::default() };
        let (mut tracker, now) = (Tracker::default(), Instant::now());
        (0..3).for_each(|_| drop(tracker.advance(diagnose(&facts), now, facts.now)));
        let diagnoses = tracker.diagnoses(now);
        assert_eq!(diagnoses.len(), expected);
        assert!(diagnoses[0].message.contains(words), "{diagnoses:?}");
    }
}

#[test]
fn an_overflow_names_whichever_limit_binds() {
    for (somaxconn, words) in [(128, "net.core.somaxconn is 128"), (4096, "backlog is 128")] {
        let (backlog_depth, backlog_limit) = (Some(0), Some(128));
        let socket =
            SocketRow { address: "a".into(), backlog_depth, backlog_limit, overflows: None };
        let listener = ListenerRow {
            protocol: "http",
            listener: "web".into(),
            sockets: vec![socket],
            max_clients: 1,
            admitted: 0,
            waiting: 0,
        };
        let overflows = |count| counted(OVERFLOWS, &[("address", "a")], count);
        let (recent, somaxconn) = (overflows(320).since(&overflows(8)), Some(somaxconn));
        let facts = Facts { listeners: vec![listener], recent, somaxconn, ..Facts::default() };
        let message = &diagnose(&facts)[0].message;
        assert!(message.ends_with(&format!("overflowed 312 times; {words}")), "{message}");
    }
}

#[test]
fn a_few_clients_that_leave_early_do_not_put_the_queue_in_the_server() {
    let backend = [("protocol", "http"), ("backend", "app")];
    for (lost, ended, expected) in [(1, 1, 0), (40, 100, 0), (60, 100, 1)] {
        let mut snapshot = Snapshot::default();
        let labels = || backend.iter().map(|&(name, value)| (name, value.to_owned()));
        let reason = ("reason", "wasted_unqueued".to_owned());
        snapshot.counter(Metric::new(POOL_OVERLOAD, ""), labels().chain([reason]).collect(), lost);
        let mut counts = [0; BOUNDS.len() + 1];
        counts[3] = ended;
        let times = Distribution { sum: Duration::ZERO, counts };
        snapshot.histogram(Metric::new(SERVICES, ""), labels().collect(), times);
        let facts = Facts { latest: Totals::of(&snapshot), ..Facts::default() };
        assert_eq!(diagnose(&facts).len(), expected, "{lost} of {ended}");
    }
}

#[test]
fn an_old_error_of_a_pool_that_nobody_uses_is_no_diagnosis() {
    let pool = PoolRow { last_error: Some("refused".into()), ..PoolRow::default() };
    let failures = || counted(DIAL_FAILURES, &[("reason", "unreachable")], 1);
    for (earlier, expected) in [(Totals::default(), 1), (failures(), 0)] {
        let recent = failures().since(&earlier);
        let facts = Facts { pools: vec![pool.clone()], recent, ..Facts::default() };
        assert_eq!(diagnose(&facts).len(), expected);
    }
}
