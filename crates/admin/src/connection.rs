//! One connection to the admin listener, and how long it may take.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::http::{Method, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::guard::Caller;
use crate::server::Stream;

const MAX_HEAD: usize = 16 << 10;
const FIRST_HEAD: Duration = Duration::from_secs(10);
/// For taking an answer and sending the next head.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(30);
/// One that was accepted just before its socket was taken still has its request answered.
const FIRST_HEAD_WHEN_CLOSING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Silent,
    Answering,
    Commanding,
    Answered,
}

#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub(crate) stage: Stage,
    pub(crate) since: Instant,
}

pub(crate) struct Connection {
    pub(crate) routes: Router,
    pub(crate) caller: Caller,
    pub(crate) progress: watch::Sender<Progress>,
    pub(crate) is_ending: watch::Receiver<bool>,
    /// Closes when nothing accepts on its socket any more.
    pub(crate) socket: watch::Receiver<()>,
}

impl Progress {
    pub(crate) fn now(stage: Stage) -> Self {
        Self { stage, since: Instant::now() }
    }

    fn deadline(self, closing: Option<Instant>) -> Option<Instant> {
        match self.stage {
            Stage::Silent => {
                Some(closing.map_or(self.since + FIRST_HEAD, |at| at + FIRST_HEAD_WHEN_CLOSING))
            }
            Stage::Answering | Stage::Commanding => None,
            Stage::Answered => Some(self.since + BETWEEN_REQUESTS),
        }
    }
}

impl Connection {
    /// A caller that closes its end has its request dropped.
    pub(crate) async fn serve(self, stream: Box<dyn Stream>) {
        let Self { routes, caller, progress, mut is_ending, mut socket } = self;
        let (routes, mut seen) = (TowerToHyperService::new(routes), progress.subscribe());
        let service = service_fn(move |mut request: Request<Incoming>| {
            let is_command = request.method() == Method::POST;
            let stage = if is_command { Stage::Commanding } else { Stage::Answering };
            progress.send_replace(Progress::now(stage));
            request.extensions_mut().insert(caller.clone());
            let (response, progress) = (routes.call(request), progress.clone());
            async move {
                let response = response.await;
                progress.send_replace(Progress::now(Stage::Answered));
                response
            }
        });
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MAX_HEAD);
        let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let mut closing = None;
        loop {
            let progress = *seen.borrow_and_update();
            if closing.is_some() && progress.stage != Stage::Silent {
                serving.as_mut().graceful_shutdown();
            }
            let deadline = progress.deadline(closing);
            tokio::select! {
                biased;
                _ = serving.as_mut() => return,
                Ok(()) = seen.changed() => {}
                _ = is_ending.wait_for(|&is_ending| is_ending), if closing.is_none() => closing = Some(Instant::now()),
                _ = socket.changed(), if closing.is_none() => closing = Some(Instant::now()),
                () = sleep_until(deadline.unwrap_or(progress.since)), if deadline.is_some() => return,
            }
        }
    }
}
