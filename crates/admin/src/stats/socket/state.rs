//! `show servers state`, in version 1 of its format.

use std::net::SocketAddr;

use stillwell_config::Address;
use stillwell_config::balance::ServerState;

use crate::stats::rows;
use crate::stats::survey::{Proxy, Server, is_meant};

const HEADING: &str = "1\n# be_id be_name srv_id srv_name srv_addr srv_op_state srv_admin_state \
    srv_uweight srv_iweight srv_time_since_last_change srv_check_status srv_check_result \
    srv_check_health srv_check_state srv_agent_state bk_f_forced_id srv_f_forced_id srv_fqdn \
    srv_port srvrecord srv_use_ssl srv_check_port srv_check_addr srv_agent_addr srv_agent_port\n";

pub(super) fn print(proxies: &[Proxy<'_>], backend: Option<&str>) -> String {
    let is_asked = |it: &&Proxy<'_>| backend.is_none_or(|key| is_meant(key, it.name, it.id));
    let backs: Vec<_> =
        proxies.iter().filter(is_asked).filter_map(|it| Some((it, it.back.as_ref()?))).collect();
    if backend.is_some() && backs.is_empty() {
        return "Can't find backend.\n".to_owned();
    }
    let lines =
        backs.iter().flat_map(|(proxy, back)| back.servers.iter().map(|it| line(proxy, it)));
    lines.fold(HEADING.to_owned(), |text, line| text + &line)
}

fn line(
    proxy: &Proxy<'_>,
    server @ Server { id, config, report, schedule, .. }: &Server<'_>,
) -> String {
    let found = report.row.address.parse::<SocketAddr>().ok();
    let address = found.map_or("-".to_owned(), |it| it.ip().to_string());
    let port = found.map(|it| it.port()).or(config.address.port()).unwrap_or(0);
    let host = if let Address::Host { name, .. } = &config.address { name } else { "-" };
    let operation = match (report.row.state, report.order) {
        ("down" | "maintenance", _) => 0,
        ("drain", ServerState::Ready) => 3,
        _ => 2,
    };
    let forced = match report.order {
        ServerState::Ready => 0,
        ServerState::Maintenance => 1,
        ServerState::Drain => 8,
    };
    let orders = forced | if config.state == ServerState::Maintenance { 4 } else { 0 };
    let checkup = report.checkup.as_ref();
    let (status, result) = checkup.map_or((1, 0), |it| (it.result.1, 2 + u8::from(it.has_passed)));
    let checks = schedule.map_or(0, |_| if forced == 1 { 14 } else { 6 });
    format!(
        "{} {} {id} {} {address} {operation} {orders} {} {} {} {status} {result} {} {checks} 0 0 0 \
         {host} {port} - {} {} - - 0\n",
        proxy.id,
        proxy.name,
        server.name(),
        report.row.weight,
        config.weight,
        report.downtime.changed.elapsed().as_secs(),
        rows::health(server),
        u8::from(server.is_encrypted),
        server.check_port.unwrap_or(0),
    )
}
