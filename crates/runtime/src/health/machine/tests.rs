//! Runs of results, and the states that they lead to.

use super::State::{Down, Draining, Ejected, Unchecked, Up};
use super::Verdict::{Drain, Fail, Pass};
use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn checked() -> Machine {
    Machine::new(Some(Schedule::default()))
}

fn states<const N: usize>(machine: &mut Machine, verdicts: [Verdict; N]) -> [State; N] {
    verdicts.map(|verdict| {
        machine.note_check(verdict, Instant::now());
        machine.state()
    })
}

#[test]
fn the_first_result_decides_at_once() {
    assert_eq!((checked().state(), Machine::new(None).state()), (Unchecked, Up));
    let first = |verdict| states(&mut checked(), [verdict])[0];
    assert_eq!([Pass, Drain, Fail].map(first), [Up, Draining, Down]);
}

#[test]
fn only_results_in_a_row_count() {
    let machine = &mut checked();
    assert_eq!(states(machine, [Pass, Fail, Fail, Pass, Fail, Fail]), [Up; 6]);
    assert_eq!(states(machine, [Fail, Pass, Fail, Pass]), [Down; 4]);
    assert_eq!(states(machine, [Pass, Fail, Fail, Fail]), [Up, Up, Up, Down]);
}

#[test]
fn draining_starts_and_ends_at_once_but_is_no_short_cut_from_down() {
    let machine = &mut checked();
    assert_eq!(states(machine, [Pass, Drain, Pass, Drain]), [Up, Draining, Up, Draining]);
    assert_eq!(states(machine, [Fail, Fail, Fail]), [Draining, Draining, Down]);
    assert_eq!(states(machine, [Drain, Drain]), [Down, Draining]);
}

#[test]
fn the_interval_follows_the_state() {
    let (changing_interval, down_interval) = (Some(SECOND), Some(9 * SECOND));
    let schedule = Schedule { changing_interval, down_interval, ..Schedule::default() };
    let mut machine = Machine::new(Some(schedule));
    let intervals = [Pass, Fail, Fail, Fail, Fail, Pass, Pass].map(|verdict| {
        machine.note_check(verdict, Instant::now());
        machine.interval().unwrap().as_secs()
    });
    assert_eq!(intervals, [2, 1, 1, 9, 9, 1, 2]);
}

#[test]
fn ejections_double_up_to_a_limit_and_are_forgotten() {
    let (mut machine, mut now) = (Machine::new(None), Instant::now());
    let lengths = [0, 0, 0, 0, 99, 100].map(|rest| {
        now += rest * SECOND;
        let length = machine.eject(&Eject::default(), now);
        machine.note_time(now + length - SECOND);
        assert_eq!(machine.state(), Ejected);
        now += length;
        machine.note_time(now);
        assert_eq!(machine.state(), Up);
        length.as_secs()
    });
    assert_eq!(lengths, [10, 20, 40, 80, 100, 10]);
}

#[test]
fn a_checked_server_returns_with_the_first_pass_after_its_time() {
    let (mut machine, start) = (checked(), Instant::now());
    machine.note_check(Pass, start);
    let end = start + machine.eject(&Eject::default(), start);
    machine.note_check(Pass, end - SECOND);
    machine.note_time(end);
    machine.note_check(Fail, end);
    assert_eq!(machine.state(), Ejected);
    machine.note_check(Pass, end);
    assert_eq!(machine.state(), Up);
}

#[test]
fn a_verdict_outlasts_other_checks_but_not_their_removal() {
    let machine = &mut Machine::new(None);
    machine.reschedule(Some(Schedule::default()));
    assert_eq!((machine.state(), states(machine, [Fail])), (Up, [Down]));
    machine.reschedule(Some(Schedule { rise: 3, ..Schedule::default() }));
    assert_eq!(states(machine, [Pass, Pass]), [Down, Down]);
    machine.reschedule(None);
    assert_eq!(machine.state(), Up);
}

#[test]
fn a_successor_goes_on_from_a_verdict_even_if_its_own_first_check_was_quicker() {
    let (mut old, now, eject) = (checked(), Instant::now(), Eject::default());
    old.note_check(Fail, now);
    let (mut ignorant, mut informed) = (checked(), checked());
    informed.note_check(Pass, now);
    for machine in [&mut ignorant, &mut informed] {
        machine.adopt(old.summary(now), None, now);
    }
    assert_eq!(states(&mut ignorant, [Pass, Pass]), [Down, Up]);
    assert_eq!((informed.state(), states(&mut informed, [Pass])), (Down, [Up]));

    let (mut old, mut new) = (Machine::new(None), Machine::new(None));
    let end = now + old.eject(&eject, now);
    new.adopt(old.summary(now + SECOND), Some(&eject), now + SECOND);
    let states = [end - SECOND, end].map(|now| {
        new.note_time(now);
        new.state()
    });
    assert_eq!(states, [Ejected, Up]);
}

#[test]
fn going_down_ends_an_ejection() {
    let mut machine = checked();
    machine.note_check(Pass, Instant::now());
    machine.eject(&Eject::default(), Instant::now());
    let seen = states(&mut machine, [Fail, Fail, Fail, Pass, Pass]);
    assert_eq!(seen, [Ejected, Ejected, Down, Down, Up]);
}
