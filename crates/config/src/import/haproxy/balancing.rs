//! Choosing a server, and trying again.

use std::time::Duration;

use super::dispatch::Statement;
use super::proxy::{Mode, Proxy};
use super::settings::recast;
use super::{Context, timeouts, values};
use crate::import::draft::{Item, Table, Value};
use crate::import::report::Fault;

const STATUSES: [u32; 11] = [401, 403, 404, 408, 421, 425, 500, 501, 502, 503, 504];
const OCCASIONS: [(&str, &str); 4] = [
    ("conn-failure", "unreachable"),
    ("empty-response", "connection_lost"),
    ("response-timeout", "response_timeout"),
    ("junk-response", "bad_response"),
];
const MOST_RETRIES: i64 = 100;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(super) fn read_method(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let words: Vec<_> =
        it.arguments.iter().map(|it| values::literal(it)).collect::<Result<_, _>>()?;
    let hash = |part: String| ("hash", Some(part));
    let (method, part) = match words[..] {
        [] | ["roundrobin" | "static-rr"] => ("round_robin", None),
        ["leastconn"] => ("least_connections", None),
        ["first"] => ("first", None),
        [random] if random == "random" || argument(random, &["random"]).is_some() => {
            ("two_random", None)
        }
        ["source"] | ["hash", "src"] => ("hash", None),
        ["uri"] | ["uri", "path-only"] | ["hash", "path"] => hash("path".into()),
        ["uri", "whole"]
        | ["uri", "whole", "path-only"]
        | ["uri", "path-only", "whole"]
        | ["hash", "url" | "pathq"] => hash("uri".into()),
        ["uri", "depth", depth]
        | ["uri", "path-only", "depth", depth]
        | ["uri", "depth", depth, "path-only"] => hash(format!("path:{}", values::count(depth)?)),
        ["url_param", name] => hash(format!("query:{name}")),
        [word] | ["hash", word]
            if let Some(name) = argument(word, &["hdr", "req.hdr", "req.fhdr"]) =>
        {
            hash(format!("header:{name}"))
        }
        ["hash", word] if let Some(name) = argument(word, &["url_param", "urlp"]) => {
            hash(format!("query:{name}"))
        }
        ["hash", word] if let Some(name) = argument(word, &["cook", "req.cook"]) => {
            hash(format!("cookie:{name}"))
        }
        _ => {
            let instead = "use `roundrobin`, `leastconn`, `first`, `random`, `source`, `uri [whole | depth N]`, \
                           `url_param NAME` or `hdr(NAME)`";
            return Err(Fault::unsupported(format!("`balance {}`", words.join(" ")), instead));
        }
    };
    proxy.settings.0.set("balance", method, it.place).remove("hash");
    if let Some(part) = part {
        proxy.settings.0.set("hash", part, it.place);
    }
    Ok(())
}

/// What is in the parentheses, if `word` calls one of `functions`.
fn argument<'w>(word: &'w str, functions: &[&str]) -> Option<&'w str> {
    let (function, rest) = word.split_once('(')?;
    rest.strip_suffix(')').filter(|it| functions.contains(&function) && !it.contains([',', '(']))
}

pub(super) fn read_retry_on(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let has = |name: &str| it.arguments.iter().any(|word| word == name);
    let is_known = |word: &&String| {
        ["none", "0rtt-rejected", "all-retryable-errors"].contains(&word.as_str())
            || OCCASIONS.iter().any(|(name, _)| name == word)
            || word.parse().is_ok_and(|status| STATUSES.contains(&status))
    };
    if it.arguments.is_empty() || !it.arguments.iter().all(|word| is_known(&word)) {
        return Err(it.expects("failures such as `conn-failure`, `empty-response` or `503`"));
    }
    let has_all = has("all-retryable-errors");
    let occasions = OCCASIONS.iter().filter(|(name, _)| has_all || has(name)).map(|(_, key)| *key);
    let is_listed =
        |status: &u32| has(&status.to_string()) || has_all && matches!(status, 500 | 502..);
    let statuses: Vec<_> = STATUSES.into_iter().filter(is_listed).collect();
    proxy.settings.0.set("retry-on", occasions.collect::<Vec<_>>(), it.place);
    proxy.settings.0.set("retry statuses", statuses, it.place);
    Ok(())
}

/// Whether every failure of a reused connection is retried, so that HAProxy lets any request have one.
pub(super) fn retries_all(proxy: &Proxy) -> bool {
    let listed = proxy.settings.each("retry-on");
    OCCASIONS[..3].iter().all(|(_, key)| listed.iter().any(|it| it.value == (*key).into()))
}

pub(super) fn add_keys(proxy: &Proxy, backend: &mut Table) {
    let (settings, is_http) = (&proxy.settings, proxy.mode == Mode::Http);
    // In TCP mode HAProxy has no request to hash, and lets the servers take turns.
    if is_http || settings.get("hash").is_none() {
        settings.copy("balance", backend, "balance");
        settings.copy("hash", backend, "hash_by");
    }
    let options = || proxy.servers.iter().map(|server| &server.options);
    if options().any(|it| it.is_on("backup")) && !settings.is_on("option allbackups") {
        backend.imply("use_backups", "first");
    }
    let slow_start = timeouts::longest(options().filter_map(|it| it.limit("slowstart")).map(Some));
    if let Some(item) = slow_start.filter(|_| settings.text("balance") != Some("first")) {
        backend.put("slow_start", item.clone());
    }
    match settings.get("retries") {
        Some(item @ Item { value: Value::Integer(MOST_RETRIES..), .. }) => {
            backend.put("retries", recast(item, Value::Integer(MOST_RETRIES)));
        }
        _ => settings.copy("retries", backend, "retries"),
    }
    let connect = timeouts::of(proxy, "connect").and_then(timeouts::length);
    backend.imply("retry_pause", connect.map_or(RETRY_PAUSE, |it| it.min(RETRY_PAUSE)));
    backend.imply("retry_budget", "off");
    if is_http {
        settings.copy("retry-on", backend, "retry_on");
        backend.imply("retry_on", vec!["unreachable"]);
        if !settings.each("retry statuses").is_empty() {
            settings.copy("retry statuses", backend, "retry_statuses");
        }
    }
}
