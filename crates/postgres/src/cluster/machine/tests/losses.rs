use super::*;

#[test]
fn a_standby_is_lost_once_after_its_retries_and_returns_when_it_has_caught_up() {
    let mut bench = Bench::usual();
    for _ in 0..50 {
        bench.pass(50);
        bench.miss(1, Contact::Silent);
    }
    assert_eq!(bench.changes(), [], "quick looks are not retries");
    bench.take_down(1);
    assert_eq!((bench.changes(), &bench.cuts), (vec![Change::Lost(1)], &vec![1]));
    assert_eq!(bench.events[0].were_up, [0, 1, 2]);
    bench.see(1, standby(1, 100));
    assert_eq!(bench.events.len(), 1);
    bench.see(0, primary(1, 100));
    assert_eq!(bench.changes(), [Change::Lost(1), Change::Returned(1)]);
}

#[test]
fn a_full_or_starting_server_and_our_own_exhaustion_lose_nothing() {
    let mut bench = Bench::of([primary(1, 100), detached(1, 100)]);
    bench.miss(0, Contact::Silent);
    for step in 0..30 {
        bench.pass(1000);
        bench.see(1, detached(1, 100));
        match step / 10 {
            0 => bench.look(0, Finding::Unasked(String::new())),
            1 => bench.miss(0, Contact::Refusing),
            _ => bench.miss(0, Contact::Unready),
        }
    }
    assert!(bench.events.is_empty() && bench.cuts.is_empty());
}

#[test]
fn a_lost_primary_that_is_starting_again_may_be_the_primary_until_it_is_seen() {
    let mut bench = Bench::of([primary(1, 100), detached(1, 100)]);
    bench.take_down(0);
    bench.see(1, detached(1, 100));
    assert_eq!((bench.changes(), bench.machine.may_have_primary()), (vec![Change::Lost(0)], false));
    bench.miss(0, Contact::Unready);
    assert!(bench.machine.may_have_primary());
    bench.see(0, detached(1, 100));
    assert!(!bench.machine.may_have_primary());
}

#[test]
fn a_primary_is_not_lost_while_a_standby_streams_from_it() {
    let mut bench = Bench::usual();
    bench.take_down(0);
    assert_eq!(bench.changes(), [], "the standbys have not been asked since");
    bench.see(1, detached(1, 100));
    bench.see(2, Sight { receiver: Receiver::Running, ..standby(1, 150) });
    assert!(bench.events.is_empty() && bench.log.contains("5002 still streams"));
    bench.see(2, detached(1, 150));
    assert_eq!(bench.changes(), [Change::Lost(0)]);
    assert_eq!((bench.events[0].old_primary, &bench.events[0].standbys), (Some(0), &vec![2, 1]));
    bench.see(2, primary(2, 200));
    assert_eq!(
        (bench.events[1].change, &bench.events[1].were_up),
        (Change::Promoted(2), &vec![1, 2])
    );
}

#[test]
fn a_standby_that_streams_from_another_standby_does_not_save_the_primary() {
    let mut bench = Bench::usual();
    bench.take_down(0);
    bench.see(1, detached(1, 100));
    let receiver = Receiver::Streaming { host: "127.0.0.1".to_owned(), port: 5001 };
    bench.see(2, Sight { receiver, ..standby(1, 100) });
    assert_eq!(bench.changes(), [Change::Lost(0)]);
}

#[test]
fn a_primary_that_still_sends_wal_is_not_cut() {
    let mut bench = Bench::usual();
    bench.miss(0, Contact::Silent);
    bench.see(1, standby(1, 100));
    bench.see(1, standby(1, 200));
    bench.take_down(0);
    assert_eq!((bench.view.primary, &bench.cuts), (None, &vec![]));
    bench.see(1, detached(1, 200));
    assert_eq!(bench.cuts, [0]);
}

#[test]
fn a_primary_that_has_been_replaced_is_lost_like_a_standby() {
    let mut bench = Bench::usual();
    bench.miss(0, Contact::Silent);
    bench.see(2, detached(2, 100));
    bench.see(1, detached(1, 100));
    bench.take_down(0);
    assert_eq!(bench.changes(), []);
    bench.see(1, primary(2, 100));
    assert_eq!(bench.changes(), [Change::Promoted(1), Change::Lost(0)]);
    assert_eq!(bench.events[1].old_primary, Some(1));
}

#[test]
fn nothing_is_announced_before_there_has_been_a_primary() {
    let mut bench = Bench::new(2, |_| ());
    bench.see(1, detached(1, 100));
    bench.take_down(0);
    assert_eq!(bench.changes(), []);
}

#[test]
fn without_rejoin_a_lost_standby_waits_for_an_operator_unless_it_may_not_fail_over() {
    let mut bench = Bench::usual();
    (bench.machine.monitor.rejoin, bench.machine.servers[2].failover) = (false, false);
    (1..3).for_each(|server| bench.take_down(server));
    bench = bench.after([primary(1, 100), standby(1, 100), standby(1, 100)]);
    bench.see(0, primary(1, 100));
    assert_eq!((bench.state(1), bench.standbys()), (State::Detached, vec![2]));
    bench.machine.attach(1);
    bench.review();
    assert_eq!((bench.standbys(), bench.changes().pop()), (vec![1, 2], Some(Change::Returned(1))));
}
