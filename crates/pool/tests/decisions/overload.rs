//! What both kinds of queue do when there are too many clients, and some give up.

use fastrand::Rng;

use crate::crowd::{Fate, Guest, House};

const SLOTS: u32 = 4;
const FOR_EVER: f64 = f64::INFINITY;

type Spread = fn(&mut Rng) -> f64;

/// In seconds. Each has a second as its usual value.
const PATIENCES: [(&str, Spread); 4] = [
    ("fixed", |_| 1.0),
    ("even", |random| 0.5 + random.f64()),
    ("two kinds", |random| if random.bool() { 0.5 } else { 2.0 }),
    ("long tail", |random| 0.5 + 0.5 * exponential(random)),
];

#[test]
fn at_ten_times_the_capacity_nine_tenths_of_it_stay_useful() {
    let mut misses = Vec::new();
    for (house, (name, patience)) in houses().flat_map(|it| PATIENCES.map(|kind| (it, kind))) {
        for (service, seconds) in [(0.05, 6.0), (0.3, 30.0)] {
            let guests = stream(10.0, service, seconds, patience);
            let share = useful_share(&house.run(&guests, 0.0), seconds);
            misses.extend((share < 0.9).then_some((house, name, service, share)));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn so_they_do_with_clients_that_all_begin_together_and_come_again_at_once() {
    for house in houses() {
        for (service, clients) in [(0.15, 40), (0.3, 40), (0.3, 140)] {
            let guest = Guest { comes: 0.0, patience: 1.0, lag: 0.0, service, crashes: false };
            let share = useful_share(&house.run(&vec![guest; clients], 20.0), 20.0);
            assert!(share >= 0.9, "{house:?}, {clients} clients, {service} s: {share}");
        }
    }
}

#[test]
fn even_from_the_start_and_if_the_service_takes_nearly_half_their_patience() {
    for house in houses() {
        for (service, least) in [(0.22, 0.95), (0.3, 0.95), (0.35, 0.92), (0.45, 0.92)] {
            let guest = Guest { comes: 0.0, patience: 1.0, lag: 0.0, service, crashes: false };
            let crowd = vec![guest; (10.0 * f64::from(SLOTS) / service) as usize];
            let share = useful_share(&house.run(&crowd, 16.0), 16.0);
            assert!(share >= least, "{house:?}, {service} s: {share}");
        }
    }
}

#[test]
fn and_with_a_small_overload_or_service_times_that_vary() {
    for house in houses() {
        for load in [1.5, 3.0, 10.0] {
            let mut guests = stream(load, 0.05, 8.0, |_| 1.0);
            let mut random = Rng::with_seed(2);
            guests.iter_mut().for_each(|guest| guest.service *= exponential(&mut random));
            let share = useful_share(&house.run(&guests, 0.0), 8.0);
            assert!(share >= 0.9, "{house:?} at {load} times: {share}");
        }
    }
}

#[test]
fn and_when_the_news_that_a_client_has_given_up_takes_longer_than_its_service() {
    for house in houses() {
        let (mut guests, mut random) = (stream(10.0, 0.003, 1.5, |_| 0.2), Rng::with_seed(2));
        guests.iter_mut().for_each(|guest| guest.lag = 0.02 * exponential(&mut random));
        let share = useful_share(&house.run(&guests, 0.0), 1.5);
        assert!(share >= 0.9, "{house:?}: {share}");
    }
}

#[test]
fn a_surge_of_patient_clients_keeps_its_order_among_impatient_and_a_few_crashing_ones() {
    for house in houses() {
        let mut guests = stream(10.0, 0.05, 3.0, |_| FOR_EVER);
        // The first are served before there is a queue, and say nothing about it.
        guests.iter_mut().skip(100).step_by(3).for_each(|guest| guest.patience = 0.2);
        guests.iter_mut().skip(2).step_by(150).for_each(|guest| guest.crashes = true);
        (500..503).for_each(|at| guests[at].crashes = true);
        assert!(is_in_order(&house.run(&guests, 0.0)), "{house:?}");
    }
}

#[test]
fn many_clients_that_crash_when_served_hardly_delay_the_patient_ones() {
    for house in houses() {
        let guest = |at| Guest {
            comes: 0.0,
            patience: FOR_EVER,
            lag: 0.0,
            service: 0.05,
            crashes: at % 10 == 0,
        };
        let guests: Vec<_> = (0..80).map(guest).collect();
        // In order of arrival each would wait for a second.
        let longest = longest_patient_wait(&house.run(&guests, 30.0));
        assert!(longest < 1.5, "{house:?}: {longest}");
    }
}

#[test]
fn patient_clients_are_served_soon_after_the_impatient_ones_around_them_have_left() {
    for house in houses() {
        for (service, patient) in [(0.05, 0.02), (0.05, 0.07), (0.3, 0.03)] {
            let patience = |random: &mut Rng| if random.f64() < patient { FOR_EVER } else { 1.0 };
            let seconds = 200.0 * service + 3.0;
            let fates = house.run(&stream(10.0, service, seconds, patience), 0.0);
            let (share, longest) = (useful_share(&fates, seconds), longest_patient_wait(&fates));
            assert!(share >= 0.9 && longest < 3.5, "{house:?}, {service} s: {share}, {longest}");
        }
    }
}

#[test]
fn the_order_of_arrival_returns_once_the_queue_has_emptied() {
    for house in houses() {
        let (storm, mut surge) =
            (stream(10.0, 0.05, 3.0, |_| 1.0), stream(10.0, 0.05, 1.0, |_| FOR_EVER));
        surge.iter_mut().for_each(|guest| guest.comes += 4.2);
        let fates = house.run(&[&storm[..], &surge].concat(), 0.0);
        let (during, after) = fates.split_at(storm.len());
        assert!(!is_in_order(during) && is_in_order(after), "{house:?}");
    }
}

fn houses() -> impl Iterator<Item = House> {
    (0..4).map(|kind| House { is_desk: kind < 2, slots: SLOTS, cancels: kind % 2 == 0 })
}

/// Random arrivals, at `load` times the capacity.
fn stream(load: f64, service: f64, seconds: f64, patience: impl Fn(&mut Rng) -> f64) -> Vec<Guest> {
    let (mut random, mut comes) = (Rng::with_seed(1), 0.0);
    let guests = std::iter::repeat_with(|| {
        comes += exponential(&mut random) * service / f64::from(SLOTS) / load;
        Guest { comes, patience: patience(&mut random), lag: 0.0, service, crashes: false }
    });
    guests.take_while(|guest| guest.comes < seconds).collect()
}

fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

/// Of the server's time in the first `seconds`, that which went into answers that were waited for.
fn useful_share(fates: &[Fate], seconds: f64) -> f64 {
    let spent = |fate: &Fate| Some(fate.answered?.min(seconds) - fate.served?.min(seconds));
    fates.iter().filter_map(spent).sum::<f64>() / seconds / f64::from(SLOTS)
}

fn longest_patient_wait(fates: &[Fate]) -> f64 {
    let patient = fates.iter().filter(|it| it.guest.patience == FOR_EVER);
    patient.map(|it| it.served.unwrap() - it.guest.comes).fold(0.0, f64::max)
}

fn is_in_order(fates: &[Fate]) -> bool {
    fates.iter().filter_map(|fate| fate.served).is_sorted()
}
