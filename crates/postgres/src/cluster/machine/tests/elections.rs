use super::*;

#[test]
fn nothing_is_chosen_until_every_server_has_been_looked_at() {
    let mut bench = Bench::new(3, |_| ()).after([primary(1, 100), standby(1, 100)]);
    assert_eq!((bench.view.primary, bench.standbys()), (None, vec![]));
    bench.miss(2, Contact::Silent);
    assert_eq!((bench.view.primary, bench.standbys()), (Some(0), vec![1]));
}

#[test]
fn a_promotion_moves_writes_though_the_old_primary_is_writable_and_for_good() {
    let mut bench = Bench::usual();
    bench.see(1, primary(2, 200));
    assert_eq!((bench.view.primary, bench.state(0)), (Some(1), State::Superseded));
    assert_eq!((bench.changes(), &bench.cuts), (vec![Change::Promoted(1)], &vec![0]));
    bench.take_down(1);
    bench.see(0, primary(1, 900));
    assert_eq!(bench.view.primary, None);
    assert!(bench.obstacle().contains("superseded"));
}

#[test]
fn a_standby_on_a_later_timeline_supersedes_a_primary_at_the_start() {
    let bench = Bench::of([primary(1, 100), standby(2, 100)]);
    assert_eq!((bench.view.primary, bench.state(0)), (None, State::Superseded));
}

#[test]
fn two_primaries_on_one_timeline_hold_writes_until_one_is_down() {
    let mut bench = Bench::of([primary(1, 100), primary(1, 100)]);
    assert!(bench.view.primary.is_none() && bench.obstacle().contains("both primaries"));
    bench.miss(0, Contact::Silent);
    assert_eq!(bench.view.primary, None, "one failed look settles nothing");
    bench.take_down(0);
    assert_eq!(bench.view.primary, Some(1));
}

#[test]
fn a_later_promotion_of_a_standby_that_never_followed_the_primary_is_a_rival() {
    let mut bench = Bench::usual();
    bench.see(1, Sight { replayed: Some(100), ..primary(2, 200) });
    bench.see(2, detached(1, 100));
    bench.see(2, Sight { replayed: Some(100), ..primary(3, 200) });
    assert!(bench.view.primary.is_none() && bench.obstacle().contains("both primaries"));
    assert!(!bench.cuts.contains(&1));
    bench.take_down(2);
    assert_eq!(bench.view.primary, Some(1), "the rival's timeline is not remembered");
}

#[test]
fn a_standby_that_has_followed_the_primary_succeeds_it() {
    for (following, fork) in [(standby(2, 100), 100), (detached(1, 100), 200)] {
        let mut bench = Bench::usual();
        bench.see(1, Sight { replayed: Some(100), ..primary(2, 200) });
        bench.see(2, following);
        bench.see(2, Sight { replayed: Some(fork), ..primary(3, 300) });
        assert_eq!(bench.view.primary, Some(2));
    }
}

#[test]
fn with_timelines_hidden_a_promotion_that_was_seen_still_deposes() {
    let bare = |is_standby| Sight { is_standby, ..Sight::default() };
    let mut bench = Bench::of([bare(false), bare(true)]);
    assert_eq!((bench.view.primary, bench.standbys()), (Some(0), vec![1]));
    bench.see(1, bare(false));
    assert_eq!((bench.view.primary, bench.state(0)), (Some(1), State::Superseded));
    assert_eq!(Bench::of([bare(false), bare(false)]).view.primary, None);
}

#[test]
fn the_most_common_system_identifier_wins_and_a_tie_holds_writes() {
    let bench = Bench::of([stranger(primary(9, 100)), primary(1, 100), standby(1, 100)]);
    assert_eq!((bench.view.primary, bench.state(0)), (Some(1), State::Stranger));
    let bench = Bench::of([stranger(primary(1, 100)), standby(1, 100)]);
    assert!(bench.view.places().next().is_none() && bench.obstacle().contains("identifiers"));
}

