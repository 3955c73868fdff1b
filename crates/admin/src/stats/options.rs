//! What the target of a request asks of HAProxy's page, or of its exporter.

use super::form::pairs;
use super::table::Format;

#[derive(Debug, PartialEq)]
pub(super) struct PageOptions<'t> {
    pub(super) subject: Subject<'t>,
    /// In lower case. Only proxies that have it in their names are shown.
    pub(super) sought: String,
    /// The states of the servers that are left out.
    pub(super) hidden: &'static [&'static str],
    pub(super) refreshes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Subject<'t> {
    Asset(&'t str),
    Overview,
    Table(Format),
    Dashboard,
}

impl<'t> PageOptions<'t> {
    /// `rest` is what follows the page's `uri`.
    pub(super) fn parse(rest: &'t str) -> Self {
        let options = || rest.split([';', '?', '&']);
        let has = |option| options().any(|it| it == option);
        let value = |prefix| options().find_map(|it| it.strip_prefix(prefix));
        let subject = match value("asset=") {
            Some(name) => Subject::Asset(name),
            None if has("overview") => Subject::Overview,
            None if has("csv") => Subject::Table(Format::Plain),
            None if has("typed") => Subject::Table(Format::Typed),
            None if has("json") => Subject::Table(Format::Json),
            None => Subject::Dashboard,
        };
        let hidden: &[_] =
            if has("up") { &["MAINT", "DOWN"] } else { &["MAINT"][..has("no-maint").into()] };
        let sought = value("scope=").unwrap_or("").to_lowercase();
        Self { subject, sought, hidden, refreshes: !has("norefresh") }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct ExporterOptions {
    /// `None` unless the query speaks of any.
    scopes: Option<Vec<String>>,
    pub(super) hides_maintenance: bool,
}

impl ExporterOptions {
    /// Prometheus gives every parameter a value, and encodes `*`.
    pub(super) fn parse(query: &str) -> Self {
        let mut options = Self::default();
        for (name, value) in pairs(query.as_bytes()) {
            match &*name {
                "scope" if value.is_empty() => options.scopes = Some(Vec::new()),
                "scope" => options.scopes.get_or_insert_default().push(value),
                "no-maint" => options.hides_maintenance = true,
                _ => {}
            }
        }
        options
    }

    pub(super) fn wants(&self, scope: &str) -> bool {
        self.scopes.as_ref().is_none_or(|scopes| scopes.iter().any(|it| it == "*" || it == scope))
    }
}
