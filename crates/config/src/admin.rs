//! The `[admin]` table.

use crate::{Address, KeyPath, Violation};

/// The listener that serves metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct Admin {
    pub address: Address,
}

impl Admin {
    pub fn new(address: Address) -> Self {
        Self { address }
    }

    pub fn addresses(&self) -> &[Address] {
        std::slice::from_ref(&self.address)
    }

    pub(crate) fn violations(&self, table: &KeyPath) -> Vec<Violation> {
        let message = "the admin listener asks for no credential, so it must stay on this machine";
        let help = "use a loopback address, such as `127.0.0.1:9464`, or a Unix socket";
        let violation = || Violation::new(table.join("address"), message).help(help);
        (!self.address.is_local()).then(violation).into_iter().collect()
    }
}
