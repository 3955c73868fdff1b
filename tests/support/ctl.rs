//! `stillwell ctl`, aimed at a test's own proxy.

use std::process::Command;

use serde_json::Value;

use super::{Finished, Proxy, finish, stillwell};

impl Proxy {
    #[track_caller]
    pub fn ctl(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.ctl_command(arguments))
    }

    /// By `admin.sock` beside the configuration if there is one, and else by the admin's port.
    #[track_caller]
    pub fn ctl_command(&self, arguments: &[&str]) -> Command {
        let (socket, mut command) = (self.directory().join("admin.sock"), stillwell());
        command.env_remove("STILLWELL_ADMIN_TOKEN").args(["ctl", "--admin"]);
        if socket.exists() {
            command.arg(socket);
        } else {
            command.arg(self.admin_address().to_string());
        }
        command.args(arguments);
        command
    }

    /// What `ctl LIST --json` prints, such as `clients` or `explain`.
    #[track_caller]
    pub fn rows(&self, list: &str) -> Vec<Value> {
        serde_json::from_str(&self.ctl(&[list, "--json"]).success()).unwrap()
    }
}
