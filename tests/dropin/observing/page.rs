use super::{Running, alike, fetch, get, picked};

const LOGIN: &str = "Authorization: Basic bWU6c2VjcmV0|";

fn header(response: &str, name: &str) -> String {
    let lines = response.lines().take_while(|line| !line.is_empty());
    let mut values =
        lines.filter_map(|line| line.split_once(": ").filter(|it| it.0.eq_ignore_ascii_case(name)));
    format!("{} {}", &response[9..12], values.next().map_or("", |it| it.1))
}

/// HAProxy sends it in a chunk.
fn table(response: &str) -> &str {
    &response[response.find("# pxname").unwrap()..response.rfind(",\n").unwrap() + 2]
}

#[test]
fn a_page_asks_for_its_password_and_shows_the_same_rows() {
    let text = "listen stats\n mode http\n bind ADDRESS\n stats enable\n stats auth me:secret\n stats refresh 5s\n\
        stats realm Our\\ stats\n stats scope .\n stats scope db\n\
        listen db\n bind SECOND\n server b CLOSED\n server a 127.0.0.2:1 backup\n backend hidden\n server a CLOSED\n";
    alike(text, |running| {
        let csv = fetch(running.address, "GET /haproxy?stats;csv", LOGIN, "");
        let mut seen = picked(table(&csv), "pxname svname status addr");
        seen.extend([header(&csv, "refresh"), header(&csv, "content-type")]);
        seen.push(header(&get(running.address, "/haproxy?stats"), "www-authenticate"));
        seen.push(header(&fetch(running.address, "GET /haproxy?stats", LOGIN, ""), "location"));
        seen.push(header(&fetch(running.address, "GET /api/status", LOGIN, ""), "location"));
        let refused = fetch(running.address, "POST /haproxy?stats", LOGIN, "s=b&action=maint&b=db");
        seen.extend([header(&refused, "location"), running.stat("status").join(" ")]);
        seen
    });
}

#[test]
fn rules_decide_who_sees_a_page_and_who_changes_servers() {
    let text = "frontend web\n mode http\n bind ADDRESS\n stats uri /stats\n\
        stats http-request allow if { hdr(x) -m found }\n stats http-request deny\n stats admin if { hdr(x) boss }\n\
        backend db\n server a CLOSED\n";
    alike(text, |running| {
        let post = |who| fetch(running.address, "POST /stats", who, "s=a&action=drain&b=%233");
        let each = ["", "X: guest|", "X: boss|"]
            .map(|who| header(&post(who), "location") + &running.stat("status")[1]);
        each.into_iter().chain([header(&get(running.address, "/other"), "location")]).collect()
    });
}

#[test]
fn the_exporter_has_the_originals_samples() {
    let text = "frontend web\n mode http\n bind ADDRESS\n http-request use-service prometheus-exporter if { path /metrics }\n\
        backend db\n server a CLOSED weight 3\n";
    alike(text, |running| {
        let metrics = get(running.address, "/metrics");
        let names = [
            "frontend_status",
            "server_status",
            "server_weight",
            "backend_active_servers",
            "frontend_sessions_total",
        ];
        let is_wanted =
            |line: &&str| names.iter().any(|name| line.starts_with(&format!("haproxy_{name}{{")));
        let mut samples: Vec<_> = metrics.lines().filter(is_wanted).map(str::to_owned).collect();
        samples.sort();
        samples
    });
}

#[test]
fn the_dashboard_stays_under_its_prefix_and_within_its_scope() {
    let text = "listen stats\n mode http\n bind ADDRESS\n stats uri /\n stats hide-version\n stats scope db\n\
        stats admin if TRUE\n backend db\n server a 127.0.0.2:1\n backend hidden\n server a CLOSED\n";
    let running = Running::start(text, false);
    assert!(get(running.address, "/").contains("src=\"/;asset=main.js\""));
    assert!(get(running.address, "/;asset=main.js").contains("from \"/;asset=charts.js\""));
    assert!(get(running.address, "/api/clients").contains("<!doctype html>"));
    let overview = get(running.address, "/;overview");
    assert!(overview.contains("\"db\"") && overview.contains("\"version\":\"\""), "{overview}");
    assert!(!overview.contains("hidden") && !overview.contains("127.0.0"), "{overview}");
    let post = |headers, form| header(&fetch(running.address, "POST /", headers, form), "location");
    assert_eq!(post("", "b=hidden&s=a&action=maint"), "303 /;st=ERRP");
    assert_eq!(post("Origin: http://other.test|", "b=db&s=a&action=maint"), "303 /;st=DENY");
    assert!(!running.stat("status").contains(&"MAINT".to_owned()));
}

#[test]
fn neither_a_page_nor_the_exporter_tells_where_a_failing_server_is() {
    let text = "listen stats\n mode http\n bind ADDRESS\n stats uri /stats\n\
        http-request use-service prometheus-exporter if { path /metrics }\n server a CLOSED\n server b CLOSED check\n";
    let running = Running::start(text, false);
    assert!(get(running.address, "/").contains(" 503 "));
    for target in ["/metrics", "/stats", "/stats;overview", "/stats;csv", "/stats;json"] {
        let shown = get(running.address, target);
        assert!(shown.contains(" 200 ") && !shown.contains("127.0.0"), "{shown}");
        assert!(!shown.contains("stillwell_"), "{shown}");
    }
}

#[test]
fn no_spelling_of_a_request_gets_past_a_pages_guards() {
    let text = "frontend web\n mode http\n bind ADDRESS\n stats uri /stats\n stats auth me:secret\n\
        stats admin if { hdr(x) boss }\n stats http-request deny if { hdr(y) -m found }\n backend db\n server a CLOSED\n";
    let running = Running::start(text, false);
    for target in [
        "/stats;csv",
        "http://example.test/stats;csv",
        "//stats;csv",
        "/a/../stats;csv",
        "/%73tats;csv",
        "/stats;overview",
    ] {
        for headers in ["X: boss|".to_owned(), format!("Y: 1|{LOGIN}")] {
            let response = fetch(running.address, &format!("GET {target}"), &headers, "");
            assert_ne!(&response[9..12], "200", "{target} {headers}");
        }
    }
    for headers in [
        "X: boss|".to_owned(),
        LOGIN.to_owned(),
        format!("X: boss|Sec-Fetch-Site: same-site|{LOGIN}"),
    ] {
        fetch(running.address, "POST /stats", &headers, "s=a&action=maint&b=db");
    }
    assert_eq!(running.stat("status")[1], "no check");
    assert!(fetch(running.address, "PUT /stats", LOGIN, "").contains(" 503 "));
}
