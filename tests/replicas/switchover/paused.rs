//! A change of primary while the backend is paused.

use super::load::{Load, connect};
use crate::rig::{Cluster, MONITOR, config};
use crate::support::Proxy;

#[test]
fn nobody_notices_a_promotion_that_the_monitor_finds() {
    for backend in ["", "route_reads = true"] {
        let cluster = Cluster::start();
        let proxy = Proxy::start(&cluster.config("", backend));
        switch_over(cluster, &proxy, || {});
    }
}

#[test]
fn nobody_notices_a_promotion_that_a_reload_tells_of() {
    let cluster = Cluster::start();
    let [old, new] = [0, 1].map(|it| config([cluster[it].address()], "", "").replace(MONITOR, ""));
    let proxy = Proxy::start(&old);
    switch_over(cluster, &proxy, || proxy.reload(&new));
}

fn switch_over(mut cluster: Cluster, proxy: &Proxy, tell: impl FnOnce()) {
    let address = proxy.address("main");
    assert_eq!(connect(address).sql("create table ledger (id int)"), "C ZI");
    let load = Load::start(address);
    load.wait_for_progress();

    proxy.ctl(&["pause", "db", "--timeout", "1m"]).success();
    cluster[0].stop();
    cluster[1].promote();
    cluster[2].follow(cluster[1].port());
    tell();
    proxy.ctl(&["resume", "db"]).success();

    load.wait_for_progress();
    let record = load.finish();
    eprintln!("{record}");
    record.check(None, &mut connect(cluster[1].address()));
}
