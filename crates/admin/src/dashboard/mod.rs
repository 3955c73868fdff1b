//! The dashboard's files, which are part of the binary.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// The page can load nothing but these files, can ask nobody but the proxy, and can't be framed.
/// Trusted types make a browser refuse to parse any string as markup.
pub(crate) const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) const PAGE: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

const INDEX: &str = include_str!("assets/index.html");
/// What would end an attribute or a script's string.
const UNSAFE_IN_URI: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'<').add(b'>');

macro_rules! assets {
    ($($name:literal: $kind:expr),* $(,)?) => {
        &[$((concat!("/assets/", $name), $kind, include_str!(concat!("assets/", $name)))),*]
    };
}

/// Each with its path and its media type.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "charts.js": SCRIPT,
    "dom.js": SCRIPT,
    "figures.css": STYLE,
    "icon.svg": "image/svg+xml",
    "main.js": SCRIPT,
    "overview.js": SCRIPT,
    "page.css": STYLE,
    "readings.js": SCRIPT,
    "stages.js": SCRIPT,
    "tables.js": SCRIPT,
    "words.js": SCRIPT,
};

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = Router::new().route("/", file(PAGE, INDEX));
    ASSETS.iter().fold(page, |routes, (path, kind, text)| routes.route(path, file(kind, text)))
}

/// The page for a place where only targets that begin with `uri` are its own. `table` is shown to
/// those who run no script.
pub(crate) fn page_under(uri: &str, refresh: Option<u64>, table: &[[String; 6]]) -> String {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
    let uri = escaped(&utf8_percent_encode(uri, UNSAFE_IN_URI).to_string());
    let row = |cells: &[String; 6]| {
        format!("<tr><td>{}</td></tr>\n", cells.each_ref().map(|it| escaped(it)).join("</td><td>"))
    };
    let table =
        format!("<table>\n{}</table></noscript>", table.iter().map(row).collect::<String>());
    let refresh = refresh
        .map(|it| format!("<noscript><meta http-equiv=\"refresh\" content=\"{it}\"></noscript>"));
    (INDEX.replace("</noscript>", &table))
        .replace("</head>", &format!("{}</head>", refresh.unwrap_or_default()))
        .replace("\"assets/", &format!("\"{uri};asset="))
        .replace("\"api/overview\"", &format!("\"{uri};json\""))
        .replace("\"metrics\">Metrics", &format!("\"{uri};csv\">CSV"))
}

/// A file of that page, with its media type.
pub(crate) fn asset_under(uri: &str, name: &str) -> Option<(&'static str, String)> {
    let &(_, kind, text) = ASSETS.iter().find(|it| it.0.strip_prefix("/assets/") == Some(name))?;
    let uri = utf8_percent_encode(uri, UNSAFE_IN_URI);
    let text = text.replace("from \"./", &format!("from \"{uri};asset="));
    Some((kind, text.replace("\"api/overview\"", &format!("\"{uri};overview\""))))
}

fn file<S: Clone + Send + Sync + 'static>(
    kind: &'static str,
    text: &'static str,
) -> MethodRouter<S> {
    let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
    get(move || async move { (headers, text) })
}
