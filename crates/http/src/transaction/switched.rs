//! What follows a 101 response.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::time::Instant;

use stillwell_runtime::pool::CloseReason;
use stillwell_runtime::{Activity, Link as _};

use super::attempts::unless_cut;
use super::{Caller, Next, Transaction};
use crate::backend::Lease;
use crate::exchange::{Download, Upload};
use crate::report::Reporter;
use crate::tcp;
use crate::tunnel::{End, Ending, Timeouts, Tunnel};

impl Transaction<'_> {
    /// `cut` is ready when the server has been marked down.
    pub(super) async fn tunnel(
        &mut self,
        mut lease: Lease<'_>,
        upload: Upload,
        cut: &mut Option<Pin<Box<impl Future>>>,
    ) -> Next {
        let Caller { channel, input, deadline, badge, .. } = &mut self.caller;
        self.download.skip_herald();
        let Download { input: early, output, traffic, .. } = &mut self.download;
        let (Some(client), Some(server)) = (channel.socket(), lease.stream.socket()) else {
            return Next::Close;
        };
        badge.begin(Activity::Tunnel, Instant::now());
        // What is left of a body that the server didn't take is no part of the new protocol.
        if !upload.is_sent() {
            input.clear();
        }
        drop(upload);
        output.append(early);
        // It is counted as it is passed on.
        traffic.received = traffic.received.saturating_sub(input.len() as u64);
        let timeout = self.listener.config.tunnel_timeout;
        let ending = {
            let to_client = End::new(client, mem::take(output));
            let mut tunnel = Tunnel::new(to_client, End::new(server, mem::take(input)));
            let relay = pin!(poll_fn(|context| {
                let timeouts = Timeouts { idle: timeout, half_closed: timeout };
                let ending = tunnel.poll(context, deadline, timeouts);
                traffic.received += mem::take(&mut tunnel.server.written);
                traffic.sent += mem::take(&mut tunnel.client.written);
                ending.map(Ok)
            }));
            unless_cut(relay, cut).await
        };
        lease.close(CloseReason::NotReusable);
        let how = ending.map_or(tcp::Ending::ServerDown, tcp::Ending::from);
        let reporter = self.listener.reporter.as_deref();
        self.record(|record| {
            record.end(how.into(), Reporter::termination(reporter, how, &record.trail))
        });
        if matches!(ending, Ok(Ending::Closed | Ending::Idle)) { Next::Linger } else { Next::Close }
    }
}
