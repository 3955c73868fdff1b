//! Adding an account to the statistics of its listener, its backend and its server.

use stillwell_runtime::{Figure, Figures};

use super::{Account, Termination};

pub(super) fn count(account: &Account<'_>, is_http: bool) {
    let Account { card, trail, notes, termination, .. } = account;
    let (listener, backend) = (card.figures(), trail.backend.as_ref().map(|it| it.figures()));
    let server = trail.member().map(|member| member.figures());
    [Some(listener), backend, server].into_iter().flatten().for_each(|it| of_any(account, it));
    [backend, server].into_iter().flatten().for_each(|it| beyond_the_listener(account, it));
    if let Some(server) = server.filter(|_| trail.connected.is_none()) {
        server.note(Figure::Begun, 1);
    }
    let is_unread = is_http && notes.head_read.is_none();
    if is_unread || matches!(termination, Termination { cause: b'C' | b'c', phase: b'R' }) {
        listener.note(Figure::RequestErrors, 1);
    } else if *termination == Termination::DENIED {
        [Some(listener), backend].into_iter().flatten().for_each(|it| it.note(Figure::Denied, 1));
    } else if *termination == Termination::LOCAL {
        listener.note(Figure::Intercepted, 1);
    }
}

fn of_any(account: &Account<'_>, figures: &Figures) {
    figures.note(Figure::Ended, 1);
    figures.note(Figure::BytesIn, account.traffic.received);
    figures.note(Figure::BytesOut, account.traffic.sent);
    let class = account.notes.status.map(|status| match status {
        ..200 => Figure::Informational,
        200..300 => Figure::Successful,
        300..400 => Figure::Redirection,
        400..500 => Figure::ClientError,
        500.. => Figure::ServerError,
    });
    let is_server = account.trail.member().is_some_and(|it| std::ptr::eq(it.figures(), figures));
    if let Some(class) = class.filter(|_| !is_server || account.trail.answered.is_some()) {
        figures.note(class, 1);
    }
}

fn beyond_the_listener(account: &Account<'_>, figures: &Figures) {
    let (trail, Termination { cause, phase }) = (account.trail, account.termination);
    let faults: &[Figure] = match (cause, phase) {
        (b'S' | b's', b'C' | b'Q') => &[Figure::ConnectErrors],
        (b'S', b'D') => &[Figure::ResponseErrors, Figure::ServerAborts],
        (b'S' | b's' | b'P', b'H' | b'D') => &[Figure::ResponseErrors],
        (b'C', _) => &[Figure::ClientAborts],
        _ => &[],
    };
    faults.iter().for_each(|&fault| figures.note(fault, 1));
    if trail.retries > 0 {
        figures.note(Figure::Retries, u64::from(trail.retries) - u64::from(trail.is_redispatched));
        figures.note(Figure::Redispatches, trail.is_redispatched.into());
    }
    if trail.connected.is_none() {
        return;
    }
    figures.note(Figure::Timed, 1);
    for (sum, longest, time) in [
        (Figure::QueueTime, Figure::LongestQueue, account.queue_time()),
        (Figure::ConnectTime, Figure::LongestConnect, account.connect_time()),
        (Figure::ResponseTime, Figure::LongestResponse, account.response_time()),
        (Figure::TotalTime, Figure::LongestTotal, Some(account.active_time())),
    ] {
        if let Some(time @ 1..) = time {
            figures.note(sum, time);
            figures.note(longest, time);
        }
    }
}
