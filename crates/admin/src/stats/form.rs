//! The form with which HAProxy's page changes servers: `b=BACKEND&s=SERVER&action=ACTION`.

use percent_encoding::percent_decode;
use stillwell_config::Config;
use stillwell_config::balance::ServerState;
use stillwell_runtime::operations::Operations;

use super::orders::Order;
use super::survey::{Proxy, is_meant};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Form {
    order: Option<Order>,
    pub(super) backend: Option<String>,
    pub(super) servers: Vec<String>,
}

impl Form {
    pub(super) fn parse(body: &[u8]) -> Self {
        let mut form = Self::default();
        for (name, value) in pairs(body.trim_ascii()) {
            match &*name {
                "action" => form.order = order(&value),
                "b" => form.backend = Some(value),
                "s" => form.servers.push(value),
                _ => {}
            }
        }
        form
    }

    /// Gives HAProxy's word for what came of it.
    pub(super) async fn submit(
        self,
        (config, proxies): (&Config, &[Proxy<'_>]),
        operations: &Operations,
        by: &str,
    ) -> &'static str {
        let backend =
            self.backend.and_then(|key| proxies.iter().find(|it| is_meant(&key, it.name, it.id)));
        let Some((order, back)) = self.order.zip(backend.and_then(|it| it.back.as_ref())) else {
            return "ERRP";
        };
        let mut done = 0;
        for key in &self.servers {
            if let Some(server) = back.server(key) {
                done += usize::from(order.give(server, config, operations, by).await.is_ok());
            }
        }
        match (self.servers.len(), done) {
            (0, _) => "NONE",
            (_, 0) => "ERRP",
            (asked, _) if done == asked => "DONE",
            _ => "PART",
        }
    }
}

fn order(action: &str) -> Option<Order> {
    match action {
        "disable" => Some(Order::State(ServerState::Maintenance)),
        "enable" => Some(Order::State(ServerState::Ready)),
        "stop" => Some(Order::Weight(0)),
        "shutdown" => Some(Order::EndSessions),
        other => Order::of_state(other),
    }
}

/// The names and values of a form or a query, decoded. A name that stands alone has an empty value.
pub(super) fn pairs(text: &[u8]) -> impl Iterator<Item = (String, String)> {
    let decode = |part: Option<&[u8]>| {
        let spaced = part.unwrap_or_default().iter().map(|&it| if it == b'+' { b' ' } else { it });
        percent_decode(&spaced.collect::<Vec<_>>()).decode_utf8_lossy().into_owned()
    };
    text.split(|&byte| byte == b'&').map(move |pair| {
        let mut parts = pair.splitn(2, |&byte| byte == b'=');
        (decode(parts.next()), decode(parts.next()))
    })
}
