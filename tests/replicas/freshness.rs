//! What a read on a standby is sure to see.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::reads::{ROUTED, count, pair, routes};
use crate::rig::{Cluster, Front};
use crate::support::wait_until;

#[test]
fn a_writer_reads_from_the_primary_until_a_standby_has_its_commit() {
    let cluster = Cluster::start();
    let front = cluster.proxy(ROUTED);
    front.wait_for_reads_on(&[1, 2]);
    cluster.servers[1..].iter().for_each(|standby| standby.pause_replay());
    let (mut writer, mut reader) = (front.connect(), front.connect());
    assert_eq!(front.write(&mut writer, 1), 0);
    assert_eq!(count(&front, &mut writer), (0, 1));
    assert_eq!(routes(&front, "behind"), 1);
    assert!(matches!(count(&front, &mut reader), (1 | 2, 0)));

    cluster[2].resume_replay();
    wait_until("the writer to leave the primary", || match count(&front, &mut writer) {
        (server @ (0 | 2), 1) => server == 2,
        seen => panic!("{seen:?}"),
    });
}

#[test]
fn a_commit_that_is_not_yet_written_is_not_missed() {
    let cluster = Cluster::builder().standbys(1).setting("synchronous_commit", "off").start();
    let front = cluster.proxy(ROUTED);
    front.wait_for_standby();
    let mut client = front.connect();
    for rows in 1..=5 {
        front.write(&mut client, 0);
        wait_until("a read on the standby", || {
            let (server, seen) = count(&front, &mut client);
            assert_eq!(seen, rows, "on server {server}");
            server == 1
        });
    }
}

#[test]
fn a_reader_never_goes_back_to_a_standby_that_is_further_behind() {
    let cluster = Cluster::start();
    let front = cluster.proxy(ROUTED);
    front.wait_for_reads_on(&[1, 2]);
    cluster[1].pause_replay();
    cluster[0].sql("insert into t values (1)");
    let mut client = front.connect();
    wait_until("the new row", || count(&front, &mut client) == (2, 1));
    (0..200).for_each(|_| assert_eq!(count(&front, &mut client), (2, 1)));
}

#[test]
fn a_busy_reader_gets_off_the_primary_while_others_write() {
    let (_cluster, front) = pair("create table other (x int)", "");
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = front.connect();
            while !is_over.load(Ordering::Relaxed) {
                assert_eq!(writer.sql("insert into other values (1)"), "C ZI");
            }
        });
        let reading = scope.spawn(|| {
            let mut client = front.connect();
            front.write(&mut client, 1);
            wait_until("a read on the standby", || {
                (0..200).any(|_| count(&front, &mut client) == (1, 1))
            });
        });
        let outcome = reading.join();
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn the_guarantee_can_be_widened_to_the_pool_or_turned_off() {
    for (scope, own, others) in [("pool", (0, 1), (0, 1)), ("off", (1, 0), (1, 0))] {
        let (cluster, front) = pair("", &format!("read_your_writes = '{scope}'"));
        cluster[1].pause_replay();
        let (mut writer, mut other) = (front.connect(), front.connect());
        front.write(&mut writer, 1);
        assert_eq!([&mut writer, &mut other].map(|it| count(&front, it)), [own, others]);
        cluster[1].resume_replay();
        wait_until("a fresh read on the standby", || count(&front, &mut other) == (1, 1));
    }
}

/// `STILLWELL_PAIRS=100000` makes a long run of it.
#[test]
fn writers_see_no_stale_row_under_changing_lag_and_readers_stay_on_standbys() {
    const WRITERS: u32 = 4;
    let pairs: u32 = std::env::var("STILLWELL_PAIRS").map_or(1000, |it| it.parse().unwrap());
    let rows = format!("create table v as select generate_series(1, {WRITERS}) as id, 0 as n");
    let cluster = Cluster::builder().sql(&rows).start();
    let front = &cluster.proxy(ROUTED);
    front.wait_for_reads_on(&[1, 2]);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let writers =
            (1..=WRITERS).map(|id| scope.spawn(move || write_and_read(front, id, pairs / WRITERS)));
        let writers: Vec<_> = writers.collect();
        let readers = [0; 2].map(|_| scope.spawn(|| only_read(front, &is_over)));
        for step in (0..).take_while(|_| !writers.iter().all(|writer| writer.is_finished())) {
            let standby = &cluster[1 + step % 2];
            match step / 2 % 4 {
                0 => standby.pause_replay(),
                1 => standby.resume_replay(),
                2 => standby.delay_replay(30),
                _ => standby.delay_replay(0),
            }
        }
        is_over.store(true, Ordering::Relaxed);
        let on_standbys: u32 = writers.into_iter().map(|writer| writer.join().unwrap()).sum();
        let reads = readers.map(|reader| reader.join().unwrap());
        println!(
            "{pairs} pairs, of which standbys answered {on_standbys}; readers by server: {reads:?}"
        );
    });
}

/// Gives how many of the reads a standby answered.
fn write_and_read(front: &Front, id: u32, pairs: u32) -> u32 {
    let mut client = front.connect();
    client.sql(if id.is_multiple_of(2) { "set synchronous_commit = off" } else { "" });
    let mut on_standbys = 0;
    for n in 1..=pairs {
        assert_eq!(client.sql(&format!("update v set n = {n} where id = {id}")), "C ZI");
        // Time to think, in which a standby may or may not catch up.
        thread::sleep(Duration::from_millis(if n % 8 == 0 { u64::from(n % 29) } else { 0 }));
        let row =
            client.value(&format!("select n, current_setting('port') from v where id = {id}"));
        let (seen, port) = row.split_once('|').unwrap();
        assert_eq!(seen, n.to_string(), "on server {}", front.server(port));
        on_standbys += u32::from(front.server(port) != 0);
    }
    on_standbys
}

/// Gives how many reads each server answered.
fn only_read(front: &Front, is_over: &AtomicBool) -> [u32; 3] {
    let (mut client, mut latest, mut shares) = (front.connect(), 0, [0; 3]);
    while !is_over.load(Ordering::Relaxed) {
        let row = client.value("select sum(n), current_setting('port') from v");
        let (sum, port) = row.split_once('|').unwrap();
        let sum: u32 = sum.parse().unwrap();
        assert!(sum >= latest, "{sum} after {latest}");
        latest = sum;
        shares[front.server(port)] += 1;
    }
    assert_eq!(shares[0], 0, "{shares:?}");
    shares
}
