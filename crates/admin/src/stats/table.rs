//! HAProxy's table of statistics, as CSV, typed lines and JSON.

use std::collections::HashMap;
use std::fmt::{self, Write};

use serde_json::json;

/// Those of HAProxy 2.6. Programs find a column by its place, and later versions only add some.
const COLUMNS: &str = "\
    pxname,svname,qcur,qmax,scur,smax,slim,stot,bin,bout,dreq,dresp,ereq,econ,eresp,wretr,\
    wredis,status,weight,act,bck,chkfail,chkdown,lastchg,downtime,qlimit,pid,iid,sid,throttle,\
    lbtot,tracked,type,rate,rate_lim,rate_max,check_status,check_code,check_duration,hrsp_1xx,\
    hrsp_2xx,hrsp_3xx,hrsp_4xx,hrsp_5xx,hrsp_other,hanafail,req_rate,req_rate_max,req_tot,cli_abrt,\
    srv_abrt,comp_in,comp_out,comp_byp,comp_rsp,lastsess,last_chk,last_agt,qtime,ctime,rtime,\
    ttime,agent_status,agent_code,agent_duration,check_desc,agent_desc,check_rise,check_fall,\
    check_health,agent_rise,agent_fall,agent_health,addr,cookie,mode,algo,conn_rate,conn_rate_max,\
    conn_tot,intercepted,dcon,dses,wrew,connect,reuse,cache_lookups,cache_hits,srv_icur,src_ilim,\
    qtime_max,ctime_max,rtime_max,ttime_max,eint,idle_conn_cur,safe_conn_cur,used_conn_cur,\
    need_conn_est,uweight,agg_server_status,agg_server_check_status,agg_check_status,-,ssl_sess,\
    ssl_reused_sess,ssl_failed_handshake,h2_headers_rcvd,h2_data_rcvd,h2_settings_rcvd,\
    h2_rst_stream_rcvd,h2_goaway_rcvd,h2_detected_conn_protocol_errors,h2_detected_strm_protocol_errors,\
    h2_rst_stream_resp,h2_goaway_resp,h2_open_connections,h2_backend_open_streams,h2_total_connections,\
    h2_backend_total_streams,h1_open_connections,h1_open_streams,h1_total_connections,h1_total_streams,\
    h1_bytes_in,h1_bytes_out,h1_spliced_bytes_in,h1_spliced_bytes_out";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Plain,
    Typed,
    Json,
}

/// With its number in the column `type`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Frontend,
    Backend,
    Server,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    Number(i64),
    Text(String),
}

pub(super) struct Row {
    pub(super) kind: Kind,
    pub(super) proxy: u64,
    /// 0 unless it is a server's.
    pub(super) server: u64,
    pub(super) cells: HashMap<&'static str, Cell>,
}

