//! Clients that never rest, and a record of what each was told.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::rig::start;
use crate::support::wait_until;
use crate::wire::{SYNC, TERMINATE, Wire, run};

const ROLLED_BACK: &str = "40001";
const UNKNOWN: &str = "08007";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Habit {
    Autocommit,
    Extended,
    Transaction,
    /// Reads the row that it has just written.
    Checking,
    Reading,
    /// Connects anew for each write.
    Visiting,
}

pub(super) struct Load {
    shared: Arc<Shared>,
    /// Each with the number of its transactions that have succeeded.
    clients: Vec<(Arc<AtomicU32>, JoinHandle<Vec<Attempt>>)>,
}

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    next_id: AtomicU32,
}

/// One transaction.
#[derive(Debug)]
struct Attempt {
    habit: Habit,
    /// The row that it writes.
    id: Option<u32>,
    began: Instant,
    took: Duration,
    /// Its SQLSTATE and message.
    error: Option<(String, String)>,
}

pub(super) struct Record(Vec<Attempt>);

impl Load {
    pub(super) fn start(address: SocketAddr) -> Self {
        use Habit::*;
        let shared = Arc::new(Shared::default());
        let habits = [Autocommit, Extended, Transaction, Checking, Reading, Visiting].repeat(2);
        let clients = habits.into_iter().map(|habit| {
            let (shared, successes) = (Arc::clone(&shared), Arc::new(AtomicU32::new(0)));
            (
                Arc::clone(&successes),
                thread::spawn(move || work(habit, address, &shared, &successes)),
            )
        });
        Self { clients: clients.collect(), shared }
    }

    /// Waits until every client has had some more successes.
    #[track_caller]
    pub(super) fn wait_for_progress(&self) {
        let goals: Vec<_> = self.clients.iter().map(|(count, _)| count.load(SeqCst) + 30).collect();
        for ((count, client), goal) in self.clients.iter().zip(goals) {
            wait_until("a client to get on", || {
                assert!(!client.is_finished(), "a client has failed");
                count.load(SeqCst) >= goal
            });
        }
    }

    pub(super) fn finish(mut self) -> Record {
        self.shared.is_over.store(true, SeqCst);
        Record(self.clients.drain(..).flat_map(|(_, client)| client.join().unwrap()).collect())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
    }
}

#[track_caller]
pub(super) fn connect(address: SocketAddr) -> Wire {
    let mut client = start(address, &[]);
    assert_eq!(client.ready(), "R0 ZI", "{:?}", client.error);
    client
}

fn work(habit: Habit, address: SocketAddr, shared: &Shared, successes: &AtomicU32) -> Vec<Attempt> {
    let (mut client, mut attempts) = (connect(address), Vec::new());
    while !shared.is_over.load(SeqCst) {
        let id = shared.next_id.fetch_add(1, SeqCst);
        let insert = format!("insert into ledger values ({id})");
        let mut attempt = |id, expected, script: &mut dyn FnMut(&mut Wire) -> String| {
            attempts.push(Attempt::make(habit, id, &mut client, expected, script));
            attempts.last().is_some_and(|attempt| attempt.error.is_none())
        };
        let has_succeeded = match habit {
            Habit::Autocommit => attempt(Some(id), "C ZI", &mut |client| client.sql(&insert)),
            Habit::Extended => attempt(Some(id), "1 2 C ZI", &mut |client| {
                client.send(&[&run(&insert), SYNC]).ready()
            }),
            Habit::Transaction => attempt(Some(id), "C ZI", &mut |client| {
                let mut seen = ["begin", &insert, "commit"].into_iter().map(|sql| client.sql(sql));
                seen.find(|seen| seen != "C ZT").unwrap()
            }),
            Habit::Checking => {
                let read = format!("select count(*) from ledger where id = {id}");
                attempt(Some(id), "C ZI", &mut |client| client.sql(&insert))
                    && attempt(None, "T [1] C ZI", &mut |client| client.sql(&read))
            }
            Habit::Reading => attempt(None, "T [1] C ZI", &mut |client| client.sql("select 1")),
            Habit::Visiting => attempt(Some(id), "C ZI", &mut |client| {
                client.send(&[TERMINATE]);
                *client = connect(address);
                client.sql(&insert)
            }),
        };
        successes.fetch_add(has_succeeded.into(), SeqCst);
        // Other tests share the machine.
        thread::sleep(Duration::from_millis(1));
    }
    attempts
}

impl Attempt {
    /// `script` must see what is `expected`, or else an error that leaves the client connected.
    fn make(
        habit: Habit,
        id: Option<u32>,
        client: &mut Wire,
        expected: &str,
        script: &mut dyn FnMut(&mut Wire) -> String,
    ) -> Self {
        let began = Instant::now();
        let seen = script(client);
        let took = began.elapsed();
        let error = (seen != expected).then(|| {
            let is_told = seen.contains("ERROR:") && !seen.ends_with("closed");
            assert!(is_told, "{habit:?} saw {seen} {:?}", client.error);
            (client.error[&'C'].clone(), client.error[&'M'].clone())
        });
        if seen.ends_with("ZE") {
            assert_eq!(client.sql("rollback"), "C ZI", "{:?}", client.error);
        }
        Self { habit, id, began, took, error }
    }

    fn code(&self) -> Option<&str> {
        self.error.as_ref().map(|(code, _)| code.as_str())
    }
}

impl Record {
    /// Only what began before the old primary was `gone` has failed, and nothing if that is `None`.
    /// All that was said was true.
    pub(super) fn check(&self, gone: Option<Instant>, primary: &mut Wire) {
        let mut rows = BTreeMap::<u32, usize>::new();
        for id in primary.value("select string_agg(id::text, ',') from ledger").split(',') {
            *rows.entry(id.parse().expect("a row that was rolled back")).or_default() += 1;
        }
        for attempt in &self.0 {
            let allowed = match attempt.code() {
                None => 1..=1,
                Some(ROLLED_BACK) => 0..=0,
                Some(UNKNOWN) => 0..=1,
                Some(_) => panic!("an error that doesn't tell the outcome: {attempt:?}"),
            };
            let was_in_flight = gone.is_some_and(|gone| attempt.began < gone);
            assert!(attempt.error.is_none() || was_in_flight, "not in flight: {attempt:?}");
            if let Some(id) = attempt.id {
                let count = rows.get(&id).copied().unwrap_or(0);
                assert!(allowed.contains(&count), "{count} rows for {attempt:?}");
            }
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut errors = BTreeMap::<_, usize>::new();
        for kind in self.0.iter().filter_map(|attempt| Some((attempt.code()?, attempt.habit))) {
            *errors.entry(kind).or_default() += 1;
        }
        let longest =
            self.0.iter().map(|attempt| attempt.took).max().unwrap_or_default().as_millis();
        write!(formatter, "{} transactions, errors {errors:?}, longest {longest} ms", self.0.len())
    }
}
