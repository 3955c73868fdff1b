//! The form with which HAProxy's page changes servers: `b=BACKEND&s=SERVER&action=ACTION`.

use percent_encoding::percent_decode;
use stillwell_config::Config;
use stillwell_config::balance::ServerState;
use stillwell_runtime::operations::Operations;

use super::orders::Order;
use super::survey::{Proxy, is_meant};

/// Gives HAProxy's word for what came of it.
pub(super) async fn submit(
    body: &[u8],
    (config, proxies): (&Config, &[Proxy<'_>]),
    operations: &Operations,
    by: &str,
) -> &'static str {
    let one = |name| values(body, name).last();
    let order = match one("action").as_deref() {
        Some("disable") => Some(Order::State(ServerState::Maintenance)),
        Some("enable") => Some(Order::State(ServerState::Ready)),
        Some("stop") => Some(Order::Weight(0)),
        Some("shutdown") => Some(Order::EndSessions),
        other => other.and_then(Order::of_state),
    };
    let backend = one("b").and_then(|key| proxies.iter().find(|it| is_meant(&key, it.name, it.id)));
    let Some((order, back)) = order.zip(backend.and_then(|it| it.back.as_ref())) else {
        return "ERRP";
    };
    let (mut asked, mut done) = (0, 0);
    for key in values(body, "s").collect::<Vec<_>>() {
        asked += 1;
        if let Some(server) = back.server(&key) {
            done += u32::from(order.give(server, config, operations, by).await.is_ok());
        }
    }
    match (asked, done) {
        (0, _) => "NONE",
        (_, 0) => "ERRP",
        _ if done == asked => "DONE",
        _ => "PART",
    }
}

pub(super) fn values(body: &[u8], name: &str) -> impl Iterator<Item = String> {
    let pairs = body.trim_ascii().split(|&byte| byte == b'&');
    let values =
        pairs.filter_map(move |pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    values.map(|value| percent_decode(value).decode_utf8_lossy().into_owned())
}
