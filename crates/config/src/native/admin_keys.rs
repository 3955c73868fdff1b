//! The keys of `[admin]`.

use super::forms::Socket;
use super::keys::{Table, Visitor, placeholder};
use crate::Admin;

impl Table for Admin {
    fn blank() -> Self {
        Self { address: placeholder() }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("address", &mut self.address, Socket);
    }
}