#[test]
fn strangers_do_not_outvote_a_known_cluster_unless_they_are_all_there_is() {
    let mut bench = Bench::usual();
    bench.see(1, stranger(primary(1, 100)));
    bench.see(2, stranger(standby(1, 100)));
    assert_eq!((bench.view.primary, bench.standbys()), (Some(0), vec![]));
    bench.see(2, stranger(standby(1, 100)));
    assert_eq!(bench.pause(2, 0, false), 500);
    bench.take_down(0);
    assert_eq!(bench.view.primary, None);
    bench.see(0, stranger(standby(1, 100)));
    assert_eq!(bench.view.primary, Some(1));
}

#[test]
fn a_failed_or_overdue_look_holds_writes_but_a_refusal_does_not() {
    let mut bench = Bench::usual();
    let place = bench.view.destination;
    bench.machine.note_overdue(0);
    bench.review();
    assert_eq!((bench.view.primary, bench.standbys()), (None, vec![1, 2]));
    for contact in [Contact::Silent, Contact::Interrupted] {
        bench.miss(0, contact);
        assert_eq!(bench.view.primary, None);
        bench.miss(0, Contact::Refusing);
        assert_eq!(bench.view.destination, place);
    }
    bench.look(0, Finding::Unasked(String::new()));
    assert_eq!(bench.view.destination, place);
}

#[test]
fn clients_are_believed_only_where_the_monitor_is_kept_out() {
    let mut bench = Bench::new(2, |_| ());
    (0..2).for_each(|server| bench.miss(server, Contact::Refusing));
    assert_eq!((bench.view.primary, &bench.view.unwatched), (None, &vec![0, 1]));
    bench.look(1, Finding::Witnessed(primary(1, 100)));
    assert_eq!((bench.view.primary, bench.machine.latest), (Some(1), 0));
    bench.see(0, standby(1, 100));
    bench.look(0, Finding::Witnessed(primary(2, 100)));
    assert_eq!(bench.view.primary, None, "writes wait for the monitor's word");
    bench.see(0, standby(1, 100));
    assert_eq!(bench.view.primary, Some(1));
}

#[test]
fn any_stays_with_its_server_and_is_never_a_superseded_primary() {
    let bench = Bench::new(3, |config| config.cluster.target = Some(Target::Any));
    let mut bench = bench.after([primary(1, 100), standby(1, 100), standby(1, 100)]);
    let destination = |bench: &Bench| bench.view.destination.map(|place| place.server);
    bench.miss(0, Contact::Silent);
    bench.see(0, primary(1, 100));
    assert_eq!(destination(&bench), Some(1));
    bench.see(1, primary(2, 100));
    bench.take_down(1);
    assert_eq!(destination(&bench), None);
}

#[test]
fn a_hidden_receiver_that_may_be_on_the_old_primary_makes_no_heir() {
    let blind = |position| Sight { receiver: Receiver::Running, ..standby(1, position) };
    let promoted = |timeline, fork| Sight { replayed: Some(fork), ..primary(timeline, 900) };
    for (is_old_running, position, successor) in
        [(true, 150, None), (false, 100, None), (false, 150, Some(2))]
    {
        let mut bench = Bench::of([primary(1, 100), blind(100), blind(100)]);
        if !is_old_running {
            bench.take_down(0);
        }
        bench.see(1, promoted(2, 100));
        bench.see(2, blind(position));
        bench.see(2, promoted(3, position));
        assert_eq!(bench.view.primary, successor, "{is_old_running} {position}");
    }
}

#[test]
fn a_server_that_is_always_the_primary_has_no_rival_and_no_heir() {
    for other in [primary(1, 100), primary(2, 100), stranger(primary(1, 100))] {
        let bench = Bench::new(2, |config| config.pooling.servers[1].always_primary = true);
        let mut bench = bench.after([other.clone(), primary(1, 100)]);
        assert_eq!(bench.view.primary, Some(1));
        bench.take_down(1);
        bench.see(0, other);
        assert_eq!(bench.view.primary, None);
        bench.see(1, primary(1, 100));
        assert_eq!(bench.view.primary, Some(1));
    }
}
