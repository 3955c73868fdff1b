//! The `[admin]` table.

use crate::{Address, KeyPath, Secret, Violation};

/// The listener for metrics, probes, the dashboard and `stillwell ctl`.
#[derive(Clone, Debug, PartialEq)]
pub struct Admin {
    pub addresses: Vec<Address>,
    /// The permissions of its Unix sockets. Whoever may connect to one may give any command.
    pub socket_mode: u32,
    pub token: Option<Secret>,
}

impl Admin {
    pub fn new(address: Address) -> Self {
        Self { addresses: vec![address], socket_mode: 0o660, token: None }
    }

    pub(crate) fn violations(&self, table: &KeyPath) -> Vec<Violation> {
        let (mut broken, address) = (Vec::new(), table.join("address"));
        if self.addresses.is_empty() {
            broken.push(Violation::new(address, "the admin listener needs an address"));
        } else if self.token.is_none() && !self.addresses.iter().all(Address::is_local) {
            let message = "the admin listener has no token, so it must stay on this machine";
            let help = "use a loopback address, such as `127.0.0.1:9464`, or a Unix socket, \
                        or set `token_file` in `[admin]`";
            broken.push(Violation::new(address, message).help(help));
        }
        let fits_a_header = |token: &Secret| token.expose().bytes().all(|it| it.is_ascii_graphic());
        if !self.token.iter().all(fits_a_header) {
            let message = "the admin token must be printable ASCII without spaces";
            let help = "`openssl rand -hex 32` makes one";
            broken.push(Violation::new(table.join("token"), message).help(help));
        }
        broken
    }
}
