//! A request for the statistics or the metrics.

use std::future::poll_fn;
use std::time::{Instant, SystemTime};

use stillwell_config::stats::Page;
use stillwell_runtime::net::Buffer;
use stillwell_runtime::operations::PageRequest;

use super::{Caller, Next, Transaction};
use crate::failure::Failure;
use crate::report::Service;
use crate::rules::Passage;
use crate::wire::{Answer, Request, Text};

/// A form that names many servers fits.
const MAX_BODY: usize = 16 << 10;

impl Transaction<'_> {
    /// `page` is `None` for the metrics.
    pub(super) async fn serve_page(
        &mut self,
        passage: &Passage<'_>,
        page: Option<&Page>,
        mut request: Request,
        head: Text,
    ) -> Result<Next, Failure> {
        let service = if page.is_some() { Service::Stats } else { Service::Metrics };
        self.record(|record| record.notes.service = Some(service));
        let pages = self.listener.reporter.as_ref().and_then(|it| it.pages.as_ref());
        let pages = pages.ok_or(Failure::NoBackend)?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let asked = PageRequest {
            page: page.cloned(),
            method: text(head.method()),
            target: text(head.target()),
            headers: head.fields().map(|it| (it.name.to_vec(), it.value.to_vec())).collect(),
            body: self.read_form(&mut request).await?,
            caller: format!("stats page from {}", self.caller.badge.card.peer()),
        };
        let response = self.in_time(async { Ok(pages.serve(asked).await) }).await?;
        let kept = request.keep_alive && request.body.is_complete() && !self.caller.badge.is_last();
        let answer = Answer::empty(response.status).with_body(response.body);
        let mut head = answer.head(SystemTime::now(), kept.then_some(request.version));
        response.headers.iter().for_each(|(name, value)| head.add(name, value.as_bytes()));
        passage.amend(&mut head, None);
        answer.write_after(head, !self.is_head, &mut self.download.output);
        self.count_answer(answer.status);
        self.deliver().await?;
        Ok(if kept { Next::Request } else { self.ending(&request) })
    }

    /// Empty unless the body is short, and its head has said so.
    async fn read_form(&mut self, request: &mut Request) -> Result<Vec<u8>, Failure> {
        if request.body.bytes_left().is_none_or(|left| left == 0 || left > MAX_BODY as u64) {
            return Ok(Vec::new());
        }
        if request.expects_continue && self.caller.input.is_empty() {
            self.download.output.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
            self.deliver().await?;
        }
        let (Caller { channel, input, deadline, .. }, mut body) = (&mut self.caller, Buffer::new());
        deadline.set_after(Instant::now(), self.listener.config.body_timeout);
        loop {
            request.body.relay(input, &mut body)?;
            if request.body.is_complete() {
                return Ok(body.to_vec());
            }
            match deadline.bound(poll_fn(|context| channel.poll_read(context, input))).await {
                Ok(Ok(0)) => return Err(Failure::IncompleteRequest),
                Ok(Ok(count)) => self.download.traffic.received += count as u64,
                Ok(Err(_)) => return Err(Failure::ClientGone),
                Err(_) => return Err(Failure::BodyTimeout),
            }
        }
    }
}
