//! Loading and converting the files of PgBouncer, pgpool-II and HAProxy.

#![allow(clippy::unwrap_used)]

mod pgbouncer;
mod haproxy;
mod pgpool;
mod sample;

use sample::Sample;