impl Row {
    pub(super) fn numbers<const N: usize>(&mut self, numbers: [(&'static str, u64); N]) {
        self.cells.extend(numbers.map(|(column, it)| (column, Cell::Number(it.cast_signed()))));
    }

    pub(super) fn text(&mut self, column: &'static str, text: impl Into<String>) {
        self.cells.insert(column, Cell::Text(text.into()));
    }

    pub(super) fn shown(&self, column: &str) -> String {
        self.cells.get(column).map(Cell::to_string).unwrap_or_default()
    }

    fn fields(&self) -> impl Iterator<Item = (usize, &'static str, &Cell)> {
        let columns = COLUMNS.split(',').enumerate();
        columns.filter_map(|(place, name)| Some((place, name, self.cells.get(name)?)))
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

pub(super) fn print(rows: &[Row], format: Format) -> String {
    match format {
        Format::Plain => rows.iter().fold(format!("# {COLUMNS},\n"), |text, row| text + &csv(row)),
        Format::Typed => rows.iter().map(typed).collect(),
        Format::Json => {
            let rows: Vec<_> = rows.iter().map(|row| json(row).to_string()).collect();
            format!("[{}]\n", rows.join(","))
        }
    }
}

/// No cell has a comma, since many a script splits at each.
fn csv(row: &Row) -> String {
    let mut line = String::new();
    for column in COLUMNS.split(',') {
        line +=
            &if column == "-" { "-".into() } else { row.shown(column).replace([',', '"'], " ") };
        line.push(',');
    }
    line + "\n"
}

fn typed(row @ Row { kind, proxy, server, .. }: &Row) -> String {
    let (mut text, letter) = (String::new(), ["F", "B", "S"][*kind as usize]);
    for (place, name, cell) in row.fields() {
        let _ = write!(text, "{letter}.{proxy}.{server}.{}", typed_field(place, name, cell));
    }
    text
}

fn json(row: &Row) -> serde_json::Value {
    let each = row.fields().map(|(place, name, cell)| {
        let mut field = json_field(place, name, cell);
        field["objType"] = format!("{:?}", row.kind).into();
        (field["proxyId"], field["id"]) = (row.proxy.into(), row.server.into());
        field
    });
    each.collect()
}

pub(super) fn typed_field(place: usize, name: &str, cell: &Cell) -> String {
    let ([origin, nature, scope], kind) = (tags(name, cell), type_of(name, cell));
    let nature = if nature == "Avg" { "a" } else { &nature[..1] };
    format!("{place}.{name}.1:{}{nature}{}:{kind}:{cell}\n", &origin[..1], &scope[..1])
}

pub(super) fn json_field(place: usize, name: &str, cell: &Cell) -> serde_json::Value {
    let [origin, nature, scope] = tags(name, cell);
    let value = match cell {
        Cell::Number(number) => json!(number),
        Cell::Text(text) => json!(text),
    };
    json!({
        "field": { "pos": place, "name": name },
        "processNum": 1,
        "tags": { "origin": origin, "nature": nature, "scope": scope },
        "value": { "type": type_of(name, cell), "value": value },
    })
}

fn type_of(name: &str, cell: &Cell) -> &'static str {
    match (cell, tags(name, cell)[1]) {
        (Cell::Text(_), _) => "str",
        _ if name == "lastsess" => "s32",
        (_, "Counter") => "u64",
        _ => "u32",
    }
}

/// A field's origin, nature and scope, which tell how those of several processes are joined.
fn tags(name: &str, cell: &Cell) -> [&'static str; 3] {
    match name {
        "pxname" | "svname" => ["Key", "Name", "Service"],
        "pid" | "Process_num" => ["Key", "Gauge", "Process"],
        "iid" | "sid" => ["Key", "Gauge", "Service"],
        "status" | "act" | "bck" | "Pid" => ["Status", "Gauge", "Process"],
        "slim" | "rate_lim" => ["Config", "Limit", "Process"],
        "type" | "check_rise" | "check_fall" | "check_health" | "addr" | "cookie" | "mode"
        | "algo" => ["Config", "Gauge", "Service"],
        "weight" | "uweight" | "qtime" | "ctime" | "rtime" | "ttime" => {
            ["Metric", "Avg", "Process"]
        }
        "lastchg" | "lastsess" => ["Metric", "Age", "Process"],
        "check_duration" | "Uptime_sec" => ["Metric", "Duration", "Process"],
        _ if matches!(cell, Cell::Text(_)) || name == "check_code" => {
            ["Metric", "Output", "Process"]
        }
        _ if name.ends_with("max") => ["Metric", "Max", "Process"],
        _ if name.to_ascii_lowercase().ends_with("rate") => ["Metric", "Rate", "Process"],
        _ if name.ends_with("cur")
            || name.starts_with(char::is_uppercase) && !name.starts_with("Cum") =>
        {
            ["Metric", "Gauge", "Process"]
        }
        _ => ["Metric", "Counter", "Process"],
    }
}
