//! What `show info` says of the process.

use std::time::SystemTime;

use stillwell_config::Config;
use stillwell_runtime::log::HOST_NAME;
use stillwell_runtime::{Figure, Phase};

use super::Statistics;
use super::survey::{Front, Proxy};
use super::table::{self, Cell, Format};

/// Scripts look at the name and the version to learn which commands there are.
const NAME: &str = "HAProxy";
const RELEASE: [&str; 2] = ["2.6.12", "2023/03/28"];

/// HAProxy's, in their order, with `-` for those that are never shown. Some monitors fail on a
/// missing one, so those that are not counted here are 0.
const NAMES: &str = "\
    Name,Version,Release_date,Nbthread,Nbproc,Process_num,Pid,Uptime,Uptime_sec,Memmax_MB,\
    PoolAlloc_MB,PoolUsed_MB,PoolFailed,Ulimit-n,Maxsock,Maxconn,Hard_maxconn,CurrConns,CumConns,\
    CumReq,MaxSslConns,CurrSslConns,CumSslConns,Maxpipes,PipesUsed,PipesFree,ConnRate,ConnRateLimit,\
    MaxConnRate,SessRate,SessRateLimit,MaxSessRate,SslRate,SslRateLimit,MaxSslRate,\
    SslFrontendKeyRate,SslFrontendMaxKeyRate,SslFrontendSessionReuse_pct,SslBackendKeyRate,\
    SslBackendMaxKeyRate,SslCacheLookups,SslCacheMisses,CompressBpsIn,CompressBpsOut,\
    CompressBpsRateLim,-,-,Tasks,Run_queue,Idle_pct,node,-,Stopping,Jobs,Unstoppable Jobs,Listeners,\
    ActivePeers,ConnectedPeers,DroppedLogs,BusyPolling,FailedResolutions";

/// With its place among HAProxy's.
pub(super) type Fact = (usize, &'static str, Cell);

pub(super) fn facts(statistics: &Statistics, config: &Config, proxies: &[Proxy<'_>]) -> Vec<Fact> {
    let (status, snapshot) =
        (statistics.operations.status(), statistics.operations.metrics().snapshot());
    let fronts = || proxies.iter().filter_map(|proxy| proxy.front.as_ref());
    let sum = |figure: fn(&Front) -> u64| fronts().map(figure).sum::<u64>();
    let (seconds, descriptors) =
        (status.uptime.0.as_secs(), snapshot.sum("stillwell_descriptor_limit", &[]));
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let limit = config.max_http_tcp_clients.map_or_else(|| sum(|it| it.limit), u64::from);
    let (rate, peak) = (sum(|it| it.trend.sessions.now()), sum(|it| it.trend.sessions.peak));
    let sockets =
        statistics.operations.listeners().iter().map(|it| it.sockets.len()).sum::<usize>();
    let numbers = [
        (3, "Nbthread", status.workers as u64),
        (4, "Nbproc", 1),
        (5, "Process_num", 1),
        (6, "Pid", status.pid.into()),
        (8, "Uptime_sec", seconds),
        (13, "Ulimit-n", descriptors),
        (14, "Maxsock", descriptors),
        (15, "Maxconn", limit),
        (16, "Hard_maxconn", limit),
        (17, "CurrConns", sum(|it| it.clients)),
        (18, "CumConns", sum(|it| it.accepted)),
        (19, "CumReq", sum(|it| it.totals[Figure::Begun])),
        (26, "ConnRate", rate),
        (28, "MaxConnRate", peak),
        (29, "SessRate", rate),
        (31, "MaxSessRate", peak),
        (47, "Tasks", sum(|it| it.clients)),
        (49, "Idle_pct", statistics.idleness().percent),
        (52, "Stopping", (status.phase != Phase::Serving).into()),
        (53, "Jobs", sum(|it| it.clients) + sockets as u64),
        (55, "Listeners", (sockets + config.stats.sockets.len()) as u64),
        (58, "DroppedLogs", snapshot.sum("stillwell_log_dropped_lines_total", &[])),
        (61, "TotalBytesOut", sum(|it| it.totals[Figure::BytesOut])),
        (70, "Start_time_sec", now.saturating_sub(status.uptime.0).as_secs()),
    ];
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    let texts = [
        (0, "Name", Some(NAME.to_owned())),
        (1, "Version", Some(version(status.version))),
        (2, "Release_date", Some(RELEASE[1].to_owned())),
        (7, "Uptime", Some(format!("{days}d {hours}h{minutes:02}m{:02}s", seconds % 60))),
        (50, "node", Some(config.stats.node.as_ref().unwrap_or(&HOST_NAME).clone())),
        (51, "description", config.stats.description.clone()),
    ];
    let texts =
        texts.into_iter().filter_map(|(place, name, it)| Some((place, name, Cell::Text(it?))));
    let numbers = numbers.map(|(place, name, it)| (place, name, Cell::Number(it.cast_signed())));
    let mut facts: Vec<_> = texts.chain(numbers).collect();
    let zeros = NAMES.split(',').enumerate().filter(|it| it.1 != "-");
    facts.extend(zeros.map(|(place, name)| (place, name, Cell::Number(0))));
    facts.sort_by_key(|fact| fact.0);
    facts.dedup_by_key(|fact| fact.0);
    facts
}

/// That of the HAProxy whose commands are followed, and then Stillwell's `own`.
pub(super) fn version(own: &str) -> String {
    format!("{}-stillwell-{own}", RELEASE[0])
}

pub(super) fn print(facts: &[Fact], format: Format) -> String {
    let each = facts.iter();
    match format {
        Format::Plain => each.map(|(_, name, cell)| format!("{name}: {cell}\n")).collect(),
        Format::Typed => {
            each.map(|(place, name, cell)| table::typed_field(*place, name, cell)).collect()
        }
        Format::Json => {
            let fields = each.map(|(place, name, cell)| table::json_field(*place, name, cell));
            format!("{}\n", fields.collect::<serde_json::Value>())
        }
    }
}
