//! The admin listener, which serves the metrics from the control thread.

mod dashboard;
mod prometheus;

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use stillwell_config::{Address, Admin};
use stillwell_runtime::net::{Binding, Listener};
use stillwell_runtime::{Metrics, Rollout, Stop, Wanted};
use tokio::net::{TcpListener, UnixListener};

/// The protocol and the name of the admin listener.
pub const NAME: &str = "admin";

/// The `[admin]` table, running.
#[derive(Default)]
pub struct Deployment {}

impl Deployment {
    pub fn wanted(admin: &Admin) -> Vec<Wanted<'_>> {
        vec![Wanted {
            protocol: NAME,
            listener: NAME,
            address: &admin.address,
            binding: Binding::default(),
        }]
    }

    pub fn apply(&mut self, rollout: &mut Rollout<'_>, _admin: Option<&Admin>) {
        let runtime = rollout.runtime();
        let routes = Router::new().route("/metrics", get(metrics)).merge(dashboard::routes());
        let routes = routes.with_state(runtime.metrics().clone());
        let _on_control = runtime.control().enter();
        rollout.serve(NAME, NAME, |socket, stop| {
            if let Err(error) = serve(socket, routes.clone(), stop) {
                tracing::error!(%error, "cannot watch the admin listener");
            }
        });
    }

    /// Ready once the requests that it had when its sockets were taken have been answered.
    pub async fn finished(&self) {}
}

fn serve(socket: Arc<Listener>, routes: Router, stop: Stop) -> io::Result<()> {
    let (address, descriptor) = (socket.address().clone(), socket.as_fd().try_clone_to_owned()?);
    let stop = async move {
        stop.wait().await;
        drop(socket);
    };
    if let Address::Unix(_) = address {
        let serving = axum::serve(UnixListener::from_std(descriptor.into())?, routes);
        tokio::spawn(serving.with_graceful_shutdown(stop).into_future());
    } else {
        let serving = axum::serve(TcpListener::from_std(descriptor.into())?, routes);
        tokio::spawn(serving.with_graceful_shutdown(stop).into_future());
    }
    Ok(())
}

async fn metrics(State(metrics): State<Metrics>) -> Result<impl IntoResponse, StatusCode> {
    let text =
        prometheus::encode(metrics.snapshot()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, prometheus::CONTENT_TYPE)], text))
}
