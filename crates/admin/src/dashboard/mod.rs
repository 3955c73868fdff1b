//! The dashboard's files, which are part of the binary.

use axum::Router;

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
}
