//! `/metrics` as Prometheus sees it.

use std::collections::BTreeSet;
use std::fs;

use super::rig::{POSTGRES, after, ask, get, has, log_in, origin, pooled, web};
use crate::support::certificates::LOCALHOST;
use crate::support::postgres_wire::Wire;
use crate::support::{Proxy, curl, finish, program};

#[test]
fn every_family_passes_promtool_and_is_in_the_manual() {
    let (server, tls) = (origin("a"), format!("[http.listener.secure.tls]\n{}", LOCALHOST.keys()));
    let config = pooled("monitor = { user = 'postgres' }")
        + &web("app", &[server], "", "check = { kind = 'tcp' }")
        + &web("secure", &[server], &tls, "")
        + &format!(
            "[tcp.listener.raw]\naddress = '127.0.0.1:0'\nbackend = 'raw'\n[tcp.backend.raw]\nservers = ['{server}']\n"
        );
    let proxy = Proxy::start(&config);
    after(&proxy, "select 1");
    get(proxy.address("app"), "/");
    let (page, file) = (proxy.metrics().text, proxy.directory().join("metrics"));
    fs::write(&file, &page).unwrap();
    let mut check = program("sh", "dash");
    check.args(["-c", r#"exec "$0" check metrics < "$1""#]);
    finish(check.arg(program("promtool", "prometheus").get_program()).arg(file)).success();

    let declared = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    declared.for_each(|name| has(include_str!("../../../docs/metrics.md"), &format!("`{name}`")));
    for family in
        "listener_backlog_depth listener_backlog_overflows_total listener_clients pool_waiters \
         pool_wait_seconds_bucket pool_service_seconds_bucket pool_leases_total pool_dials_total \
         pool_closes_total http_retries_total postgres_pins_total health_servers \
         postgres_server_lag_seconds certificate_expiry_timestamp_seconds reloads_total diagnoses"
            .split(' ')
    {
        has(&page, &format!("\nstillwell_{family}{{"));
    }

    let url = format!("http://{}/metrics", proxy.admin_address());
    let open = finish(curl().args(["-iH", "Accept: application/openmetrics-text", &url])).success();
    has(&open, "content-type: application/openmetrics-text");
    has(&open, "# TYPE stillwell_pool_leases counter\nstillwell_pool_leases_total{");
}

#[test]
fn a_long_hold_and_the_wait_behind_it_fall_in_their_buckets() {
    let proxy = Proxy::start(&pooled("pool_size = 1"));
    let (waiter, mut holder) = (log_in(&proxy, "app", "shop"), after(&proxy, "begin"));
    let mut waiter = ask(waiter, "select 1");
    proxy.wait_for_metric("stillwell_pool_waiters", &[], 1);
    holder.sql("select pg_sleep(0.3); commit");
    waiter.ready();
    for name in ["stillwell_pool_wait_seconds", "stillwell_pool_service_seconds"] {
        crate::support::wait_until(name, || {
            let (metrics, bucket) = (proxy.metrics(), format!("{name}_bucket"));
            let up_to = |bound| metrics.sum(&bucket, &[("le", bound)]);
            assert_eq!(up_to("+Inf"), metrics.sum(&format!("{name}_count"), &[]));
            up_to("0.25") < up_to("+Inf")
        });
    }
}

#[test]
fn clients_names_make_no_series() {
    let proxy =
        Proxy::start(&(pooled("max_connections = 4") + &web("app", &[origin("a")], "", "")));
    let series = || -> BTreeSet<String> {
        proxy
            .metrics()
            .text
            .lines()
            .filter_map(|line| Some(line.rsplit_once(' ')?.0.into()))
            .collect()
    };
    after(&proxy, "select 1");
    let before = series();
    POSTGRES
        .sql(&(0..10).map(|index| format!("create role many{index} login;")).collect::<String>());
    for index in 0..30 {
        let (user, database) = (format!("many{index}"), format!("none{index}"));
        for database in ["shop", &database] {
            let names = [("user", &*user), ("database", database), ("application_name", &user)];
            Wire::start(proxy.address("main"), &names).ready();
        }
        get(proxy.address("app"), &format!("/{user}"));
        get(proxy.admin_address(), &format!("/{user}"));
    }
    assert!(proxy.metric("stillwell_postgres_pools", &[]) > 10);
    assert_eq!(series(), before);
}
