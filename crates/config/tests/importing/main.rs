//! Loading and converting the files of PgBouncer, pgpool-II and HAProxy.

#![allow(clippy::unwrap_used)]

mod sample;

use sample::Sample;
