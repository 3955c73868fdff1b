//! Which server a request goes to. No I/O.
#![allow(dead_code, unused_variables, unused_imports)]

mod judge;

pub(crate) use judge::{Asker, Control, Judge, Rules, Touch, Verdict, Why, fingerprint};

pub(crate) struct Router {}

impl Router {
    pub(crate) fn new(
        metrics: &stillwell_runtime::Metrics,
        labels: &stillwell_runtime::Labels,
        config: &stillwell_config::postgres::Backend,
    ) -> Self {
        Self {}
    }
}
