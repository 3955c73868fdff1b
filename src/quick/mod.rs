//! `stillwell postgres` and `stillwell http`: a configuration made from arguments.

pub(crate) mod addresses;
pub(crate) mod connect;
pub(crate) mod http;
pub(crate) mod postgres;
mod url;

use anyhow::{Context, Result, bail};
use stillwell_config::{Address, Admin, Config};
use stillwell_runtime::Purpose;

use crate::cli::Common;
use crate::output::say;
use crate::proxy::Proxy;
use crate::supervisor::{self, Conduct, Source};

/// The name of the one listener and the one backend, in logs and metrics.
const NAME: &str = "main";

pub(crate) const ADMIN_PORT: u16 = 9464;

/// The part of a configuration that does not depend on the protocol.
fn base(common: &Common) -> Result<Config> {
    let admin = common.admin.as_deref().map(|text| addresses::listener(text, ADMIN_PORT));
    let admin = admin.transpose().context("--admin")?.map(Admin::new);
    let mut config = Config { workers: common.workers, admin, ..Config::default() };
    config.log.level = common.log_level;
    Ok(config)
}

/// Runs what `build` makes, held to the rules of a file, and prints what `instructions` returns.
///
/// `build` is called again for a reload, and in the process that an upgrade starts. It is then
/// given the address that the listener has.
fn serve(
    build: impl Fn(Option<Address>) -> Result<Config>,
    instructions: impl FnOnce(&Proxy) -> Option<String>,
) -> Result<()> {
    let build = |sockets: &[Purpose]| {
        let own = sockets.iter().find(|socket| socket.listener == NAME);
        let config = build(own.and_then(|socket| socket.address.parse().ok()))?;
        if let Some(violation) = config.violations().into_iter().next() {
            let help = violation.help.map(|help| format!("; {help}"));
            bail!("{}{}", violation.message, help.unwrap_or_default());
        }
        Ok(config)
    };
    supervisor::run(Source::Arguments(&build), Conduct::own(), |proxy| {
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
