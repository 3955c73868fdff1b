//! The pages that rules serve on a listener. They reach nothing else of the admin API.

use std::pin::Pin;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use stillwell_config::stats::Page;
use stillwell_runtime::log::HOST_NAME;
use stillwell_runtime::operations::{Overview, PageRequest, PageResponse, Pages};

use super::form::Form;
use super::options::{ExporterOptions, PageOptions, Subject};
use super::survey::Proxy;
use super::table::{self, Format, Kind, Row};
use super::{Statistics, exporter, info, rows};
use crate::dashboard;
use crate::guard::is_from_another_origin;

const PLAIN: &str = "text/plain";
const METRICS: &str = "text/plain; version=0.0.4";
const JSON: &str = "application/json";

pub(crate) struct Site(pub(crate) Arc<Statistics>);

impl Pages for Site {
    fn serve(&self, request: PageRequest) -> Pin<Box<dyn Future<Output = PageResponse>>> {
        let statistics = Arc::clone(&self.0);
        Box::pin(async move {
            let turn = Arc::clone(&statistics.turns).acquire_owned().await;
            let control = statistics.control.clone();
            // The control thread also has the pools to sweep, and the probes to answer.
            let answer = control.spawn_blocking(move || {
                let _turn = turn;
                statistics.control.block_on(statistics.answer(&request))
            });
            answer.await.unwrap_or_else(|_| response(503, PLAIN, "The proxy is stopping.\n".into()))
        })
    }
}

impl Statistics {
    async fn answer(&self, request: &PageRequest) -> PageResponse {
        let is_read = matches!(&*request.method, "GET" | "HEAD");
        match &request.page {
            Some(page) if request.method == "POST" => self.take_form(page, request).await,
            _ if !is_read => with(response(405, PLAIN, String::new()), "Allow", "GET, HEAD".into()),
            Some(page) => self.show(page, request.target.get(page.uri.len()..).unwrap_or("")).await,
            None => self.metrics(request.target.split_once('?').map_or("", |it| it.1)),
        }
    }

    /// `rest` is what follows the page's `uri`.
    async fn show(&self, page: &Page, rest: &str) -> PageResponse {
        let PageOptions { subject, sought, hidden, refreshes } = PageOptions::parse(rest);
        if let Subject::Asset(name) = subject {
            return match dashboard::asset_under(&page.uri, name) {
                Some((kind, text)) => response(200, kind, text),
                None => response(404, PLAIN, "There is no such file.\n".into()),
            };
        }
        let config = self.config();
        let mut proxies = within(page, self.survey(&config));
        if subject == Subject::Overview {
            let overview = narrowed(self.operations.overview().await, page, &proxies, &config);
            return response(200, JSON, overview.to_string());
        }
        proxies.retain(|it| it.name.to_lowercase().contains(&sought));
        let mut rows = rows::of(&proxies, page.show_addresses);
        rows.retain(|row| !is_hidden(row, hidden));
        let refresh = page.refresh.filter(|_| refreshes).map(|it| it.as_secs().max(1));
        let Subject::Table(format) = subject else {
            let text = dashboard::page_under(&page.uri, refresh, &summary(&rows));
            let policy = dashboard::POLICY.to_owned();
            return with(response(200, dashboard::PAGE, text), "Content-Security-Policy", policy);
        };
        let kind = if format == Format::Json { JSON } else { PLAIN };
        let answer = response(200, kind, table::print(&rows, format));
        refresh
            .into_iter()
            .fold(answer, |answer, seconds| with(answer, "Refresh", seconds.to_string()))
    }

    async fn take_form(&self, page: &Page, request: &PageRequest) -> PageResponse {
        let headers = request.headers.iter().filter_map(|(name, value)| {
            HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok())
        });
        let outcome = if page.admin && !is_from_another_origin(&headers.collect::<HeaderMap>()) {
            let config = self.config();
            let proxies = within(page, self.survey(&config));
            let form = Form::parse(&request.body);
            form.submit((&config, &proxies), &self.operations, &request.caller).await
        } else {
            "DENY"
        };
        with(response(303, PLAIN, String::new()), "Location", format!("{};st={outcome}", page.uri))
    }

    fn metrics(&self, query: &str) -> PageResponse {
        let (options, config) = (ExporterOptions::parse(query), self.config());
        let proxies = self.survey(&config);
        let mut rows = rows::of(&proxies, false);
        if options.hides_maintenance {
            rows.retain(|row| !is_hidden(row, &["MAINT"]));
        }
        let facts = info::facts(self, &config, &proxies);
        response(200, METRICS, exporter::print(&facts, &rows, |scope| options.wants(scope)))
    }
}

