//! The keys of the `[tcp]` section.

use super::forms::{Name, OrOff, OrUnset};
use super::keys::{NO_SERVERS, Table, Visitor, listening};
use super::units::Time;
use super::{health_keys, policy_keys, server_keys, transport_keys};
use crate::tcp;

impl Table for tcp::Listener {
    fn blank() -> Self {
        let mut listener = Self::new(Vec::new(), "");
        listener.listening.backend = None;
        listener
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        listening(&mut self.listening, keys, |backend, keys| {
            keys.key("backend", backend, OrUnset(Name));
        });
        keys.key("idle_timeout", &mut self.idle_timeout, OrOff(Time::POSITIVE));
        keys.key("half_closed_timeout", &mut self.half_closed_timeout, OrOff(Time::POSITIVE));
        keys.key("hello_timeout", &mut self.hello_timeout, Time::POSITIVE);
        super::stats_keys::tcp_reporting(&mut self.reporting, keys);
        transport_keys::tcp_entrance(&mut self.entrance, keys);
        policy_keys::tcp_policy(&mut self.policy, keys);
    }
}

impl Table for tcp::Backend {
    fn blank() -> Self {
        Self::new(NO_SERVERS)
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        server_keys::tcp_pooling(&mut self.pooling, keys);
        server_keys::source(&mut self.pooling, keys);
        server_keys::tcp_balancing(&mut self.balancing, keys);
        health_keys::tcp_health(&mut self.health, keys);
        transport_keys::tcp_approach(&mut self.approach, keys);
    }
}
