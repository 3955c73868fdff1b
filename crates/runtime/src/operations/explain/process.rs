//! What keeps clients from getting in, and what else is wrong with the process itself.

use std::time::Duration;

use jiff::Timestamp;

use super::facts::{
    ACCEPT_PAUSES, ADMISSIONS, DIAL_FAILURES, DROPPED_LINES, Facts, OVERFLOWS, POSTGRES_ERRORS,
    label,
};
use super::finding::{DiagnosisKind as Kind, Finding};
use crate::Labels;
use crate::operations::words::{counted, roughly};
use crate::operations::{ListenerRow, SocketRow};

const EXPIRY: &str = "stillwell_certificate_expiry_timestamp_seconds";
/// Whatever renews a certificate has normally done so well before this.
const EXPIRY_NOTICE: Duration = Duration::from_hours(7 * 24);

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = descriptors(facts).into_iter().chain(failed_reload(facts)).collect();
    for listener in &facts.listeners {
        findings.extend(full(facts, listener).or_else(|| over_quota(facts, listener)));
        findings.extend(listener.sockets.iter().filter_map(|it| overflowing(facts, listener, it)));
    }
    let ends = facts.snapshot.samples(EXPIRY);
    findings.extend(ends.filter_map(|(labels, end)| expiring(facts.now, labels, *end)));
    findings.extend(facts.recent.samples(DIAL_FAILURES).filter_map(|(labels, _)| ports(labels)));
    findings.extend(facts.recent.samples(DROPPED_LINES).map(dropped));
    findings
}

fn descriptors(facts: &Facts) -> Option<Finding> {
    let count = |name, reason| facts.recent.sum(name, &[("reason", reason)]);
    let pauses = count(ACCEPT_PAUSES, "descriptors_reserved")
        + count(ACCEPT_PAUSES, "descriptors_exhausted");
    let effect = match (pauses, count(DIAL_FAILURES, "exhausted")) {
        (0, 0) => return None,
        (_, 0) => "new clients wait to be accepted",
        _ => "connections to servers cannot be opened",
    };
    let limit = facts.snapshot.sum("stillwell_descriptor_limit", &[]);
    Some(Kind::Descriptors.of(
        "file descriptors",
        format!("file descriptors have run out at the limit of {limit}, so {effect}"),
        "raise the hard limit (ulimit -Hn, or LimitNOFILE in a systemd unit) and restart",
    ))
}

fn ports(labels: &Labels) -> Option<Finding> {
    (label(labels, "reason") == "no_port").then(|| {
        let backend = crate::operations::Target::of_backend(
            label(labels, "protocol"),
            label(labels, "backend"),
        );
        Kind::Ports.of(
            &backend,
            format!("this host has run out of ephemeral ports for connections to {backend}"),
            "reuse or limit its connections, widen net.ipv4.ip_local_port_range, or give its \
             servers more addresses or ports",
        )
    })
}

fn full(facts: &Facts, row: &ListenerRow) -> Option<Finding> {
    let ListenerRow { protocol, listener, max_clients, waiting, .. } = row;
    let ended = |outcome| {
        let own = [("protocol", *protocol), ("listener", listener), ("outcome", outcome)];
        facts.recent.sum(ADMISSIONS, &own)
    };
    let effect = match (*waiting, ended("refused") + ended("timed_out")) {
        (0, 0) => return None,
        (0, refused) => format!("it has just turned away {}", counted(refused, "client")),
        (waiting, _) => format!("it keeps {} waiting for a seat", counted(waiting, "client")),
    };
    let name = format!("{protocol} listener {listener}");
    Some(Kind::MaxClients.of(
        &name,
        format!("{name} is full: max_clients is {max_clients}, and {effect}"),
        "raise max_clients, or look in `stillwell ctl clients` for who leaks connections",
    ))
}

/// For a listener that has room itself.
fn over_quota(facts: &Facts, row: &ListenerRow) -> Option<Finding> {
    let own = [("listener", &*row.listener), ("reason", "max_clients")];
    let refused = facts.recent.sum(POSTGRES_ERRORS, &own);
    (row.protocol == "postgres" && refused > 0).then(|| {
        let (name, refused) =
            (format!("postgres listener {}", row.listener), counted(refused, "client"));
        Kind::MaxClients.of(
            &name,
            format!(
                "{name} has just turned away {refused} at the max_clients of a database or a user"
            ),
            "the log tells which; raise its max_clients, or look for who leaks connections",
        )
    })
}

/// A Unix socket counts no overflows, so there a full queue has to tell.
fn overflowing(facts: &Facts, listener: &ListenerRow, socket: &SocketRow) -> Option<Finding> {
    let (address, limit) = (&socket.address, socket.backlog_limit?);
    let what = match facts.recent.sum(OVERFLOWS, &[("address", address)]) {
        0 if socket.backlog_depth? <= limit => return None,
        0 => "is full".to_owned(),
        overflows => format!("has just overflowed {}", counted(overflows, "time")),
    };
    let (setting, advice) = if facts.somaxconn.is_some_and(|somaxconn| somaxconn <= limit) {
        ("net.core.somaxconn", "raise it with sysctl, and backlog too if that is set; then reload")
    } else {
        ("backlog", "raise backlog or leave it out, and reload")
    };
    let name = format!("{} listener {} at {address}", listener.protocol, listener.listener);
    let message = format!("the listen queue of {name} {what}; {setting} is {limit}");
    Some(Kind::ListenOverflow.of(name, message, advice))
}

fn failed_reload(facts: &Facts) -> Option<Finding> {
    let mut outcomes = facts.snapshot.samples("stillwell_config_last_reload_successful");
    outcomes.any(|(_, is_successful)| *is_successful == 0).then(|| {
        Kind::ReloadFailed.of(
            "the configuration",
            "the last reload failed, so what runs is not what the files say".to_owned(),
            "`stillwell ctl reload` tries again and says what is wrong; a restart would fail too",
        )
    })
}

/// A revocation list is left out: it is due every few days, and stays in force when it is late.
fn expiring(now: Timestamp, labels: &Labels, end_in_micros: u64) -> Option<Finding> {
    let left = i64::try_from(end_in_micros).ok()?.saturating_sub(now.as_microsecond());
    let time = Duration::from_micros(left.unsigned_abs());
    let when = match left {
        _ if label(labels, "kind") == "crl" => return None,
        ..=0 => format!("expired {} ago", roughly(time)),
        _ if time <= EXPIRY_NOTICE => format!("expires in {}", roughly(time)),
        _ => return None,
    };
    let file = label(labels, "file");
    let advice = "replace the file, which is then loaded by itself";
    Some(Kind::CertificateExpiring.of(file, format!("a certificate in {file} {when}"), advice))
}

fn dropped((labels, count): (&Labels, u64)) -> Finding {
    let name = format!("log {}", label(labels, "log"));
    let message = format!("{name} has just dropped {}", counted(count, "line"));
    Kind::LogDropped.of(
        name,
        message,
        "its destination is full, slow or not read: check it, or log less",
    )
}
