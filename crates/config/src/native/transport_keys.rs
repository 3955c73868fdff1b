//! The keys of TLS and the PROXY protocol under HTTP and TCP.

use ipnet::IpNet;
use toml::de::DeValue;

use super::catalogue::schema::{self, Schema, json};
use super::forms::{Choice, Form, Network, OrOff, list, one_or_list};
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node};
use super::tls_keys::{UnderHttp, UnderTcp};
use super::units::{Flag, Time};
use crate::transport::{AcceptProxy, Approach, Entrance, Peers, Proxies};

pub(super) fn proxies(proxies: &mut Proxies, keys: &mut impl Visitor) {
    keys.key("trusted_proxies", &mut proxies.trusted, PeerList);
    keys.key("accept_proxy", &mut proxies.accept, Senders);
    keys.key("proxy_header_timeout", &mut proxies.header_timeout, Time::POSITIVE);
}

pub(super) fn http_entrance(entrance: &mut Entrance, keys: &mut impl Visitor) {
    let mut table = entrance.tls.take().map(UnderHttp);
    keys.optional_table("tls", &mut table);
    entrance.tls = table.map(|table| table.0);
}

pub(super) fn tcp_entrance(entrance: &mut Entrance, keys: &mut impl Visitor) {
    tcp_tls(&mut entrance.tls, keys);
}

pub(super) fn http_approach(approach: &mut Approach, keys: &mut impl Visitor) {
    keys.key("send_proxy", &mut approach.send_proxy, OrOff(Choice::new()));
    keys.optional_table("tls", &mut approach.tls);
}

pub(super) fn tcp_approach(approach: &mut Approach, keys: &mut impl Visitor) {
    keys.key("send_proxy", &mut approach.send_proxy, OrOff(Choice::new()));
    tcp_tls(&mut approach.tls, keys);
}

fn tcp_tls<T>(tls: &mut Option<T>, keys: &mut impl Visitor)
where
    UnderTcp<T>: Table,
{
    let mut table = tls.take().map(UnderTcp);
    keys.optional_table("tls", &mut table);
    *tls = table.map(|table| table.0);
}

/// Addresses, networks and the word `unix`.
struct PeerList;

impl Form for PeerList {
    type Value = Peers;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Peers, Failure> {
        let entries = one_or_list(node, context, |node, context| {
            let is_unix = node.string("", context).is_ok_and(|text| text == "unix");
            (!is_unix).then(|| Network.read(node, context)).transpose()
        })?;
        let unix = entries.contains(&None);
        Ok(Peers { networks: entries.into_iter().flatten().collect(), unix })
    }

    fn write(&self, peers: &Peers) -> Option<String> {
        let networks = peers.networks.iter().map(IpNet::to_string);
        Some(list(networks.chain(peers.unix.then(|| "unix".to_owned()))))
    }

    fn schema(&self) -> Schema {
        schema::one_or_list(schema::either([Network.schema(), json!({ "const": "unix" })]), 0)
    }
}

/// `true`, `false`, or a list of peers.
struct Senders;

impl Form for Senders {
    type Value = AcceptProxy;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<AcceptProxy, Failure> {
        if let DeValue::Array(_) = node.value {
            return PeerList.read(node, context).map(AcceptProxy::From);
        }
        match Flag.read(node, context) {
            Ok(true) => Ok(AcceptProxy::FromTrusted),
            Ok(false) => Ok(AcceptProxy::No),
            Err(_) => Err(node.problem("must be `true`, `false` or a list of networks").into()),
        }
    }

    fn write(&self, value: &AcceptProxy) -> Option<String> {
        match value {
            AcceptProxy::No => Flag.write(&false),
            AcceptProxy::FromTrusted => Flag.write(&true),
            AcceptProxy::From(peers) => PeerList.write(peers),
        }
    }

    fn schema(&self) -> Schema {
        schema::either([
            Flag.schema(),
            json!({ "allOf": [{ "type": "array" }, PeerList.schema()] }),
        ])
    }
}