/// Whether it is a server in one of the `states`.
pub(super) fn is_hidden(row: &Row, states: &[&str]) -> bool {
    row.kind == Kind::Server && states.iter().any(|state| row.shown("status").starts_with(state))
}

fn within<'c>(page: &Page, mut proxies: Vec<Proxy<'c>>) -> Vec<Proxy<'c>> {
    proxies.retain(|it| page.scope.is_empty() || page.scope.iter().any(|name| name == it.name));
    proxies
}

/// Without what tells of clients, of operators, or of anything but `proxies`.
fn narrowed(
    mut overview: Overview,
    page: &Page,
    proxies: &[Proxy<'_>],
    config: &stillwell_config::Config,
) -> serde_json::Value {
    let is_shown = |name: &str| proxies.iter().any(|it| it.name == name);
    let has_backend = |protocol, name: &str| protocol != "postgres" && is_shown(name);
    let has_listener = |protocol, name: &str| {
        let mut own = config.reportings().filter(|it| it.0 == protocol && it.1 == name);
        own.any(|(.., reporting)| is_shown(reporting.name.as_deref().unwrap_or(name)))
    };
    overview.listeners.retain(|it| has_listener(it.protocol, &it.listener));
    overview.clients.retain(|it| has_listener(it.protocol, &it.listener));
    overview.backends.retain(|it| has_backend(it.protocol, &it.backend));
    overview.pools.retain(|it| has_backend(it.protocol, &it.backend));
    overview.servers.retain(|it| has_backend(it.protocol, &it.backend));
    (overview.holders, overview.explain, overview.overrides) = Default::default();
    overview.status.predecessors.clear();
    overview.status.clients = overview.clients.iter().map(|it| it.count).sum();
    let backs = proxies.iter().filter_map(|it| it.back.as_ref());
    let unlisted =
        backs.map(|it| it.servers.len()).sum::<usize>().saturating_sub(overview.servers.len());
    (overview.pools_omitted, overview.servers_omitted) =
        (0, unlisted.min(overview.servers_omitted));
    if page.hide_version {
        overview.status.version = "";
    }
    if !page.show_addresses {
        for server in &mut overview.servers {
            server.reason =
                server.reason.take().map(|it| it.replace(&server.address, &server.server));
            server.address.clone_from(&server.server);
        }
        overview.pools.iter_mut().for_each(|it| it.last_error = None);
        overview
            .listeners
            .iter_mut()
            .flat_map(|it| &mut it.sockets)
            .for_each(|it| it.address.clear());
    }
    let mut overview = json!(overview);
    let node = config.stats.node.as_ref().unwrap_or(&HOST_NAME);
    let title = page.title.as_ref().map(|title| title.replace("{node}", node));
    overview["page"] = json!({ "title": title, "admin": page.admin });
    overview
}

/// For those who run no script.
fn summary(rows: &[Row]) -> Vec<[String; 6]> {
    let columns = ["pxname", "svname", "status", "weight", "scur", "stot"];
    let headings = ["Proxy", "Server", "Status", "Weight", "Sessions", "In all"].map(str::to_owned);
    [headings].into_iter().chain(rows.iter().map(|row| columns.map(|it| row.shown(it)))).collect()
}

fn response(status: u16, kind: &str, body: String) -> PageResponse {
    let headers = [
        ("Content-Type", kind),
        ("Cache-Control", "no-cache"),
        ("X-Content-Type-Options", "nosniff"),
    ];
    PageResponse {
        status,
        headers: headers.map(|(name, it)| (name, it.to_owned())).into(),
        body: body.into(),
    }
}

fn with(mut response: PageResponse, name: &'static str, value: String) -> PageResponse {
    response.headers.push((name, value));
    response
}
