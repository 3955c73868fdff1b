//! Loading and converting the files of PgBouncer, pgpool-II and HAProxy.

#![allow(clippy::unwrap_used)]

mod haproxy;
<<<<<<< HEAD
mod haproxy_rules;
=======
mod haproxy_observing;
>>>>>>> 93132de (Import HAProxy's logs, stats pages and stats sockets)
mod pgbouncer;
mod pgpool;
mod sample;

use sample::Sample;
