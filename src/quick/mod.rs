//! `stillwell postgres` and `stillwell http`: a configuration made from arguments.

mod addresses;
pub(crate) mod connect;
pub(crate) mod http;
pub(crate) mod postgres;
mod url;

use anyhow::{Context, Result, bail};
use stillwell_config::{Admin, Config};

use crate::cli::Common;
use crate::output::say;
use crate::proxy::{self, Proxy};

/// The name of the one listener and the one backend, in logs and metrics.
const NAME: &str = "main";

const ADMIN_PORT: u16 = 9464;

/// The part of a configuration that does not depend on the protocol.
fn base(common: &Common) -> Result<Config> {
    let admin = common.admin.as_deref().map(|text| addresses::listener(text, ADMIN_PORT));
    let admin = admin.transpose().context("--admin")?.map(Admin::new);
    let mut config = Config { workers: common.workers, admin, ..Config::default() };
    config.log.level = common.log_level;
    Ok(config)
}

/// Holds `config` to the rules of a file, runs it, and prints what `instructions` returns.
fn serve(config: &Config, instructions: impl FnOnce(&Proxy) -> Option<String>) -> Result<()> {
    if let Some(violation) = config.violations().into_iter().next() {
        let help = violation.help.map(|help| format!("; {help}"));
        bail!("{}{}", violation.message, help.unwrap_or_default());
    }
    proxy::serve(config, None, |proxy| {
        let mut text = instructions(proxy).unwrap_or_default();
        if let Some(admin) = proxy.admin_address() {
            text += &format!("\nMetrics:\n\n    {}\n", connect::curl(&admin, "/metrics"));
        }
        say(text);
    })
}

/// Says which argument is meant by its position: its text may hold a password.
fn which_server(index: usize, count: usize) -> String {
    if count == 1 {
        "cannot use the server".into()
    } else {
        format!("cannot use server {}", index + 1)
    }
}
