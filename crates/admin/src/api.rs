//! The routes, which only present the runtime's operations.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router, middleware};
use serde::Serialize;
use serde_json::json;
use stillwell_config::Secret;
use stillwell_runtime::Phase;
use stillwell_runtime::operations::{Operations, Refusal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::guard::{Caller, guard};
use crate::{dashboard, prometheus};

const MAX_BODY: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// A list can have a row for each client, so a socket has only this many of one kind in memory at a time.
const LISTS_AT_ONCE: usize = 4;

pub(crate) fn routes(operations: &Operations, token: watch::Receiver<Option<Secret>>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/api/status", view(|it| async move { it.status() }))
        .route("/api/explain", view(|it| async move { it.explain() }))
        .route("/api/overview", view(|it| async move { it.overview().await }))
        .route("/api/listeners", view(|it| async move { it.listeners() }))
        .route("/api/clients", view(|it| async move { it.clients().await }))
        .route("/api/pools", view(|it| async move { it.pools() }))
        .route("/api/connections", view(|it| async move { it.connections_with_clients().await }))
        .route("/api/servers", view(|it| async move { it.servers() }))
        .route("/api/overrides", view(|it| async move { it.overrides() }))
        .route("/api/commands", post(command).layer(DefaultBodyLimit::max(MAX_BODY)))
        .merge(dashboard::routes())
        .fallback(async || error(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(middleware::from_fn_with_state(token, guard))
        .with_state(operations.clone())
}

pub(crate) fn error(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "error": message }))).into_response()
}

/// Holds its turn until it has been sent.
struct Encoded {
    json: Vec<u8>,
    _turn: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Encoded {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

fn view<F>(
    read: impl Fn(Operations) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter<Operations>
where
    F: Future<Output: Serialize + Send + 'static> + Send,
{
    let turns = Arc::new(Semaphore::new(LISTS_AT_ONCE));
    get(move |State(operations): State<Operations>| async move {
        let turn = turns.acquire_owned().await.expect("it is never closed");
        let rows = read(operations).await;
        // The control thread also has the pools to sweep, and the probes to answer.
        let encode = move || serde_json::to_vec(&rows).map(|json| Encoded { json, _turn: turn });
        match tokio::task::spawn_blocking(encode).await {
            Ok(Ok(encoded)) => {
                ([(header::CONTENT_TYPE, "application/json")], Bytes::from_owner(encoded))
                    .into_response()
            }
            _ => error(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the answer"),
        }
    })
}

async fn readiness(State(operations): State<Operations>) -> (StatusCode, String) {
    let phase = operations.phase();
    let is_ready = matches!(phase, Phase::Serving | Phase::Superseded);
    (if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, format!("{phase}\n"))
}

async fn metrics(State(operations): State<Operations>, headers: HeaderMap) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let format = prometheus::Format::for_accept(accepted.unwrap_or_default());
    match prometheus::encode(operations.metrics().snapshot(), format) {
        Ok(text) => ([(header::CONTENT_TYPE, format.content_type())], text).into_response(),
        Err(_) => error(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"),
    }
}

async fn command(
    State(operations): State<Operations>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Response {
    // No form can send this type, and a script of another origin would have to ask first.
    let kind = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
    if !kind.trim().eq_ignore_ascii_case("application/json") {
        return error(StatusCode::UNSUPPORTED_MEDIA_TYPE, "a command is application/json");
    }
    let body = match tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, &())).await {
        Ok(Ok(body)) => body,
        Ok(Err(fault)) if fault.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            return error(fault.status(), "a command has at most 16 KiB");
        }
        Ok(Err(_)) => return error(StatusCode::BAD_REQUEST, "the body is cut or malformed"),
        Err(_) => return error(StatusCode::REQUEST_TIMEOUT, "the command did not arrive in time"),
    };
    let outcome = match serde_json::from_slice(&body) {
        Ok(command) => operations.run(command, &caller.name).await,
        Err(fault) => Err(Refusal::Invalid(format!("invalid command: {fault}"))),
    };
    match outcome {
        Ok(message) => Json(json!({ "message": message })).into_response(),
        Err(Refusal::Invalid(message)) => error(StatusCode::BAD_REQUEST, &message),
        Err(Refusal::Failed(message)) => error(StatusCode::CONFLICT, &message),
        Err(Refusal::TimedOut(message)) => error(StatusCode::GATEWAY_TIMEOUT, &message),
    }
}
