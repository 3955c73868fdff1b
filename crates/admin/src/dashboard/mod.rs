//! The dashboard's files, which are part of the binary.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

/// The page can load nothing but these files, can ask nobody but the proxy, and can't be framed.
/// Trusted types make a browser refuse to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const PAGE: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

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
    let page = Router::new().route("/", file(PAGE, include_str!("assets/index.html")));
    ASSETS.iter().fold(page, |routes, (path, kind, text)| routes.route(path, file(kind, text)))
}

fn file<S: Clone + Send + Sync + 'static>(
    kind: &'static str,
    text: &'static str,
) -> MethodRouter<S> {
    let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
    get(move || async move { (headers, text) })
}
