use super::*;

#[test]
fn a_standby_has_replayed_the_last_round_whose_position_it_has_reached() {
    let mut bench = Bench::usual();
    let replayed = |bench: &Bench| bench.view.standbys[0].has_replayed;
    bench.see(0, primary(1, 100));
    let level = bench.machine.latest;
    assert_eq!(replayed(&bench), level, "an idle primary's round needs no look at a standby");
    bench.see(0, primary(1, 200));
    bench.see(1, standby(1, 199));
    assert_eq!(replayed(&bench), level);
    bench.see(1, standby(1, 200));
    assert_eq!(replayed(&bench), bench.machine.latest);
}

#[test]
fn lag_begins_when_flushed_wal_is_missing_and_ends_no_term() {
    let mut bench = Bench::usual();
    let term = bench.view.standbys[0].term;
    let unflushed = Some(Written { inserted: 150, flushed: 100 });
    bench.see(0, Sight { written: unflushed, ..primary(1, 0) });
    bench.pass(3_600_000);
    bench.see(0, primary(1, 200));
    bench.see(1, standby(1, 100));
    assert_eq!(bench.standbys(), [1, 2]);
    bench.pass(30_001);
    bench.see(1, standby(1, 100));
    assert_eq!((bench.standbys(), bench.state(1)), (vec![2], State::Lagging));
    bench.see(1, standby(1, 200));
    assert_eq!((bench.view.standbys[0].term, &bench.cuts), (term, &vec![]));
}

#[test]
fn max_lag_may_be_a_size_and_a_weight_of_zero_takes_no_reads() {
    let bench = Bench::new(3, |config| {
        config.cluster.max_lag = Some(cluster::Lag::Bytes(50));
        config.pooling.servers[2].weight = 0;
    });
    let mut bench = bench.after([primary(1, 100), standby(1, 50), standby(1, 100)]);
    assert_eq!(bench.standbys(), [1]);
    bench.see(0, primary(1, 101));
    bench.see(1, standby(1, 50));
    assert_eq!(bench.standbys(), [0_usize; 0]);
}

#[test]
fn a_standby_that_may_have_restarted_has_a_new_term_and_catches_up_first() {
    let mut bench = Bench::usual();
    let term = bench.view.standbys[0].term;
    bench.miss(1, Contact::Interrupted);
    bench.see(1, standby(1, 100));
    bench.see(0, primary(1, 200));
    assert_eq!(bench.state(1), State::CatchingUp);
    bench.see(0, primary(1, 300));
    bench.see(1, standby(1, 200));
    assert_eq!(bench.standbys(), [1, 2]);
    assert_ne!(bench.view.standbys[0].term, term);
}

#[test]
fn a_position_on_another_timeline_counts_for_nothing() {
    let mut bench = Bench::usual();
    bench.see(1, primary(2, 200));
    bench.see(1, primary(2, 200));
    bench.see(2, Sight { receiver: Receiver::Running, ..standby(1, 200) });
    assert_eq!((bench.standbys(), bench.state(2)), (vec![], State::OtherTimeline));
    assert!(bench.log.contains("grant pg_monitor"));
    bench.see(2, standby(2, 200));
    bench.see(2, detached(1, 200));
    assert_eq!(bench.view.standbys[0].has_replayed, bench.machine.latest, "the proof is kept");
}

#[test]
fn a_standby_that_is_ahead_of_its_primary_has_followed_another() {
    let mut bench = Bench::usual();
    bench.see(1, standby(1, 500));
    assert_eq!(bench.standbys(), [1, 2]);
    bench.see(0, primary(1, 200));
    bench.see(0, primary(1, 600));
    assert_eq!(bench.standbys(), [2]);
}

#[test]
fn hidden_positions_leave_standbys_usable_and_marks_unanswered() {
    let hidden = || Sight { written: None, ..primary(1, 0) };
    let mut bench = Bench::of([hidden(), standby(1, 100)]);
    bench.miss(1, Contact::Interrupted);
    bench.see(1, standby(1, 100));
    bench.see(0, hidden());
    let standby = bench.view.standbys[0];
    assert_eq!((standby.has_replayed, standby.delay, bench.machine.latest), (0, Duration::MAX, 0));
    assert_eq!(bench.log.matches("writers' reads use the primary").count(), 1);
    assert_eq!(bench.pause(0, 9, true), 500);
}

#[test]
fn a_list_of_standbys_needs_no_primary() {
    let bench = Bench::new(2, |config| config.cluster.target = Some(Target::Standby));
    let mut bench = bench.after([standby(1, 100), standby(1, 50)]);
    bench.miss(0, Contact::Silent);
    bench.see(0, standby(1, 10));
    assert_eq!((bench.standbys(), bench.view.destination.unwrap().server), (vec![0, 1], 1));
    assert_eq!(bench.pause(0, 0, false), 10);
    bench.see(0, standby(1, 10));
    assert_eq!(bench.pause(0, 0, false), 500);
}

#[test]
fn looks_follow_demand_and_back_off_from_a_standby_that_stays_behind() {
    let mut bench = Bench::usual().after([primary(1, 100), standby(1, 100), standby(1, 100)]);
    let mark = bench.rounds + 1;
    assert_eq!([0, 1].map(|server| bench.pause(server, mark - 1, false)), [500, 500]);
    assert_eq!([false, true].map(|haste| bench.pause(0, mark, haste)), [10, 1]);
    bench.see(0, primary(1, 200));
    assert_eq!([0, 1].map(|server| bench.pause(server, mark, false)), [500, 5]);
    bench.pass(400);
    bench.see(1, standby(1, 100));
    assert_eq!(bench.pause(1, mark, false), 200);
    bench.miss(0, Contact::Silent);
    bench.see(2, standby(1, 200));
    assert_eq!([0, 2].map(|server| bench.pause(server, 0, false)), [50, 50]);
}
