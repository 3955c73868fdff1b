//! Many reloads in a row.

use std::fs;

use super::Site;
use crate::support::farm::HELD;
use crate::support::wire::GET;
use crate::support::{Process, Signal, program, wait_until};

#[test]
fn a_hundred_reloads_under_load_fail_no_request_and_replace_no_connection() {
    let changes: [(&[&str], &str); 5] = [
        (&["b, weight = 3", "a"], "balance = 'least_connections'\nretries = 0"),
        (&["a", "b"], "max_requests = 3\nresponse_timeout = '50s'\nsticky = { cookie = 'id' }"),
        (&["a", "b, backup = true"], "check = { path = '/health', timeout = '50s' }"),
        (&["a, max_requests = 2", "b, name = 'other'"], "eject = {}\nslow_start = '1s'"),
        (&["a", "b"], "reuse = 'always'\nmax_connections = 100\nqueue_timeout = '50s'"),
    ];
    let site = Site::http(&["a", "b"], "");
    let url = format!("http://{}/", site.proxy.address("web"));
    let arguments = ["-t1", "-c8", "-d600s", "--timeout", "60s", &url];
    let mut wrk = Process::spawn(program("wrk", "wrk").args(arguments));
    let requests = || site.requests().iter().sum::<usize>();
    for (servers, keys) in changes.iter().cycle().take(100) {
        let before = requests();
        wait_until("more requests", || requests() > before + 16);
        site.reload(servers, keys);
    }
    let metrics = site.proxy.metrics();
    wrk.signal(Signal::INT);
    wrk.wait();

    let report = wrk.stdout();
    assert!(report.contains("requests in"), "{report}");
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
    for name in ["pool_closes", "http_failures", "http_retries"] {
        assert_eq!(metrics.sum(&format!("stillwell_{name}_total"), &[]), 0, "{name}");
    }
    assert!(metrics.sum("stillwell_pool_dials_total", &[]) <= 16, "{}", metrics.text);
    assert!(metrics.sum("stillwell_pool_leases_total", &[]) >= 1600);
    site.proxy.wait_for_metric("stillwell_server_in_flight", &[], 0);

    // No seat has been lost or made up on the way.
    site.reload(&["a"], "max_requests = 1");
    let _clients = (site.hold(HELD), site.queue(GET));
}

#[test]
fn servers_that_come_and_go_leave_nothing_behind() {
    let site = Site::http(&["a"], "");
    let traces = || {
        assert_eq!(site.ask(GET, 1), "a");
        let samples = site.proxy.metrics().text;
        let names = samples.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0.to_owned()));
        let names: Vec<_> = names.filter(|name| name.contains("backend=\"app\"")).collect();
        (names, site.proxy.rows("pools").len(), site.proxy.rows("servers").len())
    };
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", site.proxy.id())).unwrap().count();
    let visit = |round| {
        let servers = [format!("b, name = 'b{round}'"), format!("c, name = 'c{round}'")];
        site.reload(&[&servers[0], &servers[1]], "check = { path = '/health' }\neject = {}");
        site.ask(GET, 2);
        site.reload(&["a"], "");
    };
    let before = traces();
    visit(0);
    site.ask(GET, 1);
    let usual = descriptors();
    (1..20).for_each(visit);
    assert_eq!(traces(), before);
    wait_until("descriptors to be closed", || descriptors() <= usual);
}
