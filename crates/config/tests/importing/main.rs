//! Loading and converting the files of PgBouncer, pgpool-II and HAProxy.

#![allow(clippy::unwrap_used)]

mod detection;
mod haproxy;
mod haproxy_observing;
mod haproxy_rules;
mod manual;
mod pgbouncer;
mod pgpool;
mod sample;

use sample::Sample;
